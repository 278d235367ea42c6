// A row's cells as a strip: threads across, and the rounds of a loop downwards.
import { formatValue } from "../../../device/debug/summary.js";
import { BLUE, type Color, css, INFINITY_COLOR, NAN_COLOR, ORANGE, scaleFor } from "../../core/colors.js";
import { escape, image, tag } from "../../core/html.js";
import { Raster } from "../../core/raster.js";
import { type Cell, FAULTED, IDLE, type Row } from "./rows.js";

const STRIP_WIDTH = 256;
const [MOST_NUMBERED, MOST_CHARACTERS, CHARACTER_PIXELS] = [16, 58, 6.7];
const MOST_NUMBERED_ROUNDS = 8;

export const COLORS = {
  idle: [128, 128, 128, 0.14],
  unset: [128, 128, 128, 0.38],
  /** Nothing tells these threads apart. */
  plain: [70, 150, 165, 0.55],
  true: BLUE,
  false: ORANGE,
  NaN: NAN_COLOR,
  infinite: INFINITY_COLOR,
  fault: [225, 20, 20, 1],
} satisfies Record<string, Color>;

/** The key of the colour that a cell has whatever the scale, if it has one. */
export function markOf(cell: Cell, { kind }: Row): keyof typeof COLORS | undefined {
  if (cell === IDLE) return "idle";
  if (cell === FAULTED) return "fault";
  if (kind === "passage") return "plain";
  if (cell === undefined) return "unset";
  if (typeof cell === "boolean") return `${cell}`;
  if (typeof cell !== "number" || Number.isFinite(cell)) return undefined;
  return Number.isNaN(cell) ? "NaN" : "infinite";
}

/** The end of a pointer such as "a + 12". */
const offsetOf = (pointer: string): string => /[-+] \d+/.exec(pointer)?.[0].replace(" ", "") ?? "+0";
const magnitudeOf = (cell: Cell): number => Number(typeof cell === "string" ? offsetOf(cell) : cell);

/** No value is clear, or near black, which would pass for an idle thread in one theme or the other. */
function coloring(row: Row): (cell: Cell) => Color {
  let [low, high] = [Infinity, -Infinity];
  for (const { cells } of row.rounds) {
    for (const cell of cells) {
      if (!markOf(cell, row)) [low, high] = [Math.min(low, magnitudeOf(cell)), Math.max(high, magnitudeOf(cell))];
    }
  }
  const { colorOf } = scaleFor([0, 1]);
  const isPlain = low === high || isAlikeInAllThreads(row);
  return (cell) => {
    const mark = markOf(cell, row);
    if (mark || isPlain) return COLORS[mark ?? "plain"];
    return colorOf(0.2 + (0.8 * (magnitudeOf(cell) - low)) / (high - low));
  };
}

function textOf(cell: Cell, row: Row): string {
  const mark = markOf(cell, row);
  const sign =
    mark && { idle: "·", unset: "?", plain: "✓", true: "T", false: "F", fault: "✗", NaN: "", infinite: "" }[mark];
  return (
    sign || (typeof cell === "string" ? offsetOf(cell) : formatValue(cell as number, 3).replace(/^(-?)0\./, "$1."))
  );
}

/** As a loop's counter is. Its caption says all, so its first round stands for the others. */
export const isAlikeInAllThreads = (row: Row): boolean =>
  row.kind !== "memory" &&
  row.rounds.every(({ cells }) => cells.every((cell) => cell === cells[0] && cell !== undefined && cell !== FAULTED));

/** One round stands for all, if they are alike. */
function distinctRounds(row: Row): Row["rounds"] {
  const { rounds } = row;
  const isLikeFirst = ({ cells }: Row["rounds"][number]): boolean =>
    cells.every((cell, i) => Object.is(cell, rounds[0].cells[i]));
  return isAlikeInAllThreads(row) || rounds.every(isLikeFirst) ? rounds.slice(0, 1) : rounds;
}

/** How the threads are laid out, in every row alike. With few of them, each has room for its number. */
export interface Layout {
  readonly cellPixels: number;
  readonly hasNumbers: boolean;
}

export function layOut(threadCount: number, rows: readonly Row[]): Layout {
  const coloured = { cellPixels: Math.max(Math.floor(STRIP_WIDTH / threadCount), 1), hasNumbers: false };
  if (threadCount > MOST_NUMBERED) return coloured;
  const lengths = rows.flatMap((row) =>
    distinctRounds(row).flatMap(({ cells }) => cells.slice(0, MOST_NUMBERED).map((cell) => textOf(cell, row).length)),
  );
  const characters = 1 + lengths.reduce((a, b) => Math.max(a, b), 2);
  const fits = threadCount <= 8 || characters * threadCount <= MOST_CHARACTERS + threadCount;
  return fits ? { cellPixels: Math.ceil(characters * CHARACTER_PIXELS), hasNumbers: true } : coloured;
}

