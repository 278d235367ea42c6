import type { Buffer } from "../device/buffer.js";

/** What the sampler found on its way, for one row. Masses are in units of the likeliest token's weight. */
export interface Report {
  /** Why there is no token, if there is none. */
  readonly fault: string | undefined;
  readonly token: number;
  /** How many tokens are left after each filter. */
  readonly afterTopK: number;
  readonly afterTopP: number;
  /** Of the whole vocabulary, without temperature. */
  readonly wholeMass: number;
  /** Of the tokens that top-k kept, without temperature. */
  readonly topKMass: number;
  /** What top-p took its share of. */
  readonly topPMass: number;
  readonly draw: number;
}

/** Only the fault is written, unless the sampler is asked to explain. */
export const REPORT = `
struct Report {
  uint fault, token, after_top_k, after_top_p;
  float whole_mass, top_k_mass, top_p_mass;
  uint draw;
};`;
export const REPORT_BYTES = 32;

const FAULTS = [
  undefined,
  "contains NaN",
  "is all −∞, so no token can be chosen",
  "was interrupted while it was weighed",
];

/** The first row's report. */
export function readReport(reports: Buffer): Report {
  const words = reports.read(Uint32Array);
  const [fault, token, afterTopK, afterTopP] = words;
  const [wholeMass, topKMass, topPMass] = new Float32Array(words.slice(4, 7).buffer).map((mass) => mass / 2 ** 40);
  return { fault: FAULTS[fault], token, afterTopK, afterTopP, wholeMass, topKMass, topPMass, draw: words[7] / 2 ** 32 };
}

export function explainFaults(reports: Buffer): string | undefined {
  const words = reports.read(Uint32Array);
  for (let row = 0; row * REPORT_BYTES < words.byteLength; row++) {
    const fault = FAULTS[words[(row * REPORT_BYTES) / 4]];
    if (fault) return `sample: row ${row} of the logits ${fault}.`;
  }
  return undefined;
}
