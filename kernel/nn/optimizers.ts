// Optimizers follow PyTorch's formulas. Their state is float32, and so is the copy that they keep of a half parameter.

import { checkNumber, checkOptions, quote } from "../tensor/arguments.js";
import { stack } from "../tensor/combine.js";
import { formatShape, sameShape } from "../tensor/shape.js";
import { Tensor } from "../tensor/tensor.js";
import { evaluate } from "../tensor/graph/evaluate.js";
import { untaped } from "../tensor/graph/tape.js";
import { constant, scoped, type Value } from "../tensor/graph/value.js";
import { astype, widen } from "../tensor/ops/apply.js";
import { add, div, mul, sqrt, square, sub } from "../tensor/ops/elementwise.js";
import { moveTo } from "../tensor/ops/transfer.js";
import { isRecord, leavesOf, mapTree, Trainable, type Tree } from "../tensor/tree.js";
import { checkNotNegative } from "./arguments.js";

/** What an optimizer knows of one parameter. */
interface State {
  readonly steps: number;
  readonly moments: readonly Tensor[];
  /** For a half parameter: the one that the last step gave, and the float32 that it was rounded from. */
  readonly master?: readonly [rounded: Value, exact: Tensor];
}

export type Parameters = Trainable | Tree;

export abstract class Optimizer<Target extends Parameters = Parameters> {
  /** The learning rate. A schedule may change it between steps. */
  lr: number;
  /** The layer, or the latest parameters. */
  target: Target;
  #states = new Map<string, State>();

  constructor(target: Target, lr: number) {
    const { name } = new.target;
    if (!(target instanceof Trainable)) leavesOf(name, target);
    this.target = target;
    this.lr = checkNotNegative(name, "lr", lr);
  }

  /** @internal The parameter's new value, then its new moments. `step` counts from 1. */
  protected abstract advance(parameter: Value, gradient: Value, moments: readonly Value[], step: number): Value[];

  /**
   * Moves each parameter that has a gradient. A layer, an array or a record is updated where it is. Gives the target,
   * which is how to get the new value of a lone tensor.
   */
  step(gradients: Tree): Target {
    const { target } = this;
    checkNotNegative("step", "lr", this.lr);
    const current = target instanceof Trainable ? target.parameters() : (target as Tree);
    const parameters = leavesOf("step", current);
    const states = new Map(this.#states);
    const moved = new Map<string, Tensor>();
    for (const [name, gradient] of leavesOf("step", gradients)) {
      const parameter = parameters.get(name);
      if (!parameter) throw new RangeError(`step: there is a gradient for ${quote(name)}, but no such parameter.`);
      if (!sameShape(parameter.shape, gradient.shape)) {
        const shapes = `${formatShape(parameter.shape)}, but its gradient has ${formatShape(gradient.shape)}`;
        throw new RangeError(`step: ${name || "the parameter"} has shape ${shapes}.`);
      }
      const [next, state] = untaped(() => scoped(() => this.#move(parameter, gradient, states.get(name))));
      moved.set(name, next);
      states.set(name, state);
    }

    // Nothing has changed until here, so a step that fails leaves everything as it was.
    if (target instanceof Trainable) target.update(Object.fromEntries(moved));
    else
      this.target = replaceLeaves(
        target as Tree,
        mapTree("step", current, (leaf, name) => moved.get(name) ?? leaf),
      ) as Target;
    const previous = this.#states;
    this.#states = states;
    for (const name of moved.keys()) {
      const { moments = [], master } = previous.get(name) ?? {};
      for (const tensor of moments) tensor.dispose();
      master?.[0].release();
      master?.[1].dispose();
    }
    return this.target;
  }

  #move(parameter: Tensor, gradient: Tensor, state: State | undefined): [Tensor, State] {
    const valueOf = (tensor: Tensor): Value => moveTo(Tensor.valueFor("step", tensor), parameter.device);
    const rounded = valueOf(parameter);
    // Whatever has replaced the parameter, or written to it, since the last step outranks the copy.
    const exact = state?.master?.[0] === rounded ? valueOf(state.master[1]) : widen(rounded);
    const steps = (state?.steps ?? 0) + 1;
    const [next, ...moments] = this.advance(exact, widen(valueOf(gradient)), state?.moments.map(valueOf) ?? [], steps);
    const result = astype(next, parameter.dtype);
    for (const value of [...moments, next, result]) evaluate(value);
    const master = result === next ? undefined : ([result.retain(), Tensor.of(next)] as const);
    return [Tensor.of(result), { steps, moments: moments.map(Tensor.of), master }];
  }
}

/** Puts the tensors of `next` into the same places of `tree`. */
function replaceLeaves(tree: Tree, next: Tree): Tree {
  if (!Array.isArray(tree) && !isRecord(tree)) return next;
  const holder = tree as Record<string, Tree>;
  for (const [key, child] of Object.entries(next)) holder[key] = replaceLeaves(holder[key], child);
  return tree;
}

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
    checkOptions("SGD", options, ["lr", "momentum", "nesterov", "weightDecay"]);
    super(target, options.lr ?? 1e-3);
    this.momentum = checkNotNegative("SGD", "momentum", options.momentum ?? 0);
    this.nesterov = options.nesterov ?? false;
    this.weightDecay = checkNotNegative("SGD", "weightDecay", options.weightDecay ?? 0);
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
    checkOptions(name, options, ["lr", "betas", "eps", "weightDecay"]);
    super(target, options.lr ?? 1e-3);
    const { betas = [0.9, 0.999] } = options;
    const beta = (index: number): number =>
      checkNumber(name, `betas[${index}]`, betas?.[index], "in [0, 1)", (x) => x >= 0 && x < 1);
    this.betas = [beta(0), beta(1)];
    this.eps = checkNotNegative(name, "eps", options.eps ?? 1e-8);
    this.weightDecay = checkNotNegative(name, "weightDecay", options.weightDecay ?? (this instanceof AdamW ? 0.01 : 0));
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

/** Scales gradients down, if need be, so that their Euclidean length as one vector is at most `maxNorm`. */
export function clipGradNorm<Gradients extends Tree>(gradients: Gradients, maxNorm: number): Gradients {
  checkNotNegative("clipGradNorm", "maxNorm", maxNorm);
  const leaves = [...leavesOf("clipGradNorm", gradients).values()];
  if (leaves.length === 0) return gradients;
  const norm = stack(leaves.map((leaf) => leaf.astype("float32").square().sum()))
    .sum()
    .sqrt();
  const factor = norm.add(1e-6).reciprocal().mul(maxNorm).minimum(1);
  return mapTree("clipGradNorm", gradients, (leaf) => leaf.mul(factor).astype(leaf.dtype));
}
