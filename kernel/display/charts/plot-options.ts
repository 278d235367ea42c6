// What `display.plot` takes.

import { isKeyed, isList, quote } from "../../base/validate.js";
import { Tensor } from "../../tensor/tensor.js";
import { CHART_OPTIONS, type ChartOptions, checkChart } from "./chart.js";
import type { Labels } from "./labels.js";
import type { Numbers } from "./series.js";
import type { TableData } from "./table-input.js";

/** One for all the series, or one for each by its name. */
export type PerSeries<Value> = Value | Readonly<Record<string, Value>>;

/** One series, several by name, or a table. For bars, a record of numbers gives a bar for each name. */
export type PlotData = PerSeries<Numbers> | Readonly<Record<string, number | bigint>> | TableData;

export type Places = Numbers | ArrayLike<string | Date | null>;
export type Limits = readonly (number | Date | null)[];

export interface Band {
  /** The lower edge at each value. */
  readonly lower: Numbers;
  /** The upper edge at each value. */
  readonly upper: Numbers;
}

export interface Line {
  /** Where its values lie. */
  readonly x: Places;
  /** Its values. */
  readonly y: Numbers;
}

export interface PlotOptions extends ChartOptions {
  /** "line" by default, or "bar" for a record of numbers. */
  readonly kind?: "line" | "scatter" | "bar";
  /** Where the values lie: numbers, dates or names, or those for each series, or a table's column. 0, 1, 2… by default. */
  readonly x?: PerSeries<Places> | string;
  /** For a table, the column to plot, or several. It has no default. */
  readonly y?: string | readonly string[];
  /** For a table, a column, or several, whose values split the rows into series. One series by default. */
  readonly by?: string | readonly string[];
  /** What to write beside each point, or that for each series, or a table's column. None by default, or for "". */
  readonly labels?: PerSeries<Labels> | string;
  /** How far each value may be off, either way: a band round a line, and error bars otherwise. None by default. */
  readonly error?: PerSeries<Numbers | number> | string;
  /** As `error`, but by its edges, such as two quantiles: `{ lower, upper }`. None by default. */
  readonly band?:
    | PerSeries<Band>
    | {
        /** The column that has the lower edge. */
        readonly lower: string;
        /** The column that has the upper edge. */
        readonly upper: string;
      };
  /** Lines to draw over the plot, such as fits. One that is named as a series takes its colour. None by default. */
  readonly lines?: Readonly<Record<string, Line>>;
  /** The ends of the x axis, as [least, most]. By default, or for a null, they fit the data. */
  readonly xRange?: Limits;
  /** The ends of the y axis, as [least, most]. By default, or for a null, they fit the data. */
  readonly yRange?: Limits;
}

export const OPERATION = "display.plot";

const OPTIONS = ["kind", "x", "y", "by", "labels", "error", "band", "lines", "xRange", "yRange", ...CHART_OPTIONS];
const NAMED_SERIES = "the series by name, as in display.plot({ train, test }), and each has a colour and a legend";

/** What to write for the options of matplotlib, pandas and seaborn. */
const INSTEAD: Readonly<Record<string, string>> = {
  yerr: "error",
  xlim: "xRange",
  ylim: "yRange",
  xscale: "logX: true",
  yscale: "logY: true",
  figsize: "width and height, in pixels",
  hue: "by",
  fill_between: "band: { lower, upper }",
  ...Object.fromEntries(["label", "legend", "color", "c"].map((name) => [name, NAMED_SERIES])),
  ...Object.fromEntries(["marker", "fmt"].map((name) => [name, 'kind: "scatter"'])),
};

export function checkPlotOptions(options: PlotOptions): void {
  if (isList(options) || options instanceof Tensor)
    throw new TypeError(`${OPERATION}: the values come first, and their places are an option: display.plot(y, { x }).`);
  const habit = isKeyed(options) ? Object.keys(options).find((name) => Object.hasOwn(INSTEAD, name)) : undefined;
  if (habit) throw new TypeError(`${OPERATION}: there is no option "${habit}". Write ${INSTEAD[habit]}.`);
  checkChart(OPERATION, options, OPTIONS);
}

/** An axis's ends as ECharts takes them, without those that are left to the data. */
export function limitsOf(name: string, given: Limits | undefined, isLog?: boolean): { min?: number; max?: number } {
  if (given === undefined) return {};
  const ends = Array.isArray(given) ? given.map((end) => (end instanceof Date ? end.getTime() : end)) : [];
  const [min, max] = ends;
  const isEnd = (end: unknown): boolean => end === null || (Number.isFinite(end) && (!isLog || (end as number) > 0));
  if (ends.length === 2 && ends.every(isEnd) && (min ?? -Infinity) < (max ?? Infinity))
    return { ...(min !== null && { min }), ...(max !== null && { max }) };
  const rule = `[least, most]${isLog ? ", above 0" : ""}, with null for an end that fits the data`;
  const advice = ends.some((end) => typeof end === "string") ? ' For a date, write new Date("2024-03-01").' : "";
  throw new RangeError(`${OPERATION}: ${name} must be ${rule}, but is ${quote(given)}.${advice}`);
}
