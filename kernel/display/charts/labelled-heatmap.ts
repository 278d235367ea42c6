// display.heatmap: a matrix with names for its rows and columns, and perhaps text in its cells.

import { formatCount } from "../../base/numbers.js";
import { checkNumber, isList, quote } from "../../base/validate.js";
import { formatShape } from "../../graph/shape.js";
import { extentOf, merge, pool, type Statistics } from "../../tensor/statistics.js";
import { Tensor, type TensorLike } from "../../tensor/tensor.js";
import { css, scaleFor, type Scale } from "../core/colors.js";
import { BARE, bold, card, escape, FAINT, graphic, MONO, note, tag } from "../core/html.js";
import { TABLE, textTable } from "../core/table.js";
import { checkChart, type ChartOptions } from "./chart.js";
import { facets } from "./facets.js";
import { faultColor, withLegend } from "./heatmap.js";
import { LabelledMatrices, MOST_MATRICES } from "./labelled-matrix.js";
import { checkLabels, listed, visible, type Labels } from "./labels.js";
import { formatPlotted } from "./series.js";
import { checkReal } from "../../graph/dtype.js";

export interface HeatmapOptions extends Pick<ChartOptions, "title" | "xLabel" | "yLabel"> {
  /** A name for each row. */
  readonly rowLabels?: Labels;
  /** A name for each column. */
  readonly columnLabels?: Labels;
  /** What to write in each cell, by row. By default a small matrix shows its numbers; false leaves the cells bare. */
  readonly text?: readonly Labels[] | false;
  /** The low end of the colour scale. By default, it follows the numbers. */
  readonly min?: number;
  /** The high end of the colour scale. By default, it follows the numbers. */
  readonly max?: number;
}

const NAME = "display.heatmap";
const MOST_WITH_TEXT = 10_000;
/** The largest matrix that shows its numbers without being asked. */
const [SMALL_ROWS, SMALL_COLUMNS] = [32, 16];

function checkText(text: unknown, [count, rows, columns]: readonly number[]): unknown[] {
  if (count > 1) throw new RangeError(`${NAME}: text needs one matrix, but there are ${count}.`);
  if (rows * columns > MOST_WITH_TEXT) {
    throw new RangeError(
      `${NAME}: at most ${formatCount(MOST_WITH_TEXT)} cells can hold text, but there are ${formatCount(rows * columns)}. Draw a slice.`,
    );
  }
  if (!isList(text)) throw new TypeError(`${NAME}: text must be an array of rows, or false, but is ${quote(text)}.`);
  if (!isList(text[0]) && !(text[0] instanceof Tensor)) return checkLabels(NAME, "text", text, rows * columns, "cells");
  if (text.length !== rows) throw new RangeError(`${NAME}: text has ${text.length} rows, but the matrix has ${rows}.`);
  return Array.from(text).flatMap((row, at) => checkLabels(NAME, `text[${at}]`, row, columns, "columns"));
}

/** Text takes the page's colour over a fill that lets the page through. */
function cellStyle(cell: Statistics, scale: Scale): string {
  const color = faultColor(cell) ?? scale.colorOf(cell.mean);
  const [red, green, blue, alpha] = color;
  const ink = 0.3 * red + 0.59 * green + 0.11 * blue > 130 ? "#000" : "#fff";
  return `background:${css(color)}${alpha > 0.9 ? `;color:${ink}` : ""}`;
}

/** `words` has the labels as its first row and column. */
function tableOf(
  words: readonly string[][],
  styleOf: (row: number, column: number) => [string, title: string],
): string {
  const plain = "border:none;padding:1px 5px;white-space:pre;min-width:18px;max-width:none";
  const rows = words.map((row, y) =>
    row.map((word, x) => {
      const align = `${plain};text-align:${x === 0 ? "right" : "center"}`;
      if (x === 0 || y === 0) return tag("td", align, escape(word));
      const [style, title] = styleOf(y - 1, x - 1);
      return tag("td", `${align};${style}`, escape(word), { title });
    }),
  );
  const body = rows.map((cells) => tag("tr", BARE, cells));
  return tag("div", "overflow-x:auto", graphic(tag("table", `${TABLE};${MONO};font-size:11px;line-height:1.5`, body)));
}

