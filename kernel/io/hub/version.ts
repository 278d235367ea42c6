// Asks the Hub which version of a file a revision has.

import type { IncomingMessage } from "node:http";
import { COMMIT, urlOf, type HubFile } from "./address.js";
import { ask } from "./request.js";
import { endpoint } from "./settings.js";

export interface Version {
  readonly commit: string;
  readonly etag: string;
  readonly size: number | undefined;
  /** Where its bytes are. An address in storage is good only for a while. */
  readonly url: URL;
}

/** An answer that asking again would not change. */
export class Refusal extends Error {
  readonly status: number;
  /** The Hub's name for the reason. A mirror may give none. */
  readonly code: string | undefined;
  readonly commit: string | undefined;

  constructor({ repo, revision, path }: HubFile, response: IncomingMessage) {
    const status = response.statusCode!;
    const code = header(response, "x-error-code");
    const signIn = "set HF_TOKEN, or run `hf auth login`";
    const reasons = new Map<unknown, string>([
      ["EntryNotFound", `${repo} has no file ${path}`],
      ["RevisionNotFound", `${repo} has no revision ${revision}`],
      ["GatedRepo", `${repo} is gated: accept its terms on the Hub, and ${signIn}`],
    ]);
    const said = header(response, "x-error-message");
    const advice = `Check the name; if ${repo} is private, ${signIn}`;
    super(reasons.get(code) ?? `status ${status}${said ? ` (${said})` : ""}. ${advice}`);
    [this.status, this.code, this.commit] = [status, code, commitOf(response)];
  }
}

function header({ headers }: IncomingMessage, name: string): string | undefined {
  return headers[name]?.toString();
}

export function commitOf(response: IncomingMessage): string | undefined {
  return COMMIT.exec(header(response, "x-repo-commit") ?? "")?.[0];
}

export function etagOf(response: IncomingMessage): string | undefined {
  return (header(response, "x-linked-etag") ?? header(response, "etag"))?.replace(/^W\/|"/g, "");
}

/** The length of a whole, plain body. A redirect's or a compressed one's says nothing of the file. */
export function lengthOf(response: IncomingMessage): number | undefined {
  const isPlain = response.statusCode === 200 && (header(response, "content-encoding") ?? "identity") === "identity";
  const length = header(response, "x-linked-size") ?? (isPlain ? header(response, "content-length") : undefined);
  return /^\d+$/.test(length ?? "") ? Number(length) : undefined;
}

export async function lookUp(file: HubFile, timeoutMs: number, signal: AbortSignal): Promise<Version> {
  // The redirect that leads to storage carries the file's identity, which storage does not know.
  const stopsAt = (redirect: IncomingMessage, from: URL, to: URL): boolean =>
    commitOf(redirect) !== undefined && ("x-linked-etag" in redirect.headers || from.origin !== to.origin);
  const { url, response } = await ask(urlOf(file, endpoint()), { method: "HEAD", timeoutMs, signal, stopsAt });
  if (response.statusCode! >= 400) throw new Refusal(file, response);
  const [commit, etag = ""] = [commitOf(response), etagOf(response)];
  // Both become file names.
  if (!commit || !/^[\w-][\w.-]*$/.test(etag)) throw new Error(`${endpoint().host} did not answer as the Hub does`);
  return { commit, etag, size: lengthOf(response), url };
}
