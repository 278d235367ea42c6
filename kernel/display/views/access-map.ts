// One threadgroup's accesses: a row for each thread, a column for each element, and a band between each two barriers.

import { positionOf } from "../../device/inspection/observed.js";
import type { Trace, TracedAccess } from "../../device/inspection/trace.js";
import { groupBy } from "../../base/group-by.js";
import { ticks } from "../charts/axes.js";
import { BLUE, type Color, css, GREEN, ORANGE, PURPLE } from "../core/colors.js";
import { threadName } from "./check.js";
import { code, image, note, SMALL, swatch, tag } from "../core/html.js";
import { Raster } from "../core/raster.js";

const MOST_PHASES = 14;
const MOST_CELL_PIXELS = 14;
const MOST_RUNS = 3;
const WIDTH = 720;
/** Of one band, and of all together. */
const [BAND_HEIGHT, HEIGHT] = [200, 560];
/** A memory no longer than this is drawn whole, which shows where in it the threadgroup works. */
const MOST_UNCROPPED = 64;
const UNTOUCHED: Color = [128, 128, 128, 0.13];
const IDLE: Color = [128, 128, 128, 0.55];

const BITS = { read: 1, write: 2, atomic: 4 };
const USES: Record<number, [name: string, color: Color]> = {
  1: ["read", BLUE],
  2: ["written", ORANGE],
  3: ["both", PURPLE],
  4: ["atomic", GREEN],
};

/** A range of threads or elements, and the pixels that each takes, which may be less than one. */
export interface Axis {
  readonly first: number;
  readonly count: number;
  readonly zoom: number;
}

export interface Mark {
  readonly x: number;
  readonly y: number;
  readonly kind: TracedAccess["kind"];
  readonly isFaint?: boolean;
}

/** A position with as many axes as the grid has. */
export function nameOfThread({ threads }: Trace, thread: number): string {
  return threadName(positionOf(thread, threads).slice(0, threads.findLastIndex((count) => count > 1) + 1 || 1));
}

export function accessLegend({ accesses, idle }: Trace): string[] {
  const hasAtomics = accesses.some(({ kind }) => kind === "atomic");
  const uses = Object.values(USES).slice(0, hasAtomics ? 4 : 3);
  return [...uses, ...(idle.length > 0 ? [["idle thread", IDLE] as const] : [])].map(([name, color]) =>
    swatch(css(color), name),
  );
}

/** The `idle` rows are struck through. */
export function paintMarks(
  marks: readonly Mark[],
  across: Axis,
  down: Axis,
  alt: string,
  idle: readonly number[] = [],
): string {
  const [width, height] = [across, down].map(({ count, zoom }) => Math.max(Math.ceil(count * zoom), 2));
  const raster = new Raster(width, height);
  const [gapX, gapY] = [across, down].map(({ zoom }) => Number(zoom >= 4));
  const fill = (x: number, y: number, color: Color): void => {
    const [wide, tall] = [Math.max(across.zoom - gapX, 2), Math.max(down.zoom - gapY, 2)];
    raster.fill(Math.floor(x * across.zoom), Math.floor(y * down.zoom), wide, tall, color);
  };
  raster.fill(0, 0, width, height, UNTOUCHED);
  for (let x = 1; gapX && x <= across.count; x++) raster.fill(x * across.zoom - 1, 0, 1, height, [0, 0, 0, 0]);
  for (let y = 1; gapY && y <= down.count; y++) raster.fill(0, y * down.zoom - 1, width, 1, [0, 0, 0, 0]);
  for (const row of idle) {
    const [top, tall] = [Math.floor((row - down.first) * down.zoom), Math.max(down.zoom - gapY, 1)];
    const thickness = Math.ceil(tall / 5);
    raster.fill(0, top, width, tall, [0, 0, 0, 0]);
    raster.fill(0, top + Math.floor((tall - thickness) / 2), width - gapX, thickness, IDLE);
  }
  for (const isFaint of [true, false]) {
    const layer = marks.filter((mark) => Boolean(mark.isFaint) === isFaint);
    for (const cell of groupBy(layer, ({ x, y }) => (y - down.first) * across.count + x - across.first).values()) {
      const bits = cell.reduce((all, { kind }) => all | BITS[kind], 0);
      const [red, green, blue] = USES[Math.min(bits, BITS.atomic)][1];
      fill(cell[0].x - across.first, cell[0].y - down.first, [red, green, blue, isFaint ? 0.3 : 1]);
    }
  }
  return image(raster.toPicture(alt));
}

function rangeOf(numbers: readonly number[]): Omit<Axis, "zoom"> {
  const first = numbers.reduce((a, b) => Math.min(a, b));
  return { first, count: numbers.reduce((a, b) => Math.max(a, b)) - first + 1 };
}

/** Whole pixels, where there is room for one, so that all cells are alike. */
function zoomFor(pixelsEach: number): number {
  return pixelsEach < 1 ? pixelsEach : Math.min(Math.floor(pixelsEach), MOST_CELL_PIXELS);
}

