// Arithmetic, comparisons and activations. Those that shape computations use can also run on the host.

import * as activations from "../../ops/elementwise/activations.js";
import { isFloat, promote, type DType } from "../../graph/dtype.js";
import type { Value } from "../../graph/value.js";
import { astype, where, widen, type Elementwise, type Operand } from "../../ops/elementwise/apply.js";
import * as math from "../../ops/elementwise/elementwise.js";
import { reshape } from "../../ops/shapes/views.js";
import { broadcastShapes, sizeOf } from "../../graph/shape.js";
import { ELEMENT_TYPES } from "../format/program.js";
import type { Args } from "../run/args.js";
import type { Op } from "../run/graph.js";
import { Known, rounderTo, toValue, type Numeric } from "../run/items.js";

const { add, mul, div, maximum, minimum } = math;

type OnHost = (...operands: number[]) => number | boolean;

/** Undefined unless every operand is known, and is one number or has the result's size. */
function computeKnown(operands: readonly Numeric[], compute: OnHost, dtype: DType): Known | undefined {
  if (!operands.every((operand) => operand instanceof Known)) return undefined;
  const shape = broadcastShapes(operands.map((operand) => operand.shape));
  const size = shape ? sizeOf(shape) : NaN;
  if (!operands.every(({ data }) => data.length === 1 || data.length === size) || !shape) return undefined;
  const round = rounderTo(dtype);
  const data = Array.from({ length: size }, (_, at) =>
    round(Number(compute(...operands.map(({ data }) => data[at % data.length])))),
  );
  return new Known(dtype, shape, data);
}

function unary(onDevice: Elementwise, onHost?: OnHost): Op {
  return (a) => {
    const x = a.numeric("x");
    return (onHost && computeKnown([x], onHost, x.dtype)) ?? onDevice(toValue(x, a.device));
  };
}

function binary(onDevice: Elementwise, onHost: OnHost, dtype?: DType): Op {
  return (a) => {
    const [x, y] = [a.numeric("x"), a.numeric("y")];
    const known = computeKnown([x, y], onHost, dtype ?? promote(onDevice.operation, x.dtype, y.dtype));
    return known ?? onDevice(toValue(x, a.device), toValue(y, a.device));
  };
}

const generalPow = binary(math.pow, Math.pow);

/** Small whole exponents are common, and far quicker as products. */
const pow: Op = (a) => {
  const [x, y] = [a.numeric("x"), a.numeric("y")];
  const exponent = y instanceof Known && y.shape.length === 0 && !(x instanceof Known) ? y.data[0] : NaN;
  if (exponent === 2) return math.square(a.x);
  return exponent === 3 && isFloat(x.dtype) ? mul(math.square(a.wide), a.x) : generalPow(a);
};

const divide = binary(div, (x, y) => x / y, "float32");
const truncatedQuotient = binary(
  Object.assign(
    (x: Operand, y: Operand) => mul(math.floorDiv(math.abs(x), math.abs(y)), mul(math.sign(x), math.sign(y))),
    { operation: "real_div", types: "number" } as const,
  ),
  (x, y) => x / y,
);

/** A quotient of integers that is declared an integer never passes through float32. */
const realDiv: Op = (a) => {
  const dtypes = [a.node.dtypes[0] ?? "float32", a.numeric("x").dtype, a.numeric("y").dtype];
  return dtypes.some(isFloat) ? divide(a) : truncatedQuotient(a);
};

const select: Op = (a) => {
  const operands = ["cond", "a", "b"].map((name) => a.numeric(name));
  const known = computeKnown(operands, (condition, yes, no) => (condition ? yes : no), operands[1].dtype);
  return known ?? where(a.tensor("cond"), a.tensor("a"), a.tensor("b"));
};

export function dtypeNamed(text: string): DType {
  const type = ELEMENT_TYPES.find((traits) => traits.text === text && traits.bits >= 8)?.type;
  if (!type) throw new TypeError(`"${text}" is not a dtype`);
  return type === "float64" ? "float32" : (type as DType);
}

const cast: Op = (a) => {
  const [x, dtype] = [a.numeric("x"), dtypeNamed(a.text("dtype"))];
  return x instanceof Known ? x.astype(dtype) : astype(x, dtype);
};

