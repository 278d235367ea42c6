// Class labels and token ids. Unlike indices, they never count from the end.

import { isFloat } from "../graph/dtype.js";
import { upload } from "../graph/evaluate.js";
import type { Value } from "../graph/value.js";
import { flatten } from "../graph/host/elements.js";
import { where } from "../ops/elementwise/apply.js";
import { ne } from "../ops/elementwise/elementwise.js";
import { indicesFromDevice, isKnownWithin } from "../ops/indexing/indices.js";
import { formatShape } from "../graph/shape.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";

export interface Ids {
  /** Safe to address memory with. An ignored one is 0. */
  readonly ids: Value;
  /** Which are not ignored, if some may be. */
  readonly counted: Value | undefined;
}

/** Ids along an axis of `table`. Those from JavaScript are checked at once, and never pass through a float. */
export function idsFor(operation: string, table: Value, axis: number, given: TensorLike, ignored?: number): Ids {
  if (given instanceof Tensor) {
    const value = Tensor.valueFor(operation, given);
    if (ignored !== undefined && isFloat(value.dtype) && Math.fround(ignored) !== ignored) {
      throw new TypeError(`${operation}: ${value.dtype} targets cannot hold ${ignored}. Give them { dtype: "int64" }.`);
    }
    const mayIgnore = ignored !== undefined && !isKnownWithin(value, ignored < 0 ? Infinity : ignored);
    const counted = mayIgnore ? ne(value, ignored) : undefined;
    return {
      ids: indicesFromDevice(operation, table, axis, counted ? where(counted, value, 0) : value, false),
      counted,
    };
  }
  const { elements, shape } = flatten(operation, given);
  const [ids, counted] = [new Uint32Array(elements.length), new Uint8Array(elements.length)];
  for (let at = 0; at < ids.length; at++) {
    const id = Number(elements[at]);
    if (id === ignored) continue;
    if (typeof elements[at] === "boolean" || !Number.isInteger(id) || id < 0 || id >= table.shape[axis]) {
      throw new RangeError(
        `${operation}: the index at position ${at} is ${elements[at]}, but axis ${axis} of shape ` +
          `${formatShape(table.shape)} takes whole numbers from 0 to ${table.shape[axis] - 1}.`,
      );
    }
    [ids[at], counted[at]] = [id, 1];
  }
  const { device } = table;
  return {
    ids: upload(device, "uint32", shape, ids),
    counted: ignored === undefined ? undefined : upload(device, "bool", shape, counted),
  };
}
