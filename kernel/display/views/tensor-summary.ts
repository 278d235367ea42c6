import { isInexact } from "../../graph/dtype.js";
import { headline } from "../../tensor/format.js";
import { formatCount, formatNumber } from "../../base/numbers.js";
import { css, INFINITY_COLOR, NAN_COLOR } from "../core/colors.js";
import { chip } from "../core/html.js";
import type { Measures } from "../charts/measure.js";
import { smallHistogram, textHistogram } from "../charts/sparkline.js";
import { formatBytes } from "../core/units.js";

const MOST_BINS = 32;

export interface Summary {
  /** All of it, on one line. */
  readonly text: string;
  /** None if no element is finite. */
  readonly figures: readonly (readonly [name: string, value: string])[];
  /** HTML; empty if the elements are all alike. */
  readonly histogram: string;
  /** HTML. */
  readonly faults: readonly string[];
}

/** Statistics are float32, whose last digits are not to be trusted past 2^24. */
function formatFigure(x: number): string {
  return Math.abs(x) < 2 ** 24 ? formatNumber(x, 4) : Number(x.toPrecision(4)).toExponential();
}

export function summarize({ value, whole, count }: Measures): Summary {
  const { finite, nan, infinite, min, max, mean, deviation } = whole;
  const isExact = (name: string, x: number): boolean =>
    !isInexact(value.dtype) && (name === "min" || name === "max") && Number.isSafeInteger(x);
  const figures = Object.entries(finite > 0 ? { min, max, mean, std: deviation } : {}).map(
    ([name, x]) =>
      [value.dtype === "complex64" ? `${name} |z|` : name, isExact(name, x) ? String(x) : formatFigure(x)] as const,
  );
  const faults = [
    { count: nan, text: `${formatCount(nan)} NaN`, color: NAN_COLOR },
    { count: infinite, text: `${formatCount(infinite)} infinite`, color: INFINITY_COLOR },
  ].filter(({ count }) => count > 0);
  // A few whole numbers get a bin each, so that none falls between bins.
  const bins = Math.min(isInexact(value.dtype) ? 4 + Math.ceil(Math.sqrt(finite)) : max - min + 1, MOST_BINS);
  const counts = max > min ? count(bins) : undefined;
  const parts = [
    headline(value),
    formatBytes(value.byteLength),
    ...figures.map((pair) => pair.join(" ")),
    ...faults.map(({ text }) => text),
  ];
  return {
    text: parts.join(", ") + (counts ? ` |${textHistogram(counts, 16)}|` : ""),
    figures,
    histogram: counts ? smallHistogram(counts, `Histogram from ${figures[0][1]} to ${figures[1][1]}`) : "",
    faults: faults.map(({ text, color }) => chip(text, css(color, 0.45))),
  };
}
