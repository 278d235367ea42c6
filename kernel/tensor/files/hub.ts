// Downloads from the Hugging Face Hub into the cache that its Python library uses, so that each sees the other's files.
// The JavaScript library's own cache function reports no progress, keeps no refs, and needs an API that mirrors lack.

import { createHash } from "node:crypto";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { symlink, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, dirname, join, relative } from "node:path";
import { noteFile } from "../../provenance/files.js";
import { replaceAtomically } from "./atomic.js";
import { announceDownload } from "./download-listener.js";
import { expandHome, localPath, type Location } from "./location.js";

interface HubFile {
  readonly address: string;
  readonly type: "model" | "dataset" | "space";
  readonly repo: string;
  readonly revision: string;
  readonly path: string;
}

interface Version {
  readonly commit: string;
  readonly etag: string;
  readonly size: number;
  readonly url: string;
}

const COMMIT = /^[0-9a-f]{40}$/;
const SHA256 = /^[0-9a-f]{64}$/;
const LOOKUP_TIMEOUT_MS = 30_000;

class Unreachable extends Error {}

function parseAddress(address: string): HubFile {
  const match = /^hf:(?:\/\/)?(?:(dataset|space)s\/)?([\w.-]+\/[\w.-]+)(?:@([\w.-]+))?\/(.+)$/.exec(address);
  if (!match || address.split(/[:/@\\]/).some((part) => part === "." || part === "..")) {
    throw new TypeError(`${address} is not a Hub address. Write hf:owner/repo/file, or hf:owner/repo@revision/file.`);
  }
  const [, type = "model", repo, revision = "main", path] = match;
  return { address, type: type as HubFile["type"], repo, revision, path };
}

function readIfPresent(path: string): string | undefined {
  return existsSync(path) ? readFileSync(path, "utf8").trim() : undefined;
}

function hubHome(): string {
  return expandHome(
    process.env.HF_HOME || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "huggingface"),
  );
}

function accessToken(): string | undefined {
  const saved = expandHome(process.env.HF_TOKEN_PATH || join(hubHome(), "token"));
  return process.env.HF_TOKEN?.trim() || readIfPresent(saved) || undefined;
}

