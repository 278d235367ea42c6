import { quote } from "../tensor/arguments.js";
import { formatShape } from "../tensor/shape.js";
import { Tensor } from "../tensor/tensor.js";

export type Numbers = Tensor | ArrayLike<number | bigint | null>;

export function numbersOf(operation: string, data: unknown): Float64Array {
  if (data instanceof Tensor) {
    if (data.shape.filter((length) => length > 1).length <= 1)
      return Float64Array.from(data.data() as ArrayLike<number>, Number);
    throw new RangeError(`${operation}: a series has one axis, but the shape is ${formatShape(data.shape)}.`);
  }
  if (!Array.isArray(data) && !ArrayBuffer.isView(data)) {
    throw new TypeError(`${operation}: expected an array of numbers or a tensor, but got ${quote(data)}.`);
  }
  return Float64Array.from(data as ArrayLike<unknown>, (x, index) => {
    if (x instanceof Tensor && x.size === 1) return Number(x.item());
    if (x === null || x === undefined) return NaN;
    if (typeof x === "number" || typeof x === "bigint" || typeof x === "boolean") return Number(x);
    throw new TypeError(`${operation}: element ${index} is ${quote(x)}, which is not a number.`);
  });
}

export function rangeOf(numbers: Float64Array): [min: number, max: number] {
  let [min, max] = [Infinity, -Infinity];
  for (const x of numbers) if (Number.isFinite(x)) [min, max] = [Math.min(min, x), Math.max(max, x)];
  return [min, max];
}
