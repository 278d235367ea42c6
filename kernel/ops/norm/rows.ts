// One shader for an operation that folds each row a few times and then rewrites it, such as softmax or layer norm. The
// chains that feed it are inlined, and a row is read from memory once.

import { isHalf, type DType } from "../../graph/dtype.js";
import { loadsOf, noteUse } from "../../graph/compute.js";
import { stored } from "../../graph/evaluate.js";
import { Trace } from "../../graph/trace.js";
import { constant, type Value } from "../../graph/value.js";
import { Fused } from "../../graph/shaders/fuse.js";
import type { Access } from "../../graph/shaders/packs.js";
import { Shader } from "../../graph/shaders/shader.js";
import { styleOf } from "../../graph/shaders/style.js";
import { FEWEST_TO_TILE } from "../../graph/shaders/tiles.js";
import { contiguousStrides } from "../../graph/shape.js";
import { sumPartials } from "./partial-sums.js";
import { foldCooperatively, LONGEST_SUMMED } from "./rows-cooperative.js";
import type { RowProgram } from "./row-program.js";
import { foldSerially } from "./rows-serial.js";

export interface RowResults {
  /** Present if the program has an output. */
  readonly output: Value | undefined;
  /** The output again, if that was asked for and pays. */
  readonly copies: readonly Value[];
  /** In float32, with a last axis of length 1. */
  readonly saved: readonly Value[];
  /** In float32, with one element for each column. */
  readonly columnSums: readonly Value[];
}

export type RowInputs = { readonly x: Value } & Readonly<Record<string, Value | undefined>>;

const COMBINERS = `
inline float plus(float a, float b) { return a + b; }
inline float larger(float a, float b) { return a > b ? a : b; }`;

/** Metal passes a shader 31 buffers. */
const MAX_LOADS = 18;
/** A load and one operation on it. */
const MOST_REPEATED_STEPS = 2;
const SHORT_ROW = 16;

/** Whether a CPU is sooner done by reductions, whose tiles take many rows at once. */
export function hasShortRows({ device, shape, size }: Value): boolean {
  return styleOf(device) === "serial" && shape.at(-1)! < SHORT_ROW && size >= FEWEST_TO_TILE;
}

export function canSumColumns({ device, shape }: Value): boolean {
  return styleOf(device) === "serial" || shape.at(-1)! <= LONGEST_SUMMED;
}

/** The other inputs broadcast to `x`. The output has `dtype`, and its copy `alsoAs`. */
export function foldRows({ x, ...others }: RowInputs, program: RowProgram, dtype: DType, alsoAs?: DType): RowResults {
  const { device, shape } = x;
  const { output, saved = [], columnSums = [], scalars = {} } = program;
  const savedShape = shape.with(-1, 1);
  if (x.size === 0) {
    return {
      output: output ? constant(device, dtype, shape, 0) : undefined,
      copies: [],
      saved: saved.map(() => constant(device, "float32", savedShape, 0)),
      columnSums: columnSums.map(() => constant(device, "float32", shape.slice(-1), 0)),
    };
  }
  const inputs = Object.entries({ x, ...others }).filter((entry): entry is [string, Value] => entry[1] !== undefined);
  const values = inputs.map(([, value]) => value);
  const isCrowded = values.reduce((loads, value) => loads + loadsOf(value), 0) > MAX_LOADS;
  const isOutWide = output !== undefined && !isHalf(dtype);
  for (const value of values) {
    const { form, size } = value;
    // A CPU holds no row in registers, so each pass would compute it again.
    const isRepeated = styleOf(device) === "serial" && !(value === x && isOutWide);
    const mostSteps = isCrowded || size < x.size ? 0 : isRepeated ? MOST_REPEATED_STEPS : Infinity;
    if (form.kind === "computed" && form.steps > mostSteps) stored(value);
    noteUse(value);
  }
  const shader = new Shader(device, program.name);
  const fused = new Fused(shader, new Trace(x, values.slice(1)), { storesShared: true });
  const results = {
    output: output ? shader.result("out", dtype, shape) : undefined,
    copies: alsoAs && !shader.serial ? [shader.result("copy", alsoAs, shape)] : [],
    saved: saved.map((_, at) => shader.result(`saved${at}`, "float32", savedShape)),
  };
  for (const [name, scalar] of Object.entries(scalars)) shader.scalar(name, "float", scalar);
  shader.position("length", shape.at(-1)!);
  shader.include(COMBINERS);
  const targetOf = (name: string, own: DType): Access => fused.addTarget(name, own, contiguousStrides(shape));
  const partials = (shader.serial ? foldSerially : foldCooperatively)({
    shader,
    fused,
    program,
    shape,
    inputs: inputs.map(([name, value]) => ({ name, element: `float(v${value.step})` })),
    isComputed: x.form.kind === "computed",
    targets: output ? [targetOf("out", dtype), ...results.copies.map((copy) => targetOf("copy", copy.dtype))] : [],
    isOutWide,
  });
  fused.settleShared();
  return { ...results, columnSums: sumPartials(partials) };
}

/** For a program of one input, and no other result than its output. */
export function mapRows(x: Value, program: RowProgram, dtype: DType): Value {
  return foldRows({ x }, program, dtype).output!;
}
