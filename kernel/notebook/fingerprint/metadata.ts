// The fingerprint that goes in an output's metadata, so that `--check` compares the whole value and not just what is
// shown.

import { lazyModule } from "../../base/lazy.js";
import { type OutputNotes, recording } from "./format.js";
import { drawsItself } from "../../display/core/bundle.js";
import type { Fingerprinter, PlainDataOf } from "./fingerprinter.js";

export const INCIDENTAL: { metalbook: OutputNotes } = { metalbook: { incidental: true } };

const fingerprinter = lazyModule<typeof import("./fingerprinter.js")>("./fingerprinter.js", import.meta.url);

/** Its code is loaded on first use, so that the kernel starts without it. */
export function newFingerprinter(plainData: PlainDataOf, onlyUnprinted: boolean = false): Fingerprinter {
  return new (fingerprinter().Fingerprinter)(plainData, onlyUnprinted);
}

/** The metadata for an output that shows `value`. None is needed where the output says all there is. */
export function metadataFor(value: unknown, plainData: PlainDataOf): { metalbook?: OutputNotes } {
  const isAbridged = typeof value === "string" ? value.length > 100_000 : Object(value) === value;
  if (!isAbridged || drawsItself(value) || (typeof value === "function" && recording.format === 1)) return {};
  return { metalbook: { fingerprint: newFingerprinter(plainData).add(value).finish() } };
}
