// coremltools writes `triu` and `tril` as a matrix less its band, which would make NaN of each infinity that it drops.

import { where } from "../../ops/elementwise/apply.js";
import { add, eq, ne, neg } from "../../ops/elementwise/elementwise.js";
import { producersOf, type Body, type Node, type Op } from "../run/graph.js";

const outsideBand: Op = (a) => where(ne(a.tensor("y"), 0), 0, a.x);
const cancellingSum: Op = (a) => where(eq(a.x, neg(a.tensor("y"))), 0, add(a.x, a.tensor("y")));

export function restoreTriangles<T extends Body>(body: T): T {
  const producers = producersOf(body);
  const through = (types: readonly string[], name: string | undefined): string | undefined => {
    const source = producers.get(name ?? "");
    return source && types.includes(source.type) ? source.inputs.x?.[0] : undefined;
  };
  const isBandOf = (band: string | undefined, matrix: string | undefined): boolean =>
    matrix !== undefined && through(["band_part", "matrixBandPart"], band) === matrix;
  const runFor = ({ type, inputs, run }: Node): Op => {
    const [x, y] = [inputs.x?.[0], inputs.y?.[0]];
    if (type === "sub" || type === "subtractBroadcastable") return isBandOf(y, x) ? outsideBand : run;
    // A NeuralNetwork may negate the band with a linear activation, and add it.
    if (type !== "add" || inputs.values?.length !== 2) return run;
    return isBandOf(through(["activation"], y), x) || isBandOf(through(["activation"], x), y) ? cancellingSum : run;
  };
  const nodes = body.nodes.map((node) => ({ ...node, run: runFor(node), blocks: node.blocks.map(restoreTriangles) }));
  return { ...body, nodes };
}
