// Products, attention and recurrent layers as MIL ops.

import { isFloat } from "../../graph/dtype.js";
import { sizeOf } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import type { Scoring } from "../../ops/attention/problem.js";
import { widen } from "../../ops/elementwise/apply.js";
import { add } from "../../ops/elementwise/elementwise.js";
import type { Projection } from "../../ops/matmul/projection.js";
import { Quantized, type Format } from "../../ops/matmul/quantized.js";
import type { Weights } from "../../ops/recurrent/sequence.js";
import { concat, split } from "../../ops/shapes/concat.js";
import { transpose } from "../../ops/shapes/views.js";
import { Var, type Builder, type Lowering } from "./builder.js";
import { Inexpressible } from "./problems.js";
import { normalized } from "./reductions.js";
import { atOrBelow, gathered } from "./shapes.js";

/** What coremltools puts for the false of a mask: it is finite, so that a row that is all padding gives no NaN. */
const HIDDEN = -3e4;

function linear(b: Builder, x: Var, weight: Var, bias: Value | undefined): Var {
  const [outputs, depth] = weight.shape;
  const shape = x.shape.with(-1, outputs);
  const fitsOp = !bias || (b.isConstant(bias) && bias.shape.length === 1 && bias.size === outputs);
  if (!weight.constant || !fitsOp) {
    const product = b.on("matmul", x, { y: weight, transpose_x: false, transpose_y: true }, shape);
    return bias ? b.pair("add", product, b.of(bias, b.precision)) : product;
  }
  const settings = {
    weight,
    bias: bias ? b.of(bias, b.precision) : new Var(x.dtype, [outputs], Array(outputs).fill(0)),
  };
  if (shape.length <= 3) return b.on("linear", x, settings, shape);
  const rows = sizeOf(shape.slice(0, -1));
  return b.reshape(b.on("linear", b.reshape(x, [rows, depth]), settings, [rows, outputs]), shape);
}

const product: Lowering = (b, [{ dtype, shape }], first: Value, second: Value, bias?: Value) => {
  const element = isFloat(dtype) ? b.precision : "int32";
  const x = b.of(first, element);
  if (isFloat(dtype) && b.isConstant(second) && second.shape.length === 2) {
    const weight = b.derived(second, "transposed", element, second.shape.toReversed(), () => transpose(second), true);
    return linear(b, x, weight, bias);
  }
  const result = b.on("matmul", x, { y: b.of(second, element), transpose_x: false, transpose_y: false }, shape);
  return bias ? b.pair("add", result, b.of(bias, element)) : result;
};

/** The op wants a head of keys for each head of queries. */
function withHeads(b: Builder, x: Var, [batch, heads]: readonly number[]): Var {
  const [own, ownHeads, ...rest] = x.shape;
  if (ownHeads === heads) return b.broadcast(x, [batch, heads, ...rest]);
  const spread = b.on("expand_dims", x, { axes: [2] }, [own, ownHeads, 1, ...rest]);
  return b.reshape(b.broadcast(spread, [batch, ownHeads, heads / ownHeads, ...rest]), [batch, heads, ...rest]);
}

/** `order` puts PyTorch's gates in Core ML's order. */
const recurrent =
  (type: "lstm" | "gru", order: readonly number[]): Lowering =>
  (b, [all], _kind: string, weights: Weights, sequence: Value, memory: Value[], isReversed: boolean) => {
    const { weight_ih, weight_hh, bias_ih, bias_hh } = weights;
    if ([weight_ih, weight_hh, bias_ih, bias_hh].some((each) => each && !b.isConstant(each)))
      throw new Inexpressible(`${type.toUpperCase()} weights that depend on the inputs`);
    const gates = (source: Value, addend?: Value): Var => {
      const make = (): Value => {
        const parts = split(addend ? add(widen(source), addend) : source, order.length, 0);
        return concat(
          order.map((gate) => parts[gate]),
          0,
        );
      };
      return b.derived(source, type, b.precision, source.shape, make, true);
    };
    const inOrder = (x: Var): Var => (isReversed ? b.on("reverse", x, { axes: [0] }) : x);
    const [initial_h, initial_c] = memory.map((part) => b.of(part, b.precision));
    const own =
      type === "lstm"
        ? { initial_c, bias: bias_ih && gates(bias_ih, bias_hh), cell_activation: "tanh" }
        : { bias: bias_hh && gates(bias_hh), input_bias: bias_ih && gates(bias_ih), reset_after: true };
    const [outputs, ...final] = b.emit(
      type,
      {
        x: inOrder(b.of(sequence, b.precision)),
        initial_h,
        weight_ih: gates(weight_ih),
        weight_hh: gates(weight_hh),
        direction: "forward",
        output_sequence: true,
        recurrent_activation: "sigmoid",
        activation: "tanh",
        ...own,
      },
      [all, ...memory].map(({ shape }) => new Var(b.precision, shape)),
    );
    return [inOrder(outputs), ...final];
  };

export const LAYERS: Record<string, Lowering> = {
  product,
  LSTM: recurrent("lstm", [0, 1, 3, 2]),
  GRU: recurrent("gru", [0, 2, 1]),

  linear(b, [{ dtype, shape }], x: Value, weight: Value, bias?: Value) {
    if (isFloat(dtype) && weight.shape.length === 2) return linear(b, b.of(x, b.precision), b.weight(weight), bias);
    throw new Inexpressible(`linear that gives ${dtype} [${shape.join(", ")}]. Use matmul`);
  },

  projection(b, _, { x, norm, layers: [{ weight, bias }], residual }: Projection) {
    const rows = norm
      ? normalized(b, x, [norm.weight, norm.bias], { eps: norm.eps, centered: !!norm.bias })
      : b.of(x, b.precision);
    const result = linear(b, rows, b.weight(weight), bias);
    return residual ? b.pair("add", result, b.of(residual, b.precision)) : result;
  },

  dequantize: (b, _, [indices, ...tables]: Value[], { format }: { format: Format }) =>
    gathered(b, b.weight(Quantized.of(format, tables)), b.of(indices, "int32"), 0),

  attendHeads(b, [{ shape }], [q, k, v, mask]: Value[], { scale, diagonal }: Scoring) {
    const [key, value] = [k, v].map((part) => withHeads(b, b.of(part, b.precision), shape));
    // The op has only the usual scale.
    const factor = scale * Math.sqrt(q.shape[3]);
    const queries = b.of(q, b.precision);
    const query = Math.abs(factor - 1) < 1e-6 ? queries : b.pair("mul", queries, factor);
    const toAdd = (allows: Var): Var => b.pair("mul", b.pair("sub", 1, b.cast(allows, b.precision)), HIDDEN);
    let attn_mask = mask && b.untiled(b.of(mask));
    if (attn_mask) attn_mask = attn_mask.dtype === "bool" ? toAdd(attn_mask) : b.cast(attn_mask, b.precision);
    if (diagonal !== undefined) {
      const causal = toAdd(atOrBelow(b, q.shape[2], k.shape[2], diagonal));
      attn_mask = attn_mask ? b.pair("add", attn_mask, causal) : causal;
    }
    return b.op("scaled_dot_product_attention", { query, key, value, attn_mask }, b.precision, shape);
  },
};
