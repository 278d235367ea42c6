import { checkChoice, checkNumber, checkOptions } from "../base/validate.js";
import type { Elementwise } from "../ops/elementwise/apply.js";
import * as math from "../ops/elementwise/elementwise.js";
import * as rows from "../ops/norm/softmax.js";
import { checkAxis } from "../graph/shape.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";
import * as ops from "../ops/elementwise/activations.js";
import { type Value } from "../graph/value.js";

/** Unlike the rest of `nn`, activations take float64. */
const onValue = (operation: string, x: TensorLike, work: (value: Value) => Value): Tensor =>
  Tensor.build(() => work(Tensor.anyValueFor(operation, x)));

const plain =
  (operation: Elementwise) =>
  (x: TensorLike): Tensor =>
    onValue(operation.operation, x, operation);

/** The activations that take no settings, or whose settings have a usual value. */
export const activations = {
  /** max(x, 0). */
  relu: plain(math.relu),
  /** x, limited to [0, 6]. */
  relu6: plain(ops.relu6),
  /** x where it is positive, and `slope` × x elsewhere. A tensor of slopes, which broadcasts, makes it PReLU. */
  leakyRelu: (x: TensorLike, slope: TensorLike = 0.01): Tensor =>
    onValue("leakyRelu", x, (value) => ops.leakyRelu(value, Tensor.operandFor("leakyRelu", slope, value.device))),
  /** x where it is positive, and `alpha` × (eˣ − 1) elsewhere. */
  elu: (x: TensorLike, alpha: number = 1): Tensor =>
    onValue("elu", x, (value) => ops.elu(value, checkNumber("elu", "alpha", alpha), 1)),
  /** ELU with the constants that make it self-normalising. */
  selu: (x: TensorLike): Tensor =>
    onValue("selu", x, (value) => ops.elu(value, 1.6732632423543772, 1.0507009873554805)),
  /** x × Φ(x). `{ approximate: "tanh" }` gives the form that GPT-2 uses. */
  gelu: (
    x: TensorLike,
    options: {
      /** "tanh" gives the form that GPT-2 uses. */
      readonly approximate?: "none" | "tanh";
    } = {},
  ): Tensor => {
    checkOptions("gelu", options, ["approximate"]);
    const form = checkChoice("gelu", "approximate", options.approximate ?? "none", ["none", "tanh"]);
    return onValue("gelu", x, form === "tanh" ? ops.geluTanh : ops.gelu);
  },
  /** x × sigmoid(x), also called swish. */
  silu: plain(ops.silu),
  /** x × tanh(softplus(x)). */
  mish: plain(ops.mish),
  /** log(1 + eˣ). */
  softplus: plain(ops.softplus),
  /** x / (1 + |x|). */
  softsign: plain(ops.softsign),
  /** 1 / (1 + e⁻ˣ). */
  sigmoid: plain(math.sigmoid),
  /** The logarithm of `sigmoid`, without its underflow. */
  logSigmoid: plain(ops.logSigmoid),
  /** x / 6 + 1 / 2, limited to [0, 1]. */
  hardSigmoid: plain(ops.hardSigmoid),
  /** x × hardSigmoid(x). */
  hardSwish: plain(ops.hardSwish),
  /** The hyperbolic tangent. */
  tanh: plain(math.tanh),
  /** Turns scores into probabilities along an axis; the last by default. */
  softmax: (x: TensorLike, axis: number = -1): Tensor =>
    onValue("softmax", x, (value) => rows.softmax(value, checkAxis("softmax", axis, value.shape))),
  /** The logarithm of `softmax`, without its underflow. */
  logSoftmax: (x: TensorLike, axis: number = -1): Tensor =>
    onValue("logSoftmax", x, (value) => rows.logSoftmax(value, checkAxis("logSoftmax", axis, value.shape))),
};

/** An activation's name, "none", or a function. */
export type Activation = keyof typeof activations | "none" | ((x: Tensor) => Tensor);

export function resolveActivation(operation: string, given: Activation): (x: Tensor) => Tensor {
  if (typeof given === "function") return given;
  const names = [...Object.keys(activations), "none"] as Exclude<Activation, (x: Tensor) => Tensor>[];
  const name = checkChoice(operation, "activation", given, names);
  return name === "none" ? (x) => x : (x) => activations[name](x);
}
