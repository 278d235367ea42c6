// Each is one elementwise step, computed in float32 or float64, and rounded once.

import type { Value } from "../../graph/value.js";
import { astype, defineElementwise, where, type Definition, type Elementwise } from "./apply.js";
import { abs, add, and, div, exp, gt, le, lt, mul, neg, sigmoid, square, sub, tanh } from "./elementwise.js";
import { ERFC, EXPM1, GELU_SLOPE, LOG1P } from "./functions.js";

function activation(
  name: string,
  msl: Definition["msl"],
  slope: (x: Value, ...others: Value[]) => Value,
  ...helpers: string[]
): Elementwise {
  const gradients: Definition["gradients"] = [(gradient, _, x, ...others) => mul(gradient, slope(x, ...others))];
  return defineElementwise(name, { types: "float", msl, helpers, gradients });
}

const softplusOf = (x: string): string => `((${x} > 0 ? ${x} : 0.0f) + log_one_plus(exp(-fabs(${x}))))`;
const hardSigmoidOf = (x: string): string => `(${x} < -3 ? 0.0f : ${x} > 3 ? 1.0f : ${x} / 6.0f + 0.5f)`;
const isBetween = (x: Value, least: number, most: number): Value => and(gt(x, least), lt(x, most));

export const relu6 = activation(
  "relu6",
  (x) => `${x} < 0 ? 0.0f : ${x} > 6 ? 6.0f : ${x}`,
  (x) => isBetween(x, 0, 6),
);

export const leakyRelu = defineElementwise("leakyRelu", {
  types: "float",
  msl: (x, slope) => `${x} > 0 ? ${x} : ${x} * ${slope}`,
  gradients: [(g, _y, x, slope) => where(gt(x, 0), g, mul(g, slope)), (g, _y, x) => where(gt(x, 0), 0, mul(g, x))],
});

/** x, its alpha, and a scale for the whole. */
export const elu = activation(
  "elu",
  (x, alpha, scale) => `${scale} * (${x} > 0 ? ${x} : ${alpha} * exp_minus_one(${x}))`,
  (x, alpha, scale) => mul(scale, where(gt(x, 0), 1, mul(alpha, exp(x)))),
  EXPM1,
);

/** Its two terms share an exponential. */
const geluSlope = activation(
  "gelu gradient",
  (x) => `gelu_slope(${x})`,
  (x) => mul(mul(sub(2, square(x)), (2 * Math.PI) ** -0.5), exp(mul(square(x), -0.5))),
  ERFC,
  GELU_SLOPE,
);

export const gelu = activation(
  "gelu",
  (x) => `0.5f * ${x} * erf_complement(${x} * -${Math.SQRT1_2}f)`,
  geluSlope,
  ERFC,
);

// (1 + tanh(u)) / 2 is sigmoid(2u).
const [LINEAR, CUBIC] = [1, 0.044715].map((factor) => 2 * Math.sqrt(2 / Math.PI) * factor);
export const geluTanh = activation(
  "gelu",
  (x) => `${x} / (1.0f + exp(-${x} * (${LINEAR}f + ${CUBIC}f * ${x} * ${x})))`,
  (x) => {
    const gate = sigmoid(mul(x, add(mul(square(x), CUBIC), LINEAR)));
    return mul(gate, add(mul(mul(x, sub(1, gate)), add(mul(square(x), 3 * CUBIC), LINEAR)), 1));
  },
);

export const silu = activation(
  "silu",
  (x) => `${x} / (1.0f + exp(-${x}))`,
  (x) => {
    const gate = sigmoid(x);
    return mul(gate, add(mul(x, sub(1, gate)), 1));
  },
);

export const softplus = activation("softplus", softplusOf, sigmoid, LOG1P);
export const logSigmoid = activation(
  "logSigmoid",
  (x) => `-${softplusOf(`(-${x})`)}`,
  (x) => sigmoid(neg(x)),
  LOG1P,
);
export const softsign = activation(
  "softsign",
  (x) => `${x} / (1.0f + fabs(${x}))`,
  (x) => div(1, square(add(abs(x), 1))),
);

export const mish = activation(
  "mish",
  (x) => `${x} * tanh(${softplusOf(x)})`,
  (x) => {
    const gate = tanh(softplus(x));
    return add(gate, mul(mul(x, sigmoid(x)), sub(1, square(gate))));
  },
  LOG1P,
);

export const hardSigmoid = activation("hardSigmoid", hardSigmoidOf, (x) =>
  div(astype(isBetween(x, -3, 3), x.dtype), 6),
);
export const hardSwish = activation(
  "hardSwish",
  (x) => `${x} * ${hardSigmoidOf(x)}`,
  (x) => where(le(x, -3), 0, where(lt(x, 3), add(div(x, 3), 0.5), 1)),
);
