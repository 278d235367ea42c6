// Describes a computation to Apple's MPSGraph, which runs it on the tensors' own buffers. native/apple/graphs.mm reads
// the nodes. MPSGraph ends the process at anything it dislikes, so it gets only floats, of at most four axes.

import type { Device } from "../../device/device.js";
import type { Routine } from "../../device/routine.js";
import type { DType } from "../dtype.js";
import { asStrided, copyOf, isContiguous } from "../graph/evaluate.js";
import type { Value } from "../graph/value.js";
import { broadcastShapes, sameShape, sizeOf, type Shape } from "../shape.js";
import { callRoutine, routineBackend } from "./routine.js";

/** Each new graph takes milliseconds to compile, which less work than this would never repay. */
const LEAST_WORK = 2 ** 20;
const MOST_ELEMENTS = 2 ** 28;
/**
 * Past this, matrix products are silently wrong: along the summed axis on every M1 and M2, and along any before macOS
 * 14.4. So are convolutions, past twice this.
 */
const LONGEST_AXIS = 2 ** 15 - 2;
const MOST_GRAPHS = 512;

export interface Node {
  readonly id: number;
  readonly shape: Shape;
  readonly dtype: DType;
}

/** `work` counts multiplications, or elements read. `shapes` are those of the largest values. */
export function suitsMpsGraph(device: Device, work: number, ...shapes: Shape[]): boolean {
  const fits = (shape: Shape): boolean => sizeOf(shape) <= MOST_ELEMENTS && Math.max(...shape) <= LONGEST_AXIS;
  return routineBackend(device) === "metal" && work >= LEAST_WORK && shapes.every(fits);
}

const routines = new WeakMap<Device, Map<string, Routine>>();

export class MpsGraph {
  readonly #nodes: object[] = [];
  readonly #inputs: Value[] = [];

  node(op: string, operands: readonly Node[], shape: Shape, settings: object = {}, dtype = operands[0].dtype): Node {
    const id = this.#nodes.push({ op, operands: operands.map((each) => each.id), shape, dtype, ...settings }) - 1;
    return { id, shape, dtype };
  }

  /** A view of a buffer's start is passed as it lies if it is only transposed, or repeats whole matrices. */
  input(value: Value): Node {
    const { base, strides, offset } = asStrided(value);
    const lengths = value.shape.map((length, axis) => (strides[axis] === 0 ? 1 : length));
    const long = [...lengths.keys()].filter((axis) => lengths[axis] > 1).sort((a, b) => strides[b] - strides[a]);
    const order = lengths.map((length, axis) => (length > 1 ? long.shift()! : axis));
    const [storedShape, storedStrides] = [lengths, strides].map((list) => order.map((axis) => list[axis]));
    // MPSGraph has been seen to skip rows when it multiplies a matrix that has a stride of 0.
    const repeatsRowsOrColumns = !sameShape(lengths.slice(-2), value.shape.slice(-2));
    if (offset !== 0 || repeatsRowsOrColumns || !isContiguous(storedShape, storedStrides))
      return this.input(copyOf(value));
    this.#inputs.push(base);
    const stored = this.node("input", [], storedShape, {}, value.dtype);
    const axes = order.map((_, axis) => order.indexOf(axis));
    const ordered = this.transpose(stored, axes);
    return sameShape(lengths, value.shape) ? ordered : this.node("broadcast", [ordered], value.shape);
  }

  scalar(value: number, dtype: DType = "float32"): Node {
    return this.node("scalar", [], [], { value: String(value) }, dtype);
  }

  cast(x: Node, dtype: DType): Node {
    return x.dtype === dtype ? x : this.node("cast", [x], x.shape, {}, dtype);
  }

  reshape(x: Node, shape: Shape): Node {
    return sameShape(x.shape, shape) ? x : this.node("reshape", [x], shape);
  }

  transpose(x: Node, axes: readonly number[]): Node {
    const shape = axes.map((axis) => x.shape[axis]);
    return axes.every((axis, at) => axis === at) ? x : this.node("transpose", [x], shape, { axes });
  }

  /** Its operands broadcast. */
  map(op: "add" | "sub" | "mul" | "div" | "sqrt" | "equal" | "isNaN" | "select", ...operands: Node[]): Node {
    const dtype = op === "equal" || op === "isNaN" ? "bool" : operands.at(-1)!.dtype;
    return this.node(op, operands, broadcastShapes(operands.map(({ shape }) => shape))!, {}, dtype);
  }

  /** Along the last axis, which stays. */
  reduce(op: "mean" | "max", x: Node): Node {
    return this.node(op, [x], x.shape.with(-1, 1));
  }

  matmul(a: Node, b: Node): Node {
    return this.node("matmul", [a, b], a.shape.with(-1, b.shape.at(-1)!));
  }

  /** Queues the graph. `result` is its last node, and comes back row-major in `shape`. */
  run(result: Node, shape: Shape = result.shape): Value {
    const [{ device }] = this.#inputs;
    const graph = JSON.stringify(this.#nodes.slice(0, result.id + 1));
    if ((routines.get(device)?.size ?? Infinity) >= MOST_GRAPHS) routines.set(device, new Map());
    const known = routines.get(device)!;
    if (!known.has(graph)) known.set(graph, device.newRoutine("mpsgraph", { graph })!);
    const call = { routine: known.get(graph)!, credit: "MPSGraph", inputs: this.#inputs, integers: [] };
    return callRoutine(call, result.dtype, shape);
  }
}
