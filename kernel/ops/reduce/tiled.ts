// A reduction on a CPU, a tile at a time. A tile's folded axes come first, so it is a few rows of partial results, and
// adding one half of them to the other is a plain loop however short those rows are.

import type { Fused } from "../../graph/shaders/fuse.js";
import type { Shader } from "../../graph/shaders/shader.js";
import {
  convertsRows,
  extentsAcross,
  FEWEST_TO_TILE,
  overRow,
  roomFor,
  Tiles,
  widenTile,
} from "../../graph/shaders/tiles.js";
import { lengthOf, type Walk } from "../../graph/shaders/walk.js";
import type { Folding, Reducer, SerialPass } from "./shader.js";

/** Rows shorter than this fill no vectors. */
const SHORT_ROW = 32;
/** From so many elements up, a tile has only one output. */
const LONG_ROW = 64;
/** Few, so that there are enough threads, and never so many that a float32 sum would suffer. */
const TURNS = { least: 16, most: 256, threads: 32 };

export function foldsByTiles(
  shader: Shader,
  fused: Fused,
  kept: Walk,
  folded: Walk,
  columnwise: boolean,
  { isSlow }: Reducer,
): boolean {
  if (lengthOf(kept) * lengthOf(folded) < FEWEST_TO_TILE) return false;
  const { length, strides } = (columnwise ? kept : folded).at(-1)!;
  if (
    length < (columnwise ? SHORT_ROW : LONG_ROW) ||
    fused.hasUsualCase ||
    strides.some((stride) => Math.abs(stride) > 1)
  )
    return true;
  if (isSlow && !columnwise && length >= FEWEST_TO_TILE * 2) return true;
  return fused.types.some((type) => convertsRows(shader, type));
}

/** Gives how many partial results each output has, and then the pass. */
export function tiledFold(
  shader: Shader,
  fused: Fused,
  kept: Walk,
  folded: Walk,
  columnwise: boolean,
): [number, (folding: Folding) => SerialPass] {
  const [walk, room] = [[...folded, ...kept], roomFor(fused)];
  const extents = columnwise ? walk.map(() => 1) : [...extentsAcross(folded), ...kept.map(() => 1)];
  const [foldedAxes, keptAxes] = [[...folded.keys()].reverse(), [...kept.keys()].map((axis) => walk.length - 1 - axis)];
  if (columnwise) widenTile(extents, walk, keptAxes.slice(0, 1), room);
  widenTile(extents, walk, foldedAxes, room);
  if (columnwise || lengthOf(folded) < LONG_ROW) widenTile(extents, walk, keptAxes, room);
  const tiles = new Tiles(shader, walk, extents, room);
  const product = (numbers: readonly number[]): number => numbers.reduce((size, each) => size * each, 1);
  const [turns, jobs] = [product(tiles.counts.slice(0, folded.length)), product(tiles.counts.slice(folded.length))];
  const share = Math.min(Math.max(Math.ceil((turns * jobs) / TURNS.threads), TURNS.least), TURNS.most);
  const chunks = Math.ceil(turns / share);
  shader.positions({ turns, jobs, share });
  const firstOutput = keptAxes.toReversed().reduce((sum, axis) => `(${sum}) * p.length${axis} + at${axis}`, "0");
  const pass = ({ type, deliver }: Folding): SerialPass => {
    const [staging, loop] = tiles.stage(fused);
    const term = `${type}(${fused.result})`;
    // A tile that may be computed twice must be added only once.
    const addTile = fused.hasUsualCase
      ? `${tiles.declare(type, "terms")}${overRow(fused, loop, `terms[i] = ${term};`)}
        for (long i = 0; i < count; i++) totals[i] = combine(totals[i], terms[i]);`
      : overRow(fused, loop, `totals[i] = combine(totals[i], ${term});`);
    const body = `
      long part = id / uint(p.jobs), job = id - part * p.jobs, output = 0, width = 1, used = 0;
      ${tiles.declare(type, "totals")}
      for (long turn = part * p.share; turn < min((part + 1) * p.share, p.turns); turn++) {
        ${tiles.locate("turn * p.jobs + job")}${staging}
        output = ${firstOutput};
        width = step${folded.length - 1};
        for (long i = used; i < count; i++) totals[i] = ${type}(p.identity);
        used = max(used, count);
        ${addTile}
      }
      for (long rows = uint(used) / uint(width); rows > 1; rows -= rows / 2) {
        long pairs = rows / 2 * width, other = (rows - rows / 2) * width;
        for (long i = 0; i < pairs; i++) totals[i] = combine(totals[i], totals[other + i]);
      }
      for (long i = 0; i < width; i++) {
        ${deliver("totals[i]", "part", "output + i")}
      }`;
    return { body, threads: chunks * jobs, elements: product(extents) * Math.min(turns, share) };
  };
  return [chunks, pass];
}
