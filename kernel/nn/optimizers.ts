// The optimizers, which follow PyTorch's formulas.

import { checkFlag, checkNumber, checkOptions, quote } from "../base/validate.js";
import { evaluate } from "../graph/evaluate.js";
import { constant, type Value } from "../graph/value.js";
import { add, div, mul, sqrt, square, sub } from "../ops/elementwise/elementwise.js";
import type { Parameters } from "../tensor/parameters/locate.js";
import { checkNotNegative } from "./arguments.js";
import { refuseAssignments } from "./habits.js";
import { Optimizer } from "./optimizers/optimizer.js";

export { clipGradNorm } from "./optimizers/clip.js";

const SGD_OPTIONS = ["lr", "momentum", "nesterov", "weightDecay"];
const ADAM_OPTIONS = ["lr", "betas", "eps", "weightDecay"];

export interface SGDOptions {
  /** 0.001 by default. */
  readonly lr?: number;
  readonly momentum?: number;
  readonly nesterov?: boolean;
  readonly weightDecay?: number;
}

/** Stochastic gradient descent, with momentum if asked. */
export class SGD<Target extends Parameters> extends Optimizer<Target> {
  readonly momentum: number;
  readonly nesterov: boolean;
  readonly weightDecay: number;

  constructor(target: Target, options: SGDOptions = {}) {
    checkOptions("SGD", options, SGD_OPTIONS);
    super(target, options.lr ?? 1e-3);
    this.momentum = options.momentum ?? 0;
    this.nesterov = options.nesterov ?? false;
    this.weightDecay = options.weightDecay ?? 0;
    this.checkSettings("SGD");
  }

  /** @internal */
  protected override checkSettings(operation: string): void {
    super.checkSettings(operation);
    checkNotNegative(operation, "momentum", this.momentum);
    checkNotNegative(operation, "weightDecay", this.weightDecay);
    if (checkFlag(operation, "nesterov", this.nesterov, false) && this.momentum === 0) {
      throw new RangeError(`${operation}: nesterov needs a momentum, such as 0.9.`);
    }
  }

  /** @internal */
  protected advance(parameter: Value, gradient: Value, [earlier]: readonly Value[]): Value[] {
    const slope = this.weightDecay ? add(gradient, mul(parameter, this.weightDecay)) : gradient;
    if (!this.momentum) return [sub(parameter, mul(slope, this.lr))];
    const velocity = earlier ? add(mul(earlier, this.momentum), slope) : slope;
    evaluate(velocity);
    const direction = this.nesterov ? add(slope, mul(velocity, this.momentum)) : velocity;
    return [sub(parameter, mul(direction, this.lr)), velocity];
  }
}

export interface AdamOptions {
  /** 0.001 by default. */
  readonly lr?: number;
  /** How much of the running mean, and of the running square, each step keeps. [0.9, 0.999] by default. */
  readonly betas?: readonly [number, number];
  /** 1e-8 by default. */
  readonly eps?: number;
  /** 0 by default for Adam, and 0.01 for AdamW. */
  readonly weightDecay?: number;
}

/** Adam. Its weight decay is added to the gradient. */
export class Adam<Target extends Parameters> extends Optimizer<Target> {
  readonly betas: readonly [number, number];
  readonly eps: number;
  readonly weightDecay: number;

  constructor(target: Target, options: AdamOptions = {}) {
    const { name } = new.target;
    checkOptions(name, options, ADAM_OPTIONS);
    super(target, options.lr ?? 1e-3);
    const { betas = [0.9, 0.999] } = options;
    this.betas = Array.isArray(betas) ? [...(betas as [number, number])] : betas;
    this.eps = options.eps ?? 1e-8;
    this.weightDecay = options.weightDecay ?? (this instanceof AdamW ? 0.01 : 0);
    this.checkSettings(name);
  }

  /** @internal */
  protected override checkSettings(operation: string): void {
    super.checkSettings(operation);
    const { betas } = this;
    if (!Array.isArray(betas) || betas.length !== 2) {
      throw new TypeError(`${operation}: betas must be two numbers, such as [0.9, 0.999], but is ${quote(betas)}.`);
    }
    for (const at of [0, 1]) checkNumber(operation, `betas[${at}]`, betas[at], "in [0, 1)", (x) => x >= 0 && x < 1);
    checkNotNegative(operation, "eps", this.eps);
    checkNotNegative(operation, "weightDecay", this.weightDecay);
  }

  /** @internal */
  protected advance(parameter: Value, gradient: Value, moments: readonly Value[], step: number): Value[] {
    const { lr, weightDecay, betas } = this;
    const decoupled = this instanceof AdamW;
    const slope = weightDecay && !decoupled ? add(gradient, mul(parameter, weightDecay)) : gradient;
    const [mean, power] = [slope, square(slope)].map((latest, index) => {
      const earlier = moments[index] ?? constant(parameter.device, "float32", parameter.shape, 0);
      evaluate(earlier);
      const blended = add(mul(earlier, betas[index]), mul(latest, 1 - betas[index]));
      evaluate(blended);
      return blended;
    });
    const spread = add(sqrt(div(power, 1 - betas[1] ** step)), this.eps);
    const start = weightDecay && decoupled ? mul(parameter, 1 - lr * weightDecay) : parameter;
    return [sub(start, mul(div(mean, spread), lr / (1 - betas[0] ** step))), mean, power];
  }
}

/** Adam whose weight decay shrinks the parameters directly. */
export class AdamW<Target extends Parameters> extends Adam<Target> {}

refuseAssignments([SGD], () => `Its settings are ${SGD_OPTIONS.join(", ")}.`);
refuseAssignments([Adam, AdamW], () => `Its settings are ${ADAM_OPTIONS.join(", ")}.`);
