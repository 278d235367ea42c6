// A CPU's vectors need long, dense rows of floats. Where the arrays have none, a thread takes a tile of the walk, and first
// copies what it needs of each into an array of its own. The tile's elements are then one row, whatever its axes.

import { movingAlong, type Cases, type Fused, type Loop, type Position } from "./fuse.js";
import type { Shader } from "./shader.js";
import type { Walk } from "./walk.js";

/** Less work than this goes without tiles, so that one shader serves every length. */
export const FEWEST_TO_TILE = 2 ** 11;

/** A loop shorter than this costs more to start than to run. */
const SHORT_LOOP = 8;
const CONFLICTING = 128;

/** How many elements a tile may have, so that its arrays stay in the nearest cache. */
export function roomFor({ types }: Fused): number {
  return types.length <= 3 ? 2048 : types.length <= 8 ? 1024 : 512;
}

/** Whether the processor's instructions would convert this type, which they do only for a whole row. */
export const convertsRows = ({ device }: Shader, type: string): boolean => type === "half" && device.backend === "cpu";

/** Widens `extents` along each of the axes in turn, until a tile has `room` elements. */
export function widenTile(extents: number[], walk: Walk, axes: Iterable<number>, room: number): void {
  for (const axis of axes) {
    const others = extents.reduce((size, extent) => size * extent, 1) / extents[axis];
    extents[axis] = Math.min(walk[axis].length, Math.max(Math.floor(room / others), extents[axis]));
    if (extents[axis] < walk[axis].length) return;
  }
}

/** A tile takes this many neighbours from an array that lies across the walk, which is a few lines of the cache. */
const ACROSS = 32;

/** The axes of an array whose neighbours do not lie along the walk's last one, from the nearest. */
function axesAcross(walk: Walk): number[] {
  for (const [array, last] of walk.at(-1)!.strides.entries()) {
    const reach = (axis: number): number => Math.abs(walk[axis].strides[array]);
    const nearer = [...walk.keys()].filter((axis) => reach(axis) > 0 && reach(axis) < Math.abs(last));
    if (nearer.length > 0) return nearer.sort((a, b) => reach(a) - reach(b));
  }
  return [];
}

/** The least tile that reads whole lines of an array that lies across the walk. */
export function extentsAcross(walk: Walk): number[] {
  const extents = walk.map(() => 1);
  widenTile(extents, walk, axesAcross(walk), ACROSS);
  return extents;
}

/** MSL for an element of a tile's row. */
type Row = (index: string) => string;

export class Tiles {
  /** For each axis of the walk, how many tiles lie along it. */
  readonly counts: readonly number[];
  /** The axes along which a tile has several elements. */
  readonly #axes: readonly number[];
  /** MSL for the strides, by axis and array. */
  readonly #strides: readonly (readonly string[])[];