export const widthOf = (threadCount: number, { cellPixels }: Layout): number =>
  threadCount > STRIP_WIDTH ? STRIP_WIDTH : threadCount * cellPixels;

export const hasNumbers = ({ rounds, width }: Row, layout: Layout): boolean =>
  layout.hasNumbers && !width && rounds[0].cells.length <= MOST_NUMBERED;

export function numberGrid(count: number, { cellPixels }: Layout, cells: readonly string[]): string {
  const columns = `${cellPixels}px `.repeat(count).trim();
  return tag(
    "div",
    `display:grid;grid-template-columns:${columns};row-gap:1px;text-align:center;font-size:11px;line-height:16px`,
    [...cells],
  );
}

function numbers(row: Row, layout: Layout): string {
  const colorOf = coloring(row);
  const all = distinctRounds(row);
  const firstMarked = all.find(({ cells }) => cells.some((cell) => /NaN|fault/.test(markOf(cell, row) ?? "")));
  const isShown = (round: Row["rounds"][number], i: number): boolean =>
    all.length <= MOST_NUMBERED_ROUNDS || i < MOST_NUMBERED_ROUNDS - 3 || i === all.length - 1 || round === firstMarked;
  const lines = all.filter(isShown).flatMap(({ number, cells }, i, shown) => {
    const gap =
      i > 0 && number > shown[i - 1].number + 1 ? cells.map((_, lane) => tag("span", "", lane === 0 ? "⋮" : "")) : [];
    const box = (cell: Cell): string => {
      const mark = markOf(cell, row);
      const opacity = mark === "idle" ? 1 : mark === "NaN" || mark === "fault" ? 0.75 : 0.36;
      return tag("span", `background:${css(colorOf(cell), opacity)};margin-right:1px`, escape(textOf(cell, row)));
    };
    return [...gap, ...cells.map(box)];
  });
  return numberGrid(all[0].cells.length, layout, lines);
}

const RARITY = ["idle", undefined, "infinite", "NaN", "fault"];

/** Where cells share a pixel, the most unusual one shows. */
function paint(
  raster: Raster,
  row: Row,
  colorOf: (cell: Cell) => Color,
  cells: readonly Cell[],
  [left, top, width, height]: number[],
): void {
  const rarity = (cell: Cell): number => Math.abs(RARITY.indexOf(markOf(cell, row)));
  const step = width / cells.length;
  for (let x = 0; x < width; x++) {
    const first = Math.floor(x / step);
    const sharing = cells.slice(first, Math.max(Math.floor((x + 1) / step), first + 1));
    const isGap = step >= 6 && Math.floor((x + 1) / step) > first;
    if (!isGap)
      raster.fill(left + x, top, 1, height, colorOf(sharing.reduce((a, b) => (rarity(b) > rarity(a) ? b : a))));
  }
}

function bands(row: Row, width: number): Raster {
  const rounds = distinctRounds(row);
  const height =
    rounds.length === 1 ? 12 : rounds.length <= 4 ? 7 : rounds.length <= 10 ? 5 : rounds.length <= 20 ? 3 : 2;
  const [raster, colorOf] = [new Raster(width, rounds.length * height), coloring(row)];
  const gap = Number(rounds.length > 1 && height > 3);
  rounds.forEach(({ cells }, i) => paint(raster, row, colorOf, cells, [0, i * height, width, height - gap]));
  return raster;
}

/** An array of arrays is a square for each round, side by side. */
function squares(row: Row, width: number, columns: number): Raster {
  const all = distinctRounds(row);
  const lineCount = all[0].cells.length / columns;
  const side = Math.min(columns * Math.max(Math.floor(48 / columns), 1), width);
  const most = Math.max(Math.floor((width + 4) / (side + 4)), 1);
  const rounds = all.length > most ? [...all.slice(0, most - 1), all.at(-1)!] : all;
  const height = Math.min(Math.max(Math.floor(side / columns), 1), Math.max(Math.floor(64 / lineCount), 1));
  const [raster, colorOf] = [new Raster(width, lineCount * height), coloring(row)];
  rounds.forEach(({ cells }, i) => {
    for (let y = 0; y < lineCount; y++)
      paint(raster, row, colorOf, cells.slice(y * columns, (y + 1) * columns), [
        i * (side + 4),
        y * height,
        side,
        height,
      ]);
  });
  return raster;
}

export function strip(row: Row, threadCount: number, layout: Layout, alt: string): string {
  if (hasNumbers(row, layout)) return numbers(row, layout);
  const width = Math.max(widthOf(threadCount, layout), row.kind === "memory" ? STRIP_WIDTH / 2 : 0);
  const isSquare = row.width && row.rounds[0].cells.length / row.width <= 128;
  return image(
    (isSquare ? squares(row, width, row.width!) : bands(row, width)).toPicture(alt),
    "display:block;padding-top:3px",
  );
}
