// Computes a float16 model's masks in float32, so that they do not turn into NaN.
//
// A transformer hides scores with the lowest float32, which coremltools stores in float16 as an infinity. The finite
// number gives 0 when it is multiplied by 0 or taken from itself, and a row of nothing else still has a softmax. So each
// value that is made from such a constant gets a float32 twin, which attention reads. Other readers get it rounded.

import { isFloat } from "../../graph/dtype.js";
import { download } from "../../graph/evaluate.js";
import { scoped, Value } from "../../graph/value.js";
import { widen } from "../../ops/elementwise/apply.js";
import { clip } from "../../ops/elementwise/elementwise.js";
import { consumersOf, type Body, type Graph, type Node } from "../run/graph.js";
import { Known, type Item } from "../run/items.js";
import { converting, widened } from "./float32.js";

const REARRANGING = ["cast", "identity", "reshape", "expand_dims", "squeeze", "transpose"];
/** The ops that masks are made with. */
const CARRIERS = new Set([
  ...REARRANGING,
  ..."fill fill_like band_part select add sub mul maximum minimum tile concat stack split pad reverse".split(" "),
  ..."slice_by_index slice_by_size slice_update scatter scatter_along_axis scatter_nd".split(" "),
]);
/** These pass a mask on, but their own constants are tables and bounds. */
const RELAYS = new Set(["gather", "gather_along_axis", "gather_nd", "clip"]);

/** Ends the name of a value's twin. */
export const WIDE = "#wide";

const GREATEST_FLOAT32 = 2 ** 128 - 2 ** 104;
const HALF_INFINITY = 0x7c00;

const isHalves = (item: Item | undefined): item is Known | Value =>
  (item instanceof Known || item instanceof Value) && item.dtype === "float16";

export function hasInfinity(item: Item | undefined): boolean {
  if (item instanceof Known) return item.data.some((x) => Math.abs(x) === Infinity);
  if (item instanceof Value && item.dtype === "float32")
    return (scoped(() => download(item)) as Float32Array).some((x) => Math.abs(x) === Infinity);
  if (!isHalves(item)) return false;
  return (scoped(() => download(item)) as Uint16Array).some((bits) => (bits & 0x7fff) === HALF_INFINITY);
}

function finite(item: Item): Item {
  const most = GREATEST_FLOAT32;
  if (!(item instanceof Known)) return clip(widen(item as Value), -most, most);
  return new Known(
    "float32",
    item.shape,
    item.data.map((x) => Math.min(Math.max(x, -most), most)),
  );
}

export function widenMasks(graph: Graph): Graph {
  const [twins, overflows] = [new Map<string, string>(), new Map<string, boolean>()];
  const hasOverflowed = (name: string): boolean =>
    overflows.get(name) ??
    overflows.set(name, isHalves(graph.constants.get(name)) && hasInfinity(graph.constants.get(name))).get(name)!;
  const twinsOf = (names: readonly string[]): string[] => names.map((name) => twins.get(name) ?? name);

  const rewrite = <T extends Body>(body: T): T => {
    const consumers = consumersOf(body);
    /** Whether it serves only to mix attention's values, so that the model cannot be looking for NaN in it. */
    const onlyMixes = (name: string): boolean =>
      consumers
        .get(name)
        ?.every(
          ({ type, outputs }) =>
            ["matmul", "einsum", "shape"].includes(type) || (REARRANGING.includes(type) && onlyMixes(outputs[0])),
        ) ?? false;

    const nodes = body.nodes.flatMap((given): Node | Node[] => {
      const node = { ...given, blocks: given.blocks.map(rewrite) };
      const { type, inputs, outputs, dtypes } = node;
      const reader = type === "softmax" && onlyMixes(outputs[0]) ? "x" : "attn_mask";
      if (inputs[reader]) return { ...node, inputs: { ...inputs, [reader]: twinsOf(inputs[reader]) } };
      if (!(CARRIERS.has(type) || RELAYS.has(type)) || !isFloat(dtypes[0] ?? "bool")) return node;
      const operands = Object.values(inputs).flat();
      if (!operands.some((name) => twins.has(name) || (CARRIERS.has(type) && hasOverflowed(name)))) return node;
      const overflowed = new Set(operands.filter(hasOverflowed));
      if (type === "cast") {
        if (twins.has(inputs.x?.[0])) twins.set(outputs[0], twins.get(inputs.x[0])!);
        return node;
      }
      for (const name of outputs) twins.set(name, name + WIDE);
      const twin: Node = {
        ...node,
        run: converting(node.run, (item, name) => (overflowed.has(name) ? finite(item) : widened(item))),
        inputs: Object.fromEntries(Object.entries(inputs).map(([parameter, names]) => [parameter, twinsOf(names)])),
        outputs: twinsOf(outputs),
        dtypes: outputs.map(() => "float32"),
      };
      const rounded = outputs.map((name, index): Node => {
        const own = { inputs: { x: twinsOf([name]) }, outputs: [name], dtypes: [dtypes[index]] };
        return { type: "identity", run: (a) => a.item("x"), ...own, blocks: [] };
      });
      return [twin, ...rounded];
    });
    return { ...body, nodes };
  };
  return rewrite(graph);
}
