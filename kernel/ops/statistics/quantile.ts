import { checkChoice, checkFlag, checkNumber } from "../../base/validate.js";
import { checkReal, floatFor, isFloat } from "../../graph/dtype.js";
import { keep } from "../../graph/evaluate.js";
import type { FlatData } from "../../graph/host/elements.js";
import { fractionsBeside } from "../../graph/host/upload.js";
import { checkAxes, type Axes } from "../../graph/shape.js";
import { constant, type Value } from "../../graph/value.js";
import { astype, where } from "../elementwise/apply.js";
import { isNaN } from "../elementwise/elementwise.js";
import { lerp } from "../elementwise/lerp.js";
import { takeAlongAxis } from "../indexing/along-axis.js";
import { any, countOf, reducedShape } from "../reduce/reduce.js";
import { slice } from "../shapes/slice.js";
import { moveAxis, reshape, transpose } from "../shapes/views.js";
import { indicesOfRanks } from "../sort/ranks.js";

/** NumPy's methods: each moves a position that lies between two ranks. */
const METHODS = {
  linear: (position) => position,
  lower: Math.floor,
  higher: Math.ceil,
  nearest: (position) => (position % 2 === 0.5 ? Math.floor(position) : Math.round(position)),
  midpoint: (position) => (Math.floor(position) + Math.ceil(position)) / 2,
} satisfies Record<string, (position: number) => number>;

export interface QuantileOptions {
  /** Leave each reduced axis in place, with length 1. */
  readonly keepDims?: boolean;
  /** What to give between two elements; "linear" by default. */
  readonly method?: keyof typeof METHODS;
}

/** The axes of `q` come first in the result. */
export function quantile(
  operation: string,
  value: Value,
  q: Pick<FlatData, "elements" | "shape">,
  axis: Axes,
  options: QuantileOptions,
): Value {
  const { device, dtype, shape } = value;
  checkReal(operation, dtype);
  const method = checkChoice(
    operation,
    "method",
    options.method ?? "linear",
    Object.keys(METHODS),
  ) as keyof typeof METHODS;
  const axes = checkAxes(operation, axis, shape);
  const keepDims = checkFlag(operation, "keepDims", options.keepDims);
  const length = countOf(value, axes);
  const points = Array.from(q.elements as ArrayLike<unknown>, (share) =>
    METHODS[method](checkNumber(operation, "q", share, "from 0 to 1", (x) => x >= 0 && x <= 1) * (length - 1)),
  );
  const outline = [...q.shape, ...reducedShape(shape, { axes, keepDims })];
  if (value.size === 0 || points.length === 0) return constant(device, floatFor(dtype), outline, NaN);

  const others = [...shape.keys()].filter((each) => !axes.includes(each));
  const rows = keep(reshape(transpose(value, [...others, ...axes]), [value.size / length, length]));
  const blends = method === "linear" || method === "midpoint";
  const ranks = blends ? [...points.map(Math.floor), ...points.map(Math.ceil)] : points;
  let found = takeAlongAxis(rows, indicesOfRanks(rows, ranks), 1);
  if (blends) {
    const shares = fractionsBeside(
      value,
      points.map((position) => position % 1),
    );
    const [below, above] = [slice(found, [null, [0, points.length]]), slice(found, [null, [points.length, null]])];
    found = astype(lerp(below, above, shares), floatFor(dtype));
  }
  if (isFloat(dtype)) found = where(any(isNaN(rows), { axes: [1], keepDims: true }), NaN, found);
  return reshape(moveAxis(found, 1, 0), outline);
}
