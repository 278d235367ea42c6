// Keeps masks from turning into NaN.
//
// A transformer hides scores with the lowest float32, which coremltools stores in a float16 model as an infinity. The
// finite number gives 0 when it is multiplied by 0 or taken from itself, and a row of nothing else still has a softmax.
// Only values that come from such constants are treated so: any other infinity behaves as IEEE 754 says.

import { isFloat } from "../../tensor/dtype.js";
import { download } from "../../tensor/graph/evaluate.js";
import { scoped, Value } from "../../tensor/graph/value.js";
import { where } from "../../tensor/ops/apply.js";
import { add, and, eq, maximum, mul, ne, neg, sub } from "../../tensor/ops/elementwise.js";
import { softmax } from "../../tensor/ops/softmax.js";
import { consumersOf, producersOf, type Body, type Graph, type Node, type Op } from "../run/graph.js";
import { Known, type Item } from "../run/items.js";

/** The ops through which a mask's infinities pass. */
const CARRIERS = new Set(
  `fill fill_like band_part select cast identity add sub mul maximum minimum reshape expand_dims squeeze transpose tile
  concat stack split pad reverse slice_by_index slice_by_size slice_update scatter_nd`.split(/\s+/),
);

/** It swallows any score, as the lowest float32 does, and leaves room for attention's own scaling. */
const HIDDEN = -1e30;
const HALF_INFINITY = 0x7c00;

function hasOverflowed(item: Item | undefined): boolean {
  if (!(item instanceof Known || item instanceof Value) || item.dtype !== "float16") return false;
  if (item instanceof Known) return item.data.some((x) => Math.abs(x) === Infinity);
  return (scoped(() => download(item)) as Uint16Array).some((bits) => (bits & 0x7fff) === HALF_INFINITY);
}

function product(masks: readonly string[]): Op {
  return (a) =>
    masks.reduce(
      (result, name) => {
        const [mask, other] = [a.tensor(name), a.tensor(name === "x" ? "y" : "x")];
        return where(and(eq(other, 0), eq(mask, mask)), 0, result);
      },
      mul(a.x, a.tensor("y")),
    );
}

const difference: Op = (a) => where(eq(a.x, a.tensor("y")), 0, sub(a.x, a.tensor("y")));
const cancellingSum: Op = (a) => where(eq(a.x, neg(a.tensor("y"))), 0, add(a.x, a.tensor("y")));
const outsideBand: Op = (a) => where(ne(a.tensor("y"), 0), 0, a.x);
const finite: Op = (a) => maximum(a.wide, HIDDEN);
const finiteSoftmax: Op = (a) => softmax(finite(a) as Value, a.axis(a.x.shape, -1));

/** coremltools writes `triu` and `tril` as a matrix less its band. A NeuralNetwork may add the negated band instead. */
function triangleFor({ type, inputs }: Node, producers: ReadonlyMap<string, Node>): Op | undefined {
  const through = (types: readonly string[], name: string | undefined): string | undefined => {
    const source = producers.get(name ?? "");
    return source && types.includes(source.type) ? source.inputs.x?.[0] : undefined;
  };
  const isBandOf = (band: string | undefined, matrix: string): boolean =>
    matrix !== undefined && through(["band_part", "matrixBandPart"], band) === matrix;
  const [x, y] = [inputs.x?.[0], inputs.y?.[0]];
  if (type === "sub" || type === "subtractBroadcastable") return isBandOf(y, x) ? outsideBand : undefined;
  if (type !== "add" || inputs.values?.length !== 2) return undefined;
  return isBandOf(through(["activation"], y), x) || isBandOf(through(["activation"], x), y) ? cancellingSum : undefined;
}

export function keepMasksFinite(graph: Graph): Graph {
  const masks = new Map<string, boolean>();
  const isMask = (name: string | undefined): boolean => {
    if (name === undefined) return false;
    if (!masks.has(name)) masks.set(name, hasOverflowed(graph.constants.get(name)));
    return masks.get(name)!;
  };

  const rewrite = <T extends Body>(body: T): T => {
    const [consumers, producers] = [consumersOf(body), producersOf(body)];
    /** Whether the value serves only to mix attention's values, so that the model cannot be looking for NaN in it. */
    const onlyMixes = (name: string): boolean =>
      (consumers.get(name) ?? []).length > 0 &&
      consumers
        .get(name)!
        .every(
          ({ type, outputs }) => ["matmul", "einsum"].includes(type) || (type === "cast" && onlyMixes(outputs[0])),
        );
    const isAttention = (node: Node): boolean => node.type === "softmax" && onlyMixes(node.outputs[0]);
    const maskParameterOf = ({ type, outputs }: Node): string | undefined => {
      if (type === "scaled_dot_product_attention") return "attn_mask";
      const readers = consumers.get(outputs[0]);
      return type === "add" && readers?.length === 1 && isAttention(readers[0]) ? "y" : undefined;
    };
    const runFor = (node: Node): Op => {
      const operands = (): string[] => ["x", "y"].filter((name) => isMask(node.inputs[name]?.[0]));
      if (node.type === "mul" && operands().length > 0) return product(operands());
      if (node.type === "sub" && operands().length === 2) return difference;
      return isAttention(node) && operands().length > 0 ? finiteSoftmax : node.run;
    };

    const [nodes, made] = [[] as Node[], new Set<string>()];
    for (const given of body.nodes) {
      const node = { ...given, run: triangleFor(given, producers) ?? runFor(given), blocks: given.blocks.map(rewrite) };
      const carries = CARRIERS.has(node.type) && isFloat(node.dtypes[0] ?? "bool");
      if (carries && Object.values(node.inputs).flat().some(isMask))
        for (const name of node.outputs) masks.set(name, true);
      // Fused attention never runs the softmax above, so it gets a finite mask.
      const parameter = maskParameterOf(node);
      const mask = parameter && node.inputs[parameter]?.[0];
      if (parameter && isMask(mask)) {
        const outputs = [`#finite ${mask} ${body.outputs}`];
        if (!made.has(mask!))
          nodes.push({
            type: "maximum",
            run: finite,
            inputs: { x: [mask!] },
            outputs,
            dtypes: ["float32"],
            blocks: [],
          });
        made.add(mask!);
        node.inputs = { ...node.inputs, [parameter]: outputs };
      }
      nodes.push(node);
    }
    return { ...body, nodes };
  };
  return rewrite(graph);
}
