import { checkChoice, checkOptions } from "../../base/validate.js";
import { formatCount } from "../../base/numbers.js";
import { type Chart, drawChart, INK, pointLabel, printable } from "./chart.js";
import { errorBand, errorBars } from "./error-bars.js";
import { listed, shortened, visible } from "./labels.js";
import { isPlainObject } from "../core/records.js";
import { type Kind, type XAxis, xAxisOf } from "./plot-axis.js";
import { type Column, columnsOf, isOneNumber, linesOf } from "./plot-columns.js";
import { checkPlotOptions, limitsOf, OPERATION, type PlotData, type PlotOptions } from "./plot-options.js";
import { plotOfTable, tableToPlot } from "./plot-table.js";
import { evenly, formatPlotted, rangeOf } from "./series.js";
import { blocks } from "./sparkline.js";

export type { PlotData, PlotOptions };

const MOST_POINTS = { line: 2000, scatter: 3000, bar: Infinity };
const TEXT_WIDTH = 40;
const LINE_TYPES = ["solid", "dashed", "dotted"];
/** ECharts has other defaults where it places error bars. */
const BAR_SHAPE = { barMaxWidth: 56, barGap: "10%" };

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

/** The indices to draw. A long series keeps its ends, and its labelled points. */
function chosenOf({ values, labels }: Column, type: Kind): number[] {
  const most = MOST_POINTS[type];
  if (values.length <= most) return evenly(most, values.length);
  const some = type === "line" ? [0, ...extremes(values, most), values.length - 1] : evenly(most, values.length);
  const labelled = labels.flatMap((label, at) => (label === "" ? [] : [at]));
  return [...new Set(labelled.length > most ? some : [...some, ...labelled])].sort((a, b) => a - b);
}

function describeSeries(name: string, { values, edges }: Column): [words: string, shape: string] {
  const span = (min: number, max: number): string =>
    min <= max ? ` from ${formatPlotted(min, 4)} to ${formatPlotted(max, 4)}` : "";
  const [min, max] = rangeOf(values);
  const band = edges ? `, with errors${span(rangeOf(edges.lower)[0], rangeOf(edges.upper)[1])}` : "";
  const shares = evenly(TEXT_WIDTH, values.length).map((at) => (values[at] - min) / (max - min || 1));
  return [`${name && `${name}: `}${formatCount(values.length)} values${span(min, max)}${band}`, blocks(shares)];
}

/** A line of text for each name on the axis. */
function valuesByName(columns: readonly Column[], { names, places }: XAxis): string[] {
  const valuesAt = (place: number): string[] =>
    columns.map(({ values, edges }, index) => {
      const at = places[index] ? Array.from(places[index]).indexOf(place) : place;
      if (!(at in values)) return "none";
      const range = edges ? ` (${formatPlotted(edges.lower[at], 4)} to ${formatPlotted(edges.upper[at], 4)})` : "";
      return formatPlotted(values[at], 4) + range;
    });
  return Array.from(names!, (name, place) => `${printable(name)}: ${valuesAt(place).join(", ")}`);
}

