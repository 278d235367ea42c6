// Operations between a value and itself, moved along an axis.

import { quote } from "../../base/validate.js";
import { checkAxis, type Axes } from "../../graph/shape.js";
import { usageOf } from "../../graph/usage.js";
import type { Value } from "../../graph/value.js";
import { ne, sub } from "../elementwise/elementwise.js";
import { concat } from "./concat.js";
import { along, slice } from "./slice.js";
import { reshape } from "./views.js";

/** NumPy's roll. One shift serves for all the axes, and with no axis the flattened elements move. */
export function roll(value: Value, shift: number | readonly number[], given: Axes): Value {
  if (given === undefined || given === null) return reshape(roll(reshape(value, [value.size]), shift, 0), value.shape);
  const axes = [given].flat().map((axis) => checkAxis("roll", axis, value.shape));
  const shifts = typeof shift === "number" ? axes.map(() => shift) : shift;
  if (!Array.isArray(shifts) || shifts.length !== axes.length || ![...shifts].every(Number.isSafeInteger)) {
    throw new RangeError(
      `roll: shift must be an integer, or one for each axis, but is ${quote(shift)}.${usageOf("roll")}`,
    );
  }
  return axes.reduce((rolled, axis, at) => {
    const cut = -shifts[at] % value.shape[axis];
    if (!cut) return rolled;
    return concat([slice(rolled, along(axis, [cut, null])), slice(rolled, along(axis, [0, cut]))], axis);
  }, value);
}

/** Each element but the first, and the one before it. */
export function neighbours(value: Value, axis: number): [later: Value, earlier: Value] {
  return [slice(value, along(axis, [1, null])), slice(value, along(axis, [0, -1]))];
}

/** NumPy's diff, taken `times` times. Of bool, it marks where the elements change. */
export function diff(value: Value, axis: number, times: number): Value {
  let result = value;
  for (let done = 0; done < times && result.shape[axis] > 0; done++) {
    result = (value.dtype === "bool" ? ne : sub)(...neighbours(result, axis));
  }
  return result;
}
