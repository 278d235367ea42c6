// Elementwise work on a CPU, by a shader whose source does not depend on lengths or strides. The host's own code moves each
// tile to and from rows, so one build serves an expression wherever a model has it, and at every length.

import { DynamicVariable } from "../../base/dynamic-variable.js";
import { sizeOf } from "../shape.js";
import type { Fused } from "./fuse.js";
import type { Access } from "./packs.js";
import type { Shader, Work } from "./shader.js";
import { extentsOf } from "./tiled-store.js";
import { convertsRows, overRow, roomFor } from "./tiles.js";
import type { Walk } from "./walk.js";

/** Set by work that has many layouts and runs few of them, as a Core ML model's first prediction does. */
export const prefersAnyLayout = new DynamicVariable(false);

/** Shorter walks are padded to this many axes. */
const RANK = 5;

export function storeInAnyLayout(shader: Shader, fused: Fused, walk: Walk, out: Access, isMove: boolean): Work {
  const [room, rank] = [roomFor(fused), Math.max(walk.length, RANK)];
  const extents = extentsOf(walk, room);
  const list = (name: string, numbers: readonly number[], spare: number): string => {
    const padded = [...Array<number>(rank - walk.length).fill(spare), ...numbers];
    return `long ${name}[] = {${padded.map((number, axis) => shader.position(`${name}_${axis}`, number)).join(", ")}};\n`;
  };
  const stridesOf = (array: number): string =>
    list(
      `strides${array}`,
      walk.map(({ strides }) => strides[array]),
      0,
    );
  const lengths = walk.map(({ length }) => length);
  let body = `${list("lengths", lengths, 1)}${list("extents", extents, 1)}__cpu_box box;
    long count = box.find(id, ${rank}, lengths, extents);\n`;

  /** Gives the MSL for element `i` of a row. */
  const widened = (row: string, type: string): string => {
    if (isMove || !convertsRows(shader, type)) return `${row}[i]`;
    body += `float wide_${row}[${room}];\n__cpu_convert(&${row}[0], wide_${row}, count);\n`;
    return `wide_${row}[i]`;
  };
  const ofArrays: string[] = [];
  for (const { array, type, isLoad, element } of fused.sources) {
    const [start, rest] = [element(() => ""), `strides${array}, spare${array}`];
    body += `${stridesOf(array)}${isLoad ? type : "long"} spare${array}[${room}];
      auto row${array} = ${isLoad ? `box.read(&${start}, ${rest})` : `box.positions(${start}, ${rest})`};\n`;
    ofArrays[array] = widened(`row${array}`, type);
  }
  const [moves, ofSteps] = [fused.strides.map(() => 1), new Map<number, string>()];
  for (const { step, type, element } of isMove ? [] : fused.lookUps) {
    const { before, inside } = fused.overElements(ofArrays, ofSteps, moves, undefined, step);
    body += `${type} found${step}[${room}];\n{\n${before}for (long i = 0; i < count; i++) {
      ${inside}found${step}[i] = ${element};
    }\n}\n`;
    ofSteps.set(step, widened(`found${step}`, type));
  }

  const target = `&out[p.start], strides${out.array}`;
  body += `${stridesOf(out.array)}${out.type} spare[${room}];\nauto results = box.place(${target}, spare);\n`;
  const compute = (use: string): string =>
    overRow(fused, (cases) => fused.overElements(ofArrays, ofSteps, moves, cases), use);
  body +=
    isMove || !convertsRows(shader, out.type)
      ? compute(`results[i] = ${out.type}(${fused.result});`)
      : `float wide[${room}];\n${compute(`wide[i] = float(${fused.result});`)}__cpu_convert(wide, results, count);\n`;
  body += `if (results == spare) box.write(${target}, spare);`;
  const tiles = sizeOf(lengths.map((length, axis) => Math.ceil(length / extents[axis])));
  return shader.byThread(body, tiles, sizeOf(extents));
}
