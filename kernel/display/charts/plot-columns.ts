// Reads a plot's data and options into one column for each series.

import { types } from "node:util";
import { formatCount } from "../../base/numbers.js";
import { columnValues } from "../../base/tables.js";
import { checkInteger, checkOptions } from "../../base/validate.js";
import { Tensor } from "../../tensor/tensor.js";
import { isPlainObject } from "../core/records.js";
import { timesOf } from "./dates.js";
import { checkLabels } from "./labels.js";
import { OPERATION, type PlotData, type PlotOptions } from "./plot-options.js";
import { numbersOf } from "./series.js";

export const MOST_SERIES = 24;

export type Positions =
  | { readonly type: "numbers" | "dates"; readonly list: ArrayLike<number>; readonly given: unknown }
  | { readonly type: "names"; readonly list: ArrayLike<unknown> };

export interface Edges {
  readonly lower: ArrayLike<number>;
  readonly upper: ArrayLike<number>;
}

export interface Column {
  readonly name: string;
  readonly values: ArrayLike<number>;
  readonly x: Positions | undefined;
  readonly labels: readonly unknown[];
  readonly edges: Edges | undefined;
}

export const isOneNumber = (value: unknown): boolean =>
  typeof value === "number" || typeof value === "bigint" || (value instanceof Tensor && value.shape.length === 0);

function positionsOf(places: unknown): Positions {
  const given = columnValues(places);
  if (Array.isArray(given) && given.some(types.isDate))
    return { type: "dates", list: timesOf(OPERATION, given), given };
  if (Array.isArray(given) && given.some((x) => typeof x === "string")) return { type: "names", list: given };
  return { type: "numbers", list: numbersOf(`${OPERATION}: x`, given), given };
}

function checkLength(what: string, { length }: ArrayLike<unknown>, name: string, values: ArrayLike<number>): void {
  if (length === values.length) return;
  throw new RangeError(`${OPERATION}: ${what} has ${length} values, but ${name || "y"} has ${values.length}.`);
}

function edgesOfError(error: unknown, name: string, values: ArrayLike<number>): Edges {
  const isSame = isOneNumber(error);
  const sizes = numbersOf(`${OPERATION}: error`, isSame ? [error] : error);
  if (!isSame) checkLength("error", sizes, name, values);
  const [lower, upper] = [new Float64Array(values.length), new Float64Array(values.length)];
  for (let at = 0; at < values.length; at++) {
    const size = sizes[isSame ? 0 : at];
    if (size < 0) throw new RangeError(`${OPERATION}: error is a distance from the value, but one is ${size}.`);
    [lower[at], upper[at]] = [values[at] - size, values[at] + size];
  }
  return { lower, upper };
}

function edgesOfBand(band: unknown, name: string, values: ArrayLike<number>): Edges {
  checkOptions(`${OPERATION}: band`, band, ["lower", "upper"], "edge");
  const [lower, upper] = ["lower", "upper"].map((edge) => {
    const numbers = numbersOf(`${OPERATION}: band.${edge}`, (band as Record<string, unknown>)[edge]);
    checkLength(`band.${edge}`, numbers, name, values);
    return numbers;
  });
  for (let at = 0; at < values.length; at++) {
    if (lower[at] > upper[at])
      throw new RangeError(`${OPERATION}: band.lower is above band.upper at element ${formatCount(at)}.`);
  }
  return { lower, upper };
}

/** A polars Series is a proxy, and so is not taken for a record of series. */
export function columnsOf(data: PlotData, options: PlotOptions): Column[] {
  const named = isPlainObject(data) ? Object.entries(data) : [["", data] as const];
  checkInteger(OPERATION, "the number of series", named.length, 1, MOST_SERIES);
  const names = isPlainObject(data) ? Object.keys(data) : [];
  const [x, labels, error, band] = (["x", "labels", "error", "band"] as const).map((option) => {
    const given: unknown = options[option];
    if (typeof given === "string")
      throw new TypeError(`${OPERATION}: ${option} names a column, but the data is not a table. Give an array.`);
    const isEach = isPlainObject(given) && (option !== "band" || Object.values(given).some(isPlainObject));
    if (isEach) checkOptions(`${OPERATION}: ${option}`, given, names, "series");
    return (name: string): unknown => (isEach ? (Object.hasOwn(given, name) ? given[name] : undefined) : given);
  });
  // Series that share their places read them once.
  const read = new Map<unknown, Positions>();
  return named.map(([name, given]) => {
    const values = numbersOf(name ? `${OPERATION}: ${name}` : OPERATION, given);
    const [places, texts, size, edges] = [x(name), labels(name), error(name), band(name)];
    if (places === undefined && options.x !== undefined)
      throw new TypeError(`${OPERATION}: x has nothing for ${name || "y"}.`);
    if (places !== undefined && !read.has(places)) read.set(places, positionsOf(places));
    if (places !== undefined) checkLength("x", read.get(places)!.list, name, values);
    if (size !== undefined && edges !== undefined)
      throw new TypeError(`${OPERATION}: give ${name || "y"} an error or a band, not both.`);
    const list = columnValues(texts);
    const filled = Array.isArray(list) ? list.map((text) => text ?? "") : list;
    return {
      name,
      values,
      x: read.get(places),
      labels:
        texts === undefined
          ? []
          : checkLabels(OPERATION, "labels", filled, values.length, name ? `points in ${name}` : "points"),
      edges:
        size !== undefined
          ? edgesOfError(size, name, values)
          : edges === undefined
            ? undefined
            : edgesOfBand(edges, name, values),
    };
  });
}

export function linesOf(given: PlotOptions["lines"] = {}): Column[] {
  if (!isPlainObject(given) || !Object.values(given).every((line) => isPlainObject(line) && "x" in line && "y" in line))
    throw new TypeError(`${OPERATION}: lines must give x and y for each name, as in { fit: { x, y } }.`);
  checkInteger(OPERATION, "the number of lines", Object.keys(given).length, 0, MOST_SERIES);
  return Object.entries(given).flatMap(([name, line]) => {
    checkOptions(`${OPERATION}: a line`, line, ["x", "y"]);
    return columnsOf({ [name]: line.y }, { x: line.x });
  });
}
