import { type GridOptions, resolveGrid } from "../device/grid.js";
import type { Capabilities } from "../device/backend.js";
import { checkChoice, checkNumber, checkOptions, quote } from "../base/validate.js";
import { type Shape, sizeOf } from "../graph/shape.js";
import { type Random, seededRandom } from "./random-inputs.js";
import type { Tolerance } from "./tolerance.js";

/** A shape alone means floats: random ones from −10 to 10 for an input, and NaN for an output until it is written. */
export type ArrayDefinition =
  | Shape
  | {
      /** The length of each axis. */
      readonly shape: Shape;
      /** The type of its elements: "float32" by default. */
      readonly dtype?: "float32" | "int32" | "uint32";
      /** What each element starts as. `random` is like `Math.random`, but follows the notebook's seed. */
      readonly fill?: number | ((random: Random) => number);
    };

/** The most accesses that any one thread may make. An atomic counts as a write. */
export interface Budget {
  /** Reads of device memory. */
  readonly reads?: number;
  /** Writes to device memory. */
  readonly writes?: number;
  /** Reads of threadgroup memory. */
  readonly threadgroupReads?: number;
  /** Writes to threadgroup memory. */
  readonly threadgroupWrites?: number;
  /** The least efficiency, from 0 to 1, of any line's accesses to device memory. */
  readonly coalescing?: number;
}

export type Constants = Readonly<Record<string, number | readonly number[]>>;

export interface PuzzleDefinition<
  Input extends string = string,
  Output extends string = string,
  Given extends Constants = {},
> {
  /** Its heading. */
  readonly title: string;
  /** Plain text, with `code` in backticks. */
  readonly task: string;
  /** A nudge toward the answer. */
  readonly hint?: string;
  /** The arrays that the kernel reads, by name: each a shape, or `{ shape, dtype, fill }`. */
  readonly inputs: Readonly<Record<Input, ArrayDefinition>>;
  /** The arrays that the kernel writes, in the same form. */
  readonly outputs: Readonly<Record<Output, ArrayDefinition>>;
  /** Passed by value. */
  readonly constants?: Given & Constants;
  /** The threads to run, as `dispatch` takes them. */
  readonly grid: GridOptions;
  /** The most accesses that any one thread may make. */
  readonly budget?: Budget;
  /** For float outputs. */
  readonly tolerance?: Tolerance;
  /** The right answer, from the inputs and the constants. Arrays are flat, row after row. */
  solve(given: Record<Input, number[]> & Given): Record<Output, ArrayLike<number>>;
}

export interface PuzzleArray {
  readonly name: string;
  readonly isOutput: boolean;
  readonly shape: Shape;
  readonly dtype: keyof typeof TYPED_ARRAYS;
  readonly startsAsNaN: boolean;
  /** An output of integers with no `fill`, which has no NaN to start as. */
  readonly startsAsJunk: boolean;
  /** New starting values. */
  make(): Float32Array | Int32Array | Uint32Array;
}

export const COUNTED = {
  reads: "device reads",
  writes: "device writes",
  threadgroupReads: "threadgroup reads",
  threadgroupWrites: "threadgroup writes",
} as const;

/** With no trace of binary rounding. */
export const percent = (share: number): number => Number((share * 100).toPrecision(12));

export const METAL_TYPES = { float32: "float", int32: "int", uint32: "uint" } as const;

export const TYPED_ARRAYS = { float32: Float32Array, int32: Int32Array, uint32: Uint32Array };
const MOST_ELEMENTS = 2 ** 20;
// Apple's, which every device has too.
const LIMITS = {
  name: "any device",
  maxThreadsPerThreadgroup: 1024,
  maxThreadgroupSize: [1024, 1024, 1024],
} as unknown as Capabilities;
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
  const checked = (value: unknown): number => {
    const [stored] = typeof value === "number" ? TYPED_ARRAYS[dtype].of(value) : [];
    if (stored !== undefined && (dtype === "float32" || stored === value)) return stored;
    throw new RangeError(`${where}: fill must give numbers that ${dtype} holds, not ${quote(value)}.`);
  };
  if (typeof fill !== "function") checked(fill);
  const make = (): ReturnType<PuzzleArray["make"]> => {
    const random = seededRandom();
    return new TYPED_ARRAYS[dtype](sizeOf(shape)).map(() =>
      typeof fill === "function" ? checked(fill(random)) : fill,
    );
  };
  const startsAsJunk = isOutput && dtype !== "float32" && given.fill === undefined;
  return { name, isOutput, shape, dtype, startsAsNaN: Number.isNaN(fill), startsAsJunk, make };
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
  checkOptions(OPERATION, definition, [...Object.keys(required), "hint", "constants", "budget", "tolerance"]);
  for (const [name, type] of Object.entries(required)) {
    const value = definition[name as keyof typeof required];
    if (!value || typeof value !== type || Array.isArray(value))
      throw new TypeError(
        `${OPERATION}: ${name} must be ${type === "object" ? "an" : "a"} ${type}, but is ${quote(value)}.`,
      );
  }
  const { inputs, outputs, constants = {}, budget = {}, tolerance = {}, hint = "" } = definition;
  if (typeof hint !== "string") throw new TypeError(`${OPERATION}: hint must be a string, but is ${quote(hint)}.`);
  if (resolveGrid(definition.grid, LIMITS).threads.includes(0))
    throw new RangeError(`${OPERATION}: the grid has no threads.`);
  checkOptions(`${OPERATION}: constants`, constants, Object.keys(constants ?? {}));
  for (const [name, value] of Object.entries(constants)) {
    if (typeof value === "string" || typeof value === "function" || value === undefined || value === null)
      throw new TypeError(
        `${OPERATION}: the constant ${name} must be a number or an array of them, but is ${quote(value)}.`,
      );
  }
  checkOptions(`${OPERATION}: tolerance`, tolerance, ["absolute", "relative"]);
  for (const [name, limit] of Object.entries(tolerance))
    checkNumber(OPERATION, name, limit, "at least 0", (x) => x >= 0);
  checkOptions(`${OPERATION}: budget`, budget, [...Object.keys(COUNTED), "coalescing"]);
  for (const [name, limit] of Object.entries(budget)) {
    const most = name === "coalescing" ? 1 : Infinity;
    checkNumber(OPERATION, name, limit, `from 0 to ${most}`, (x) => x >= 0 && x <= most);
  }
  const names = [inputs, outputs, constants].flatMap((group) => Object.keys(group));
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated) throw new TypeError(`${OPERATION}: two arguments are called "${repeated}".`);
  if (Object.keys(outputs).length === 0) throw new TypeError(`${OPERATION}: a puzzle needs an output.`);
  const arrays = [
    ...Object.entries(inputs).map(([name, array]) => arrayOf(name, array, false)),
    ...Object.entries(outputs).map(([name, array]) => arrayOf(name, array, true)),
  ];
  if (definition.tolerance && !arrays.some(({ isOutput, dtype }) => isOutput && dtype === "float32"))
    throw new TypeError(`${OPERATION}: a tolerance is for float outputs, and this puzzle has none.`);
  return arrays;
}
