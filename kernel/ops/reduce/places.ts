// A "place" is an element's rank as one 64-bit integer: a key made from its value, then its index. Places are distinct,
// so the least of them is a definite element, and sorting them is stable.

import { DTYPES, isFloat, type DType } from "../../graph/dtype.js";
import { defineCode, type Code } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import type { Value } from "../../graph/value.js";
import { DOUBLE_KEYS, FLOAT_KEYS } from "../sort/keys.js";

/** NaN counts as the greatest, except in the last of these. −0 equals 0. */
export type Ranking = "greatest first" | "least first" | "least first, after NaN";

/** Which 32 bits of an element make its key. */
type Word = "float" | "double" | "double high" | "signed" | "unsigned" | "signed high" | "unsigned high";

const GREATEST_FIRST: Record<Word, (x: string) => string> = {
  float: (x) => `float_key(${x})`,
  double: (x) => `uint(double_key(${x}))`,
  "double high": (x) => `uint(double_key(${x}) >> 32)`,
  signed: (x) => `(uint(int(${x})) ^ 0x7FFFFFFFu)`,
  unsigned: (x) => `~uint(${x})`,
  "signed high": (x) => `(uint(ulong(${x}) >> 32) ^ 0x7FFFFFFFu)`,
  "unsigned high": (x) => `~uint(${x} >> 32)`,
};

const codes = new Map<string, Code>();

function codeFor(word: Word, ranking: Ranking): Code {
  const name = `${word}, ${ranking}`;
  if (!codes.has(name)) {
    const keyOf = (x: string): string => {
      if (ranking === "greatest first") return GREATEST_FIRST[word](x);
      return ranking === "least first" || word !== "float" ? `~${GREATEST_FIRST[word](x)}` : `float_key(-${x})`;
    };
    const helpers = word === "float" ? [FLOAT_KEYS] : word.startsWith("double") ? [DOUBLE_KEYS] : [];
    codes.set(
      name,
      defineCode(([x, index]) => `(ulong(${keyOf(x)}) << 32) | uint(${index})`, ...helpers),
    );
  }
  return codes.get(name)!;
}

function wordOf(dtype: DType, high: boolean): Word {
  if (dtype === "float64") return high ? "double high" : "double";
  if (isFloat(dtype)) return "float";
  const signed = DTYPES[dtype].kind === "signed";
  if (DTYPES[dtype].bytes < 8) return signed ? "signed" : "unsigned";
  return high ? (signed ? "signed high" : "unsigned high") : "unsigned";
}

/** A 64-bit element does not fit in a key, so this takes its low half, or else its `high` one. */
export function placesOf(value: Value, indices: Value, ranking: Ranking, high: boolean = false): Value {
  return compute("sort", codeFor(wordOf(value.dtype, high), ranking), "uint64", [value, indices]);
}
