// A stack of matrices whose rows and columns have names. Each is an SVG image, since an untrusted notebook has no other
// way to stand a label upright.

import { formatCount } from "../../base/numbers.js";
import { extentOf, pool, type Pooled, type Statistics } from "../../tensor/statistics.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Scale } from "../core/colors.js";
import { escape, image, MONO, svgPicture } from "../core/html.js";
import { DARK_STYLE, INK } from "./chart.js";
import { paint } from "./heatmap.js";
import { lettersIn, roundTicks, visible, type Tick } from "./labels.js";

const [FONT_PIXELS, LETTER_PIXELS, LINE_PIXELS, GAP] = [11, 6.8, 11, 4];
/** The least distance between the numbers of a scale. */
const SCALE_PIXELS = 50;
/** The most pixels each way of a picture's cells, and of one cell: for one or two pictures, and for more. */
const [FEW, MANY] = [
  { side: 880, cell: 22 },
  { side: 352, cell: 12 },
];

export const MOST_MATRICES = 64;

export interface Axes {
  /** The indices stand in for any that are absent. */
  readonly rows: readonly unknown[] | undefined;
  readonly columns: readonly unknown[] | undefined;
}

export class LabelledMatrices {
  readonly pooled: Pooled;
  readonly #cell: [width: number, height: number];

  constructor(
    tensor: Tensor,
    private readonly axes: Axes,
  ) {
    const [count] = extentOf(tensor.shape);
    const { side, cell } = count > 2 ? MANY : FEW;
    // Smaller cells would make the pictures of noise too large to keep.
    const most = Math.floor(side / 3);
    this.pooled = pool(Tensor.anyValueFor("display", tensor), [count, most, most]);
    const [, down, across] = this.pooled.grid;
    const fit = (cells: number): number => Math.min(Math.floor(side / cells), cell);
    const square = Math.max(fit(Math.max(down, across)), LINE_PIXELS);
    this.#cell = [Math.min(fit(across), square), Math.min(fit(down), square)];
  }

  /** Says what the pictures leave out. `summary` is what a cell shows of its block, such as "mean". */
  remark(summary: string): string {
    const [, tall, wide] = this.pooled.block;
    const [rows, columns] = ([1, 2] as const).map((axis) =>
      this.#labels(axis) && !this.#scale(axis) ? this.#stride(axis) : 1,
    );
    const named = [
      rows > 1 && `one row in ${formatCount(rows)}`,
      columns > 1 && `one column in ${formatCount(columns)}`,
    ];
    return [
      tall * wide > 1 && `Each cell is the ${summary} of ${tall} × ${wide} elements.`,
      named.some(Boolean) && `Only ${named.filter(Boolean).join(" and ")} can be named. Draw a slice to see them all.`,
    ]
      .filter(Boolean)
      .join(" ");
  }

  cellsOf(matrix: number): readonly Statistics[] {
    const [, down, across] = this.pooled.grid;
    return this.pooled.cells.slice(matrix * down * across, (matrix + 1) * down * across);
  }

  /** The cells are coloured by their means. */
  draw(cells: readonly Statistics[], scale: Scale, alt: string): string {
    const { bytes, width, height } = paint(cells, this.pooled.grid[2], this.#cell, scale).toPicture(alt);
    const [rows, columns] = [this.#ticks(1), this.#ticks(2)];
    const reach = (ticks: typeof rows): number =>
      Math.ceil(Math.max(...ticks.map(({ label }) => lettersIn(label))) * LETTER_PIXELS);
    const room = this.#scale(2) ? SCALE_PIXELS : (this.#cell[0] * this.#stride(2)) / this.pooled.block[2];
    const isUpright = reach(columns) > room - GAP;
    const [left, top] = [reach(rows) + GAP, GAP];
    const below = top + height + GAP;
    const text = (label: string, place: string): string => `<text ${place} dy="0.35em">${escape(label)}</text>`;
    // Smoothed cells would blur, and make the painted PNG ten times as large.
    const content = [
      `<image x="${left}" y="${top}" width="${width}" height="${height}" image-rendering="optimizeSpeed" href="data:image/png;base64,${bytes.toString("base64")}"/>`,
      `<rect x="${left - 0.5}" y="${top - 0.5}" width="${width + 1}" height="${height + 1}" stroke="${INK}" stroke-opacity="0.5"/>`,
      `<g fill="${INK}" text-anchor="end" style="${MONO};font-size:${FONT_PIXELS}px">`,
      ...rows.map(({ label, at }) => text(label, `x="${left - GAP}" y="${top + at}"`)),
      ...columns.map(({ label, at }) =>
        isUpright
          ? text(label, `transform="translate(${left + at} ${below}) rotate(-90)"`)
          : text(label, `x="${left + at}" y="${below + LINE_PIXELS / 2}" text-anchor="middle"`),
      ),
      "</g>",
      DARK_STYLE,
    ];
    const bottom = below + (isUpright ? reach(columns) : LINE_PIXELS) + 1;
    const right = this.#scale(2) && !isUpright ? reach(columns) / 2 + GAP : 2 * GAP;
    return image(svgPicture(left + width + right, bottom, content.join(""), alt));
  }

  #labels(axis: 1 | 2): readonly unknown[] | undefined {
    return axis === 1 ? this.axes.rows : this.axes.columns;
  }

  /** Too many labels to write may still make a scale. */
  #scale(axis: 1 | 2): Tick[] | undefined {
    const labels = this.#labels(axis);
    if (!labels || this.#stride(axis) === 1) return undefined;
    const ticks = roundTicks(labels, (SCALE_PIXELS * this.pooled.block[axis]) / this.#cell[2 - axis]);
    return ticks && ticks.length > 1 ? ticks : undefined;
  }

  /** How many elements lie between one label and the next. */
  #stride(axis: 1 | 2): number {
    const [pixels, labels] = [this.#cell[2 - axis], this.#labels(axis)];
    return this.pooled.block[axis] * Math.ceil((labels ? LINE_PIXELS : 3 * LINE_PIXELS) / pixels);
  }

  #ticks(axis: 1 | 2): { label: string; at: number }[] {
    const [stride, block, pixels] = [this.#stride(axis), this.pooled.block[axis], this.#cell[2 - axis]];
    const [labels, scale] = [this.#labels(axis), this.#scale(axis)];
    if (scale) return scale.map(({ label, at }) => ({ label, at: ((at + 0.5) / block) * pixels }));
    // Where some are left out, the index says what to slice.
    const nameOf = (at: number): string =>
      labels ? `${visible(labels[at])}${stride > 1 ? ` ${at}` : ""}` : String(at);
    return Array.from({ length: Math.ceil((this.pooled.grid[axis] * block) / stride) }, (_, tick) => ({
      label: nameOf(tick * stride),
      at: ((tick * stride) / block + 0.5) * pixels,
    }));
  }
}
