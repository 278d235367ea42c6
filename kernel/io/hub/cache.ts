// Downloads into the cache that the Hub's Python library uses, so that each sees the other's files.

import { existsSync, mkdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { takeTurns } from "../../base/installation/take-turns.js";
import { Replacement } from "../../base/atomic-file.js";
import { interruptible } from "../interruptible.js";
import { missingFile, unreachedFile } from "../location.js";
import { COMMIT, type HubFile } from "./address.js";
import { agreesWith, isSha256 } from "./checksum.js";
import { withRetries } from "./retry.js";
import { cacheFolder, offlineSwitch, readIfPresent, timeoutMs } from "./settings.js";
import { isIntact, linkedEtag, linkTo } from "./snapshot.js";
import { transfer, WrongBytes } from "./transfer.js";
import { lookUp, Refusal, type Version } from "./version.js";

export interface Copy {
  readonly path: string;
  readonly commit: string;
  readonly sha256: string | undefined;
}

/** With no copy to fall back on, a slow answer is worth waiting for. */
const PATIENT_SECONDS = 30;

/** Where missing files are noted. Python believes the first for good, so a mirror's bare 404 goes in the second. */
const ABSENCES = [".no_exist", ".not_found"];

/** By lock, the end of this process's last turn. */
const turns = new Map<string, Promise<void>>();

/** Spares calls, and processes, from downloading one file side by side. */
function inTurn(lock: string, work: () => Promise<void>): Promise<void> {
  mkdirSync(dirname(lock), { recursive: true });
  const before = turns.get(lock);
  const turn = interruptible("The download", async () => {
    await before;
    await takeTurns(lock, () => interruptible("The download", work));
  });
  const forget = (): void => void (turns.get(lock) === end && turns.delete(lock));
  const end = turn.then(forget, forget);
  turns.set(lock, end);
  return turn;
}

class CachedFile {
  readonly #cache = cacheFolder();
  readonly #repoName: string;

  constructor(
    private readonly file: HubFile,
    private readonly signal: AbortSignal,
  ) {
    this.#repoName = `${file.type}s--${file.repo.replace("/", "--")}`;
  }

  async find(wantedCommit: string | undefined): Promise<Copy> {
    const { file, signal } = this;
    const known = this.#knownCommit();
    const kept = known && (await isIntact(this.#snapshot(known), undefined, signal)) ? this.#copy(known) : undefined;
    // A commit never changes, so there is nothing to ask.
    const isPinned = known === file.revision || known === wantedCommit;
    if (kept && isPinned) return kept;

    const notes = ABSENCES.map((folder) => known !== undefined && existsSync(this.#inRepo(folder, known, file.path)));
    const absence = this.#failure(`${file.repo} has no file ${file.path}`);
    if (notes[0] && isPinned) throw missingFile(absence);
    const isAbsent = notes.includes(true);
    let version: Version;
    try {
      version = await this.#lookUp(!kept && !isAbsent);
    } catch (cause) {
      signal.throwIfAborted();
      const refusal = cause instanceof Refusal ? cause : undefined;
      const isGone = refusal?.code === "EntryNotFound" || refusal?.code === "RevisionNotFound";
      if (kept && !isGone) return kept;
      if (refusal) throw this.#refused(refusal);
      if (isAbsent) throw missingFile(absence, { cause });
      const failure = (state: string): string =>
        `Cannot download ${file.address}, and ${state}: ${(cause as Error).message}.`;
      if (known && existsSync(this.#snapshot(known))) throw new Error(failure("its cached copy is damaged"), { cause });
      throw unreachedFile(failure("it is not in the cache"), { cause });
    }
    try {
      return await this.#store(version).catch(async (error) => {
        if (!(error instanceof WrongBytes)) throw error;
        return this.#store(await this.#lookUp(true));
      });
    } catch (cause) {
      throw new Error(`The download of ${file.address} failed: ${(cause as Error).message}.`, { cause });
    }
  }

  async #lookUp(isPatient: boolean): Promise<Version> {
    const { file, signal } = this;
    if (offlineSwitch()) throw new Error(`${offlineSwitch()} is set`);
    if (!isPatient) return lookUp(file, timeoutMs("HF_HUB_ETAG_TIMEOUT"), signal);
    return withRetries(signal, () => lookUp(file, timeoutMs("HF_HUB_ETAG_TIMEOUT", PATIENT_SECONDS), signal));
  }

  async #store(version: Version): Promise<Copy> {
    const { file, signal } = this;
    const { commit, etag, size } = version;
    const [path, blob] = [this.#snapshot(commit), this.#inRepo("blobs", etag)];
    if (!(await isIntact(path, version, signal))) {
      // Python locks a plain file called ETAG.lock, in a way that Node cannot.
      await inTurn(join(this.#cache, ".locks", this.#repoName, `${etag}.turn`), async () => {
        if (await isIntact(path, version, signal)) return;
        const found = statSync(blob, { throwIfNoEntry: false });
        const isThere = found && found.size === (size ?? found.size) && (await agreesWith(etag, blob, signal));
        if (!isThere) await transfer(file, version, blob, signal);
        linkTo(blob, path);
      });
    }
    this.#noteCommit(commit);
    return this.#copy(commit);
  }

  #refused(refusal: Refusal): Error {
    const message = this.#failure(refusal.message);
    const isMissing = refusal.code === "EntryNotFound" || (refusal.status === 404 && !refusal.code);
    if (!isMissing) return new Error(message);
    // Without the note, a model that lacks an optional part could not be told from half a download when offline.
    const commit = refusal.commit ?? this.#knownCommit();
    if (commit) {
      const [certain, likely] = ABSENCES;
      this.#note(this.#inRepo(refusal.code && refusal.commit ? certain : likely, commit, this.file.path), "");
      this.#noteCommit(commit);
    }
    return missingFile(message);
  }

  #knownCommit(): string | undefined {
    const { revision } = this.file;
    return COMMIT.test(revision) ? revision : COMMIT.exec(readIfPresent(this.#inRepo("refs", revision)) ?? "")?.[0];
  }

  #noteCommit(commit: string): void {
    const { revision } = this.file;
    if (!COMMIT.test(revision) && this.#knownCommit() !== commit) this.#note(this.#inRepo("refs", revision), commit);
  }

  #note(path: string, text: string): void {
    let note: Replacement | undefined;
    try {
      note = new Replacement(path, this.signal);
      note.write(Buffer.from(text));
      note.commit();
    } catch {
      // A read-only cache still serves what it has.
      note?.discard();
    }
  }

  #copy(commit: string): Copy {
    const path = this.#snapshot(commit);
    const etag = linkedEtag(path) ?? "";
    return { path, commit, sha256: isSha256(etag) ? etag : undefined };
  }

  #failure(reason: string): string {
    return `Cannot download ${this.file.address}: ${reason}.`;
  }

  #snapshot(commit: string): string {
    return this.#inRepo("snapshots", commit, this.file.path);
  }

  #inRepo(...parts: string[]): string {
    return join(this.#cache, this.#repoName, ...parts);
  }
}

/** `wantedCommit` is the one that the revision has just been found to name. */
export function cachedCopy(file: HubFile, signal: AbortSignal, wantedCommit?: string): Promise<Copy> {
  return new CachedFile(file, signal).find(wantedCommit);
}
