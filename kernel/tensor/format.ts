// A tensor as plain text.

import { isFloat, type Complex, type DType, type Scalar } from "../graph/dtype.js";
import { download } from "../graph/evaluate.js";
import type { Value } from "../graph/value.js";
import { decode, scalarReader } from "../graph/host/elements.js";
import { formatFloat32, formatNumber } from "../base/numbers.js";
import { contiguousStrides, formatShape, type Shape } from "../graph/shape.js";

/** Past this many elements, each long axis shows only its ends. */
const MAX_UNABRIDGED = 200;
const MAX_UNABRIDGED_ROW = 20;
const MAX_LINES = 60;
const GAP = -1;
const MORE_FOR_DOUBLES = 3;

export function headline({ dtype, shape, device }: Pick<Value, "dtype" | "shape" | "device">): string {
  return `Tensor ${dtype} ${formatShape(shape)} on ${device.backend}`;
}

/** A float is rounded to `digits`, unless a large one would then pass for a whole number that it is not. */
export function formatScalar(value: Scalar | Complex, dtype: DType, digits: number): string {
  if (typeof value === "object") {
    const [re, im] = [value.re, Math.abs(value.im)].map((part) => formatScalar(part, "float32", digits));
    return `${re}${value.im < 0 ? "-" : "+"}${im}i`;
  }
  if (!isFloat(dtype)) return String(value);
  const x = value as number;
  const isDouble = dtype === "float64";
  const text = formatNumber(x, isDouble ? digits + MORE_FOR_DOUBLES : digits);
  const shown = Number(text);
  const misleads =
    Math.abs(shown) >= 1000 && Number.isSafeInteger(shown) && (isDouble ? shown : Math.fround(shown)) !== x;
  return misleads ? formatInFull(x, dtype) : text;
}

/** The fewest digits that give a float back. */
export function formatInFull(x: number, dtype: DType): string {
  return dtype === "float64" ? String(x) : formatFloat32(x);
}

function shownIndices(shape: Shape, size: number): number[][] {
  return shape.map((length, axis) => {
    const edge = axis < shape.length - 2 ? 1 : 3;
    const abridged = size > MAX_UNABRIDGED || (axis === shape.length - 1 && length > MAX_UNABRIDGED_ROW);
    if (!abridged || length <= 2 * edge + 1) return Array.from({ length }, (_, index) => index);
    return Array.from({ length: 2 * edge + 1 }, (_, i) =>
      i < edge ? i : i === edge ? GAP : length - 2 * edge - 1 + i,
    );
  });
}

/** The elements, in aligned rows. Only those that are shown leave the device. */
export function formatElements(value: Value): string {
  const { shape, dtype, size } = value;
  const read = (start: number, count: number): string[] => {
    const scalarAt = scalarReader(decode(download(value, start, count), dtype), dtype);
    return Array.from({ length: count }, (_, index) => formatScalar(scalarAt(index), dtype, 5));
  };
  if (size === 0) return "[]";
  if (shape.length === 0) return read(0, 1)[0];

  const shown = shownIndices(shape, size);
  const strides = contiguousStrides(shape);
  const last = shape.length - 1;
  const all = size <= MAX_UNABRIDGED ? read(0, size) : undefined;
  const readRow = (start: number): string[] => {
    const run = (from: number, count: number): string[] => all?.slice(from, from + count) ?? read(from, count);
    const gap = shown[last].indexOf(GAP);
    return gap < 0 ? run(start, shape[last]) : [...run(start, gap), "…", ...run(start + shape[last] - gap, gap)];
  };

  let lines = 0;
  let width = 0;
  // Gives a function, since no row can be laid out until the widest element is known.
  const block = (axis: number, start: number): (() => string) => {
    if (axis === last) {
      const cells = readRow(start);
      lines++;
      if (last > 0) width = Math.max(width, ...cells.map((cell) => cell.length));
      return () => `[${cells.map((cell) => (cell === "…" ? cell : cell.padStart(width))).join(", ")}]`;
    }
    const parts: (() => string)[] = [];
    for (const index of shown[axis]) {
      const full = lines >= MAX_LINES;
      parts.push(index === GAP || full ? () => "…" : block(axis + 1, start + index * strides[axis]));
      if (full) break;
    }
    const separator = `,${axis < last - 1 ? "\n\n" : "\n"}${" ".repeat(axis + 1)}`;
    return () => `[${parts.map((part) => part()).join(separator)}]`;
  };
  return block(0, 0)();
}

export function formatTensor(value: Value): string {
  return `${headline(value)}${value.size <= 1 ? ": " : "\n"}${formatElements(value)}`;
}
