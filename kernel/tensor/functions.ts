// NumPy's everyday functions of several tensors.

import { checkChoice, checkFlag, checkInteger, checkNumber, isKeyed, quote } from "../base/validate.js";
import { checkSameDevice } from "../graph/compute.js";
import { checkReal } from "../graph/dtype.js";
import { broadcastShapes, formatShape } from "../graph/shape.js";
import { checkNotTracing } from "../graph/tracing.js";
import { checkCallOptions, usageOf } from "../graph/usage.js";
import { scoped, type Value } from "../graph/value.js";
import { einsum as contract } from "../ops/einsum/einsum.js";
import { astype, commonDType } from "../ops/elementwise/apply.js";
import { isClose as compare } from "../ops/elementwise/close.js";
import { mul } from "../ops/elementwise/elementwise.js";
import { all } from "../ops/reduce/reduce.js";
import { diag as diagOf } from "../ops/shapes/diagonal.js";
import { broadcastTo, reshape } from "../ops/shapes/views.js";
import { searchSorted as search, type Side } from "../ops/sort/search.js";
import * as covariance from "../ops/statistics/covariance.js";
import { interp as interpolate, type InterpOptions } from "../ops/statistics/interp.js";
import { deviceOf } from "./combine.js";
import { valuesFor } from "./operands.js";
import { Tensor, type TensorLike } from "./tensor.js";

/** On one device, and in one dtype. */
function alike(operation: string, items: readonly TensorLike[], device = deviceOf(items)): Value[] {
  const values = valuesFor(operation, items.map(Tensor.unwrap), device);
  checkSameDevice(operation, values);
  const dtype = commonDType(operation, values);
  return values.map((value) => astype(value, dtype));
}

/** Sums of products, in Einstein's notation: `tensor.einsum("ij,jk->ik", a, b)` is a matrix product. */
export function einsum(equation: string, ...operands: TensorLike[]): Tensor {
  if (typeof equation !== "string" || operands.length === 0) {
    throw new TypeError(`einsum: expected an equation, and then tensors.${usageOf("einsum")}`);
  }
  return Tensor.build(() => contract(equation, alike("einsum", listed(operands))));
}

/** Tensors that were given one by one, or in one array. */
function listed(given: readonly TensorLike[]): readonly TensorLike[] {
  const [first] = given;
  return given.length === 1 && Array.isArray(first) && first.some((item) => item instanceof Tensor) ? first : given;
}

/** The product of each element of `a` with each element of `b`, as a matrix. */
export function outer(a: TensorLike, b: TensorLike): Tensor {
  return Tensor.build(() => {
    const [column, row] = alike("outer", [a, b]);
    return mul(reshape(column, [column.size, 1]), reshape(row, [row.size]));
  });
}

/** A matrix with a vector on its diagonal, or the diagonal of a matrix: the main one, or the one so far above it. */
export function diag(x: TensorLike, offset: number = 0): Tensor {
  return Tensor.build(() => diagOf(Tensor.anyValueFor("diag", x), offset));
}

export interface MeshgridOptions {
  /** With "xy", the default, the first vector runs along the columns. With "ij" it runs down the rows. */
  readonly indexing?: "xy" | "ij";
}

/** Each vector, repeated to fill the grid that they span: `const [x, y] = tensor.meshgrid(xs, ys)`. */
export function meshgrid(...vectors: TensorLike[]): Tensor[];
export function meshgrid(...given: [...TensorLike[], MeshgridOptions]): Tensor[];
export function meshgrid(...given: (TensorLike | MeshgridOptions)[]): Tensor[] {
  const options = (isKeyed(given.at(-1)) ? given.pop() : {}) as MeshgridOptions;
  checkCallOptions("meshgrid", options, ["indexing"]);
  const indexing = checkChoice("meshgrid", "indexing", options.indexing ?? "xy", ["xy", "ij"]);
  const vectors = listed(given as TensorLike[]);
  return scoped(() => {
    const values = vectors.map((vector) => Tensor.anyValueFor("meshgrid", vector, deviceOf(vectors)));
    const swapped = (axis: number): number => (indexing === "xy" && values.length > 1 && axis < 2 ? 1 - axis : axis);
    const shape = values.map((_, axis) => values[swapped(axis)].size);
    return values.map((value, at) => {
      const line = shape.map((length, axis) => (axis === swapped(at) ? length : 1));
      return Tensor.of(broadcastTo(reshape(value, line), shape, "meshgrid"));
    });
  });
}

/** The index at which each value would go into a sorted vector: before its equals, or with "right", after them. */
export function searchSorted(
  sorted: TensorLike,
  values: TensorLike,
  options: {
    /** Whether a value goes before the elements that equal it, or after them. */
    readonly side?: Side;
  } = {},
): Tensor {
  checkCallOptions("searchSorted", options, ["side"]);
  const side = checkChoice("searchSorted", "side", options.side ?? "left", ["left", "right"]);
  return Tensor.build(() => {
    const [table, wanted] = alike("searchSorted", [sorted, values]);
    return search(table, wanted, side);
  });
}

