// Undoes the casts to 16 bits that coremltools puts around a gather without knowing the numbers. They would wrap a
// token id, or the length of a second of sound.

import type { DType } from "../../graph/dtype.js";
import { consumersOf, type Body, type Node } from "../run/graph.js";

/** The ops that it does this for. Each moves the elements of its "x" to its first output. */
const MOVERS = new Set(["gather", "gather_along_axis", "gather_nd", "squeeze", "topk"]);
/** What it calls such a cast. */
const INSERTED = /_to_u?int16/;

const isShort = (dtype: DType | undefined): boolean => dtype === "int16" || dtype === "uint16";

export function keepIndicesWide<T extends Body>(body: T): T {
  const consumers = consumersOf(body);
  const readersOf = (name: string): Node[] => consumers.get(name) ?? [];
  /** Whether nothing computes with it in 16 bits. */
  const isOnlyMoved = (name: string): boolean =>
    readersOf(name).every(
      ({ type, inputs, outputs }) =>
        type === "cast" || (MOVERS.has(type) && (inputs.x?.[0] !== name || isOnlyMoved(outputs[0]))),
    );
  const widened = new Set<string>();
  const widens = ({ type, inputs, outputs, dtypes }: Node, index: number): boolean => {
    const name = outputs[index];
    if (!isShort(dtypes[index])) return false;
    if (MOVERS.has(type)) return index === 0 ? widened.has(inputs.x?.[0]) : isOnlyMoved(name);
    const isInserted = INSERTED.test(name) || readersOf(name).some((reader) => MOVERS.has(reader.type));
    return type === "cast" && isInserted && isOnlyMoved(name);
  };
  const nodes = body.nodes.map((node): Node => {
    const wide = node.outputs.filter((_, index) => widens(node, index));
    for (const name of wide) widened.add(name);
    return {
      ...node,
      run: node.type === "cast" && wide.length > 0 ? (a) => a.numeric("x") : node.run,
      dtypes: node.dtypes.map((dtype, index) => (wide.includes(node.outputs[index]) ? "int32" : dtype)),
      blocks: node.blocks.map(keepIndicesWide),
    };
  });
  return { ...body, nodes };
}
