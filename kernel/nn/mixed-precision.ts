import { uninterrupted } from "../base/interrupts.js";
import { checkChoice, checkInteger, checkNumber, checkOptions, quote } from "../base/validate.js";
import { request } from "../graph/evaluate.js";
import { planned } from "../graph/graph.js";
import { assign, guarded, live, readLikelyFlag } from "../graph/tracing.js";
import { constant, scoped, type Value } from "../graph/value.js";
import { widen } from "../ops/elementwise/apply.js";
import { div, mul } from "../ops/elementwise/elementwise.js";
import { allFinite } from "../ops/foreach/totals.js";
import { origins } from "../tensor/parameters/origins.js";
import { autocastDType } from "../graph/precision.js";
import { Tensor } from "../tensor/tensor.js";
import { leavesOf, mapTree, type Tree } from "../tensor/tree.js";
import { checkNotNegative, onValue } from "./arguments.js";
import { adviseOn, refuseAssignments, SCALER_ADVICE } from "./habits.js";
import { checkClipped, clipGradNorm } from "./optimizers/clip.js";
import { gradientsIn } from "./optimizers/matching.js";
import { Optimizer, withStep } from "./optimizers/optimizer.js";

/**
 * Runs `work` with its matrix products, convolutions and attention in a half dtype, and its softmaxes and layer norms in
 * float32. "float32" turns that off again, for a part within.
 */
export function autocast<Result>(dtype: "float16" | "bfloat16" | "float32", work: () => Result): Result {
  checkChoice("autocast", "the dtype", dtype, ["float16", "bfloat16", "float32"]);
  if (typeof work !== "function") throw new TypeError(`autocast: expected a function, but got ${quote(work)}.`);
  const result = autocastDType.during(dtype === "float32" ? undefined : dtype, work);
  if (result instanceof Promise)
    throw new TypeError("autocast: the function is async, but autocast ends at its first await.");
  return result;
}

export interface GradScalerOptions {
  /** What the first loss is multiplied by. */
  readonly initialScale?: number;
  /** What the scale is multiplied by when it grows. */
  readonly growthFactor?: number;
  /** What the scale is multiplied by after an overflow. */
  readonly backoffFactor?: number;
  /** How many steps in a row must succeed before the scale grows. */
  readonly growthInterval?: number;
}

export interface GradScalerStatistics {
  /** What the next loss is multiplied by. */
  readonly scale: number;
  /** How many steps were tried, those skipped included. */
  readonly steps: number;
  /** How many steps were skipped, because a gradient overflowed. */
  readonly skippedSteps: number;
  /** How often the scale has grown. */
  readonly growths: number;
  /** How many steps have succeeded since the scale last changed. */
  readonly stepsSinceChange: number;
}

