// A layer's output is a tensor, or any nest of arrays and records that holds some.

import { quote } from "../../base/validate.js";
import { isFloat } from "../../graph/dtype.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { isRecord } from "../../tensor/tree.js";

type Nest = Record<string, unknown>;

const isNest = (item: unknown): item is Nest => Array.isArray(item) || isRecord(item);

/** The same structure, with each entry replaced. */
function mapNest(nest: Nest, change: (item: unknown, key: string) => unknown): unknown {
  if (Array.isArray(nest)) return nest.map((item, at) => change(item, String(at)));
  return Object.fromEntries(Object.entries(nest).map(([key, item]) => [key, change(item, key)]));
}

/** A copy that shares the tensors' memory, and stays as it is if the model disposes of them or changes a list. */
export function snapshot(output: unknown, within: readonly unknown[] = []): unknown {
  if (output instanceof Tensor) return output.disposed ? output : Tensor.of(Tensor.anyValueFor("inspect", output));
  if (!isNest(output) || within.includes(output)) return output;
  return mapNest(output, (item) => snapshot(item, [...within, output]));
}

function outline(item: unknown): string {
  if (item instanceof Tensor) return `${item.dtype} ${formatShape(item.shape)} on ${item.device.name}`;
  if (Array.isArray(item)) return `an array of ${item.length}`;
  if (isRecord(item)) return `{ ${Object.keys(item).join(", ")} }`;
  return item instanceof Promise ? "a promise" : quote(item);
}

/** Checks that an edit's result can take the place of `original`. Floats take its dtype, which the next layer expects. */
export function conform(path: string, edited: unknown, original: unknown, place: string = ""): unknown {
  if (edited === original) return edited;
  if (original instanceof Tensor) {
    const fits =
      edited instanceof Tensor && sameShape(edited.shape, original.shape) && edited.device === original.device;
    if (fits && edited.dtype === original.dtype) return snapshot(edited);
    if (fits && isFloat(original.dtype)) return edited.astype(original.dtype);
  } else if (isNest(original)) {
    if (isNest(edited) && Object.keys(edited).sort().join() === Object.keys(original).sort().join())
      return mapNest(original, (item, key) => conform(path, edited[key], item, `${place}[${key}]`));
  } else if (edited !== undefined || place) return edited;
  throw new TypeError(
    `inspect: the edit of ${quote(path)} must return ${outline(original)}${place && ` at ${place}`}, as it was given, ` +
      `but it returned ${outline(edited)}.`,
  );
}
