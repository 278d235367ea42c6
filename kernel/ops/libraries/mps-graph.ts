// Describes a computation to Apple's MPSGraph, which runs it on the tensors' own buffers. native/apple/graphs.mm reads
// the nodes. MPSGraph ends the process at anything it dislikes, so it gets only floats, of at most four axes.
// It is reported to use fast math, which promises nothing of a NaN or an infinity. So a graph only multiplies and adds:
// whatever compares, divides or takes a root stays in our shaders.

import type { Device } from "../../device/device.js";
import type { Routine } from "../../device/routine.js";
import type { DType } from "../../graph/dtype.js";
import { asStrided, asView, copyOf, isContiguous } from "../../graph/evaluate.js";
import type { Value } from "../../graph/value.js";
import { widen } from "../elementwise/apply.js";
import { broadcastTo, reshape, restride } from "../shapes/views.js";
import { sameShape, sizeOf, type Shape } from "../../graph/shape.js";
import { callRoutine, routineBackend } from "../../graph/routine.js";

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

/** `work` counts multiplications. `shapes` are those of the largest values. */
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

  transpose(x: Node, axes: readonly number[]): Node {
    const shape = axes.map((axis) => x.shape[axis]);
    return axes.every((axis, at) => axis === at) ? x : this.node("transpose", [x], shape, { axes });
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

/**
 * Of two matrices, or two stacks with the same leading axes. The result is row-major in `shape`. On the M5, products of
 * half-precision stacks are reported to be wrong, so those are widened, before MPSGraph sees them, and give float32.
 */
export function multiplyByMps(a: Value, b: Value, shape: Shape): Value {
  const isOneMatrix = sizeOf(a.shape.slice(0, -2)) === 1;
  const graph = new MpsGraph();
  const [left, right] = [a, b].map((x) => graph.input(isOneMatrix ? reshape(x, x.shape.slice(-2)) : widenStack(x)));
  return graph.run(graph.node("matmul", [left, right], left.shape.with(-1, b.shape.at(-1)!)), shape);
}

/** A matrix that the stack only repeats is stored once. */
function widenStack(stack: Value): Value {
  if (stack.dtype === "float32") return stack;
  const { strides } = asView(stack);
  const lengths = stack.shape.map((length, axis) => (strides[axis] === 0 && axis < strides.length - 2 ? 1 : length));
  return broadcastTo(copyOf(widen(restride(stack, lengths, () => ({})))), stack.shape);
}
