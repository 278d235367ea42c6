// Turns a flat index over some axes into a position in each of several strided arrays.

import type { Shape } from "../shape.js";
import type { Shader } from "./shader.js";

export interface WalkAxis {
  readonly length: number;
  /** One for each array. */
  readonly strides: readonly number[];
}

/** Outermost first, and never empty. */
export type Walk = readonly WalkAxis[];

/** Merges the neighbours among `axes` that every array steps through evenly, so that most walks have one axis. */
export function planWalk(shape: Shape, axes: Iterable<number>, arrays: readonly (readonly number[])[]): Walk {
  const walk: WalkAxis[] = [];
  for (const axis of axes) {
    const length = shape[axis];
    if (length === 1) continue;
    const strides = arrays.map((array) => array[axis]);
    const outer = walk.at(-1);
    if (outer?.strides.every((stride, array) => stride === strides[array] * length)) {
      walk[walk.length - 1] = { length: outer.length * length, strides };
    } else {
      walk.push({ length, strides });
    }
  }
  // The only index is 0, so any stride will do; 1 shares a shader with longer contiguous arrays.
  return walk.length > 0 ? walk : [{ length: 1, strides: arrays.map(() => 1) }];
}

export function lengthOf(walk: Walk): number {
  return walk.reduce((product, { length }) => product * length, 1);
}

export interface Located {
  /** MSL that finds the coordinates. */
  readonly setup: string;
  /** For each array, MSL to append to its offset, such as " + i". */
  readonly terms: readonly string[];
}

/** Walks by the MSL variable `index`. A walk of no axes adds nothing. */
export function locate(shader: Shader, walk: readonly WalkAxis[], index: string): Located {
  const terms: string[] = [];
  let setup = "";
  let rest = index;
  for (let axis = walk.length - 1; axis >= 0; axis--) {
    let coordinate = rest;
    if (axis > 0) {
      const length = shader.position(`${index}_length${axis}`, walk[axis].length);
      coordinate = `${index}_at${axis}`;
      const next = `${index}_rest${axis}`;
      const quotient = shader.serial ? `uint(${rest}) / uint(${length})` : `${rest} / ${length}`;
      setup += `${shader.index} ${next} = ${quotient}, ${coordinate} = ${rest} - ${next} * ${length};\n`;
      rest = next;
    }
    walk[axis].strides.forEach((stride, array) => {
      terms[array] ??= "";
      if (stride === 1) terms[array] += ` + ${coordinate}`;
      else if (stride !== 0) {
        terms[array] += ` + ${coordinate} * ${shader.position(`${index}_stride${axis}_${array}`, stride)}`;
      }
    });
  }
  return { setup, terms };
}

/** For each array, the sum of what several walks add. */
export function combineTerms(...located: Located[]): (array: number) => string {
  return (array) => located.map(({ terms }) => terms[array] ?? "").join("");
}

/** If an array lies across the walk, a walk that covers tiles of this size one after another, where those fit. */
export function inTiles(walk: Walk, rows: number, columns: number): Walk {
  const [outer, last] = [walk.slice(0, -1), walk[walk.length - 1]];
  const across = outer.find(({ strides }) => strides.some((stride, at) => stride === 1 && last.strides[at] > 1));
  if (!across || across.length % rows !== 0 || last.length % columns !== 0) return walk;
  const coarse = ({ length, strides }: WalkAxis, step: number): WalkAxis => ({
    length: length / step,
    strides: strides.map((stride) => stride * step),
  });
  const tile = [
    { ...across, length: rows },
    { ...last, length: columns },
  ];
  return [...outer.filter((axis) => axis !== across), coarse(across, rows), coarse(last, columns), ...tile];
}

/**
 * Divides a walk among threads that each take a run of at most `run` elements along its last axis. `setup` turns the
 * MSL value `job` into `first` and `count`; the caller then loops `i` over them, and `row` counts the other axes.
 */
export function locateRuns(
  shader: Shader,
  walk: Walk,
  job: string,
  run: number,
): Located & { readonly jobs: number; readonly work: number } {
  const width = walk[walk.length - 1].length;
  const [rows, runs] = [lengthOf(walk) / width, Math.ceil(width / run)];
  shader.positions({ width, runs });
  const row = locate(shader, walk.slice(0, -1), "row");
  const column = locate(shader, walk.slice(-1), "i");
  const setup = `
  long row = ${job} / uint(p.runs), first = (${job} - row * p.runs) * ${run};
  long count = p.width - first < ${run} ? p.width - first : ${run};
  ${row.setup}`;
  const terms = column.terms.map((_, array) => combineTerms(row, column)(array));
  return { setup, terms, jobs: rows * runs, work: Math.min(width, run) };
}
