// Recognises attention that a model spells out, so that its scores are never stored.

import { attention } from "../../ops/attention/attention.js";
import { isFloat } from "../../graph/dtype.js";
import { constant, type Value } from "../../graph/value.js";
import { swapAxes } from "../../ops/shapes/views.js";
import { broadcastShapes, sameShape, type Shape } from "../../graph/shape.js";
import { Args, type Scope } from "../run/args.js";
import { producersOf, readOnceIn, usesOf, type Graph, type Node } from "../run/graph.js";
import { Known, toValue } from "../run/items.js";

interface Pattern {
  /** From the product of queries and keys to the product with the values. */
  readonly nodes: readonly Node[];
  readonly scale: number;
  /** Those of the nodes that add to the scores, with any reshapes between them. */
  readonly masking: readonly Node[];
}

/** What the masking adds. Swin's adds a bias for each head, and then, in another shape, a mask for each window. */
function maskOf(masking: readonly Node[], scope: Scope, { dtype, device }: Value, shape: Shape): Value | undefined {
  if (masking.length < 2) return masking[0] && toValue(scope.get(masking[0].inputs.y[0]), device);
  const block = { inputs: masking[0].inputs.x, nodes: masking, outputs: masking.at(-1)!.outputs };
  return toValue(scope.runBlock(block, [constant(device, dtype, shape, 0)])[0], device);
}

/** Undefined unless the shapes are those of plain attention. */
function attend({ nodes, scale, masking }: Pattern, scope: Scope): Value | undefined {
  const [scores, mixing] = [nodes[0], nodes.at(-1)!].map((node) => new Args(node, scope));
  const [queries, right, values] = [scores.x, scores.tensor("y"), mixing.tensor("y")];
  const isPlain = ({ shape, dtype, size }: Value): boolean =>
    shape.length >= 3 &&
    sameShape(shape.slice(0, -2), queries.shape.slice(0, -2)) &&
    dtype === queries.dtype &&
    size > 0;
  if (![queries, right, values].every(isPlain) || !isFloat(queries.dtype)) return undefined;
  if (scores.flag("transpose_x") || mixing.flag("transpose_x") || mixing.flag("transpose_y")) return undefined;
  const keys = scores.flag("transpose_y") ? right : swapAxes(right, -1, -2);
  const shape = queries.shape.with(-1, keys.shape.at(-2)!);
  const mask = maskOf(masking, scope, queries, shape);
  if (masking.length > 1 && !sameShape(mask!.shape, shape)) return undefined;
  const fits = !mask || (isFloat(mask.dtype) && sameShape(broadcastShapes([mask.shape, shape]) ?? [], shape));
  return fits ? attention(queries, keys, values, { mask, scale }) : undefined;
}

export function mergeAttention(graph: Graph): Graph {
  const [isReadOnce, producers] = [readOnceIn(graph), producersOf(graph)];
  const numberIn = (names: readonly string[] | undefined): number => {
    const item = graph.constants.get(names?.[0] ?? "");
    return item instanceof Known && item.shape.length === 0 ? item.data[0] : NaN;
  };
  const match = (last: Node): Pattern | undefined => {
    const nodes = [last];
    const take = (type: string, suits: (node: Node) => boolean = () => true): Node | undefined => {
      const [name] = nodes[0].inputs.x ?? [];
      const source = producers.get(name);
      if (source?.type !== type || !isReadOnce(name) || !suits(source)) return undefined;
      nodes.unshift(source);
      return source;
    };
    if (last.type !== "matmul" || !take("softmax", ({ inputs }) => numberIn(inputs.axis) === -1)) return undefined;
    while (take("add", ({ inputs }) => inputs.y?.length === 1) ?? take("reshape"));
    const masking = nodes.slice(0, -2);
    if (masking.length === 1 && masking[0].type !== "add") return undefined;
    const byNumber = ({ inputs }: Node): boolean => Number.isFinite(numberIn(inputs.y)) && numberIn(inputs.y) > 0;
    const scaling = take("mul", byNumber) ?? take("real_div", byNumber);
    const scale = scaling ? numberIn(scaling.inputs.y) ** (scaling.type === "mul" ? 1 : -1) : 1;
    return take("matmul") && { nodes, scale, masking };
  };
  const merge = (node: Node): Node => {
    const pattern = match(node);
    if (!pattern) return node;
    const block = { inputs: [], nodes: pattern.nodes, outputs: node.outputs };
    const run: Node["run"] = ({ scope }) => attend(pattern, scope) ?? scope.runBlock(block, []);
    return { ...node, type: "attention", run, inputs: { all: usesOf({ ...node, inputs: {}, blocks: [block] }) } };
  };
  return { ...graph, nodes: graph.nodes.map(merge) };
}
