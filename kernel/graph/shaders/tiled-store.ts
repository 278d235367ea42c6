// Elementwise work on a CPU, a tile at a time.

import type { Fused } from "./fuse.js";
import type { Access } from "./packs.js";
import type { Shader, Work } from "./shader.js";
import { convertsRows, extentsAcross, FEWEST_TO_TILE, overRow, roomFor, Tiles, widenTile } from "./tiles.js";
import { lengthOf, type Walk } from "./walk.js";

/** What a row's last, partial vector costs is small beside a row this long. */
const LONG_ROW = 192;

/** Work that `isMove` only copies elements, or looks them up. */
export function needsTiles(shader: Shader, fused: Fused, walk: Walk, isMove: boolean, type: string): boolean {
  if (lengthOf(walk) < FEWEST_TO_TILE) return false;
  const { length, strides } = walk.at(-1)!;
  if (length < LONG_ROW || strides.some((stride) => stride !== 0 && stride !== 1)) return true;
  const types = [type, ...fused.types];
  return fused.hasUsualCase || (!isMove && types.some((each) => convertsRows(shader, each)));
}

/** Of a tile of at most `room` elements. */
export function extentsOf(walk: Walk, room: number): number[] {
  const extents = extentsAcross(walk);
  // A row that is long enough is read where it lies.
  const isRow = walk.at(-1)!.length >= LONG_ROW && extents.every((extent) => extent === 1);
  widenTile(extents, walk, isRow ? [walk.length - 1] : [...walk.keys()].reverse(), room);
  return extents;
}

export function storeByTiles(shader: Shader, fused: Fused, walk: Walk, out: Access, isMove: boolean): Work {
  const room = roomFor(fused);
  const extents = extentsOf(walk, room);
  const tiles = new Tiles(shader, walk, extents, room);
  const body = isMove && !fused.hasUsualCase ? moved(fused, tiles, out) : computed(shader, fused, tiles, out);
  const product = (numbers: readonly number[]): number => numbers.reduce((size, each) => size * each, 1);
  return shader.byThread(`${tiles.locate("id")}${body}`, product(tiles.counts), product(extents));
}

function moved(fused: Fused, tiles: Tiles, out: Access): string {
  const { before, inside } = fused.aroundLoop(tiles.position, tiles.innerStrides);
  return tiles.each({
    before,
    inside: `${inside}out[p.start${tiles.position(out.array)}] = ${out.type}(${fused.result});`,
  });
}

function computed(shader: Shader, fused: Fused, tiles: Tiles, { array, type }: Access): string {
  const [staging, loop] = tiles.stage(fused);
  const isDense = tiles.isDense(array);
  const at = (index: string): string =>
    isDense ? `out[p.start${tiles.origin(array)} + ${index}]` : `results[${index}]`;
  const compute = convertsRows(shader, type)
    ? `${tiles.declare("float", "wide")}${overRow(fused, loop, `wide[i] = float(${fused.result});`)}__cpu_convert(wide, &${at("0")}, count);\n`
    : overRow(fused, loop, `${at("i")} = ${type}(${fused.result});`);
  if (isDense) return staging + compute;
  const inside = `${type} own = results[${tiles.place}];\nout[p.start${tiles.position(array)}] = own;`;
  return staging + tiles.declare(type, "results") + compute + tiles.each({ before: "", inside });
}
