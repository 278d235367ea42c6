// Attention for the few queries of a decoding step, which reads a cache in place and in its own dtype.

import { MAX_HEAD_LENGTH } from "../../ops/attention/shader.js";
import { DTYPES, isFloat, type DType } from "../../graph/dtype.js";
import { asStrided } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { callRoutine, cpuRoutine, routineBackend } from "../../graph/routine.js";
import { styleOf } from "../../graph/shaders/style.js";
import type { Shape } from "../../graph/shape.js";
import { attendOnGpu, suitsGpu } from "./attend-shader.js";

/** Part of a stored value. It costs less to make than a value does, which counts in work that is planned for each token. */
export interface Window {
  readonly base: Value;
  readonly offset: number;
  readonly shape: Shape;
  readonly strides: readonly number[];
}

export function windowOn(value: Value): Window {
  const { base, offset, strides } = asStrided(value);
  return { base, offset, strides, shape: value.shape };
}

/** Each window is [batch, heads, rows, columns]. Several heads of queries may share each head of keys and values. */
export interface FewQueries {
  readonly queries: Window;
  readonly keys: Window;
  readonly values: Window;
  /** Floats to add to the scores. An axis of length 1 broadcasts. */
  readonly mask: Window | undefined;
  /** One new key and value for each head, to be put in this row of `keys` and `values` first. */
  readonly appended?: { readonly key: Window; readonly value: Window; readonly row: number };
}

/** What both kernels take. */
export interface Launch {
  readonly dtype: DType;
  /** Queries, keys, values, mask, new keys, new values. The queries stand in for any that is absent. */
  readonly inputs: readonly Value[];
  /** For each input, its offset and its first three strides. Then `maskStep` and the sizes, as in attend-cache.h. */
  readonly integers: readonly number[];
  readonly defines: {
    readonly ELEMENT: string;
    readonly MASK: string;
    readonly MASKED: number;
    readonly APPENDS: number;
  };
  readonly shape: Shape;
}

const MAX_QUERIES = 4;
/** The widest vector of any CPU, in floats. */
const VECTOR = 16;

function isWellFormed({ queries, keys, values, mask }: FewQueries): boolean {
  const [batch, heads, count, depth] = queries.shape;
  const [, keyHeads, keyCount, width] = values.shape;
  const { dtype } = queries.base;
  const scores = [batch, heads, count, keyCount];
  const matches = ({ base, shape, strides }: Window): boolean =>
    base.dtype === dtype && shape.length === 4 && shape[0] === batch && strides[3] === 1 && !shape.includes(0);
  return (
    isFloat(dtype) &&
    matches(queries) &&
    matches(keys) &&
    matches(values) &&
    keys.shape[1] === keyHeads &&
    keys.shape[2] === keyCount &&
    keys.shape[3] === depth &&
    heads % keyHeads === 0 &&
    count <= MAX_QUERIES &&
    Math.max(depth, width) <= MAX_HEAD_LENGTH &&
    depth % VECTOR === 0 &&
    width % VECTOR === 0 &&
    (!mask ||
      (isFloat(mask.base.dtype) &&
        mask.shape.length === 4 &&
        mask.shape.every((length, axis) => length === 1 || length === scores[axis])))
  );
}

/** Undefined, with nothing done, if neither kernel suits. */
export function attendFew(problem: FewQueries): Value | undefined {
  if (!isWellFormed(problem)) return undefined;
  const { queries, keys, values, mask, appended } = problem;
  const { device, dtype } = queries.base;
  const [batch, heads, count, depth] = queries.shape;
  const [, keyHeads, keyCount, width] = values.shape;
  const windows = [queries, keys, values, mask ?? queries, appended?.key ?? queries, appended?.value ?? queries];
  const integers: number[] = [];
  for (const { offset, shape, strides } of windows) {
    integers.push(offset, shape[0] > 1 ? strides[0] : 0, shape[1] > 1 ? strides[1] : 0, shape[2] > 1 ? strides[2] : 0);
  }
  const maskStep = mask && mask.shape[3] > 1 ? mask.strides[3] : 0;
  integers.push(maskStep, heads, heads / keyHeads, count, keyCount, depth, width, appended?.row ?? 0);
  const defines = {
    ELEMENT: DTYPES[dtype].stored,
    MASK: DTYPES[windows[3].base.dtype].stored,
    MASKED: mask ? 1 : 0,
    APPENDS: appended ? 1 : 0,
  };
  const launch = {
    dtype,
    inputs: windows.map(({ base }) => base),
    integers,
    defines,
    shape: [batch, heads, count, width],
  };
  if (styleOf(device) === "cooperative") return suitsGpu(launch) ? attendOnGpu(launch) : undefined;
  if (routineBackend(device) !== "cpu") return undefined;
  const call = {
    ...cpuRoutine(device, "attend-cache", defines),
    inputs: launch.inputs,
    integers,
    tasks: batch * heads * count,
  };
  return callRoutine(call, dtype, launch.shape);
}
