// Files that are written beside their path and then renamed, so that a reader sees the old file or the whole new one.

import { randomUUID } from "node:crypto";
import { closeSync, fchmodSync, fsync, fsyncSync, ftruncateSync, mkdirSync, openSync } from "node:fs";
import { renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { uninterrupted } from "./interrupts.js";
import { Sweeper } from "./sweeper.js";

/** For a file that one synchronous call writes. `write` gets the temporary path, which ends in `suffix`. */
export function replaceFile(path: string, write: (temporary: string) => void, suffix: string = ".incomplete"): void {
  const temporary = join(dirname(path), randomUUID() + suffix);
  try {
    write(temporary);
    renameSync(temporary, path);
  } finally {
    rmSync(temporary, { force: true });
  }
}

const OWN_PREFIX = `${randomUUID()}-`;
const sweptFolders = new Set<string>();
let sweeper: Sweeper | undefined;
let count = 0;

/** A new path in an absolute folder. What is left there does not outlive this process. */
export function sweptPath(folder: string): string {
  const prefix = join(folder, OWN_PREFIX);
  if (!sweptFolders.has(folder)) {
    // A save is worth making even if nothing would clean up after it.
    (sweeper ??= new Sweeper(() => {})).remove(prefix);
    sweptFolders.add(folder);
  }
  return `${prefix}${count++}.incomplete`;
}

const unfinished = new Set<Replacement>();

function discardAll(): void {
  for (const file of unfinished) file.discard();
}

/**
 * For a file that is written piece by piece, to an absolute path. It is discarded if the signal aborts or the process
 * ends. Its steps are synchronous, so that none is still on its way when that happens.
 */
export class Replacement {
  readonly temporary: string;
  #descriptor: number | undefined;

  constructor(
    private readonly path: string,
    private readonly signal: AbortSignal,
    private readonly mode?: number,
  ) {
    signal.throwIfAborted();
    mkdirSync(dirname(path), { recursive: true });
    this.temporary = uninterrupted(() => sweptPath(dirname(path)));
    uninterrupted(() => {
      this.#descriptor = openSync(this.temporary, "ax", mode);
      if (unfinished.size === 0) process.on("exit", discardAll);
      unfinished.add(this);
      signal.addEventListener("abort", this.discard);
    });
  }

  write(bytes: Uint8Array): void {
    writeFileSync(this.#open, bytes);
  }

  truncate(length: number): void {
    ftruncateSync(this.#open, length);
  }

  flush(): Promise<void> {
    return promisify(fsync)(this.#open);
  }

  flushSync(): void {
    fsyncSync(this.#open);
  }

  commit(): void {
    uninterrupted(() => {
      const descriptor = this.#open;
      // The umask may have taken bits from it.
      if (this.mode !== undefined) fchmodSync(descriptor, this.mode);
      // A network file system may report a failed write only now.
      this.#descriptor = undefined;
      closeSync(descriptor);
      renameSync(this.temporary, this.path);
      this.#forget();
    });
  }

  /** Does nothing after `commit`. */
  readonly discard = (): void =>
    uninterrupted(() => {
      if (!unfinished.has(this)) return;
      const descriptor = this.#descriptor;
      this.#descriptor = undefined;
      this.#forget();
      try {
        rmSync(this.temporary, { force: true });
        if (descriptor !== undefined) closeSync(descriptor);
      } catch {
        // What ended the writing matters more, and the sweeper tries again.
      }
    });

  get #open(): number {
    this.signal.throwIfAborted();
    if (this.#descriptor === undefined) throw new Error(`${this.temporary} is closed`);
    return this.#descriptor;
  }

  #forget(): void {
    unfinished.delete(this);
    if (unfinished.size === 0) process.off("exit", discardAll);
    this.signal.removeEventListener("abort", this.discard);
  }
}
