// What the kernel does only under `--check`.

import { rmSync } from "node:fs";
import { basename, sep } from "node:path";
import { noteClockRead, takeClockRead, watchClocks } from "./clock-reads.js";
import { Diversions, readDiversions, removeCreated } from "./diversions.js";
import { temporaryPrefixes } from "../../base/provenance/files.js";
import { type CheckSetup, type Observations, recording } from "../fingerprint/format.js";
import { TimedVariables } from "./timed-variables.js";

/** Code that may read a clock without a call that can be watched: properties that hold times, and shell commands. */
const UNSEEN_CLOCK = /\b(?:(?:[amc]|birth)timeMs|timeStamp|timeOrigin|Temporal)\b|^\s*!(?!\s*npm\b)/m;
/** A file's time comes from a coarser clock than `Date`'s. */
const FILE_CLOCK_MILLISECONDS = 20;

export class Checking {
  readonly diversions: Diversions;
  readonly #variables = new TimedVariables();
  #logs: string[] = [];
  #cellStarted = Date.now();
  /** When the first cell that may have written a time to a file began. */
  #timedSince = Infinity;

  constructor(setup: CheckSetup, onCopy: (path: string) => void) {
    recording.isChecking = true;
    this.diversions = new Diversions(setup, onCopy);
    watchClocks();
    const runner = process.ppid;
    process.on("exit", () => {
      // The runner tidies up, unless it has been killed.
      if (process.ppid === runner) return;
      removeCreated(readDiversions(setup.scratch));
      rmSync(setup.scratch, { recursive: true, force: true });
    });
  }

  noteLog(text: string): void {
    this.#logs.push(text);
  }

  noteTiming(): void {
    noteClockRead();
  }

  /** `changedAt` is when the newest file that the cell read had been written. */
  afterCell(code: string, changedAt: number): Observations {
    const hasReadClock = takeClockRead() || UNSEEN_CLOCK.test(code) || changedAt >= this.#timedSince;
    const isTimed = this.#variables.afterCell(code, hasReadClock);
    if (isTimed) this.#timedSince = Math.min(this.#timedSince, this.#cellStarted - FILE_CLOCK_MILLISECONDS);
    this.#cellStarted = Date.now();
    const temporary = Array.from(temporaryPrefixes, (prefix) => basename(prefix) + (prefix.endsWith(sep) ? sep : ""));
    return { isTimed, logs: this.#logs.splice(0), temporary };
  }
}
