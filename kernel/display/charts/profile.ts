import type { Extent, Pooled, Statistics } from "../../tensor/statistics.js";
import { indexEnds, withAxes } from "./axes.js";
import { BLUE, css, INFINITY_COLOR, NAN_COLOR } from "../core/colors.js";
import { svgPicture } from "../core/html.js";
import { formatPlotted } from "./series.js";

const WIDTH = 640;
const HEIGHT = 130;
const MARGIN = 4;

export const PROFILE_GRID: Extent = [1, 1, WIDTH];

/** A long vector as a line through its cells' means, in a band from their least to their greatest elements. */
export function profile(length: number, { cells }: Pooled, whole: Statistics, description: string): string {
  const { min, max } = whole;
  const step = WIDTH / cells.length;
  const x = (index: number): string => ((index + 0.5) * step).toFixed(1);
  const y = (value: number): string =>
    (MARGIN + (HEIGHT - 2 * MARGIN) * (max > min ? (max - value) / (max - min) : 0.5)).toFixed(1);

  let [band, line, marks] = ["", "", ""];
  cells.forEach((cell, index) => {
    if (cell.nan + cell.infinite > 0) {
      const color = css(cell.nan > 0 ? NAN_COLOR : INFINITY_COLOR);
      marks += `<path d="M${x(index)} 0V${HEIGHT}" stroke="${color}" stroke-width="2"/>`;
    }
    if (cell.finite === 0) return;
    if (cell.max > cell.min) band += `M${x(index)} ${y(cell.min)}V${y(cell.max)}`;
    // A segment of zero length draws a dot, for a point with no finite neighbour.
    line += cells[index - 1]?.finite ? `L${x(index)} ${y(cell.mean)}` : `M${x(index)} ${y(cell.mean)}h0`;
  });
  const svg =
    (min < 0 && max > 0 ? `<path d="M0 ${y(0)}H${WIDTH}" stroke="${css(INFINITY_COLOR, 0.45)}"/>` : "") +
    `<path d="${band}" stroke="${css(BLUE, 0.35)}" stroke-width="${step.toFixed(2)}"/>` +
    `<path d="${line}" stroke="${css(BLUE)}" stroke-width="1.6" stroke-linejoin="round" stroke-linecap="round"/>` +
    marks;
  const range = whole.finite > 0 ? [max, min].map((value) => formatPlotted(value, 3)) : [];
  return withAxes(svgPicture(WIDTH, HEIGHT, svg, `Line chart of ${description}`), range, indexEnds(length));
}
