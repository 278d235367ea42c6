// Charts, drawn by ECharts as SVG. Titles and legends are HTML, so that they take the theme's colour.

import { createRequire } from "node:module";
import { checkFlag, checkInteger, checkOptions, quote } from "../../base/validate.js";
import { formatCount } from "../../base/numbers.js";
import { categoryColor, css, SERIES_COLORS } from "../core/colors.js";
import { bold, card, image, note, swatch } from "../core/html.js";
import { formatPlotted } from "./series.js";

export interface ChartOptions {
  /** Written above the chart. */
  readonly title?: string;
  /** The name of the x axis. */
  readonly xLabel?: string;
  /** The name of the y axis. */
  readonly yLabel?: string;
  /** Makes the x axis logarithmic. False by default. */
  readonly logX?: boolean;
  /** Makes the y axis logarithmic. False by default. */
  readonly logY?: boolean;
  /** In pixels: 640 by default. */
  readonly width?: number;
  /** In pixels: 260 by default. */
  readonly height?: number;
}

export const CHART_OPTIONS = ["title", "xLabel", "yLabel", "logX", "logY", "width", "height"];

export interface Chart {
  /** As ECharts takes them. One with no name that `follows` another, by its index, takes its colour. */
  readonly series: readonly ({ name: string; follows?: number } & Record<string, unknown>)[];
  readonly xAxis: Record<string, unknown>;
  readonly yAxis: Record<string, unknown>;
  readonly alt: string;
  readonly remark?: string;
  /** How many points have a `pointLabel`. */
  readonly labelled?: number;
  /** Whether a time axis is in UTC, and not the local zone. */
  readonly isUtc?: boolean;
}

/** An image cannot inherit the text's colour. This grey has a contrast of 4 against both white and JupyterLab's dark. */
export const INK = "#7d7d7d";
/** JupyterLab passes its theme's colour scheme to an SVG image. */
export const DARK_STYLE = `<style>@media (prefers-color-scheme:dark){[fill="${INK}"]{fill:#d4d4d4}[stroke="${INK}"]{stroke:#b0b0b0}}</style>`;
const RULES = "rgba(128,128,128,0.2)";

/** XML has no way to write a control character. */
export function printable(text: unknown): string {
  return String(text)
    .toWellFormed()
    .replace(/[\p{Cc}\ufffe\uffff]/gu, " ");
}

export function checkChart(operation: string, options: ChartOptions, known: string[]): void {
  checkOptions(operation, options, known);
  for (const side of ["width", "height"] as const) checkInteger(operation, side, options[side] ?? 100, 100, 4000);
  for (const name of ["logX", "logY"] as const) checkFlag(operation, name, options[name] ?? false);
  for (const name of ["title", "xLabel", "yLabel"] as const) {
    if (!["string", "number"].includes(typeof (options[name] ?? "")))
      throw new TypeError(`${operation}: ${name} must be a string, but is ${quote(options[name])}.`);
  }
}

/** With enough digits to tell ticks apart that differ only after the point. */
function formatTick(x: number): string {
  return Number.isInteger(x) || Math.abs(x) < 1e4 ? formatPlotted(x, 6) : String(Number(x.toFixed(2)));
}

/**
 * Pads a tick label. ECharts measures digits as Arial's, and in a wider font the picture's edge would cut off the
 * first.
 */
function withRoom(tick: string): string {
  return " ".repeat(tick.length / 3.5) + tick;
}

function axis(
  name: string | undefined,
  isLog: boolean | undefined,
  own: Record<string, unknown>,
  format: (x: number) => string,
): object {
  const formatter = own.type === "category" ? undefined : format;
  return {
    type: isLog ? "log" : "value",
    name: printable(name ?? ""),
    nameLocation: "middle",
    nameGap: 26,
    nameTextStyle: { color: INK, fontSize: 12 },
    axisLine: { lineStyle: { color: INK }, onZero: false },
    axisTick: { show: false },
    splitLine: { lineStyle: { color: RULES } },
    ...own,
    axisLabel: { color: INK, fontSize: 11, hideOverlap: true, formatter, ...(own.axisLabel as object) },
  };
}

/** No other text has this size, by which the labels that found room are counted. */
const LABEL_PIXELS = 13;

/** ECharts would read a string as a template. */
export function pointLabel(text: string, spot: object): object {
  return { show: true, ...spot, distance: 3, color: INK, opacity: 1, fontSize: LABEL_PIXELS, formatter: () => text };
}

export function drawChart(
  { series, xAxis, yAxis, alt, remark, labelled = 0, isUtc }: Chart,
  options: ChartOptions,
): string {
  const { title, xLabel, yLabel, logX, logY, width = 640, height = 260 } = options;
  const echarts = createRequire(import.meta.url)("echarts") as typeof import("echarts");
  const chart = echarts.init(null, null, { renderer: "svg", ssr: true, width, height });
  // Series of one name share a colour, and an entry in the legend.
  const keys = series.map(({ name, follows }, index) => name || (follows ?? index));
  const distinct = [...new Set(keys)];
  const colorOf = (key: string | number): string =>
    css(SERIES_COLORS[distinct.indexOf(key)] ?? categoryColor(distinct.indexOf(key)));
  try {
    chart.setOption({
      animation: false,
      useUTC: isUtc,
      color: keys.map(colorOf),
      textStyle: { fontFamily: "sans-serif" },
      grid: { left: 8, right: 16, top: 10, bottom: 6 },
      xAxis: axis(xLabel, logX, xAxis, formatTick),
      yAxis: axis(yLabel, logY, yAxis, (y) => withRoom(formatTick(y))),
      series: series.map((one) => ({ ...one, name: "", silent: true, progressive: 0, emphasis: { disabled: true } })),
    });
    const svg = chart.renderToSVGString().replace("</svg>", `${DARK_STYLE}</svg>`);
    const picture = image({ type: "image/svg+xml", bytes: Buffer.from(svg), width, height, alt });
    const crowded = labelled - (svg.match(new RegExp(`<text[^>]*font(-size)?: ?${LABEL_PIXELS}px`, "g"))?.length ?? 0);
    const crowding =
      crowded > 0 && `No room for ${formatCount(crowded)} of ${formatCount(labelled)} labels: raise width and height.`;
    const notes = [remark, crowding].filter(Boolean).join(" ");
    const legend = distinct.map((key) => (typeof key === "string" ? swatch(colorOf(key), key) : ""));
    return card(
      [title === undefined || title === null ? "" : bold(String(title)), ...legend],
      picture + (notes && note(notes)),
    );
  } finally {
    chart.dispose();
  }
}
