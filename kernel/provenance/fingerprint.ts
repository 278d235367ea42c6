// What the kernel keeps with an output so that a later run can be compared with it, and how a runner asks for more.

import { createHash } from "node:crypto";
import type { NumbersRecord } from "./numbers.js";
import type { ProvenanceRecord } from "./provenance.js";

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

/** Under `metalbook` in an output's metadata. Each is JSON text, which takes one line of a notebook and not hundreds. */
export interface OutputNotes {
  /** A `Fingerprint`. */
  readonly fingerprint?: string;
  /** Of the plain text that the fingerprint came with, which shows if the output has been edited since. */
  readonly textHash?: string;
  /** A `ProvenanceRecord`, since a kernel cannot write to the notebook's own metadata. */
  readonly provenance?: string;
  /** The output is no result, and another run need not have it. */
  readonly incidental?: true;
}

/** The target of the comm that `metalbook run` opens. Each message to it is answered with a `Report`. */
export const RUNNER_TARGET = "metalbook.runner";

export interface Report {
  readonly provenance: ProvenanceRecord;
  /** A `Fingerprint` of the tensors and long arrays that were printed since the last report, if any were. */
  readonly printed?: string;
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
