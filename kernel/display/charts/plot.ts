import { checkChoice, checkInteger, checkOptions, isList } from "../../base/validate.js";
import { formatCount } from "../../base/numbers.js";
import { Tensor } from "../../tensor/tensor.js";
import { CHART_OPTIONS, type ChartOptions, checkChart, drawChart, pointLabel, printable } from "./chart.js";
import { checkLabels, type Labels, listed, visible } from "./labels.js";
import { isPlainObject } from "../core/records.js";
import { formatPlotted, type Numbers, numbersOf, rangeOf } from "./series.js";
import { blocks } from "./sparkline.js";

/** One series, or several by name. For bars, a record of numbers gives a bar for each name. */
export type PlotData = Numbers | Readonly<Record<string, Numbers>> | Readonly<Record<string, number>>;

export interface PlotOptions extends ChartOptions {
  /** "line" by default, or "bar" for a record of numbers. */
  readonly kind?: "line" | "scatter" | "bar";
  /** Where the values lie: numbers, names, or numbers for each series by its name. 0, 1, 2… by default. */
  readonly x?: Numbers | readonly string[] | Readonly<Record<string, Numbers>>;
  /** For a scatter plot, what to write beside each point; or that for each series, by its name. "" writes nothing. */
  readonly labels?: Labels | Readonly<Record<string, Labels>>;
  /** For a scatter plot, lines to draw over it, such as fits. One that is named as a series takes its colour. */
  readonly lines?: Readonly<Record<string, { readonly x: Numbers; readonly y: Numbers }>>;
}

const MOST_POINTS = { line: 2000, scatter: 3000, bar: 500 };
const MOST_SERIES = 24;
const LONGEST_LABEL = 32;
const TEXT_WIDTH = 40;
const LINE_TYPES = ["solid", "dashed", "dotted"];

const evenly = (count: number, length: number): number[] =>
  Array.from({ length: Math.min(count, length) }, (_, i) => Math.floor(i * Math.max(length / count, 1)));

/** The least and the greatest of each run, so that a spike survives. */
function extremes(values: ArrayLike<number>, most: number): number[] {
  const starts = evenly(most / 2, values.length);
  return starts.flatMap((start, run) => {
    let [least, greatest] = [start, start];
    for (let at = start; at < (starts[run + 1] ?? values.length); at++) {
      if (values[at] < values[least] || Number.isNaN(values[least])) least = at;
      if (values[at] > values[greatest] || Number.isNaN(values[greatest])) greatest = at;
    }
    return least === greatest ? [least] : [Math.min(least, greatest), Math.max(least, greatest)];
  });
}

function describeSeries(name: string, values: ArrayLike<number>): [words: string, shape: string] {
  const [min, max] = rangeOf(values);
  const range = min <= max ? ` from ${formatPlotted(min, 4)} to ${formatPlotted(max, 4)}` : "";
  const shares = evenly(TEXT_WIDTH, values.length).map((at) => (values[at] - min) / (max - min || 1));
  return [`${name && `${name}: `}${formatCount(values.length)} values${range}`, blocks(shares)];
}

interface Column {
  readonly name: string;
  readonly values: ArrayLike<number>;
  readonly x: ArrayLike<number> | readonly string[] | undefined;
}

const OPERATION = "display.plot";

function columnsOf(data: PlotData, places: PlotOptions["x"]): Column[] {
  const named = isPlainObject(data) ? Object.entries(data) : [["", data] as const];
  checkInteger(OPERATION, "the number of series", named.length, 1, MOST_SERIES);
  if (isPlainObject(places))
    checkOptions(`${OPERATION}: x`, places, isPlainObject(data) ? Object.keys(data) : [], "series");
  const hasNames = Array.isArray(places) && places.some((x) => typeof x === "string");
  return named.map(([name, given]) => {
    const values = numbersOf(OPERATION, given);
    const own = isPlainObject(places) ? places[name] : places;
    if (own === undefined && places !== undefined)
      throw new TypeError(`${OPERATION}: x has nothing for ${name || "y"}.`);
    const x = hasNames ? (places as string[]) : places === undefined ? undefined : numbersOf(OPERATION, own);
    if (!x || x.length === values.length) return { name, values, x };
    throw new RangeError(`${OPERATION}: x has ${x.length} values, but ${name || "y"} has ${values.length}.`);
  });
}

/** The labels of each series. One that a record leaves out has none. */
function labelsOf(columns: readonly Column[], given: PlotOptions["labels"]): unknown[][] {
  if (isPlainObject(given))
    checkOptions(`${OPERATION}: labels`, given, columns.map(({ name }) => name).filter(Boolean), "series");
  return columns.map(({ name, values }) => {
    const own = isPlainObject(given) ? given[name] : given;
    return own === undefined
      ? []
      : checkLabels(OPERATION, "labels", own, values.length, name ? `points in ${name}` : "points");
  });
}

function linesOf(given: PlotOptions["lines"] = {}): Column[] {
  if (!isPlainObject(given) || !Object.values(given).every((line) => isPlainObject(line) && "x" in line && "y" in line))
    throw new TypeError(`${OPERATION}: lines must give x and y for each name, as in { fit: { x, y } }.`);
  checkInteger(OPERATION, "the number of lines", Object.keys(given).length, 0, MOST_SERIES);
  return Object.entries(given).flatMap(([name, line]) => {
    checkOptions(`${OPERATION}: a line`, line, ["x", "y"]);
    return columnsOf({ [name]: line.y }, line.x);
  });
}

function shortened(label: unknown): string {
  const letters = [...visible(label)];
  return letters.length > LONGEST_LABEL ? `${letters.slice(0, LONGEST_LABEL - 1).join("")}…` : letters.join("");
}

