import { plainDataOf } from "#kernel/notebook/fingerprint/plain-data.js";
import { Fingerprinter } from "#kernel/notebook/fingerprint/fingerprinter.js";
import { compareFingerprints } from "#kernel/notebook/compare-values.js";
import { Comparison } from "#kernel/notebook/comparison.js";

export function fingerprint(value) {
  return JSON.parse(new Fingerprinter(plainDataOf).add(value).finish());
}

/** How a check would describe the change from one value to the other, or "close" or "same". */
export function difference(was, now, tolerance = 1e-4, ignoresTimings = true) {
  const comparison = Object.assign(new Comparison(tolerance), { ignoresTimings });
  const found = compareFingerprints("the result", fingerprint(was), fingerprint(now), comparison);
  return found ?? (comparison.largestChange > 0 ? "close" : "same");
}
