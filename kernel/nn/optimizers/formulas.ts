// What each optimizer does to one element, as PyTorch's does. Every sum of a product is an explicit fused multiply-add,
// which leaves a compiler no choice, so the bits do not depend on what else is inlined into the shader.

import type { Value } from "../../graph/value.js";
import { defineElementwise } from "../../ops/elementwise/apply.js";
import { div, mul, sqrt, square } from "../../ops/elementwise/elementwise.js";

export interface Operands {
  readonly parameter: Value;
  readonly gradient: Value;
  readonly moments: readonly Value[];
  /** Those that all parameters share. */
  readonly scalars: readonly Value[];
  readonly decay: Value;
}

export class Formula {
  constructor(
    /** The names of the tensors that it keeps for each parameter. They start as zeros. */
    readonly moments: readonly string[],
    /** Gives the parameter's new value, and then its new moments. */
    readonly advance: (operands: Operands) => Value[],
  ) {}
}

/** Nothing differentiates a step. */
const fma = defineElementwise("fma", { types: "float", msl: (a, b, c) => `fma(${a}, ${b}, ${c})`, gradients: "none" });

/** Plans are looked up by their formulas, so each is made once. */
function remembered<Choices extends unknown[]>(
  make: (...choices: Choices) => Formula,
): (...choices: Choices) => Formula {
  const known = new Map<string, Formula>();
  return (...choices) => {
    const key = choices.join();
    if (!known.has(key)) known.set(key, make(...choices));
    return known.get(key)!;
  };
}

export const sgdFormula = remembered(
  (kind: "plain" | "momentum" | "nesterov", decays: boolean) =>
    new Formula(kind === "plain" ? [] : ["momentum"], ({ parameter, gradient, moments, scalars, decay }) => {
      const [negatedRate, momentum] = scalars;
      const slope = decays ? fma(parameter, decay, gradient) : gradient;
      if (kind === "plain") return [fma(slope, negatedRate, parameter)];
      const velocity = fma(moments[0], momentum, slope);
      const direction = kind === "nesterov" ? fma(velocity, momentum, slope) : velocity;
      return [fma(direction, negatedRate, parameter), velocity];
    }),
);

export const adamFormula = remembered(
  (decayKind: "none" | "coupled" | "decoupled") =>
    new Formula(["expAvg", "expAvgSq"], ({ parameter, gradient, moments, scalars, decay }) => {
      const [negatedRate, correction, eps, beta1, complement1, beta2, complement2] = scalars;
      const slope = decayKind === "coupled" ? fma(parameter, decay, gradient) : gradient;
      const mean = fma(moments[0], beta1, mul(slope, complement1));
      const power = fma(moments[1], beta2, mul(square(slope), complement2));
      const direction = div(mean, fma(sqrt(power), correction, eps));
      return [fma(direction, negatedRate, decayKind === "decoupled" ? mul(parameter, decay) : parameter), mean, power];
    }),
);
