// The optimizers, which follow PyTorch's formulas.

import { checkFlag, checkNumber, checkOptions, quote } from "../base/validate.js";
import type { Parameters } from "../tensor/parameters/locate.js";
import { checkNotNegative } from "./arguments.js";
import { refuseAssignments } from "./habits.js";
import { adamFormula, sgdFormula, type Formula } from "./optimizers/formulas.js";
import { Optimizer, type WeightDecay } from "./optimizers/optimizer.js";
import type { Schedule } from "./optimizers/schedules.js";

export { clipGradNorm } from "./optimizers/clip.js";

const SGD_OPTIONS = ["lr", "momentum", "nesterov", "weightDecay"];
const ADAM_OPTIONS = ["lr", "betas", "eps", "weightDecay"];

export interface SGDOptions {
  /** The learning rate: a number, or a function of the step, such as `nn.cosineSchedule` gives. */
  readonly lr?: number | Schedule;
  /** How much of the last update each step keeps. */
  readonly momentum?: number;
  /** Whether to use Nesterov's form of momentum. */
  readonly nesterov?: boolean;
  /** Adds this share of each parameter to its gradient. A function is asked once for each parameter. */
  readonly weightDecay?: WeightDecay;
}

/**
 * Stochastic gradient descent, with momentum if asked. `target` is a layer, a tensor, or an array or record of them.
 */
export class SGD<Target extends Parameters> extends Optimizer<Target> {
  /** How much of the last update each step keeps. */
  readonly momentum: number;
  /** Whether it uses Nesterov's form of momentum. */
  readonly nesterov: boolean;

  constructor(target: Target, options: SGDOptions = {}) {
    checkOptions("SGD", options, SGD_OPTIONS);
    super(target, options.lr ?? 1e-3, options.weightDecay ?? 0);
    this.momentum = options.momentum ?? 0;
    this.nesterov = options.nesterov ?? false;
    this.checkSettings("SGD");
  }

  /** @internal */
  protected override checkSettings(operation: string): void {
    super.checkSettings(operation);
    checkNotNegative(operation, "momentum", this.momentum);
    if (checkFlag(operation, "nesterov", this.nesterov, false) && this.momentum === 0) {
      throw new RangeError(`${operation}: nesterov needs a momentum, such as 0.9.`);
    }
  }

  /** @internal */
  protected formula(): Formula {
    return sgdFormula(this.momentum ? (this.nesterov ? "nesterov" : "momentum") : "plain", this.weightDecay !== 0);
  }

  /** @internal */
  protected scalars(): (() => number)[] {
    return [() => -this.rate(), () => this.momentum];
  }
}

export interface AdamOptions {
  /** The learning rate: a number, or a function of the step, such as `nn.cosineSchedule` gives. */
  readonly lr?: number | Schedule;
  /** How much of the running mean, and of the running square, each step keeps. */
  readonly betas?: readonly [number, number];
  /** Added to the divisor, so that it is never zero. */
  readonly eps?: number;
  /** Pulls parameters toward zero. A function is asked once for each. 0 by default for Adam, and 0.01 for AdamW. */
  readonly weightDecay?: WeightDecay;
}

/**
 * The Adam optimizer, whose weight decay is added to the gradient. `target` is a layer, a tensor, or an array or record
 * of them.
 */
export class Adam<Target extends Parameters> extends Optimizer<Target> {
  /** How much of the running mean, and of the running square, each step keeps. */
  readonly betas: readonly [number, number];
  /** Added to the divisor, so that it is never zero. */
  readonly eps: number;

  constructor(target: Target, options: AdamOptions = {}) {
    const { name } = new.target;
    checkOptions(name, options, ADAM_OPTIONS);
    const isDecoupled = new.target === AdamW || new.target.prototype instanceof AdamW;
    super(target, options.lr ?? 1e-3, options.weightDecay ?? (isDecoupled ? 0.01 : 0));
    const { betas = [0.9, 0.999] } = options;
    this.betas = Array.isArray(betas) ? [...(betas as [number, number])] : betas;
    this.eps = options.eps ?? 1e-8;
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
  }

  /** @internal */
  protected formula(): Formula {
    return adamFormula(this instanceof AdamW ? "decoupled" : this.weightDecay === 0 ? "none" : "coupled");
  }

  /** @internal */
  protected scalars(step: () => number): (() => number)[] {
    return [
      () => -this.rate() / (1 - this.betas[0] ** step()),
      () => 1 / Math.sqrt(1 - this.betas[1] ** step()),
      () => this.eps,
      () => this.betas[0],
      () => 1 - this.betas[0],
      () => this.betas[1],
      () => 1 - this.betas[1],
    ];
  }
}

/**
 * The Adam optimizer, with weight decay that shrinks the parameters directly. `target` is a layer, a tensor, or an
 * array or record of them.
 */
export class AdamW<Target extends Parameters> extends Adam<Target> {
  /** @internal */
  protected override decayScalar(weightDecay: number): number {
    return 1 - this.rate() * weightDecay;
  }
}

refuseAssignments([SGD], () => `Its settings are ${SGD_OPTIONS.join(", ")}.`);
refuseAssignments([Adam, AdamW], () => `Its settings are ${ADAM_OPTIONS.join(", ")}.`);
