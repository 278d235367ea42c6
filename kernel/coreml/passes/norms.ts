// Recognises RMS norm, for which Core ML has no op: x × rsqrt(mean(x²) + ε), and perhaps a weight and casts.

import { isFloat, type DType } from "../../graph/dtype.js";
import { sameShape } from "../../graph/shape.js";
import { Value } from "../../graph/value.js";
import { widen } from "../../ops/elementwise/apply.js";
import { mul } from "../../ops/elementwise/elementwise.js";
import { normalize } from "../../ops/norm/norm.js";
import { moveAxis } from "../../ops/shapes/views.js";
import { dtypesOf, producersOf, type Graph, type Node, type Op } from "../run/graph.js";
import { Known } from "../run/items.js";

interface Norm {
  readonly x: string;
  readonly axes: string;
  readonly eps: number;
  readonly gamma?: string;
}

const rmsNorm: Op = (a) => {
  const x = a.x.dtype === a.node.dtypes[0] ? a.x : a.wide;
  const [axis, last, weight] = [a.axis(x.shape, undefined, "axes"), x.shape.length - 1, a.optional("gamma")];
  const eps = a.number("epsilon");
  if (axis === last && (!weight || sameShape(weight.shape, x.shape.slice(last))))
    return normalize("rms_norm", x, { weight }, 1, eps, false);
  const normal = moveAxis(normalize("rms_norm", moveAxis(widen(x), axis, last), {}, 1, eps, false), last, axis);
  return weight ? mul(normal, weight) : normal;
};

const isFloats = (dtype: DType | undefined): boolean => dtype !== undefined && isFloat(dtype);

/** Leaves the ops that it replaces to be pruned. */
export function mergeRmsNorms(graph: Graph): Graph {
  const [producers, dtypes, constants] = [producersOf(graph), dtypesOf(graph), new Map(graph.constants)];
  const source = (name: string | undefined, type: string): Node["inputs"] | undefined => {
    const node = producers.get(name ?? "");
    return node?.type === type && isFloats(node.dtypes[0]) ? node.inputs : undefined;
  };
  const numberIn = (names: readonly string[] | undefined): number => {
    const item = constants.get(names?.[0] ?? "");
    return item instanceof Known && item.shape.length <= 1 && item.data.length === 1 ? item.data[0] : NaN;
  };
  const eitherWay = <Found>(
    inputs: Node["inputs"] | undefined,
    find: (a: string, b: string) => Found | undefined,
  ): Found | undefined =>
    inputs?.x && inputs.y ? (find(inputs.x[0], inputs.y[0]) ?? find(inputs.y[0], inputs.x[0])) : undefined;

  const isSquareOf = (name: string | undefined, x: string): boolean => {
    const [power, product] = [source(name, "pow"), source(name, "mul")];
    if (power) return power.x?.[0] === x && numberIn(power.y) === 2;
    return product ? product.x?.[0] === x && product.y?.[0] === x : source(name, "square")?.x?.[0] === x;
  };
  /** Whether `name` is mean(x²) + ε. */
  const normUnder = (name: string | undefined, x: string, extra: number): Norm | undefined =>
    eitherWay(source(name, "add"), (average, addend) => {
      const [mean, eps] = [source(average, "reduce_mean"), numberIn([addend]) + extra];
      const suits = mean && numberIn(mean.keep_dims) === 1 && Number.isInteger(numberIn(mean.axes)) && eps >= 0;
      if (!suits || !isSquareOf(mean.x?.[0], x)) return undefined;
      // The norm's sums are in float32 anyway.
      const [narrow] = (dtypes.get(x) === "float32" && source(x, "cast")?.x) || [];
      return { x: isFloats(dtypes.get(narrow)) ? narrow : x, axes: mean.axes[0], eps };
    });
  const scaled = (x: string, scale: string): Norm | undefined => {
    const root = source(scale, "rsqrt");
    return root && normUnder(root.x?.[0], x, root.epsilon ? numberIn(root.epsilon) : 1e-12);
  };

  const norms = new Map<string, Norm>();
  const weighed = (normal: string, gamma: string): Norm | undefined => {
    const [norm, weight] = [norms.get(normal), constants.get(gamma)];
    const isVector = (weight instanceof Value || weight instanceof Known) && weight.shape.length === 1;
    return norm && !norm.gamma && isVector ? { ...norm, gamma } : undefined;
  };
  const match = ({ type, inputs }: Node): Norm | undefined => {
    if (type === "mul") return eitherWay(inputs, scaled) ?? eitherWay(inputs, weighed);
    if (type === "real_div") return normUnder(source(inputs.y?.[0], "sqrt")?.x?.[0], inputs.x?.[0], 0);
    return type === "cast" ? norms.get(inputs.x?.[0]) : undefined;
  };

  const nodes = graph.nodes.map((node): Node => {
    const norm = isFloats(node.dtypes[0]) ? match(node) : undefined;
    if (!norm) return node;
    const [{ x, axes, eps, gamma }, epsilon] = [norm, `${node.outputs[0]}#epsilon`];
    norms.set(node.outputs[0], norm);
    constants.set(epsilon, new Known("float32", [], [eps]));
    const inputs = { x: [x], axes: [axes], epsilon: [epsilon], ...(gamma && { gamma: [gamma] }) };
    return { ...node, type: "rms_norm", run: rmsNorm, inputs };
  });
  return { ...graph, nodes, constants };
}
