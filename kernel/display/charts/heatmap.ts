import type { Shape } from "../../graph/shape.js";
import { extentOf, type Extent, type Pooled, type Statistics } from "../../tensor/statistics.js";
import { indexEnds, ticks, withAxes } from "./axes.js";
import { css, INFINITY_COLOR, NAN_COLOR, scaleFor, type Color, type Scale } from "../core/colors.js";
import { facets } from "./facets.js";
import { tag } from "../core/html.js";
import { Raster } from "../core/raster.js";
import { formatPlotted } from "./series.js";

const MAX_CELL_PIXELS = 24;
/** A few NaNs or infinities are drawn at least this large, so that one in millions is seen. */
const MARK_PIXELS = 7;
const MAX_ENLARGED_MARKS = 50;

/** The most cells that a tensor's heatmap has. */
export function heatmapGrid(shape: Shape): Extent {
  const [matrices, rows, columns] = extentOf(shape);
  if (matrices === 1) {
    // Square blocks keep a circle round, but a thin matrix would be left with too few.
    const block = Math.ceil(Math.max(rows / 256, columns / 384));
    return [1, Math.max(Math.ceil(rows / block), 96), Math.max(Math.ceil(columns / block), 192)];
  }
  return matrices <= 4 ? [4, 128, 128] : [16, 64, 64];
}

export function faultColor({ nan, infinite }: Statistics): Color | undefined {
  if (nan > 0) return NAN_COLOR;
  return infinite > 0 ? INFINITY_COLOR : undefined;
}

/** Follows the matrix's proportions, but keeps a thin one thick enough to read. */
function cellPixels([, rows, columns]: Extent, [count, down, across]: Extent): [width: number, height: number] {
  const [wide, tall] = count === 1 ? [640, 300] : count <= 4 ? [256, 192] : [128, 128];
  const zoom = Math.min(wide / columns, tall / rows);
  const fit = (length: number, least: number, cells: number): number =>
    Math.min(Math.max(Math.round(Math.max(length * zoom, least) / cells), 1), MAX_CELL_PIXELS);
  return [fit(columns, wide / 3, across), fit(rows, tall / 3, down)];
}

export function paint(
  cells: readonly Statistics[],
  across: number,
  [wide, tall]: [number, number],
  scale: Scale,
): Raster {
  const raster = new Raster(across * wide, (cells.length / across) * tall);
  const fill = (index: number, color: Color, least: number): void => {
    const [width, height] = [Math.max(wide, least), Math.max(tall, least)];
    const left = (index % across) * wide - ((width - wide) >> 1);
    const top = Math.floor(index / across) * tall - ((height - tall) >> 1);
    raster.fill(left, top, width, height, color);
  };
  cells.forEach((cell, index) => fill(index, faultColor(cell) ?? scale.colorOf(cell.mean), 0));
  const faults = [...cells.keys()].filter((index) => faultColor(cells[index]));
  if (faults.length <= MAX_ENLARGED_MARKS && Math.min(wide, tall) < MARK_PIXELS) {
    for (const index of faults) fill(index, [255, 255, 255, 1], MARK_PIXELS + 2);
    for (const index of faults) fill(index, faultColor(cells[index])!, MARK_PIXELS);
  }
  return raster;
}

function legend({ low, high, middle = low / 2 + high / 2, clipped, stops }: Scale): string {
  const gradient = `linear-gradient(to top,${stops.map((stop) => css(stop)).join(",")})`;
  const label = (value: number, sign: string = ""): string => `${sign}${formatPlotted(value, 3)}`;
  const labels = [label(high, clipped[1] ? "≥" : ""), label(middle), label(low, clipped[0] ? "≤" : "")];
  const bar = tag("div", `width:10px;border-radius:2px;background:${gradient}`);
  return tag("div", "display:flex;column-gap:5px;height:100px;flex-shrink:0", [bar, ticks(labels, "column")]);
}

export function withLegend(body: string, scale: Scale): string {
  return tag("div", "display:flex;align-items:flex-start;column-gap:14px", [body, legend(scale)]);
}

export function heatmap(shape: Shape, { block, grid, cells }: Pooled, description: string): string {
  const extent = extentOf(shape);
  const [count, down, across] = grid;
  const scale = scaleFor(cells.filter((cell) => cell.finite > 0).map((cell) => cell.mean));
  const pixels = cellPixels(extent, grid);
  const pictures = Array.from({ length: count }, (_, index) => {
    const raster = paint(cells.slice(index * down * across, (index + 1) * down * across), across, pixels, scale);
    return withAxes(raster.toPicture(`Heatmap of ${description}`), indexEnds(extent[1]), indexEnds(extent[2]));
  });
  return withLegend(facets(shape, pictures, block[0], extent[0]), scale);
}