/** The columns as ECharts takes them, with counts of what it will not draw and of the labels. */
function seriesOf(
  drawn: readonly Column[],
  types: readonly Kind[],
  axis: XAxis,
  { logX, logY }: PlotOptions,
): { series: Chart["series"]; hidden: number; labelled: number } {
  // A label is on the side of its point that faces the middle, so that the picture's edge does not cut it off.
  const [left, right] = axis.range;
  const middle = logX ? Math.sqrt(Math.max(left, 0) * right) : (left + right) / 2;
  const [kind, count] = [types[0], types.filter((type) => type === types[0]).length];
  const isDense = drawn.some(({ values }, index) => types[index] === "scatter" && values.length > 300);
  const hasEdges = drawn.some(({ edges }) => edges);
  const fits = (value: number, isLog?: boolean): boolean => Number.isFinite(value) && (!isLog || value > 0);
  const spreads: Chart["series"][number][] = [];
  let [hidden, labelled] = [0, 0];

  const series = drawn.map((column, index) => {
    const [{ name, values, labels, edges }, type, places] = [column, types[index], axis.places[index]];
    const place = (at: number): number => (places ? places[at] : at);
    const isDrawn = (at: number): boolean => fits(values[at], logY) && fits(place(at), logX);
    for (let at = 0; at < values.length; at++) if (!isDrawn(at)) hidden++;
    const chosen = chosenOf(column, type);
    const hasDots = type === kind && values.length <= 30;
    const point = (at: number, order: number): object => {
      const [value, label] = [[place(at), values[at]], labels[at] ?? ""] as const;
      // With a gap on each side, a line has no length.
      const isAlone = !isDrawn(chosen[order - 1]) && !isDrawn(chosen[order + 1]);
      if (label === "") return type !== "line" || hasDots ? value : { value, symbol: isAlone ? "circle" : "none" };
      labelled++;
      const isLate = place(at) > middle;
      const spots = {
        scatter: { position: isLate ? "left" : "right" },
        line: { position: "top", align: isLate ? "right" : "left" },
        bar: { position: values[at] < 0 ? "bottom" : "top", ...(edges && { align: "left", offset: [6, 0] }) },
      };
      return { value, label: pointLabel(shortened(visible(label)), spots[type]) };
    };
    if (edges) {
      const spread = { edges, isLog: logY, place: (at: number) => (isDrawn(at) ? place(at) : NaN) };
      const bar = type === "bar" ? { index, count, ...BAR_SHAPE, color: INK } : undefined;
      const isBand = type === "line" && values.length > 1;
      spreads.push({ name, follows: index, ...(isBand ? errorBand(spread) : errorBars(spread, chosen, bar)) });
    }
    return {
      name,
      type,
      data: chosen.map((at, order) => (isDrawn(at) ? point(at, order) : [axis.names ? place(at) : null, null])),
      labelLayout: { hideOverlap: true },
      showAllSymbol: true,
      symbol: "circle",
      symbolSize: isDense || (type === "line" && !hasDots) ? 4 : 7,
      lineStyle: { width: 1.8, type: LINE_TYPES[type === kind ? Math.floor(index / 6) % LINE_TYPES.length : 0] },
      ...BAR_SHAPE,
      // So that the half of an error bar that is over its bar shows.
      ...(type === "bar" && hasEdges && { itemStyle: { opacity: 0.5 } }),
    };
  });
  return { series: [...series, ...spreads], hidden, labelled };
}

export function drawPlot(data: PlotData, options: PlotOptions): Record<string, string> {
  checkPlotOptions(options);
  const table = tableToPlot(data, options);
  if (table) return drawPlot(...plotOfTable(table, options));
  if (isPlainObject(data) && Object.values(data).every(isOneNumber)) {
    if (options.x !== undefined)
      throw new TypeError(`${OPERATION}: x cannot apply, since the record's keys name its values.`);
    const x = Object.keys(data);
    const [error, labels] = (["error", "labels"] as const).map((option) => {
      const given: unknown = options[option];
      if (!isPlainObject(given)) return given;
      checkOptions(`${OPERATION}: ${option}`, given, x, "bar");
      return x.map((name) => given[name]);
    }) as never[];
    return drawPlot(Object.values(data) as number[], { ...options, kind: options.kind ?? "bar", x, error, labels });
  }
  const kind = checkChoice(OPERATION, "kind", options.kind ?? "line", ["line", "scatter", "bar"]);
  const [columns, lines] = [columnsOf(data, options), linesOf(options.lines)];
  const drawn = [...columns, ...lines];
  const axis = xAxisOf(drawn, kind, options);
  const types = drawn.map((_, index) => (index < columns.length ? kind : "line"));
  const { series, hidden, labelled } = seriesOf(drawn, types, axis, options);
  const headroom = labelled > 0 && kind !== "scatter" ? { boundaryGap: [0, "10%"] } : {};
  const yAxis = { scale: kind !== "bar", ...headroom, ...limitsOf("yRange", options.yRange, options.logY) };

  const length = Math.max(...columns.map(({ values }) => values.length));
  const remark = [
    axis.remark,
    kind === "scatter" &&
      length > MOST_POINTS.scatter &&
      `${formatCount(MOST_POINTS.scatter)} of ${formatCount(length)} points, evenly spaced, are drawn.`,
    hidden > 0 &&
      `${formatCount(hidden)} left out: not finite${options.logX || options.logY ? ", or not positive" : ""}.`,
  ]
    .filter(Boolean)
    .join(" ");
  const described = drawn.map((column, index) =>
    describeSeries(index < columns.length ? column.name : `${column.name}, as a line`, column),
  );
  const title = `${kind[0].toUpperCase()}${kind.slice(1)} chart${options.title ? ` of ${options.title}` : ""}`;
  const alt = [title, ...described.map(([words]) => words)].join(". ");
  const isListed = axis.names && axis.names.length <= TEXT_WIDTH && !axis.hasRepeats;
  return {
    "text/html": drawChart({ series, xAxis: axis.option, yAxis, alt, remark, labelled, isUtc: axis.isUtc }, options),
    "text/plain": [
      title,
      ...(isListed ? valuesByName(columns, axis) : described.flat()),
      ...columns
        .map(({ labels }) => labels.filter((label) => label !== ""))
        .flatMap((labels) => (labels.length > 0 ? `labels: ${listed(labels)}` : [])),
      remark,
    ]
      .join("\n")
      .trimEnd(),
  };
}
