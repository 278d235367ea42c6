import { defineCode } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import type { Value } from "../../graph/value.js";

/** MSL for a − b as a float, of two integers of one type. It neither overflows nor rounds before it subtracts. */
export function differenceMsl(a: string, b: string): string {
  return `${a} < ${b} ? -float(ulong(${b}) - ulong(${a})) : float(ulong(${a}) - ulong(${b}))`;
}

const DIFFERENCE = defineCode(([a, b]) => differenceMsl(a, b));

/** a − b as float32, of two integers of one dtype. */
export function difference(a: Value, b: Value): Value {
  return compute("sub", DIFFERENCE, "float32", [a, b]);
}
