// A plot's x axis, of numbers, dates or names, and where each value lies on it.

import { formatCount } from "../../base/numbers.js";
import { isList } from "../../base/validate.js";
import { printable } from "./chart.js";
import { Calendar } from "./dates.js";
import { lettersIn, shortened } from "./labels.js";
import type { Column } from "./plot-columns.js";
import { limitsOf, OPERATION, type PlotOptions } from "./plot-options.js";
import { rangeOf } from "./series.js";

export type Kind = NonNullable<PlotOptions["kind"]>;

export interface XAxis {
  /** As ECharts takes it. */
  readonly option: Record<string, unknown>;
  /** For each column, the place of each value. Without one, it is the value's index. */
  readonly places: readonly (ArrayLike<number> | undefined)[];
  readonly range: readonly [number, number];
  readonly names?: ArrayLike<unknown>;
  /** Whether a series has several values at one name. */
  readonly hasRepeats?: boolean;
  readonly isUtc?: boolean;
  readonly remark?: string;
}

const MOST_BARS = 2000;
/** Past this, the axis counts places and names only its ticks, since ECharts measures every name that it is given. */
const MOST_CATEGORIES = 500;
/** In pixels, at the ticks' size in a wide font. */
const [LETTER_WIDTH, SLANTED_WIDTH, MARGINS] = [7, 17, 80];

function namesOf({ x, values }: Column, calendar: Calendar | undefined): ArrayLike<unknown> {
  if (!x) return Array.from({ length: values.length }, (_, at) => at);
  if (x.type === "dates") return Array.from(x.list, (time) => calendar!.format(time));
  // Numbers are used as given, since a bigint may have more digits than a number holds.
  return x.type === "numbers" && isList(x.given) ? x.given : x.list;
}

/** Gives each name one place, in the order in which they first come. */
function pooled(lists: readonly ArrayLike<unknown>[]): { names: string[]; places: number[][] } {
  const indices = new Map<string, number>();
  const placeOf = (name: unknown): number =>
    indices.get(String(name)) ?? indices.set(String(name), indices.size).size - 1;
  const places = lists.map((list) => Array.from(list, placeOf));
  return { names: [...indices.keys()], places };
}

function byName(columns: readonly Column[], kind: Kind, options: PlotOptions, calendar?: Calendar): XAxis {
  const needless = (["logX", "xRange", "lines"] as const).find((option) => options[option]);
  if (needless) throw new TypeError(`${OPERATION}: ${needless} cannot apply to bars or names.`);
  const lists = columns.map((column) => namesOf(column, calendar));
  const [longest] = lists.toSorted((a, b) => b.length - a.length);
  const isShared = lists.every((list) => Array.prototype.every.call(list, (name, at) => name === longest[at]));
  // On a line or under bars, a name that comes twice is two places, as a token in a text is.
  const { names, places } = isShared && kind !== "scatter" ? { names: longest, places: [] } : pooled(lists);
  const hasRepeats = places.some((own) => new Set(own).size < own.length);
  if (kind === "bar" && hasRepeats)
    throw new RangeError(`${OPERATION}: a series has two bars with one name. Sum or average them first.`);
  if (kind === "bar" && names.length > MOST_BARS) {
    const counts = `${formatCount(names.length)} bars are past the limit of ${formatCount(MOST_BARS)}`;
    throw new RangeError(`${OPERATION}: ${counts}. Use kind: "line", or display.histogram to count values.`);
  }
  const range = [0, names.length - 1] as const;
  if (kind !== "bar" && names.length > MOST_CATEGORIES) {
    const axisLabel = { formatter: (at: number) => shortened(printable(names[at])), showMaxLabel: false };
    return { option: { min: 0, max: range[1], minInterval: 1, axisLabel }, places, range, names, hasRepeats };
  }
  const data = Array.from(names, (name) => shortened(printable(name)));
  const room = ((options.width ?? 640) - MARGINS) / data.length;
  const fitsLevel = data.every((name) => lettersIn(name) * LETTER_WIDTH <= room);
  // A missing number or date can be told from its neighbours, and a missing word cannot.
  const isSlanted = !fitsLevel && room >= SLANTED_WIDTH && columns[0].x?.type === "names";
  const axisLabel = isSlanted ? { interval: 0, rotate: 45, hideOverlap: false } : {};
  return { option: { type: "category", data, axisLabel }, places, range, names, hasRepeats };
}

export function xAxisOf(columns: readonly Column[], kind: Kind, options: PlotOptions): XAxis {
  const types = [...new Set(columns.filter(({ values }) => values.length > 0).map(({ x }) => x?.type ?? "numbers"))];
  if (types.length > 1) throw new TypeError(`${OPERATION}: one x axis cannot have both ${types[0]} and ${types[1]}.`);
  const places = columns.map(({ x }) => x?.list as ArrayLike<number> | undefined);
  const calendar = types[0] === "dates" ? new Calendar(places as ArrayLike<number>[]) : undefined;
  if (kind === "bar" || types[0] === "names") return byName(columns, kind, options, calendar);

  const range = rangeOf(places.flatMap((own, at) => (own ? rangeOf(own) : [0, columns[at].values.length - 1])));
  const fitted = kind === "line" && !options.logX && range[0] < range[1] ? { min: "dataMin", max: "dataMax" } : {};
  const ends = { scale: true, ...fitted, ...limitsOf("xRange", options.xRange, options.logX) };
  if (!calendar) {
    const isWhole = !options.logX && places.every((own) => Array.prototype.every.call(own ?? [], Number.isInteger));
    return { option: { ...ends, ...(isWhole && { minInterval: 1 }) }, places, range };
  }
  if (options.logX) throw new TypeError(`${OPERATION}: logX cannot apply to dates.`);
  const shown = [ends.min, ends.max].map((end, at) => (typeof end === "number" ? end : range[at])) as [number, number];
  const option = { ...ends, ...calendar.axis(shown), ...(kind === "scatter" && { boundaryGap: ["3%", "3%"] }) };
  return { option, places, range, isUtc: calendar.isUtc, remark: calendar.describe(range) };
}