/** One number for each channel, or one for all, shaped to broadcast along `axis` of `x`. */
export function alongAxis(numbers: Value, x: Pick<Value, "shape">, axis: number): Value {
  return reshape(numbers, [numbers.size, ...x.shape.slice(axis + 1).map(() => 1)]);
}

const affine = (a: Args): Value => add(mul(a.wide, a.number("alpha")), a.number("beta"));
const withEpsilon = (a: Args, otherwise: number): Value => add(a.wide, a.number("epsilon", otherwise));

const GELUS: Record<string, (x: Value) => Value> = {
  exact: activations.gelu,
  tanh_approximation: activations.geluTanh,
  sigmoid_approximation: (x) => mul(widen(x), math.sigmoid(mul(widen(x), 1.702))),
};

/** Those that have the same name, and no settings. */
const PLAIN =
  "acos asin atan atanh cos cosh erf exp exp2 relu round sigmoid sign sin sinh square tan tanh relu6 silu softplus softsign";
const plain = Object.entries({ ...math, ...activations }).filter(([name]) => PLAIN.split(" ").includes(name));

export const ELEMENTWISE: Record<string, Op> = {
  ...Object.fromEntries(plain.map(([name, op]) => [name, unary(op as Elementwise)])),
  abs: unary(math.abs, Math.abs),
  ceil: unary(math.ceil, Math.ceil),
  floor: unary(math.floor, Math.floor),
  sqrt: unary(math.sqrt, Math.sqrt),
  logical_not: unary(math.not, (x) => !x),
  cast,
  select,
  pow,

  add: binary(add, (x, y) => x + y),
  sub: binary(math.sub, (x, y) => x - y),
  mul: binary(mul, (x, y) => x * y),
  real_div: realDiv,
  floor_div: binary(math.floorDiv, (x, y) => Math.floor(x / y)),
  mod: binary(math.mod, (x, y) => (x % y !== 0 && x < 0 !== y < 0 ? (x % y) + y : x % y)),
  maximum: binary(maximum, Math.max),
  minimum: binary(minimum, Math.min),
  equal: binary(math.eq, (x, y) => x === y, "bool"),
  not_equal: binary(math.ne, (x, y) => x !== y, "bool"),
  less: binary(math.lt, (x, y) => x < y, "bool"),
  less_equal: binary(math.le, (x, y) => x <= y, "bool"),
  greater: binary(math.gt, (x, y) => x > y, "bool"),
  greater_equal: binary(math.ge, (x, y) => x >= y, "bool"),
  logical_and: binary(math.and, (x, y) => x && y),
  logical_or: binary(math.or, (x, y) => x || y),
  logical_xor: binary(math.xor, (x, y) => !x !== !y),

  inverse: (a) => math.reciprocal(withEpsilon(a, 1e-4)),
  log: (a) => math.log(withEpsilon(a, 1e-45)),
  rsqrt: (a) => math.rsqrt(withEpsilon(a, 1e-12)),
  clip: (a) => math.clip(a.x, a.tensor("alpha"), a.tensor("beta")),
  threshold: (a) => maximum(a.x, a.tensor("alpha")),
  gelu: (a) => a.choice("mode", GELUS, "exact")(a.x),
  elu: (a) => activations.elu(a.x, a.number("alpha"), 1),
  leaky_relu: (a) => activations.leakyRelu(a.x, a.number("alpha")),
  prelu: (a) => activations.leakyRelu(a.x, alongAxis(a.tensor("alpha"), a.x, 1)),
  clamped_relu: (a) => {
    const [x, limit] = [a.wide, a.number("beta")];
    return add(minimum(math.relu(x), limit), minimum(mul(minimum(x, 0), a.number("alpha")), limit));
  },
  thresholded_relu: (a) => where(math.lt(a.x, a.tensor("alpha")), 0, a.x),
  linear_activation: affine,
  // Bounds that cannot be NaN need half the steps of a clip.
  sigmoid_hard: (a) => {
    const line = affine(a);
    return where(math.lt(line, 0), 0, where(math.gt(line, 1), 1, line));
  },
  scaled_tanh: (a) => mul(math.tanh(mul(a.wide, a.number("beta"))), a.number("alpha")),
  softplus_parametric: (a) => {
    const [alpha, beta] = ["alpha", "beta"].map((name) => alongAxis(a.tensor(name), a.x, 1));
    return mul(activations.softplus(mul(a.wide, beta)), alpha);
  },
};
