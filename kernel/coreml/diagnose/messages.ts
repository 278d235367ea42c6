// Says what went wrong in one operation, and what usually mends it.

import { formatCount } from "../../base/numbers.js";
import type { DType } from "../../graph/dtype.js";
import type { Comparison } from "./compare.js";
import { formatError } from "./diagnosis.js";

export interface Observed {
  readonly name: string;
  readonly type: string;
  readonly dtype: DType;
  readonly found: Comparison;
}

const KEEP_WIDE = "keep this part of the model in float32";
const MAY_FUSE = new Set(["pow", "square", "matmul"]);
const FUSED =
  " In a norm or in attention, predict may hide this by fusing the steps, which other runtimes need not do.";

const subject = ({ name, type }: Observed): string =>
  type === "input" ? `The input "${name}"` : `The ${type} that makes "${name}"`;
const among = (count: number, { found }: Observed): string =>
  `${formatCount(count)} of ${formatCount(found.size)} element${found.size === 1 ? "" : "s"}`;
const magnitude = (x: number): string =>
  x >= 1 && x < 1e9 ? formatCount(Math.round(x)) : x.toExponential(1).replace("e+", "e");

export function overflowMessage(seen: Observed): string {
  const { overflows, infinities, largest } = seen.found;
  if (overflows + infinities === 0)
    return `${subject(seen)} is past 1e30 in ${among(seen.found.huge, seen)}, which later becomes infinity.`;
  if (seen.type === "input") return `${subject(seen)} is infinite, as ${seen.dtype}, in ${among(infinities, seen)}.`;
  if (overflows === 0) {
    const inFloat32 = "float32 does no better: look for a division by zero, an exponential or an infinite constant";
    return `${subject(seen)} gives infinity in ${among(infinities, seen)}, and ${inFloat32}.`;
  }
  const limit = seen.dtype === "float16" ? ", and float16 ends at 65,504" : "";
  return (
    `${subject(seen)} overflows in ${among(overflows, seen)}. In float32 it reaches ${magnitude(largest)}${limit}. ` +
    `Scale its inputs down, or ${KEEP_WIDE}.${MAY_FUSE.has(seen.type) ? FUSED : ""}`
  );
}

export function nanMessage(seen: Observed): string {
  const { nans, sharedNans } = seen.found;
  if (seen.type === "input") return `${subject(seen)} has NaN in ${among(nans, seen)}.`;
  const cause =
    sharedNans === nans
      ? "It does so in float32 too, so precision is not the cause: check its inputs."
      : `It does not in float32: look for a number that rounds to zero or to infinity, or ${KEEP_WIDE}.`;
  return `${subject(seen)} gives NaN in ${among(nans, seen)}. ${cause}`;
}

export function driftMessage(seen: Observed, error: number, errorBefore: number): string {
  const { underflows, size, largest } = seen.found;
  const isTiny = seen.dtype === "float16" && largest > 0 && largest < 2 ** -14;
  const cause = isTiny
    ? `Its numbers reach only ${magnitude(largest)}, and float16 loses digits below 6.1e-5. Scale them up, or`
    : underflows > size / 10
      ? `It gives 0 in ${among(underflows, seen)} where float32 does not. Reorder the arithmetic, or`
      : "Reorder the arithmetic, or";
  return (
    `${subject(seen)} is off by ${formatError(error)} from float32, though its inputs are within ` +
    `${formatError(errorBefore)}. ${cause} ${KEEP_WIDE}.`
  );
}
