// Attention for the few queries of a decoding step, which reads a cache in place and in its own dtype.

import { DTYPES, isFloat, type DType } from "../../graph/dtype.js";
import { asStrided } from "../../graph/evaluate.js";
import { callRoutine, cpuRoutine, enoughTasks, routineBackend } from "../../graph/routine.js";
import { styleOf } from "../../graph/shaders/style.js";
import type { Shape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { attendFewByShader } from "./few-queries-shader.js";
import { FEW_QUERIES, MAX_HEAD_LENGTH, type Scoring } from "./problem.js";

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

/** As `Attention`, except that an axis of the mask may have length 1, and broadcast. */
export interface FewQueries extends Scoring {
  readonly queries: Window;
  readonly keys: Window;
  readonly values: Window;
  readonly mask: Window | undefined;
  /** One new key and value for each head, to be put in this row of `keys` and `values` first. */
  readonly appended?: { readonly key: Window; readonly value: Window; readonly row: number };
  /** With `appended`, whose `row` it replaces. */
  readonly step?: Step;
}

/** For one query in each row of the batch, whose place in the cache is known only on the device. */
export interface Step {
  /** Stored int32, one for each row of the batch: where its new key goes. That is the last key which it sees. */
  readonly lengths: Value;
  /** If given, it sees only this many keys. */
  readonly window: number | undefined;
  /** The query and the new key first turn by `length × frequency`, halves paired, and are rounded. See ops/rope. */
  readonly rope: { readonly frequencies: Value; readonly scale: number } | undefined;
}

/** What both kernels take. */
export interface Launch {
  readonly dtype: DType;
  /** Queries, keys, values, mask, new keys, new values. The queries stand in for any that is absent. */
  readonly inputs: readonly Value[];
  /** For each input, its offset and its strides. Then the sizes, as in attend-cache.h. */
  readonly integers: readonly number[];
  readonly floats: readonly [scale: number];
  readonly defines: {
    readonly ELEMENT: string;
    readonly MASK: string;
    readonly MASKED: number;
    readonly APPENDS: number;
  };
  readonly shape: Shape;
}

/** The widest vector of any CPU, in floats. */
const VECTOR = 16;

function isWellFormed({ queries, keys, values, mask }: FewQueries): boolean {
  const [batch, heads, count, depth] = queries.shape;
  const [, keyHeads, keyCount, width] = values.shape;
  const { dtype } = queries.base;
  const scores = [batch, heads, count, keyCount];
  const matches = ({ base, shape }: Window): boolean =>
    base.dtype === dtype && shape.length === 4 && shape[0] === batch && !shape.includes(0);
  return (
    isFloat(dtype) &&
    matches(queries) &&
    matches(keys) &&
    matches(values) &&
    keys.shape[1] === keyHeads &&
    keys.shape[2] === keyCount &&
    keys.shape[3] === depth &&
    heads % keyHeads === 0 &&
    count <= FEW_QUERIES &&
    Math.max(depth, width) <= MAX_HEAD_LENGTH &&
    (!mask ||
      ((isFloat(mask.base.dtype) || mask.base.dtype === "bool") &&
        mask.shape.length === 4 &&
        mask.shape.every((length, axis) => length === 1 || length === scores[axis])))
  );
}

const hasVectors = ({ shape, strides }: Window, length: number): boolean => strides[3] === 1 && shape[3] % length === 0;

function hasAlignedFours(window: Window): boolean {
  const { offset, shape, strides } = window;
  const isAligned = (step: number, axis: number): boolean => axis === 3 || shape[axis] === 1 || step % 4 === 0;
  return hasVectors(window, 4) && offset % 4 === 0 && strides.every(isAligned);
}

/** Undefined, with nothing done, if neither kernel suits. */
export function attendFew(problem: FewQueries): Value | undefined {
  if (!isWellFormed(problem)) return undefined;
  const { queries, keys, values, mask, appended, step, scale, diagonal } = problem;
  const { device, dtype } = queries.base;
  const [batch, heads, count, depth] = queries.shape;
  const [, keyHeads, keyCount, width] = values.shape;
  const windows = [queries, keys, values, mask ?? queries, appended?.key ?? queries, appended?.value ?? queries];
  const integers: number[] = [];
  for (const { offset, shape, strides } of windows) {
    integers.push(offset);
    for (let axis = 0; axis < 4; axis++) integers.push(shape[axis] > 1 ? strides[axis] : 0);
  }
  integers.push(heads, heads / keyHeads, count, keyCount, depth, width, diagonal ?? keyCount, appended?.row ?? 0);
  const defines = {
    ELEMENT: DTYPES[dtype].stored,
    MASK: DTYPES[windows[3].base.dtype].stored,
    MASKED: mask ? 1 : 0,
    APPENDS: appended ? 1 : 0,
  };
  const [inputs, floats, shape] = [windows.map(({ base }) => base), [scale] as const, [batch, heads, count, width]];
  const rows = windows.toSpliced(3, 1);
  if (styleOf(device) === "cooperative") {
    const isInFours = rows.every(hasAlignedFours);
    if (step || (appended && !isInFours)) return undefined;
    return attendFewByShader({ dtype, inputs, integers, floats, defines, shape }, depth, isInFours);
  }
  if (routineBackend(device) !== "cpu" || !rows.every((window) => hasVectors(window, VECTOR))) return undefined;
  // Heads that share their keys stay on one core, unless that would leave another idle.
  const taskHeads = batch * keyHeads * count >= enoughTasks() ? heads / keyHeads : 1;
  const call = {
    ...cpuRoutine(device, "attend-cache", { ...defines, STEPS: step ? 1 : 0, DEPTH: depth, WIDTH: width }),
    inputs: [...inputs, step?.lengths ?? queries.base, step?.rope?.frequencies ?? queries.base],
    integers: [...integers, taskHeads, step?.window ?? keyCount, step?.rope?.frequencies.size ?? 0],
    floats: [scale, step?.rope?.scale ?? 1],
    tasks: (batch * heads * count) / taskHeads,
  };
  return callRoutine(call, dtype, shape);
}