/** Threads as runs of neighbours, such as "0, 12–15". Only the first few runs are named. */
export function nameOfThreads(trace: Trace, threads: readonly number[]): string {
  const firsts = threads.filter((thread, i) => threads[i - 1] !== thread - 1);
  const lasts = threads.filter((thread, i) => threads[i + 1] !== thread + 1);
  const runs = firsts
    .slice(0, MOST_RUNS)
    .map((first, i) => [...new Set([first, lasts[i]])].map((thread) => nameOfThread(trace, thread)).join("–"));
  return [...runs, ...(firsts.length > MOST_RUNS ? ["…"] : [])].join(", ");
}

/** The accesses and the idle threads are those of one threadgroup. */
export function accessMap(trace: Trace, accesses: readonly TracedAccess[], idle: readonly number[]): string {
  const [wide, tall] = trace.threadgroup;
  const laneOf = (thread: number): number => {
    const [x, y, z] = positionOf(thread, trace.threads).map((at, axis) => at % trace.threadgroup[axis]);
    return (z * tall + y) * wide + x;
  };
  const inOrder = accesses.toSorted(
    (a, b) => a.phase - b.phase || a.line - b.line || BITS[a.kind] - BITS[b.kind] || a.memory - b.memory,
  );
  const phases = [...groupBy(inOrder, ({ phase }) => phase)];
  const bands = phases.slice(0, MOST_PHASES).map(([phase, own], band) => {
    const resting = band === 0 ? idle : [];
    const threads = rangeOf([...own.map(({ thread }) => thread), ...resting]);
    const ends = [threads.first, threads.first + threads.count - 1];
    return { phase, own, resting, ends, lanes: rangeOf(ends.map(laneOf)) };
  });
  const spans = [...groupBy(inOrder, ({ memory }) => memory)].map(([memory, own]) => {
    const { length } = trace.memories[memory];
    return {
      memory,
      ...rangeOf([...own.map(({ index }) => index), ...(length <= MOST_UNCROPPED ? [0, length - 1] : [])]),
    };
  });
  const pixelsEach = WIDTH / spans.reduce((sum, { count }) => sum + count, 0);
  const columns = spans.map((span) => ({ ...span, zoom: zoomFor(Math.max(pixelsEach, 48 / span.count)) }));
  const heights = bands.map(({ lanes }) => lanes.count);
  const fitting = Math.min(HEIGHT / heights.reduce((sum, count) => sum + count), BAND_HEIGHT / Math.max(...heights));
  const zoom = zoomFor(Math.min(fitting, Math.max(pixelsEach, 4)));

  const heads = columns.map(({ memory }) => {
    const { name, space } = trace.memories[memory];
    return tag(
      "div",
      "white-space:nowrap",
      code(name) + (space === "threadgroup" ? tag("span", `${SMALL};margin-left:5px`, space) : ""),
    );
  });
  const rows = bands.flatMap(({ phase, own, resting, ends, lanes }, band) => {
    const byMemory = groupBy(own, ({ memory }) => memory);
    const pictures = columns.map((column) => {
      const marks = (byMemory.get(column.memory) ?? []).map(({ index, thread, kind }) => ({
        x: index,
        y: laneOf(thread),
        kind,
      }));
      const alt = `${marks.length} accesses to ${trace.memories[column.memory].name} after ${phase} barriers`;
      return tag(
        "div",
        "align-self:center",
        marks.length > 0 ? paintMarks(marks, column, { ...lanes, zoom }, alt, resting.map(laneOf)) : "",
      );
    });
    const names = [...new Set(ends)].map((thread) => nameOfThread(trace, thread));
    const label = ticks(lanes.count * zoom >= 28 ? names : [names.join("–")], "column");
    const dashes = tag("div", "border-top:1px dashed rgba(128,128,128,0.7);align-self:center");
    const barrier = [
      ...Array<string>(columns.length + 1).fill(dashes),
      tag("div", `${SMALL};line-height:1;white-space:nowrap`, `barrier ${phase}`),
    ];
    const aside = resting.length > 0 ? `idle: ${nameOfThreads(trace, resting)}` : "";
    const remark = tag("div", `${SMALL};align-self:end;max-width:160px`, aside);
    return [...(band > 0 || phase > 0 ? barrier : []), label, ...pictures, remark];
  });
  const feet = columns.map(({ first, count, zoom }) => {
    const labels = count * zoom < 30 ? [first] : [...new Set([first, first + count - 1])];
    return tag("div", `width:${Math.ceil(count * zoom)}px`, ticks(labels.map(String), "row"));
  });
  const grid = `display:grid;grid-template-columns:${"auto ".repeat(columns.length + 1)}auto;justify-content:start;column-gap:10px;row-gap:2px`;
  const side = (text: string): string => tag("div", `${SMALL};text-align:right;align-self:end`, text);
  const rest = phases.length > MOST_PHASES ? note(`… and ${phases.length - MOST_PHASES} more barriers`) : "";
  return tag("div", grid, [side("thread"), ...heads, side(""), ...rows, side("element"), ...feet]) + rest;
}