async function lookUp(file: HubFile): Promise<Version> {
  if (/^(1|true|yes|on)$/i.test(process.env.HF_HUB_OFFLINE ?? "")) throw new Unreachable("HF_HUB_OFFLINE is set");
  const endpoint = (process.env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, "");
  const repo = file.type === "model" ? file.repo : `${file.type}s/${file.repo}`;
  let url = new URL(
    `${endpoint}/${repo}/resolve/${file.revision}/${file.path.split("/").map(encodeURIComponent).join("/")}`,
  );
  const token = accessToken();
  const headers = { "accept-encoding": "identity", ...(token && { authorization: `Bearer ${token}` }) };

  // Redirects within the Hub are followed by hand. The one that leaves it, for storage, carries the file's identity.
  for (let redirects = 0; redirects < 10; redirects++) {
    const signal = AbortSignal.timeout(LOOKUP_TIMEOUT_MS);
    const response = await fetch(url, { method: "HEAD", redirect: "manual", headers, signal }).catch((error: Error) => {
      throw new Unreachable(`${url.host} did not answer (${((error.cause as Error) ?? error).message})`);
    });
    if (response.status >= 400) throw refusal(file, response);
    const header = (name: string): string | null => response.headers.get(name);
    const next = response.status >= 300 ? new URL(header("location") ?? "", url) : undefined;
    if (next?.origin === url.origin) {
      url = next;
      continue;
    }
    const commit = header("x-repo-commit") ?? "";
    const etag = (header("x-linked-etag") ?? header("etag") ?? "").replace(/^W\/|"/g, "");
    const size = Number(header("x-linked-size") ?? header("content-length") ?? NaN);
    // Both become file names.
    if (COMMIT.test(commit) && /^[\w-]+$/.test(etag) && size >= 0) return { commit, etag, size, url: url.href };
    break;
  }
  throw new Unreachable(`${url.host} did not answer as the Hub does`);
}

function refusal({ address, repo, revision, path }: HubFile, { status, headers }: Response): Error {
  if (status >= 500 || status === 429) return new Unreachable(`the Hub answered with status ${status}`);
  const signIn = "set HF_TOKEN, or run `hf auth login`";
  const reasons: Record<string, string> = {
    EntryNotFound: `${repo} has no file ${path}`,
    RevisionNotFound: `${repo} has no revision ${revision}`,
    GatedRepo: `${repo} is gated: accept its terms on the Hub, and ${signIn}`,
  };
  const otherwise = `status ${status}. Check the name; if ${repo} is private, ${signIn}`;
  return new Error(`Cannot download ${address}: ${reasons[headers.get("x-error-code") ?? ""] ?? otherwise}.`);
}

async function download(file: HubFile, version: Version, target: string): Promise<void> {
  const { downloadFile } = await import("@huggingface/hub");
  const repo = { type: file.type, name: file.repo };
  const blob = await downloadFile({ repo, path: file.path, downloadInfo: version, accessToken: accessToken() });
  const progress = announceDownload(file.path, version.size);
  const hash = createHash("sha256");
  let received = 0;
  async function* counted(): AsyncGenerator<Uint8Array> {
    for await (const chunk of blob!.stream()) {
      hash.update(chunk);
      received += chunk.length;
      progress?.update(received);
      yield chunk;
    }
  }
  try {
    await writeFile(target, counted());
    if (received !== version.size) throw new Error(`expected ${version.size} bytes`);
    if (SHA256.test(version.etag) && hash.digest("hex") !== version.etag) throw new Error("its checksum is wrong");
  } catch (cause) {
    const reason = cause instanceof Error ? cause.message : cause;
    throw new Error(`The download of ${file.address} failed after ${received} bytes: ${reason}.`, { cause });
  } finally {
    progress?.finish();
  }
}

async function cachedCopy(file: HubFile): Promise<{ path: string; commit: string }> {
  const cache = process.env.HF_HUB_CACHE || process.env.HUGGINGFACE_HUB_CACHE || join(hubHome(), "hub");
  const folder = join(expandHome(cache), `${file.type}s--${file.repo.replace("/", "--")}`);
  const snapshot = (commit: string): string => join(folder, "snapshots", commit, file.path);
  const ref = join(folder, "refs", file.revision);
  const pinned = COMMIT.test(file.revision);
  const known = pinned ? file.revision : readIfPresent(ref);
  const kept = known && existsSync(snapshot(known)) ? { path: snapshot(known), commit: known } : undefined;
  if (pinned && kept) return kept;

  let version: Version;
  try {
    version = await lookUp(file);
  } catch (error) {
    if (!(error instanceof Unreachable)) throw error;
    if (kept) return kept;
    throw new Error(`Cannot download ${file.address}, and it is not in the cache: ${error.message}.`, { cause: error });
  }
  const path = snapshot(version.commit);
  if (!existsSync(path)) {
    const blob = join(folder, "blobs", version.etag);
    if (!existsSync(blob)) await replaceAtomically(blob, (temporary) => download(file, version, temporary));
    await replaceAtomically(path, (temporary) => symlink(relative(dirname(path), blob), temporary));
  }
  if (!pinned && known !== version.commit)
    await replaceAtomically(ref, (temporary) => writeFile(temporary, version.commit));
  return { path, commit: version.commit };
}

/** The local path of a file that is to be loaded, which is first downloaded if it is an `hf:` address. */
export async function locateFile(operation: string, location: Location): Promise<string> {
  if (typeof location !== "string" || !location.startsWith("hf:")) {
    const path = localPath(operation, location);
    noteFile(path);
    return path;
  }
  const { path, commit } = await cachedCopy(parseAddress(location));
  // The cache names a large file by its hash, which was checked when it was downloaded.
  const blob = basename(realpathSync(path));
  noteFile(path, { path: location, revision: commit, ...(SHA256.test(blob) && { sha256: blob }) });
  return path;
}