export function drawHeatmap(data: TensorLike, options: HeatmapOptions): Record<string, string> {
  checkChart(NAME, options, ["rowLabels", "columnLabels", "text", "min", "max", "title", "xLabel", "yLabel"]);
  const tensor = Tensor.build(() => Tensor.anyValueFor(NAME, data));
  checkReal(NAME, tensor.dtype);
  const extent = extentOf(tensor.shape);
  const [count, height, width] = extent;
  if (tensor.size === 0 || count > MOST_MATRICES) {
    throw new RangeError(
      `${NAME}: expected 1 to ${MOST_MATRICES} matrices that are not empty, not ${formatShape(tensor.shape)}.`,
    );
  }
  const { rowLabels, columnLabels, text, title, xLabel, yLabel } = options;
  const rows = rowLabels === undefined ? undefined : checkLabels(NAME, "rowLabels", rowLabels, height, "rows");
  const columns =
    columnLabels === undefined ? undefined : checkLabels(NAME, "columnLabels", columnLabels, width, "columns");
  const given = text === undefined || text === false ? undefined : checkText(text, extent);
  const [min, max] = (["min", "max"] as const).map((end) =>
    options[end] === undefined ? undefined : checkNumber(NAME, end, options[end]),
  );
  if (min! >= max!) throw new RangeError(`${NAME}: min must be below max, but they are ${min} and ${max}.`);

  const isSmall = count === 1 && height <= SMALL_ROWS && width <= SMALL_COLUMNS;
  const hasWords = given !== undefined || (isSmall && text !== false);
  const matrices = hasWords ? undefined : new LabelledMatrices(tensor, { rows, columns });
  const { cells } = matrices?.pooled ?? pool(Tensor.anyValueFor(NAME, tensor), extent);
  const scale = scaleFor(
    cells.flatMap((cell) => (cell.finite > 0 ? cell.mean : [])),
    min,
    max,
  );
  const whole = merge(cells);
  const range = whole.finite > 0 ? `, from ${formatPlotted(whole.min, 3)} to ${formatPlotted(whole.max, 3)}` : "";
  const alt = `Heatmap of ${title ?? formatShape(tensor.shape)}${range}`;
  const legends = [yLabel !== undefined && `rows: ${yLabel}`, xLabel !== undefined && `columns: ${xLabel}`];
  const heading = [
    title === undefined ? "" : bold(String(title)),
    ...legends.map((each) => (each ? tag("span", FAINT, escape(each)) : "")),
  ];

  if (matrices) {
    const pictures = Array.from({ length: count }, (_, at) => matrices.draw(matrices.cellsOf(at), scale, alt));
    const remark = matrices.remark("mean");
    const body = withLegend(facets(count > 1 ? tensor.shape : [], pictures, 1, count), scale);
    const named = Object.entries({ rows, columns }).flatMap(([axis, labels]) =>
      labels ? `${axis}: ${listed(labels)}` : [],
    );
    return { "text/html": card(heading, body + (remark && note(remark))), "text/plain": [alt, ...named].join("\n") };
  }
  const numbers = tensor.data();
  const numberAt = (at: number, digits: number): string => formatPlotted(Number(numbers[at]), digits);
  const wordAt = (at: number): string => (given ? (given[at] === "" ? "" : visible(given[at])) : numberAt(at, 3));
  const names = (labels: unknown[] | undefined, length: number): string[] =>
    Array.from({ length }, (_, at) => visible(labels?.[at] ?? at));
  const across = names(columns, width);
  const words = [
    ["", ...across],
    ...names(rows, height).map((name, y) => [name, ...across.map((_, x) => wordAt(y * width + x))]),
  ];
  const table = tableOf(words, (y, x) => [cellStyle(cells[y * width + x], scale), numberAt(y * width + x, 6)]);
  return { "text/html": card(heading, withLegend(table, scale)), "text/plain": `${alt}\n${textTable(words)}` };
}
