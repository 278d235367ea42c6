// What optimizers share. Their state is float32, and so is the copy that they keep of a half parameter.

import { uninterrupted } from "../../base/interrupts.js";
import { DynamicVariable } from "../../base/dynamic-variable.js";
import { verify } from "../../graph/checks.js";
import { evaluate } from "../../graph/evaluate.js";
import { isTracked, untaped } from "../../graph/tape.js";
import { scoped, type Value } from "../../graph/value.js";
import { astype, widen } from "../../ops/elementwise/apply.js";
import { moveTo } from "../../ops/shapes/transfer.js";
import { locate, type Parameters } from "../../tensor/parameters/locate.js";
import { origins, tick } from "../../tensor/parameters/origins.js";
import { CHECK_COMPLETE, homesOf, replacing, write } from "../../tensor/parameters/owners.js";
import { checkWritable, type Write } from "../../tensor/parameters/slot.js";
import { sameShape } from "../../graph/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { isRecord, leavesOf, type Tree } from "../../tensor/tree.js";
import { checkNotNegative } from "../arguments.js";
import { adviseOn, OPTIMIZER_ADVICE } from "../habits.js";
import { checkClipped } from "./clip.js";
import { gradientsIn, match, type History } from "./matching.js";

/** What an optimizer knows of one parameter. */
interface State {
  readonly steps: number;
  readonly moments: readonly Tensor[];
  /** For a half parameter: the one that the last step gave, and the float32 that it was rounded from. */
  readonly master?: readonly [rounded: Value, exact: Tensor];
}

/** Work that must happen with a step or not at all, as a scaler's counting must. */
export const withStep = new DynamicVariable<(() => void) | undefined>(undefined);

function release({ moments, master }: State): void {
  for (const tensor of moments) tensor.dispose();
  master?.[0].release();
  master?.[1].dispose();
}

function checkNoGroups(operation: string, target: unknown): void {
  const isGroup = (item: unknown): boolean =>
    isRecord(item) && "params" in item && Object.values(item).some((value) => typeof value !== "object");
  if (![target].flat().some(isGroup)) return;
  throw new TypeError(
    `${operation}: there are no parameter groups. Make an optimizer for each, as in new nn.${operation}(model.head, ` +
      "{ lr: 0.01 }), and give them all the same gradients.",
  );
}

export abstract class Optimizer<Target extends Parameters = Parameters> {
  /** The learning rate. A schedule may change it between steps. */
  lr: number;
  /** The layer, or the latest parameters. */
  target: Target;
  readonly #states = new Map<string, State>();
  readonly #history: History;

  constructor(target: Target, lr: number) {
    const { name } = new.target;
    checkNoGroups(name, target);
    const { parameters, tree, layers, overwritten } = locate(name, target);
    const tensors = new Set(leavesOf(name, tree).values());
    if (parameters.length === 0) {
      for (const layer of layers) layer[CHECK_COMPLETE](name, (tensor) => tensors.has(tensor));
      throw new RangeError(`${name}: there are no parameters to train. A layer's must be in its fields.`);
    }
    this.target = target;
    this.lr = lr;
    this.#history = { replaced: new WeakMap(), overwritten: [...overwritten.keys()].flatMap(homesOf) };
  }

  /** @internal Checks the settings, which may have been assigned since the last time. */
  protected checkSettings(operation: string): void {
    checkNotNegative(operation, "lr", this.lr);
  }

  /** @internal The parameter's new value, then its new moments. `step` counts from 1. */
  protected abstract advance(parameter: Value, gradient: Value, moments: readonly Value[], step: number): Value[];

  /**
   * Moves each parameter that has a gradient. A layer, an array or a record is updated where it is, and so is a layer
   * whose tensors were given. Gives the target, which is how to get the new value of a lone tensor.
   */
  step(gradients: Tree): Target {
    this.checkSettings("step");
    const given = gradientsIn("step", gradients);
    const { parameters, fields } = locate("step", this.target);
    const matches = match(parameters, given, this.#history);
    checkClipped(given.values());
    if (matches.some(({ parameter: { live } }) => live && isTracked(Tensor.valueFor("step", live)))) {
      throw new Error("step: the layer is being differentiated, which would undo the step. Step after that call.");
    }
    // A bad label is found only when a result is read, and would then spoil every later read of the weights.
    for (const { gradient } of matches) verify(Tensor.valueFor("step", gradient).checks);

    const moves = matches.map(({ parameter, start, gradient }) => {
      const [next, state] = untaped(() => scoped(() => this.#move(start, gradient, this.#states.get(parameter.name))));
      return { parameter, start, next, state, source: origins.get(gradient)?.tensor };
    });
    const inLayers = new Map(moves.filter((m) => m.start === m.parameter.live).map((m) => [m.start, m.next]));
    const moved = new Map(moves.map(({ parameter, next }) => [parameter, next]));
    const writes: Write[] = replacing(fields, inLayers);
    let { target } = this;
    for (const parameter of parameters) {
      const next = moved.get(parameter) ?? inLayers.get(parameter.live!);
      if (!next || parameter.isInLayer) continue;
      if (!parameter.slot) target = next as Target;
      else if (parameter.slot.isWritable || !parameter.live) writes.push([parameter.slot, next]);
    }
    checkWritable("step", writes);

    // Nothing has changed until here, so a step that fails or is interrupted leaves everything as it was.
    const outdated = moves.flatMap(({ parameter }) => this.#states.get(parameter.name) ?? []);
    const time = tick();
    uninterrupted(() => {
      write(writes);
      this.target = target;
      for (const { parameter, start, state, source } of moves) {
        this.#states.set(parameter.name, state);
        for (const old of [start, source]) {
          if (old && old !== parameter.live) this.#history.replaced.set(old, { name: parameter.name, time });
        }
      }
      withStep.current?.();
    });
    outdated.forEach(release);
    return target;
  }

  #move(parameter: Tensor, gradient: Tensor, known: State | undefined): [Tensor, State] {
    const valueOf = (tensor: Tensor): Value => moveTo(Tensor.valueFor("step", tensor), parameter.device);
    // A layer of another size may have taken the name.
    const state = known?.moments.every(({ shape }) => sameShape(shape, parameter.shape)) ? known : undefined;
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

adviseOn(Optimizer, OPTIMIZER_ADVICE);
