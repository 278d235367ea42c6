// Differentiates functions of tensors.

import type { Untyped } from "../base/untyped.js";
import { checkInteger, checkOptions, quote } from "../base/validate.js";
import { isFloat } from "../graph/dtype.js";
import { Tape, tapes } from "../graph/tape.js";
import { openGraph, scoped, type Value } from "../graph/value.js";
import { backpropagate } from "../ops/gradients/backward.js";
import { losses } from "./parameters/origins.js";
import type { Trainable } from "./parameters/owners.js";
import { StandIns } from "./parameters/stand-ins.js";
import { formatShape } from "../graph/shape.js";
import { Tensor } from "./tensor.js";
import { evaluateAll, type Tree } from "./tree.js";
import { planned } from "../graph/graph.js";
import { reclaimBetweenSteps } from "../device/allocations.js";
import { finishUserWork } from "../device/user-work.js";
import { keepHiddenClass } from "../base/hidden-classes.js";

export interface GradOptions<Position extends number = number> {
  /** The position of the argument to differentiate by; the first by default. */
  readonly argument?: Position;
}

/** A layer's gradient is a record like its `parameters()`. Anything else's has the same structure as itself. */
export type Gradient<T> = T extends Tensor
  ? T
  : T extends Trainable
    ? Record<string, Tensor>
    : { [Key in keyof T]: Gradient<T[Key]> };

function checkResult(operation: string, result: unknown): Value {
  const loss: unknown = Array.isArray(result) ? result[0] : result;
  if (!(loss instanceof Tensor)) {
    const got = loss instanceof Promise ? "is async" : `returned ${quote(loss)}`;
    throw new TypeError(`${operation}: the function must return a tensor, but it ${got}.`);
  }
  if (loss.size !== 1 || !isFloat(loss.dtype)) {
    throw new TypeError(
      `${operation}: the function must return a single float, but it returned ${loss.dtype} ${formatShape(loss.shape)}. ` +
        "Reduce it with sum() or mean().",
    );
  }
  losses.add(loss);
  return Tensor.anyValueFor(operation, loss);
}

function differentiate<Result>(
  operation: "grad" | "valueAndGrad",
  f: (...args: never[]) => Result,
  args: readonly unknown[],
  argument: number,
): [Result, Tree] {
  if (!openGraph.current) reclaimBetweenSteps();
  const [tape, givesValue] = [new Tape(), operation === "valueAndGrad"];
  const standIns = new StandIns(operation, args[argument], tape);
  try {
    return standIns.during((given) =>
      planned(() => {
        const result = tapes.during([...tapes.current, tape], () => f(...(args.with(argument, given) as never[])));
        const loss = checkResult(operation, result);
        standIns.checkUse(loss);
        // What is returned is likely to be read, and would otherwise be computed a second time then.
        if (givesValue) evaluateAll(result);
        standIns.requestBuffers();
        const gradients = scoped(() => standIns.gradients(backpropagate(tape, loss, standIns.leaves), loss));
        finishUserWork();
        return [result, gradients];
      }),
    );
  } finally {
    tape.release();
    standIns.release();
  }
}

function argumentOf(operation: string, f: unknown, options: GradOptions): number {
  if (typeof f !== "function") throw new TypeError(`${operation}: expected a function, but got ${quote(f)}.`);
  checkOptions(operation, options, ["argument"]);
  return checkInteger(operation, "argument", options.argument ?? 0, 0, 255);
}

type Loss = Tensor | readonly [loss: Tensor, ...others: unknown[]];

/**
 * Turns a function that gives a single number into one that gives `[that number, its gradient]`. The first argument
 * may be a tensor, a layer, or an array or record of them. To pass other results out, return `[loss, ...others]`.
 */
export function valueAndGrad<
  First = Untyped,
  Rest extends unknown[] = Untyped[],
  Result extends Loss = Tensor,
  Position extends number = 0,
>(
  f: (first: First, ...rest: Rest) => Result,
  options: GradOptions<Position> = {},
): <Given extends First>(first: Given, ...rest: Rest) => [Result, Gradient<[Given, ...Rest][Position]>] {
  const argument = argumentOf("valueAndGrad", f, options);
  return (...args) => differentiate("valueAndGrad", f as () => Result, args, argument) as never;
}

/** Turns a function that gives a single number into one that gives its gradient: `tensor.grad((x) => x.mul(x))(x)`. */
export function grad<First = Untyped, Rest extends unknown[] = Untyped[], Position extends number = 0>(
  f: (first: First, ...rest: Rest) => Loss,
  options: GradOptions<Position> = {},
): <Given extends First>(first: Given, ...rest: Rest) => Gradient<[Given, ...Rest][Position]> {
  const argument = argumentOf("grad", f, options);
  return (...args) => differentiate("grad", f as () => Loss, args, argument)[1] as never;
}

keepHiddenClass(new StandIns("grad", [], new Tape()));