const isOneNumber = (value: unknown): boolean =>
  typeof value === "number" || typeof value === "bigint" || (value instanceof Tensor && value.shape.length === 0);

export function drawPlot(data: PlotData, options: PlotOptions): Record<string, string> {
  if (isList(options) || options instanceof Tensor)
    throw new TypeError(`${OPERATION}: the values come first, and their places are an option: display.plot(y, { x }).`);
  checkChart(OPERATION, options, ["kind", "x", "labels", "lines", ...CHART_OPTIONS]);
  if (isPlainObject(data) && Object.values(data).every(isOneNumber)) {
    if (options.x !== undefined)
      throw new TypeError(`${OPERATION}: x cannot apply, since the record's keys name its values.`);
    return drawPlot(Object.values(data) as number[], { ...options, kind: options.kind ?? "bar", x: Object.keys(data) });
  }
  const kind = checkChoice(OPERATION, "kind", options.kind ?? "line", ["line", "scatter", "bar"]);
  const columns = columnsOf(data, options.x);
  if (options.labels !== undefined && kind !== "scatter")
    throw new TypeError(
      `${OPERATION}: labels need kind: "scatter". To name bars, or places on a line, give names as x.`,
    );
  const pointLabels = labelsOf(columns, options.labels);
  const lines = linesOf(options.lines);
  const length = Math.max(...columns.map(({ values }) => values.length));
  const isByName = Array.isArray(columns[0].x) || kind === "bar";
  if (isByName && isPlainObject(options.x)) throw new TypeError(`${OPERATION}: bars share one x.`);
  if (isByName && options.logX) throw new TypeError(`${OPERATION}: logX cannot apply to bars or names.`);
  if (options.lines !== undefined && (kind !== "scatter" || isByName))
    throw new TypeError(`${OPERATION}: lines go over a plot of kind: "scatter", with numbers as x.`);
  const most = MOST_POINTS[isByName ? "bar" : kind];
  if (isByName) checkInteger(OPERATION, "the number of bars or names", length, 0, most);

  // A label is on the side of its point that faces the middle, so that the picture's edge does not cut it off.
  const drawn = [...columns, ...lines];
  const ranges = drawn.flatMap(({ values, x }) =>
    isByName || !x ? [0, values.length - 1] : rangeOf(x as ArrayLike<number>),
  );
  const [left, right] = rangeOf(ranges);
  const middle = options.logX ? Math.sqrt(Math.max(left, 0) * right) : (left + right) / 2;

  let [hidden, labelled] = [0, 0];
  const series = drawn.map(({ name, values, x }, index) => {
    const type = index < columns.length ? kind : "line";
    const place = (at: number): number => (isByName || !x ? at : (x[at] as number));
    const fits = (value: number, isLog?: boolean): boolean => Number.isFinite(value) && (!isLog || value > 0);
    const isDrawn = (at: number): boolean => fits(values[at], options.logY) && fits(place(at), options.logX);
    for (let at = 0; at < values.length; at++) if (!isDrawn(at)) hidden++;
    const chosen = type === "line" && values.length > most ? extremes(values, most) : evenly(most, values.length);
    const point = (at: number): object => {
      const [value, label] = [[place(at), values[at]], pointLabels[index]?.[at] ?? ""] as const;
      if (label === "") return value;
      labelled++;
      return { value, label: pointLabel(shortened(label), place(at) > middle ? "left" : "right") };
    };
    return {
      name,
      type,
      data: chosen.map((at) => (isDrawn(at) ? point(at) : [isByName ? at : null, null])),
      labelLayout: { hideOverlap: true },
      showSymbol: type === kind && values.length <= 30,
      symbol: "circle",
      symbolSize: kind === "scatter" && length > 300 ? 4 : 7,
      lineStyle: { width: 1.8, type: LINE_TYPES[type === kind ? Math.floor(index / 6) % LINE_TYPES.length : 0] },
      barMaxWidth: 56,
    };
  });
  // The labels are used as given, since a bigint may have more digits than a number holds.
  const labels = isList(options.x) ? options.x : columns[0].x;
  const names = (): string[] => Array.from({ length }, (_, at) => printable(labels?.[at] ?? at));
  const ends = kind === "line" && !options.logX ? { min: "dataMin", max: "dataMax" } : {};
  const xAxis = isByName ? { type: "category", data: names() } : { scale: true, ...ends };
  const remark = [
    kind === "scatter" &&
      length > most &&
      `${formatCount(most)} of ${formatCount(length)} points, evenly spaced, are drawn.`,
    hidden > 0 &&
      `${formatCount(hidden)} left out: not finite${options.logX || options.logY ? ", or not positive" : ""}.`,
  ]
    .filter(Boolean)
    .join(" ");
  const described = drawn.map(({ name, values }, index) =>
    describeSeries(index < columns.length ? name : `${name}, as a line`, values),
  );
  const title = `${kind[0].toUpperCase()}${kind.slice(1)} chart${options.title ? ` of ${options.title}` : ""}`;
  const alt = [title, ...described.map(([words]) => words)].join(". ");
  const barsAsText = (): string[] =>
    names().map((name, at) => `${name}: ${columns.map(({ values }) => formatPlotted(values[at], 4)).join(", ")}`);
  return {
    "text/html": drawChart({ series, xAxis, yAxis: { scale: kind !== "bar" }, alt, remark, labelled }, options),
    "text/plain": [
      title,
      ...(isByName && length <= TEXT_WIDTH ? barsAsText() : described.flat()),
      ...pointLabels.filter((own) => own.length > 0).map((own) => `labels: ${listed(own)}`),
      remark,
    ]
      .join("\n")
      .trimEnd(),
  };
}
