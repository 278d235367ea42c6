import { quote } from "../base/validate.js";
import { usageOf } from "./usage.js";
import { Memo } from "./shaders/memo.js";

export type Shape = readonly number[];

/** Shaders index with 32 bits, and their loops may step a little past the end. */
export const MAX_ELEMENTS = 4_000_000_000;
export const MAX_RANK = 32;

export function sizeOf(shape: Shape): number {
  let size = 1;
  for (let axis = 0; axis < shape.length; axis++) size *= shape[axis];
  return size;
}

export function formatShape(shape: Shape): string {
  return `[${shape.join(", ")}]`;
}

export function sameShape(a: Shape, b: Shape): boolean {
  if (a === b) return true;
  if (a.length !== b.length) return false;
  for (let axis = 0; axis < a.length; axis++) if (a[axis] !== b[axis]) return false;
  return true;
}

/** Call before copying a list that has an item for each axis: it may be of any length. */
export function checkRank(operation: string, items: readonly unknown[]): void {
  if (items.length > MAX_RANK) throw new RangeError(`${operation}: a tensor has at most ${MAX_RANK} axes.`);
}

export function checkShape(operation: string, given: unknown): Shape {
  const shape: unknown = typeof given === "number" ? [given] : given;
  if (Array.isArray(shape)) checkRank(operation, shape);
  const copy: number[] = Array.isArray(shape) ? [...shape] : [NaN];
  let bound = 1;
  for (const length of copy) {
    if (Number.isSafeInteger(length) && length >= 0) bound *= length || 1;
    else
      throw new TypeError(
        `${operation}: a shape is an array of whole numbers, such as [2, 3], but got ${quote(given)}.`,
      );
  }
  if (bound <= MAX_ELEMENTS) return copy;
  throw new RangeError(`${operation}: shape ${formatShape(copy)} is past the limit of 4 billion elements.`);
}

/** Making one takes longer than most operations do. */
const publicShapes = new Memo<Shape>();

/** A shape for users, who cannot change it, and can count its axes from the end as in Python: `shape[-1]`. */
export function publicShape(shape: Shape): Shape {
  publicShapes.begin();
  publicShapes.addList(shape);
  const known = publicShapes.find();
  if (known) return known;
  const copy = [...shape];
  shape.forEach((value, axis) => Object.defineProperty(copy, axis - shape.length, { value }));
  publicShapes.keep(Object.freeze(copy));
  return copy;
}

export function contiguousStrides(shape: Shape): number[] {
  const strides = shape.map(() => 1);
  for (let axis = shape.length - 1; axis > 0; axis--) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/** The shape that all of `shapes` stretch to under NumPy's rules, if there is one. */
export function broadcastShapes(shapes: readonly Shape[]): Shape | undefined {
  const result = [...shapes.reduce((longest, shape) => (shape.length > longest.length ? shape : longest))];
  for (const shape of shapes) {
    for (let from = 0, axis = result.length - shape.length; from < shape.length; from++, axis++) {
      if (result[axis] === 1) result[axis] = shape[from];
      else if (shape[from] !== 1 && shape[from] !== result[axis]) return undefined;
    }
  }
  return result;
}

export function broadcastStrides(shape: Shape, strides: readonly number[], target: Shape): number[] {
  const added = target.length - shape.length;
  return target.map((_, axis) => (axis < added || shape[axis - added] === 1 ? 0 : strides[axis - added]));
}

/** Counts a negative axis from the end. */
export function checkAxis(operation: string, axis: unknown, shape: Shape): number {
  if (typeof axis === "number" && Number.isInteger(axis) && axis >= -shape.length && axis < shape.length) {
    return axis < 0 ? axis + shape.length : axis;
  }
  throw new RangeError(`${operation}: shape ${formatShape(shape)} has no axis ${quote(axis)}.${usageOf(operation)}`);
}

export type Axes = number | readonly number[] | null | undefined;

/** One axis, several, or all of them when none is given. */
export function checkAxes(operation: string, given: Axes, shape: Shape): number[] {
  if (given === undefined || given === null) return shape.map((_, axis) => axis);
  if (Array.isArray(given)) checkRank(operation, given);
  const axes = (Array.isArray(given) ? [...given] : [given]).map((axis) => checkAxis(operation, axis, shape));
  if (new Set(axes).size < axes.length) throw new RangeError(`${operation}: ${quote(given)} names an axis twice.`);
  return axes;
}
