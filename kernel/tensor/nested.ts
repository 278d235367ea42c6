// A tensor's elements as nested arrays, which live on JavaScript's heap. Filling that heap would end the process.

import type { Untyped } from "../base/untyped.js";
import { getHeapStatistics } from "node:v8";
import { isLong, type Complex, type DType, type Scalar, type TypedArray } from "../graph/dtype.js";
import { scalarReader } from "../graph/host/elements.js";
import { formatCount } from "../base/numbers.js";
import { formatShape, sizeOf, type Shape } from "../graph/shape.js";

export type Nested<Element = Scalar> = Element | Nested<Element>[];

/** Only a run can tell how deep the arrays go, so this may be used as any of them, or as a lone number. */
export type Elements = Untyped[] & number;

type Item = Nested<Scalar | Complex>;

/** V8 ends the process when an array grows a little past this. */
const MAX_ELEMENTS = 100_000_000;
const MAX_ARRAYS = 10_000_000;
/** V8 makes a slow array if it is asked for a longer one at once. */
const MAX_PREALLOCATED = 2 ** 25;
/** Too little to be worth asking how large the heap is. */
const FEW_BYTES = 2 ** 22;

export function checkNestable(operation: string, shape: Shape, dtype: DType): void {
  const size = sizeOf(shape);
  let arrays = 0;
  for (let axis = 0, count = 1; axis < shape.length; count *= shape[axis++]) arrays += count;
  // An array that grows needs room for its old and new selves, and a bigint or a complex number is an object.
  const bytesEach = (shape.at(-1)! > MAX_PREALLOCATED ? 20 : 8) + (isLong(dtype) ? 24 : dtype === "complex64" ? 72 : 0);
  const bytes = size * bytesEach + arrays * 64;
  if (bytes < FEW_BYTES) return;
  const refuse = (problem: string): never => {
    throw new RangeError(
      `${operation}: shape ${formatShape(shape)} ${problem}. Use data() for a flat typed array, or slice() a part.`,
    );
  };
  if (size > MAX_ELEMENTS) refuse("is past the limit of 100 million elements");
  if (arrays > MAX_ARRAYS) refuse("is past the limit of 10 million arrays");
  const room = getHeapStatistics().heap_size_limit / 2;
  const megabytes = (count: number): string => `${formatCount(Math.round(count / 1e6))} MB`;
  if (bytes > room)
    refuse(`needs ${megabytes(bytes)}, past the limit of ${megabytes(room)}, half of JavaScript's heap`);
}

export function nest(values: TypedArray, dtype: DType, shape: Shape): Item {
  const read = scalarReader(values, dtype);
  let position = 0;
  const block = (axis: number): Item[] => {
    const length = shape[axis];
    if (axis === shape.length - 1) return row(length);
    const items: Item[] = length > MAX_PREALLOCATED ? [] : Array<Item>(length);
    for (let index = 0; index < length; index++) items[index] = block(axis + 1);
    return items;
  };
  // Apart from `block`, so that V8 sees only numbers stored here, and keeps them unboxed.
  const row = (length: number): Item[] => {
    const items: Item[] = length > MAX_PREALLOCATED ? [] : Array<Item>(length);
    for (let index = 0; index < length; index++) items[index] = read(position++);
    return items;
  };
  return shape.length === 0 ? read(0) : block(0);
}