/** The values at `x` of the straight lines between the points (xp, fp). `xp` must be in ascending order. */
export function interp(x: TensorLike, xp: TensorLike, fp: TensorLike, options: InterpOptions = {}): Tensor {
  checkCallOptions("interp", options, ["left", "right", "period"]);
  for (const name of ["left", "right"] as const) {
    if (options[name] === undefined) continue;
    if (typeof options[name] !== "number") checkNumber("interp", name, options[name], "a number");
    if (options.period !== undefined) throw new TypeError(`interp: with a period there is no ${name}. Leave one out.`);
  }
  if (options.period !== undefined) checkNumber("interp", "period", options.period, "positive", (period) => period > 0);
  return Tensor.build(() => {
    const device = deviceOf([x, xp, fp]);
    const isDouble = [x, xp, fp].some((item) => item instanceof Tensor && item.dtype === "float64");
    // Otherwise the values keep their own dtype, so that floats among them do not round integer positions.
    const [at, points, values] = isDouble
      ? alike("interp", [x, xp, fp])
      : [...alike("interp", [x, xp], device), Tensor.anyValueFor("interp", fp, device)];
    for (const { dtype } of [at, values]) checkReal("interp", dtype);
    checkSameDevice("interp", [at, values]);
    return interpolate(at, points, values, options);
  });
}

export interface CorrelationOptions {
  /** Whether each row is a variable, as by default. For a table whose columns are the variables, pass false. */
  readonly rowVar?: boolean;
}

export interface CovarianceOptions extends CorrelationOptions {
  /** Divide by the count minus this; 1 by default, as in NumPy. */
  readonly ddof?: number;
}

/** The second table may be left out, with the options in its place. */
function ofTables(
  operation: "cov" | "corrcoef",
  x: TensorLike,
  second: TensorLike | CovarianceOptions | undefined,
  third: CovarianceOptions | undefined,
): Tensor {
  if (isKeyed(second) && third !== undefined) {
    throw new TypeError(`${operation}: nothing comes after the options, but got ${quote(third)}.${usageOf(operation)}`);
  }
  const [y, options = {}] = (isKeyed(second) ? [undefined, second] : [second, third]) as [
    TensorLike?,
    CovarianceOptions?,
  ];
  checkCallOptions(operation, options, operation === "cov" ? ["rowVar", "ddof"] : ["rowVar"]);
  const rowVar = checkFlag(operation, "rowVar", options.rowVar, true);
  const ddof = checkInteger(operation, "ddof", options.ddof ?? 1, 0, 2 ** 32);
  const items = y === undefined || y === null ? [x] : [x, y];
  return Tensor.build(() => {
    const tables = items.map((item) => Tensor.anyValueFor(operation, item, deviceOf(items)));
    checkSameDevice(operation, tables);
    for (const { dtype } of tables) checkReal(operation, dtype);
    return operation === "cov" ? covariance.cov(tables, rowVar, ddof) : covariance.corrcoef(tables, rowVar);
  });
}

/** The covariance of each pair of variables, which are the rows of `x`, and then those of `y`. */
export function cov(x: TensorLike, options?: CovarianceOptions): Tensor;
export function cov(x: TensorLike, y: TensorLike, options?: CovarianceOptions): Tensor;
export function cov(x: TensorLike, y?: TensorLike | CovarianceOptions, options?: CovarianceOptions): Tensor {
  return ofTables("cov", x, y, options);
}

/** Pearson's correlation of each pair of variables, which are the rows of `x`, and then those of `y`. */
export function corrcoef(x: TensorLike, options?: CorrelationOptions): Tensor;
export function corrcoef(x: TensorLike, y: TensorLike, options?: CorrelationOptions): Tensor;
export function corrcoef(x: TensorLike, y?: TensorLike | CorrelationOptions, options?: CorrelationOptions): Tensor {
  return ofTables("corrcoef", x, y, options);
}

export interface CloseOptions {
  /** The difference that is allowed, as a share of the second number: 1e-5 by default. */
  readonly rtol?: number;
  /** The difference that is allowed on top of that: 1e-8 by default. */
  readonly atol?: number;
  /** Whether NaN is close to NaN. */
  readonly equalNaN?: boolean;
}

function closeness(operation: string, a: TensorLike, b: TensorLike, options: CloseOptions): Value {
  checkCallOptions(operation, options, ["rtol", "atol", "equalNaN"]);
  const [rtol, atol] = Object.entries({ rtol: options.rtol ?? 1e-5, atol: options.atol ?? 1e-8 }).map(([name, given]) =>
    checkNumber(operation, name, given, "a number, and not negative", (x) => x >= 0),
  );
  const [first, second] = alike(operation, [a, b]);
  if (!broadcastShapes([first.shape, second.shape])) {
    throw new RangeError(
      `${operation}: shapes ${formatShape(first.shape)} and ${formatShape(second.shape)} do not broadcast.`,
    );
  }
  return compare(first, second, { rtol, atol, equalNaN: checkFlag(operation, "equalNaN", options.equalNaN) });
}

/** Where |a − b| ≤ atol + rtol × |b|, as bool. */
export function isClose(a: TensorLike, b: TensorLike, options: CloseOptions = {}): Tensor {
  return Tensor.build(() => closeness("isClose", a, b, options));
}

/** Whether |a − b| ≤ atol + rtol × |b| everywhere. Waits for the device. */
export function allClose(a: TensorLike, b: TensorLike, options: CloseOptions = {}): boolean {
  checkNotTracing("allClose", "it reads a tensor's numbers. Write tensor.isClose(a, b).all(), which is a tensor");
  using verdict = Tensor.build(() => {
    const close = closeness("allClose", a, b, options);
    return all(close, { axes: [...close.shape.keys()] });
  });
  return verdict.item<boolean>();
}
