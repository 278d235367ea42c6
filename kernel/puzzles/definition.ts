import type { GridOptions } from "../device/grid.js";
import { checkChoice, checkNumber, checkOptions, quote } from "../tensor/arguments.js";
import { type Shape, sizeOf } from "../tensor/shape.js";
import { type Random, seededRandom } from "./random-inputs.js";

/** A shape alone means floats: random ones from −10 to 10 for an input, and NaN for an output until it is written. */
export type ArrayDefinition =
  | Shape
  | {
      readonly shape: Shape;
      /** "float32" by default. */
      readonly dtype?: "float32" | "int32" | "uint32";
      /** What each element starts as. `random` is like `Math.random`, but follows the notebook's seed. */
      readonly fill?: number | ((random: Random) => number);
    };

/** The most accesses that any one thread may make. An atomic counts as a write. */
export interface Budget {
  /** Of device memory. */
  readonly reads?: number;
  /** To device memory. */
  readonly writes?: number;
  readonly threadgroupReads?: number;
  readonly threadgroupWrites?: number;
  /** The least efficiency, from 0 to 1, of any line's accesses to device memory. */
  readonly coalescing?: number;
}

export interface PuzzleDefinition<Input extends string = string, Output extends string = string> {
  readonly title: string;
  /** Plain text, with `code` in backticks. */
  readonly task: string;
  readonly hint?: string;
  readonly inputs: Readonly<Record<Input, ArrayDefinition>>;
  readonly outputs: Readonly<Record<Output, ArrayDefinition>>;
  /** Passed by value. */
  readonly constants?: Readonly<Record<string, number | readonly number[]>>;
  readonly grid: GridOptions;
  readonly budget?: Budget;
  /** The right answer. Arrays are flat, row after row. */
  solve(inputs: Record<Input, number[]>): Record<Output, ArrayLike<number>>;
}

export interface PuzzleArray {
  readonly name: string;
  readonly isOutput: boolean;
  readonly shape: Shape;
  readonly dtype: keyof typeof TYPED_ARRAYS;
  /** New starting values. */
  make(): Float32Array | Int32Array | Uint32Array;
}

export const COUNTED = {
  reads: "device reads",
  writes: "device writes",
  threadgroupReads: "threadgroup reads",
  threadgroupWrites: "threadgroup writes",
} as const;

export const METAL_TYPES = { float32: "float", int32: "int", uint32: "uint" } as const;

const TYPED_ARRAYS = { float32: Float32Array, int32: Int32Array, uint32: Uint32Array };
const MOST_ELEMENTS = 2 ** 20;
const OPERATION = "puzzles.define";

/** Few digits, so that a learner can check a wrong answer by eye. */
function randomFill(dtype: PuzzleArray["dtype"]): (random: Random) => number {
  if (dtype === "float32") return (random) => Math.floor(random() * 2000 - 1000) / 100;
  return (random) => Math.floor(random() * 200) - (dtype === "int32" ? 100 : 0);
}

function arrayOf(name: string, definition: ArrayDefinition, isOutput: boolean): PuzzleArray {
  const where = `${OPERATION}: ${name}`;
  const given = (Array.isArray(definition) ? { shape: definition } : definition) as Exclude<ArrayDefinition, Shape>;
  checkOptions(where, given, ["shape", "dtype", "fill"]);
  const { shape } = given;
  if (!Array.isArray(shape) || !shape.every((n) => Number.isInteger(n) && n > 0) || sizeOf(shape) > MOST_ELEMENTS) {
    throw new RangeError(`${where}: expected a shape of 1 to ${MOST_ELEMENTS} elements, but got ${quote(shape)}.`);
  }
  const dtype = checkChoice(where, "dtype", given.dtype ?? "float32", ["float32", "int32", "uint32"]);
  const fill = given.fill ?? (isOutput && dtype === "float32" ? NaN : randomFill(dtype));
  const make = (): ReturnType<PuzzleArray["make"]> => {
    const random = seededRandom();
    return new TYPED_ARRAYS[dtype](sizeOf(shape)).map(() => (typeof fill === "function" ? fill(random) : fill));
  };
  return { name, isOutput, shape, dtype, make };
}

/** Checks a definition, and gives its inputs and then its outputs. */
export function arraysOf(definition: PuzzleDefinition): PuzzleArray[] {
  const required = {
    title: "string",
    task: "string",
    inputs: "object",
    outputs: "object",
    grid: "object",
    solve: "function",
  };
  checkOptions(OPERATION, definition, [...Object.keys(required), "hint", "constants", "budget"]);
  for (const [name, type] of Object.entries(required)) {
    const value = definition[name as keyof typeof required];
    if (!value || typeof value !== type)
      throw new TypeError(
        `${OPERATION}: ${name} must be ${type === "object" ? "an" : "a"} ${type}, but is ${quote(value)}.`,
      );
  }
  const { inputs, outputs, constants = {}, budget = {} } = definition;
  checkOptions(`${OPERATION}: budget`, budget, [...Object.keys(COUNTED), "coalescing"]);
  for (const [name, limit] of Object.entries(budget)) {
    const most = name === "coalescing" ? 1 : Infinity;
    checkNumber(OPERATION, name, limit, `from 0 to ${most}`, (x) => x >= 0 && x <= most);
  }
  const names = [inputs, outputs, constants].flatMap((group) => Object.keys(group));
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated) throw new TypeError(`${OPERATION}: two arguments are called "${repeated}".`);
  if (Object.keys(outputs).length === 0) throw new TypeError(`${OPERATION}: a puzzle needs an output.`);
  return [
    ...Object.entries(inputs).map(([name, array]) => arrayOf(name, array, false)),
    ...Object.entries(outputs).map(([name, array]) => arrayOf(name, array, true)),
  ];
}
