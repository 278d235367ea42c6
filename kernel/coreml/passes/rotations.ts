// Recognises the turn of a rotary embedding, concat(−second half, first half). As a gather it fuses with what follows,
// where a concat takes a launch for each half.

import { asView } from "../../graph/evaluate.js";
import { sameShape } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { mul, neg } from "../../ops/elementwise/elementwise.js";
import { gather } from "../../ops/indexing/gather.js";
import { indicesFromHost } from "../../ops/indexing/indices.js";
import { concat } from "../../ops/shapes/concat.js";
import { isFloat } from "../../graph/dtype.js";
import { producersOf, type Graph, type Node, type Op } from "../run/graph.js";
import { Known } from "../run/items.js";

/** Whether `part` is the first half of the last axis of `x`, or the second. */
function isHalfOf(x: Value, part: Value, which: 0 | 1): boolean {
  const half = x.shape.at(-1)! / 2;
  if (x.size === 0 || part.dtype !== x.dtype || !sameShape(part.shape, x.shape.with(-1, half))) return false;
  const [whole, own] = [asView(x), asView(part)];
  const offset = whole.offset + which * half * whole.strides.at(-1)!;
  const stepsAlike = part.shape.every((length, axis) => length === 1 || own.strides[axis] === whole.strides[axis]);
  return own.base === whole.base && own.offset === offset && stepsAlike;
}

const rotate: Op = (a) => {
  const [x, negated, kept] = [a.x, a.tensor("negated"), a.tensor("kept")];
  const [axis, length] = [a.axis(kept.shape), x.shape.at(-1)!];
  if (axis !== x.shape.length - 1 || !isHalfOf(x, negated, 1) || !isHalfOf(x, kept, 0))
    return concat([neg(negated), kept], axis);
  const places = Array.from({ length }, (_, at) => (at + length / 2) % length);
  const signs = new Known(
    x.dtype,
    [length],
    places.map((place) => (place < length / 2 ? 1 : -1)),
  );
  return mul(gather(x, indicesFromHost("concat", x, axis, places), axis), signs.on(x.device));
};

/** Leaves the negation to be pruned. */
export function mergeRotations(graph: Graph): Graph {
  const producers = producersOf(graph);
  const isNumber = (names: readonly string[] | undefined, number: number): boolean => {
    const item = graph.constants.get(names?.[0] ?? "");
    return item instanceof Known && item.shape.length === 0 && item.data[0] === number;
  };
  const slicedFrom = (name: string | undefined): string | undefined => {
    const node = producers.get(name ?? "");
    return node?.type === "slice_by_index" ? node.inputs.x?.[0] : undefined;
  };
  const merge = (node: Node): Node => {
    const { values, axis, interleave } = node.inputs;
    if (node.type !== "concat" || values?.length !== 2 || (interleave && !isNumber(interleave, 0))) return node;
    const [negation, x, [dtype]] = [producers.get(values[0]), slicedFrom(values[1]), node.dtypes];
    if (negation?.type !== "mul" || !isNumber(negation.inputs.y, -1) || !dtype || !isFloat(dtype)) return node;
    if (!x || !axis || slicedFrom(negation.inputs.x?.[0]) !== x) return node;
    return {
      ...node,
      type: "rotate_half",
      run: rotate,
      inputs: { x: [x], negated: negation.inputs.x, kept: [values[1]], axis },
    };
  };
  return { ...graph, nodes: graph.nodes.map(merge) };
}
