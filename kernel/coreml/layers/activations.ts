import type { Value } from "../../graph/value.js";
import type { Message } from "../format/message.js";
import type { Args } from "../run/args.js";
import { callForValue, overImages, type Settings, type WeightReader } from "./layer.js";

/** Each activation's op, and the numbers that it takes. */
const ACTIVATIONS: Record<string, [type: string, ...numbers: string[]]> = {
  linear: ["linear_activation", "alpha", "beta"],
  ReLU: ["relu"],
  leakyReLU: ["leaky_relu", "alpha"],
  thresholdedReLU: ["thresholded_relu", "alpha"],
  PReLU: ["prelu", "alpha"],
  tanh: ["tanh"],
  scaledTanh: ["scaled_tanh", "alpha", "beta"],
  sigmoid: ["sigmoid"],
  sigmoidHard: ["sigmoid_hard", "alpha", "beta"],
  ELU: ["elu", "alpha"],
  softsign: ["softsign"],
  softplus: ["softplus"],
  parametricSoftplus: ["softplus_parametric", "alpha", "beta"],
};

/**
 * The builder leaves these empty in a recurrent layer. The specification gives a scaled tanh other numbers, but
 * coremltools' tests of Apple's runtime expect a plain tanh.
 */
const RECURRENT_DEFAULTS: Record<string, Settings | undefined> = {
  linear: { alpha: 1, beta: 0 },
  sigmoidHard: { alpha: 0.2, beta: 0.5 },
  scaledTanh: { alpha: 1, beta: 1 },
};

export function activationOf(
  params: Message | undefined,
  read: WeightReader,
  isRecurrent: boolean = false,
): (a: Args, x: Value) => Value {
  const kind = params?.choice();
  if (!kind) throw new Error("it names no activation that is known");
  const [type, ...names] = ACTIVATIONS[kind];
  const isPerChannel = kind === "PReLU" || kind === "parametricSoftplus";
  const own = (name: string): Value | number =>
    isPerChannel ? read(params!.child(kind).child(name), undefined) : params!.child(kind).number(name);
  const stated: Settings = Object.fromEntries(names.map((name) => [name, own(name)]));
  const isEmpty = names.every((name) => stated[name] === 0);
  const settings = (isRecurrent && isEmpty && RECURRENT_DEFAULTS[kind]) || stated;
  return (a, x) => {
    const activate = (input: Value): Value => callForValue(a, type, { ...settings, x: input });
    return isPerChannel ? overImages(x, activate) : activate(x);
  };
}
