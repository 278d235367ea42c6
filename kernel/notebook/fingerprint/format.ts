// What the kernel keeps with an output so that a later run can be compared with it, and how a runner asks for more.

import { createHash } from "node:crypto";
import type { NumbersRecord } from "./numbers.js";
import type { ProvenanceRecord } from "../../base/provenance/provenance.js";

/** One part of a value. */
export interface Part {
  /** Such as `.layers[2].bias`. Empty for the value itself. */
  readonly path: string;
  readonly value: string | NumbersRecord;
  /** Its name says that it is a time or a rate. */
  readonly isTiming?: true;
}

export interface Fingerprint {
  readonly parts: readonly Part[];
  /** Stands for all the parts that are named as timings, and are not among `parts`. */
  readonly otherTimings?: readonly Part[];
  /** The value was too large to visit all of it. */
  readonly isPartial?: true;
}

/** The version of the notes in a notebook. Those with no `format` are of version 1. */
export const FORMAT = 2;

/** `--check` has each cell's notes made in the format of those that it will compare them with. */
export const recording = { format: Number(process.env.METALBOOK_NOTES_FORMAT || FORMAT), isChecking: false };

/** What a cell did that has no output of its own to go with. Each is JSON text, which takes one line and not hundreds. */
export interface CellNotes {
  readonly format?: number;
  /** A `Fingerprint` of the tensors and long arrays that were printed or made into text. */
  readonly printed?: string;
  /** A `Saves`. */
  readonly saves?: string;
}

/** By name, what a cell last saved in each file. Null if it has no fingerprint. */
export type Saves = Record<string, Fingerprint | null>;

/** Under `metalbook` in an output's metadata. In a front end, a cell's last output has the cell's notes too. */
export interface OutputNotes extends CellNotes {
  /** A `Fingerprint`. */
  readonly fingerprint?: string;
  /** The hash of the output's plain text, which shows whether it has been edited since the fingerprint was made. */
  readonly textHash?: string;
  /** A `ProvenanceRecord`, since a kernel cannot write to the notebook's own metadata. */
  readonly provenance?: string;
  /** The output is not a result, so `--check` ignores it. */
  readonly incidental?: true;
  /** Its PNG, and the hints for that, are Metalbook's painting of it, which `--check` ignores. */
  readonly painted?: true;
}

/** The target of the comm that `metalbook run` opens. Each `Question` to it is answered with a `Report`. */
export const RUNNER_TARGET = "metalbook.runner";

/** What the comm is opened with under `--check`. */
export interface CheckSetup {
  /** The folder that saves are diverted to. */
  readonly scratch: string;
  /** Files that were there before the run, even if a cell has deleted them since. */
  readonly present: readonly string[];
}

export interface Question {
  /** The code of the cell that has just run. */
  readonly code: string;
  readonly isLast: boolean;
  /** The format for the next cell's notes. */
  readonly format: number;
}

/** What the kernel saw of a cell that may differ between two equivalent runs. */
export interface Observations {
  /** Whether it read a clock, or used a variable or a file that may hold a time. */
  readonly isTimed: boolean;
  /** The text of each shader log. */
  readonly logs: readonly string[];
  /** The name prefixes of the temporary folders that have been made so far. */
  readonly temporary: readonly string[];
}

export interface Report {
  readonly provenance: ProvenanceRecord;
  readonly notes: CellNotes;
  /** Only under `--check`. */
  readonly observations?: Observations;
}

export function hashOf(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 32);
}

const TIME_UNIT = "(?:ns|[µμu]s|ms|secs?|seconds|millis(?:econds)?)";

/** The source of a pattern for the end of a name such as `medianMs`, `elapsed`, `time (s)` or `GFLOP/s`. */
export const TIMING_NAME = [
  "(?<=[a-z\\d])(?:Ms|Secs?|Seconds|Millis(?:econds)?|PerSecond)",
  `(?<![A-Za-z\\d])(?:${TIME_UNIT}|[Ee]lapsed|(?:a|per)[ _]second)`,
  `\\((?:s|${TIME_UNIT})\\)`,
  "(?:B|FLOP|tok|tokens|it|ops|steps|samples|images)/s",
].join("|");
