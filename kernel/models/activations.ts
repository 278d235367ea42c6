import { activations } from "../nn/activations.js";
import type { Tensor } from "../tensor/tensor.js";
import type { Config } from "./config.js";

export type ActivationFunction = (x: Tensor) => Tensor;

const { gelu, hardSwish, leakyRelu, mish, relu, relu6, sigmoid, silu, tanh } = activations;
const geluTanh: ActivationFunction = (x) => gelu(x, { approximate: "tanh" });

/** By transformers' names. */
const ACTIVATIONS = {
  gelu,
  gelu_accurate: geluTanh,
  gelu_fast: geluTanh,
  gelu_new: geluTanh,
  gelu_python: gelu,
  gelu_python_tanh: geluTanh,
  gelu_pytorch_tanh: geluTanh,
  hardswish: hardSwish,
  leaky_relu: leakyRelu,
  linear: (x) => x,
  mish,
  quick_gelu: (x) => x.mul(sigmoid(x.mul(1.702))),
  relu,
  relu2: (x) => relu(x).square(),
  relu6,
  sigmoid,
  silu,
  swish: silu,
  tanh,
} satisfies Record<string, ActivationFunction>;

type Name = keyof typeof ACTIVATIONS;

export function readActivation(config: Config, field: string, usual: Name): ActivationFunction {
  return ACTIVATIONS[config.choice(field, Object.keys(ACTIVATIONS) as Name[], usual)];
}