  constructor(
    private readonly shader: Shader,
    private readonly walk: Walk,
    private readonly extents: readonly number[],
    private readonly room: number,
  ) {
    this.counts = walk.map(({ length }, axis) => Math.ceil(length / extents[axis]));
    this.#axes = [...walk.keys()].filter((axis) => extents[axis] > 1);
    this.#strides = walk.map(({ length, strides }, axis) => {
      shader.positions({
        [`length${axis}`]: length,
        [`extent${axis}`]: extents[axis],
        [`tiles${axis}`]: this.counts[axis],
      });
      return strides.map((stride, array) =>
        Math.abs(stride) <= 1 ? `${stride}` : shader.position(`stride${axis}_${array}`, stride),
      );
    });
  }

  /** MSL that finds tile number `tile`. It has `count` elements, of which `step${axis}` lie inside that axis. */
  locate(tile: string): string {
    let text = `long rest = ${tile}, count = 1;\n`;
    for (let axis = this.walk.length - 1; axis >= 0; axis--) {
      text += `long at${axis} = ${axis > 0 ? `uint(rest) % uint(p.tiles${axis})` : "rest"} * p.extent${axis};
        long count${axis} = min(p.extent${axis}, p.length${axis} - at${axis}), step${axis} = count;
        count *= count${axis};
        ${axis > 0 ? `rest = uint(rest) / uint(p.tiles${axis});` : ""}\n`;
    }
    return text;
  }

  /** Of the tile's first element. */
  readonly origin: Position = (array) => this.#sum(array, this.walk.keys(), "at");

  /** Of the element that `each` is at. */
  readonly position: Position = (array) => this.origin(array) + this.#sum(array, this.#axes, "i");

  /** MSL for its place in the tile's row. */
  get place(): string {
    return (
      this.#axes.map((axis) => (axis === this.#axes.at(-1) ? `i${axis}` : `i${axis} * step${axis}`)).join(" + ") || "0"
    );
  }

  /** The strides along the innermost loop of `each`. */
  get innerStrides(): readonly number[] {
    return this.walk[this.#innerFor()].strides;
  }

  /** Loops over the tile's axes, in the order of an array's memory if one is given. */
  each({ before, inside }: Loop, array?: number): string {
    const inner = this.#innerFor(array);
    const loop = (axis: number): string => `for (long i${axis} = 0; i${axis} < count${axis}; i${axis}++)`;
    const outer = this.#axes.filter((axis) => axis !== inner).map(loop);
    return `${outer.join(" ")} {
      ${before}#pragma clang loop vectorize(assume_safety)
      ${loop(inner)} {
        ${inside}
      }
    }\n`;
  }

  /** Whether the tile's part of an array is one row already. */
  isDense(array: number): boolean {
    let wanted = 1;
    return this.#axes.toReversed().every((axis) => {
      const { length, strides } = this.walk[axis];
      const fits = strides[array] === wanted;
      wanted = this.extents[axis] === length ? wanted * length : NaN;
      return fits;
    });
  }

  /** MSL that readies the arrays, and then a function that gives the statements for element `i` of the row. */
  stage(fused: Fused): [staging: string, loop: (cases?: Cases) => Loop] {
    let staging = "";
    const moves = fused.strides.map((_, array) =>
      Number(this.#axes.some((axis) => this.walk[axis].strides[array] !== 0)),
    );
    const gathered = (name: string, type: string, { before, inside }: Loop, element: string, array?: number): Row => {
      // GCC vectorises a copy of halves only by way of a variable.
      const copy = `${inside}${type} own = ${element};\n${name}[${this.place}] = own;`;
      staging += this.declare(type, name) + this.each({ before, inside: copy }, array);
      return (index) => `${name}[${index}]`;
    };
    const widened = (name: string, type: string, row: Row): string => {
      if (!convertsRows(this.shader, type)) return row("i");
      staging += `${this.declare("float", name)}__cpu_convert(&${row("0")}, ${name}, count);\n`;
      return `${name}[i]`;
    };
    const ofArrays = fused.sources.map(({ array, type, element }) => {
      if (!moves[array]) return element(this.origin);
      const row: Row = this.isDense(array)
        ? (index) => element((own) => `${this.origin(own)} + ${index}`)
        : gathered(`row${array}`, type, { before: "", inside: "" }, element(this.position), array);
      return widened(`wide${array}`, type, row);
    });
    // Here the compiler still sees which places lie side by side. It drops the rows that only led to them.
    const ofSteps = new Map<number, string>();
    for (const { step, arrays, type, element } of fused.lookUps) {
      if (!(arrays & movingAlong(moves))) continue;
      const row = gathered(`found${step}`, type, fused.aroundLoop(this.position, this.innerStrides, step), element);
      ofSteps.set(step, widened(`wide_found${step}`, type, row));
    }
    return [staging, (cases) => fused.overElements(ofArrays, ofSteps, moves, cases)];
  }

  declare(type: string, name: string): string {
    return `${type} ${name}[${this.room}];\n`;
  }

  #innerFor(array?: number): number {
    const { extents, walk } = this;
    const isAlong = (axis: number): boolean => array !== undefined && Math.abs(walk[axis].strides[array]) === 1;
    const last = this.#axes.at(-1) ?? walk.length - 1;
    // Where rows lie a power of two apart, the cache holds only a few at once, so each is read before the next.
    const along = this.#axes.find(
      (axis) => isAlong(axis) && extents[axis] >= ACROSS / 2 && extents[last] >= ACROSS / 2,
    );
    if (along !== undefined && Math.abs(walk[last].strides[array!]) % CONFLICTING === 0) return along;
    if (extents[last] >= SHORT_LOOP) return last;
    return this.#axes.reduce((longest, axis) => (extents[axis] > extents[longest] ? axis : longest), last);
  }

  #sum(array: number, axes: Iterable<number>, coordinate: string): string {
    const terms = Array.from(axes, (axis) => {
      const stride = this.#strides[axis][array];
      return stride === "0" ? "" : ` + ${coordinate}${axis}${stride === "1" ? "" : ` * ${stride}`}`;
    });
    return terms.join("");
  }
}

/** A loop over the tile's row that runs `use` on each element. It runs again in the rare tile that needs more than the usual case. */
export function overRow(fused: Fused, loop: (cases?: Cases) => Loop, use: string): string {
  const pass = (cases?: Cases): string => {
    const { before, inside } = loop(cases);
    return `{
      ${before}#pragma clang loop vectorize(assume_safety)
      for (long i = 0; i < count; i++) {
        ${inside}${use}
      }
    }\n`;
  };
  return fused.hasUsualCase ? `int unusual = 0;\n${pass("assumed")}if (unusual) ${pass("chosen")}` : pass();
}
