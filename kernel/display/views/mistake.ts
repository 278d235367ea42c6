// A puzzle's wrong answer beside the right one and the inputs, each in its own shape.

import { formatNumber } from "../../base/numbers.js";
import type { Trace } from "../../device/inspection/trace.js";
import { formatShape, type Shape } from "../../graph/shape.js";
import type { PuzzleArray } from "../../puzzles/definition.js";
import { coordinatesOf, indicesOf, type Mistake } from "../../puzzles/mistake.js";
import { BLUE, type Color, css, GREEN, VERMILION } from "../core/colors.js";
import { code, FAINT, note, sideBySide, SMALL, tag } from "../core/html.js";
import { table } from "../core/table.js";

const [MOST_ROWS, MOST_COLUMNS, MOST_IN_A_LINE] = [8, 8, 12];

/** Numbers, of which some stand out. */
interface Marked {
  readonly title: string;
  readonly values: ArrayLike<number>;
  readonly marked: ReadonlySet<number>;
  readonly color: Color;
}

/** At most `most` of `length` indices, starting a little before `focus`. */
function windowOn(focus: number, length: number, most: number): number[] {
  const start = focus < most - 1 ? 0 : Math.max(Math.min(focus - 2, length - most), 0);
  return Array.from({ length: Math.min(length, most) }, (_, i) => start + i);
}

function cell({ values, marked, color }: Marked, index: number): string {
  const text = code(formatNumber(values[index], 5));
  return marked.has(index) ? tag("span", `background:${css(color, 0.25)};border-radius:3px;padding:1px 0`, text) : text;
}

/** Vectors of one length, one under another. */
function drawVectors(heading: string, vectors: readonly Marked[], focus: number): string {
  const { length } = vectors[0].values;
  const indices = windowOn(focus, length, MOST_IN_A_LINE);
  const rows = vectors.map((vector) => [vector.title, ...indices.map((index) => cell(vector, index))]);
  const rest = indices.length < length ? note(`${indices.length} of ${length} elements.`) : "";
  return tag("div", "", [table([heading, ...indices.map(String)], rows, "l".padEnd(MOST_IN_A_LINE + 1, "r")), rest]);
}

/** The last axis runs across, and the others down. */
function drawMatrix(matrix: Marked, shape: Shape, focus: number): string {
  const width = shape.at(-1)!;
  const ys = windowOn(Math.floor(focus / width), matrix.values.length / width, MOST_ROWS);
  const xs = windowOn(focus % width, width, MOST_COLUMNS);
  const rows = ys.map((y) => [
    tag("span", FAINT, coordinatesOf(y, shape.slice(0, -1)).join(", ")),
    ...xs.map((x) => cell(matrix, y * width + x)),
  ]);
  const part = ys.length * xs.length < matrix.values.length ? "part of " : "";
  return tag("div", "", [
    tag("div", "", `${matrix.title} ${tag("span", SMALL, part + formatShape(shape))}`),
    table(["", ...xs.map(String)], rows, "r".repeat(MOST_COLUMNS + 1)),
  ]);
}

export function drawMistake(mistake: Mistake, arrays: readonly PuzzleArray[], trace: Trace): string {
  const { array, inputs, expected, actual, wrong, history } = mistake;
  const [first] = wrong;
  const answers: Marked[] = [
    { title: "wanted", values: expected, marked: new Set([first]), color: GREEN },
    { title: "yours", values: actual, marked: new Set(wrong), color: VERMILION },
  ];
  const given = arrays
    .filter(({ isOutput }) => !isOutput)
    .map(({ name, shape }) => {
      const reads = (history?.sources ?? []).filter(({ memory }) => trace.memories[memory].name === name);
      const marked = new Set(reads.flatMap((read) => indicesOf(trace, read)));
      const isAlike = String(shape) === String(array.shape);
      const [focus = isAlike ? first : 0] = marked;
      return { title: code(name), values: inputs[name], marked, color: BLUE, shape, focus, isAlike };
    });
  const isVector = array.shape.length < 2;
  const apart = given
    .filter(({ isAlike }) => !(isVector && isAlike))
    .map((input) =>
      input.shape.length < 2 ? drawVectors("at", [input], input.focus) : drawMatrix(input, input.shape, input.focus),
    );
  const outputs = isVector
    ? [drawVectors(`${array.name} at`, [...given.filter(({ isAlike }) => isAlike), ...answers], first)]
    : answers.map((answer) => drawMatrix(answer, array.shape, first));
  const key = given.some(({ marked }) => marked.size > 0)
    ? note("In blue: what the thread that wrote the first wrong element had read.")
    : "";
  const blocks = [apart, outputs].filter((parts) => parts.length > 0);
  return tag("div", "margin:8px 0", [...blocks.map((parts) => tag("div", "margin-top:10px", sideBySide(parts))), key]);
}
