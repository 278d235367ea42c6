// Evenly spaced numbers, for arange and linspace.

import type { Device } from "../../device/device.js";
import { checkNumber } from "../../base/validate.js";
import { DTYPES, isInteger, type DType } from "../../graph/dtype.js";
import { defineCode } from "../../graph/code.js";
import { compute } from "../../graph/compute.js";
import { bounded, constant, positions, type Value } from "../../graph/value.js";
import { converterTo } from "../../graph/host/elements.js";
import { List } from "../../graph/host/lists.js";
import { checkShape } from "../../graph/shape.js";
import { uploadList } from "../../graph/host/upload.js";
import { isMeantExactly } from "../../graph/host/whole-numbers.js";
import { stepListener } from "../../graph/steps.js";
import { astype } from "../elementwise/apply.js";
import { add, mul } from "../elementwise/elementwise.js";

export type Bound = number | bigint;

export interface Sequence {
  readonly start: Bound;
  readonly last: Bound;
  readonly step: Bound;
  readonly count: number;
  /** Elements that stand for all of them when their dtype is chosen. */
  readonly samples: readonly Bound[];
}

const isWhole = (x: Bound): boolean => typeof x === "bigint" || Number.isInteger(x);

/** Float32 is coarsest at one end, and if it holds two neighbours there it holds the rest. */
function endsOf(start: bigint, step: bigint, count: number): bigint[] {
  return [0, 1, count - 2, count - 1].filter((i) => i >= 0 && i < count).map((i) => start + BigInt(i) * step);
}

/** From `start` up to but not including `stop`. */
export function stepping(start: Bound, stop: Bound, step: Bound): Sequence {
  const bounds = { start, stop, step };
  const hasBigint = Object.values(bounds).some((x) => typeof x === "bigint");
  for (const [name, x] of Object.entries(bounds)) {
    if (typeof x === "bigint") continue;
    if (hasBigint) checkNumber("arange", name, x, "whole, beside a bigint", isWhole);
    else checkNumber("arange", name, x, "a finite number");
  }
  if (Number(step) === 0) throw new RangeError("arange: step cannot be 0.");
  const steps = hasBigint
    ? Number((BigInt(stop) - BigInt(start) + BigInt(step) - (step > 0 ? 1n : -1n)) / BigInt(step))
    : Math.ceil((Number(stop) - Number(start)) / Number(step));
  const count = Math.max(steps, 0);
  checkShape("arange", Math.min(count, Number.MAX_SAFE_INTEGER));
  if (!isWhole(start) || !isWhole(step)) {
    return { start, step, count, last: Number(start) + (count - 1) * Number(step), samples: [] };
  }
  const ends = endsOf(BigInt(start), BigInt(step), count);
  return { start, step, count, last: ends.at(-1) ?? start, samples: hasBigint ? [0n] : ends.map(Number) };
}

/** From `start` to `stop`, both included. */
export function spanning(start: number, stop: number, count: number): Sequence {
  checkNumber("linspace", "start", start, "a finite number");
  checkNumber("linspace", "stop", stop, "a finite number");
  checkShape("linspace", count);
  const step = (stop - start) / Math.max(count - 1, 1);
  // Between round ends, the points are measurements even if they happen to be whole.
  const counts =
    isWhole(start) && isWhole(step) && [start, stop].some((x) => Math.abs(x) > 2 ** 24 && isMeantExactly(x));
  return {
    start,
    last: stop,
    step,
    count,
    samples: counts ? endsOf(BigInt(start), BigInt(step), count).map(Number) : [],
  };
}

/** A sequence this short is worked out on the host, so that each element is the nearest there is. */
const MAX_HOST_SEQUENCE = 2 ** 20;
/** Past this, a launch is quicker than a list. */
const MAX_LISTED = 128;

/** Each half counts from its own end, which makes both ends exact. */
const LINE = defineCode(([i, n, a, b, by], dtype) => {
  const type = DTYPES[dtype].computed;
  return `${i} < ${n} / 2 ? ${a} + ${type}(${i}) * ${by} : ${b} - ${type}(${n} - ${i}) * ${by}`;
});

export function sequenceOn(operation: string, sequence: Sequence, device: Device, dtype: DType): Value {
  if (stepListener.current) return stepListener.current.note("arange", sequenceOn, operation, sequence, device, dtype);
  const { count } = sequence;
  const [start, last, step] = [sequence.start, sequence.last, sequence.step].map(Number);
  const steps = Math.max(count - 1, 1);
  const whole = isWhole(start) && isWhole(step);
  const reach = Math.max(Math.abs(start), Math.abs(last), Math.abs(last - start));
  const outgrowsNumbers = whole && isInteger(dtype) && reach > Number.MAX_SAFE_INTEGER && count > 0;
  // The device's integers are exact, and so are the floats that it makes of these.
  const isExact = whole && count > MAX_LISTED && (isInteger(dtype) || (dtype === "float32" && reach <= 2 ** 24));
  if (count <= MAX_HOST_SEQUENCE && !outgrowsNumbers && !isExact) {
    const elements = new Float64Array(count);
    // In float64 the last digit shows, so it is found as NumPy finds it.
    const isStepped = whole || dtype === "float64";
    for (let i = 0; i < count; i++)
      elements[i] = isStepped ? start + i * step : start * (1 - i / steps) + last * (i / steps);
    if (!whole && count > 1) elements[count - 1] = last;
    return uploadList(operation, new List(operation, elements), device, dtype);
  }
  [sequence.start, sequence.last].forEach(converterTo(operation, dtype));
  const index = positions(device, [count], [1]);
  if (whole && (isInteger(dtype) || reach < 2 ** 63)) {
    // Integers wrap, so int64 gives the bits of a uint64 too.
    const [first, by] = [sequence.start, sequence.step].map((x) => BigInt.asIntN(64, BigInt(x)));
    const bounds = { least: Math.min(start, last), most: Math.max(start, last) };
    const steps64 = astype(index, "int64");
    return bounded(astype(add(by === 1n ? steps64 : mul(steps64, by), first), dtype), bounds);
  }
  const float = dtype === "float64" ? dtype : "float32";
  const scalars = [start, last, step].map((scalar) => constant(device, float, [], scalar));
  const operands = [index, constant(device, "uint32", [], steps), ...scalars];
  return astype(compute(operation, LINE, float, operands), dtype);
}