/** Multiplies the loss, so that small gradients survive in float16, and adjusts the factor so that large ones do. */
export class GradScaler {
  readonly #growthFactor: number;
  readonly #backoffFactor: number;
  readonly #growthInterval: number;
  readonly #state: {
    /** The present scale, and counts of the steps. */
    statistics: GradScalerStatistics;
    /** What the last loss was multiplied by. A step of one optimizer may change the scale before another's. */
    applied: number | undefined;
  };
  /** The origins of the gradients that `unscale` has given. */
  readonly #unscaled = new WeakSet<object>();

  constructor(options: GradScalerOptions = {}) {
    const name = "GradScaler";
    checkOptions(name, options, ["initialScale", "growthFactor", "backoffFactor", "growthInterval"]);
    const { initialScale = 65536, growthFactor = 2, backoffFactor = 0.5, growthInterval = 2000 } = options;
    const scale = checkNumber(name, "initialScale", initialScale, "positive", (x) => x > 0);
    this.#growthFactor = checkNumber(name, "growthFactor", growthFactor, "above 1", (x) => x > 1);
    this.#backoffFactor = checkNumber(name, "backoffFactor", backoffFactor, "in (0, 1)", (x) => x > 0 && x < 1);
    this.#growthInterval = checkInteger(name, "growthInterval", growthInterval, 1, 2 ** 31);
    const statistics = { scale, steps: 0, skippedSteps: 0, growths: 0, stepsSinceChange: 0 };
    this.#state = { statistics, applied: undefined };
  }

  /** The present scale, and counts of the steps. */
  get statistics(): GradScalerStatistics {
    return Object.freeze(guarded(() => this.#state.statistics));
  }

  /** @internal Takes a checkpoint's statistics. */
  restore({ scale, steps, skippedSteps, growths, stepsSinceChange }: GradScalerStatistics): void {
    this.#state.statistics = { scale, steps, skippedSteps, growths, stepsSinceChange };
  }

  /** The loss to differentiate. */
  scale(loss: Tensor): Tensor {
    if (!(loss instanceof Tensor)) throw new TypeError(`scale: expected the loss, a tensor, but got ${quote(loss)}.`);
    assign(this.#state, "applied", this.#present);
    const factor = live(this.#present);
    return onValue("scale", loss, (value) => mul(widen(value), constant(value.device, "float32", [], factor)));
  }

  /** The gradients at their true size, to look at. `step` takes the scaled ones. */
  unscale<Gradients extends Tree>(gradients: Gradients): Gradients {
    return this.#unscale("unscale", gradients);
  }

  /**
   * Unscales the gradients of a scaled loss, clips them to `maxNorm` if it is given, and steps. If any overflowed, it
   * lowers the scale instead. Waits for the device, and gives whether it stepped.
   */
  step(
    optimizer: Optimizer,
    gradients: Tree,
    options: {
      /** Clips the unscaled gradients to this norm. By default they are not clipped. */
      readonly maxNorm?: number;
    } = {},
  ): boolean {
    if (!(optimizer instanceof Optimizer))
      throw new TypeError(`step: expected an optimizer, but got ${quote(optimizer)}.`);
    checkOptions("step", options, ["maxNorm"]);
    const { maxNorm } = options;
    if (maxNorm !== undefined) checkNotNegative("step", "maxNorm", maxNorm);
    checkClipped(gradientsIn("step", gradients).values());
    const unscaled = this.#unscale("step", gradients);
    // Within a graph, taking the value of an expression would store it.
    const values = Array.from(leavesOf("step", unscaled).values(), (leaf) => Tensor.valueFor("step", leaf));
    const isFinite = scoped(() => readLikelyFlag(planned(() => request(allFinite("step", values)))));
    const count = (): void => this.#count(isFinite);
    if (!isFinite) uninterrupted(count);
    else
      withStep.during(count, () => optimizer.step(maxNorm === undefined ? unscaled : clipGradNorm(unscaled, maxNorm)));
    return isFinite;
  }

  #unscale<Gradients extends Tree>(operation: string, gradients: Gradients): Gradients {
    const [applied, present] = [live(this.#applied), live(this.#present)];
    // One value for all the gradients makes it one argument of the shader that takes them in.
    const factors = new Map<unknown, Value>();
    const unscaleOne = (leaf: Tensor): Tensor => {
      const origin = origins.get(leaf);
      if (origin && this.#state.applied === undefined) {
        throw new Error(`${operation}: the loss was not scaled. Differentiate scaler.scale(loss).`);
      }
      if (origin && this.#unscaled.has(origin)) {
        throw new Error(
          `${operation}: these gradients are unscaled already. Pass the scaled ones; to clip them, write ` +
            "scaler.step(optimizer, gradients, { maxNorm }).",
        );
      }
      const factor = origin ? applied : present;
      if (factors.get(factor)?.device !== leaf.device)
        factors.set(factor, constant(leaf.device, "float32", [], factor));
      const unscaled = Tensor.of(div(widen(Tensor.valueFor(operation, leaf)), factors.get(factor)!));
      if (!origin) return unscaled;
      const copy = { ...origin };
      origins.set(unscaled, copy);
      this.#unscaled.add(copy);
      return unscaled;
    };
    return scoped(() => mapTree(operation, gradients, unscaleOne));
  }

  // A compiled function keeps these closures, so they are made where they can capture no tensor.

  readonly #present = (): number => this.#state.statistics.scale;
  readonly #applied = (): number => this.#state.applied ?? NaN;

  #count(isFinite: boolean): void {
    assign(this.#state, "statistics", () => this.#counted(isFinite));
  }

  /** The statistics after one more step. */
  #counted(isFinite: boolean): GradScalerStatistics {
    const { scale, steps, skippedSteps, growths, stepsSinceChange } = this.#state.statistics;
    const grows = isFinite && stepsSinceChange + 1 >= this.#growthInterval;
    const next = scale * (grows ? this.#growthFactor : this.#backoffFactor);
    const stays = isFinite && !grows;
    return {
      // The scale stays a normal float32: from 0 or infinity it could never recover.
      scale: stays ? scale : Math.min(Math.max(next, 2 ** -126), 2 ** 127),
      steps: steps + 1,
      skippedSteps: skippedSteps + (isFinite ? 0 : 1),
      growths: growths + (grows ? 1 : 0),
      stepsSinceChange: stays ? stepsSinceChange + 1 : 0,
    };
  }
}

adviseOn(GradScaler, SCALER_ADVICE);
refuseAssignments([GradScaler], () => "Its settings are fixed when it is made.");
