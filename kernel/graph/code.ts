import type { DType } from "./dtype.js";

/** The MSL of an elementwise operation. Define each once: compiled shaders are looked up by `id`. */
export interface Code {
  readonly id: number;
  /** One element, given the names of the operands' elements and the result's dtype. */
  readonly expression: (operands: string[], dtype: DType) => string;
  /** MSL functions that the expression calls. */
  readonly helpers: readonly string[];
  /** It takes longer than a load, so a plan computes it only once. */
  readonly isCostly?: boolean;
  /** It gives an element of the result's dtype as it is stored, which needs no rounding. */
  readonly onlyMoves?: boolean;
  /** It gives one of its operands, which needs no rounding if they have the result's dtype. */
  readonly onlyChooses?: boolean;
  /** For cpu: quicker MSL that gives the same wherever a condition holds, which is nearly always. */
  readonly usual?: { readonly expression: Code["expression"]; readonly holds: (operands: string[]) => string };
}

let count = 0;

export function defineCode(expression: Code["expression"], ...helpers: string[]): Code {
  return { id: count++, expression, helpers };
}

/** Gives the operand, in the result's dtype. */
export const CONVERT = defineCode(([x]) => x);
