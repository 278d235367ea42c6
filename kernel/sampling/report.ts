import type { Buffer } from "../device/buffer.js";

/** What the sampler found on its way, for one row. Masses are in units of the likeliest token's weight. */
export interface Report {
  /** Why there is no token, if there is none. */
  readonly fault: string | undefined;
  readonly token: number;
  /** How many tokens are left after each filter. */
  readonly afterTopK: number;
  readonly afterTopP: number;
  readonly afterMinP: number;
  /** Of the whole vocabulary, without temperature. */
  readonly wholeMass: number;
  /** Of the tokens that are left after each filter, without temperature. */
  readonly massAfterTopK: number;
  readonly massAfterTopP: number;
  /** What top-p took its share of. */
  readonly topPMass: number;
  readonly draw: number;
}

/** Only the fault is written, unless the sampler is asked to explain. */
export const REPORT = `
struct Report {
  uint fault, token, draw;
  // After top-k, top-p and min-p.
  uint counts[3];
  float masses[3];
  float whole_mass, top_p_mass;
};`;
export const REPORT_BYTES = 44;

const FAULTS = [
  undefined,
  "contains NaN",
  "is all −∞, so no token can be chosen",
  "was interrupted while it was weighed",
];

/** The first row's report. */
export function readReport(reports: Buffer): Report {
  const words = reports.read(Uint32Array);
  const [fault, token, draw, afterTopK, afterTopP, afterMinP] = words;
  const masses = new Float32Array(words.slice(6, 11).buffer).map((mass) => mass / 2 ** 40);
  const [massAfterTopK, massAfterTopP, , wholeMass, topPMass] = masses;
  const counts = { afterTopK, afterTopP, afterMinP };
  return {
    fault: FAULTS[fault],
    token,
    draw: draw / 2 ** 32,
    ...counts,
    massAfterTopK,
    massAfterTopP,
    wholeMass,
    topPMass,
  };
}

export function explainFaults(reports: Buffer): string | undefined {
  const words = reports.read(Uint32Array);
  for (let row = 0; row * REPORT_BYTES < words.byteLength; row++) {
    const fault = FAULTS[words[(row * REPORT_BYTES) / 4]];
    if (fault) return `sample: row ${row} of the logits ${fault}.`;
  }
  return undefined;
}
