// A GPU thread moves several neighbouring elements with one instruction, and finds their position once.

import type { Shader } from "./shader.js";
import { locate, type Walk } from "./walk.js";

/** Less work than this is done an element at a time, so that one shader serves every length and offset. */
export const FEWEST_TO_PACK = 2 ** 17;
export const WIDEST_PACK = 8;

export const PACK = `template <typename T, int N> struct alignas(sizeof(T) * N) Pack { T at[N]; };`;

/** One of the arrays of a walk, in memory. */
export interface Access {
  readonly pointer: string;
  /** The MSL type of its elements. */
  readonly type: string;
  readonly array: number;
  readonly offset: number;
  /** MSL that reads the offset. */
  readonly start: string;
}

/** Writes the MSL for runs of `width` elements. A position is that of a run's first element, and `e` counts within it. */
export interface Packing {
  readonly width: number;
  typeOf(element: string): string;
  /** Element `e` of a variable of that type. */
  element(variable: string): string;
  /** What element `e` adds to an array's position. */
  step(array: number): string;
  each(statements: string): string;
  load(variable: string, from: Access, position: string): string;
  store(variable: string, to: Access, position: string): string;
}

export const UNPACKED: Packing = {
  width: 1,
  typeOf: (element) => element,
  element: (variable) => variable,
  step: () => "",
  each: (statements) => `{\nconst uint e = 0;\n${statements}\n}\n`,
  load: (variable, { pointer, start }, position) => `${variable} = ${pointer}[${start}${position}];\n`,
  store: (variable, { pointer, start }, position) => `${pointer}[${start}${position}] = ${variable};\n`,
};

/** For one row of any length, walked by the MSL variable `i`. The last pack repeats its last element, and stores only its own. */
export function raggedPacking(shader: Shader, size: number, width: number, walk: Walk): Packing {
  const packing = packingFor(shader, size, width, [{ ...walk[0], length: width }]);
  const fits = `i + ${width} <= ${shader.position("size", size)}`;
  const eachOwn = (statement: string): string =>
    `#pragma unroll\nfor (uint own = 0; own < ${width}; own++) {\nuint e = min(own, p.size - 1 - i);\n${statement}\n}\n`;
  const single = ({ pointer, array, start }: Access, position: string): string =>
    `${pointer}[${start}${position}${packing.step(array)}]`;
  return {
    ...packing,
    load: (variable, from, position) =>
      `if (${fits}) {\n${packing.load(variable, from, position)}} else {\n${eachOwn(`${variable}.at[own] = ${single(from, position)};`)}}\n`,
    store: (variable, to, position) =>
      `if (${fits}) {\n${packing.store(variable, to, position)}} else {\n${eachOwn(`if (own == e) ${single(to, position)} = ${variable}.at[own];`)}}\n`,
  };
}

/** Packs along the last axis of `walk`, if that pays. `outer` is whatever else the `size` elements are walked by. */
export function packingFor(shader: Shader, size: number, width: number, walk: Walk, outer: Walk = []): Packing {
  const along = walk[walk.length - 1];
  if (size < FEWEST_TO_PACK || along.length % width !== 0) return UNPACKED;
  shader.include(PACK);
  const others = [...outer, ...walk.slice(0, -1)].filter(({ length }) => length > 1);
  const { terms } = locate(shader, [along], "e");
  const typeOf = (element: string): string => `Pack<${element}, ${width}>`;
  const each = (statements: string): string =>
    `#pragma unroll\nfor (uint e = 0; e < ${width}; e++) {\n${statements}\n}\n`;
  const isAligned = ({ array, offset }: Access): boolean =>
    along.strides[array] === 1 && offset % width === 0 && others.every(({ strides }) => strides[array] % width === 0);
  const whole = ({ pointer, type, start }: Access, position: string, qualifier: string): string =>
    `*(device ${qualifier}${typeOf(type)}*)(${pointer} + (${start}${position}))`;
  const single = ({ pointer, array, start }: Access, position: string): string =>
    `${pointer}[${start}${position}${terms[array]}]`;
  return {
    width,
    typeOf,
    each,
    element: (variable) => `${variable}.at[e]`,
    step: (array) => terms[array],
    load: (variable, from, position) =>
      isAligned(from)
        ? `${variable} = ${whole(from, position, "const ")};\n`
        : each(`${variable}.at[e] = ${single(from, position)};`),
    store: (variable, to, position) =>
      isAligned(to)
        ? `${whole(to, position, "")} = ${variable};\n`
        : each(`${single(to, position)} = ${variable}.at[e];`),
  };
}
