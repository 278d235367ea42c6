import { closeSync, fchmodSync, fsync, fsyncSync, ftruncateSync, mkdirSync, openSync } from "node:fs";
import { renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { promisify } from "node:util";
import { uninterrupted } from "./interrupts.js";
import { temporaryPath } from "./sweeper.js";

const unfinished = new Set<Replacement>();

function discardAll(): void {
  for (const file of unfinished) file.discard();
}

/**
 * A file that is written beside an absolute path and then moved into place: a reader sees the old file or the whole
 * new one. Its steps are synchronous, so that none is still on its way when the signal discards it.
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
    this.temporary = uninterrupted(() => temporaryPath(dirname(path)));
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
