// What optimizers share: finding the parameters, and replacing them all at once.

import { inspect, type InspectOptions } from "node:util";
import { uninterrupted } from "../../base/interrupts.js";
import { DynamicVariable } from "../../base/dynamic-variable.js";
import { quote } from "../../base/validate.js";
import { verify } from "../../graph/checks.js";
import { request } from "../../graph/evaluate.js";
import { planned } from "../../graph/graph.js";
import { isTracked, untaped } from "../../graph/tape.js";
import { assign, guarded, live, unrepeatable } from "../../graph/tracing.js";
import { constant, scoped, type Value } from "../../graph/value.js";
import { moveTo } from "../../ops/shapes/transfer.js";
import { listener } from "../../tensor/compile/listener.js";
import { isFrozen } from "../../tensor/parameters/frozen.js";
import { locate, type Parameter, type Parameters } from "../../tensor/parameters/locate.js";
import { origins, tick } from "../../tensor/parameters/origins.js";
import {
  CHECK_COMPLETE,
  homesOf,
  noteLooseHome,
  replacing,
  write,
  type Field,
} from "../../tensor/parameters/owners.js";
import { checkWritable, Slot, type Write } from "../../tensor/parameters/slot.js";
import { Tensor } from "../../tensor/tensor.js";
import { isRecord, leavesOf, type Tree } from "../../tensor/tree.js";
import { checkNotNegative } from "../arguments.js";
import { adviseOn, OPTIMIZER_ADVICE } from "../habits.js";
import { Banks, banksFor, type Bank } from "./banks.js";
import { checkClipped } from "./clip.js";
import type { Formula } from "./formulas.js";
import { gradientsIn, match, type History, type Match } from "./matching.js";
import { fromRecord, toRecord } from "./records.js";
import type { Schedule } from "./schedules.js";
import { stateDType, stateNames, update } from "./update.js";
import { finishUserWork } from "../../device/user-work.js";

/** One number for all, or a function that is asked once for each parameter's. */
export type WeightDecay = number | ((name: string, parameter: Tensor) => number);

/** The outcome of a step for one bank. */
interface Advance {
  readonly bank: Bank;
  readonly matches: readonly Match[];
  readonly parameters: readonly Tensor[];
  readonly state: Record<string, Tensor>;
}

/** Work that must happen with a step or not at all, as a scaler's counting must. */
export const withStep = new DynamicVariable<(() => void) | undefined>(undefined);

function countStep(counter: { steps: number }): void {
  assign(counter, "steps", () => counter.steps + 1);
}

function checkRate(operation: string, lr: unknown): number | Schedule {
  return typeof lr === "function" ? (lr as Schedule) : checkNotNegative(operation, "lr", lr);
}

function checkNoGroups(operation: string, target: unknown): void {
  const isGroup = (item: unknown): boolean =>
    isRecord(item) && "params" in item && Object.values(item).some((value) => typeof value !== "object");
  if (![target].flat().some(isGroup)) return;
  throw new TypeError(
    `${operation}: there are no parameter groups. Make an optimizer for each, as in new nn.${operation}(model.head, ` +
      "{ lr: 0.01 }), and give them all the same gradients. weightDecay may be a function of the name and the tensor.",
  );
}

export abstract class Optimizer<Target extends Parameters = Parameters> {
  /** The layer, or the latest parameters. */
  target: Target;
  /** One number for all parameters, or a function that is asked once for each. */
  readonly weightDecay: WeightDecay;
  #lr: number | Schedule;
  /** A rate that the program assigned is part of the state. The constructor's is the program's to give again. */
  #isAssigned = false;
  readonly #clock = { steps: 0 };
  readonly #banks = new Banks();
  readonly #history: History;
  /** What a `weightDecay` function gave, by the parameters' names. */
  readonly #decays = new WeakMap<object, Map<string, number>>();

  constructor(target: Target, lr: number | Schedule, weightDecay: WeightDecay) {
    const { name } = new.target;
    checkNoGroups(name, target);
    const { parameters, arrange, layers, overwritten } = locate(name, target);
    const tensors = new Set(leavesOf(name, arrange(parameters.map(({ given }) => given))).values());
    if (parameters.length === 0) {
      for (const layer of layers) layer[CHECK_COMPLETE](name, (field) => isFrozen(field) || tensors.has(field.tensor));
      throw new RangeError(
        `${name}: there are no parameters to train. A layer's must be in its fields, and not frozen.`,
      );
    }
    this.target = target;
    this.#lr = checkRate(name, lr);
    this.weightDecay = weightDecay;
    this.#notePlaces(parameters);
    this.#history = { replaced: new WeakMap(), overwritten: [...overwritten.keys()].flatMap(homesOf) };
  }

  /** The learning rate of the next step. Assign a number, or a function of `steps`. */
  get lr(): number {
    return guarded(() => this.rate());
  }

  set lr(lr: number | Schedule) {
    unrepeatable("assigns optimizer.lr. Assign it outside the function, or give the optimizer a schedule");
    this.#lr = checkRate(this.constructor.name, lr);
    this.#isAssigned = typeof lr === "number";
  }

  /** How many steps it has taken. */
  get steps(): number {
    return guarded(() => this.#clock.steps);
  }

  /** @internal `lr`, for a scalar that stays live. */
  protected rate(): number {
    const [lr, { steps }] = [this.#lr, this.#clock];
    return typeof lr === "number" ? lr : checkNotNegative("step", `the schedule's lr at step ${steps}`, lr(steps));
  }

  /** @internal Checks the settings, which may have been assigned since the last time. */
  protected checkSettings(operation: string): void {
    if (typeof this.weightDecay !== "function") checkNotNegative(operation, "weightDecay", this.weightDecay);
  }

  /** @internal The same object for the same settings. */
  protected abstract formula(): Formula;

  /** @internal How to compute each of the formula's scalars. `step` counts the parameters' steps, from 1. */
  protected abstract scalars(step: () => number): (() => number)[];

  /** @internal The formula's `decay`. */
  protected decayScalar(weightDecay: number): number {
    return weightDecay;
  }

  /**
   * Moves each parameter that has a gradient. A layer, an array or a record is updated where it is, and so is a layer
   * whose tensors were given. Gives the target, which is how to get the new value of a lone tensor.
   */
  step(gradients: Tree): Target {
    const formula = guarded(this.#checkedFormula);
    guarded(this.#container);
    const given = gradientsIn("step", gradients);
    const { parameters, fields } = locate("step", this.target);
    this.#notePlaces(parameters);
    const matches = match(parameters, given, this.#history);
    checkClipped(given.values());
    if (matches.some(({ parameter: { live } }) => live && isTracked(Tensor.valueFor("step", live)))) {
      throw new Error("step: the layer is being differentiated, which would undo the step. Step after that call.");
    }
    finishUserWork();
    // A bad label is found only when a result is read, and would then spoil every later read of the weights.
    for (const { gradient } of matches) verify(Tensor.valueFor("step", gradient).checks);

    const advances = untaped(() =>
      this.#banks.arrange(matches, formula).map(([bank, own]) => scoped(() => this.#advance(formula, bank, own))),
    );
    const writes = this.#writesFor(advances, parameters, fields);
    checkWritable("step", writes);

    // Nothing has changed until here, so a step that fails or is interrupted leaves everything as it was.
    const outdated = advances.flatMap(({ bank, state }) => Object.keys(state).map((name) => bank.state[name]));
    const time = tick();
    uninterrupted(() => {
      write(writes);
      for (const { bank, state } of advances) {
        Object.assign(bank.state, state);
        countStep(bank);
      }
      countStep(this.#clock);
      for (const { parameter, start, gradient } of matches) {
        this.#noteReplaced(start, parameter, time);
        this.#noteReplaced(origins.get(gradient)?.tensor, parameter, time);
      }
      withStep.current?.();
    });
    for (const tensor of outdated) tensor.dispose();
    return this.target;
  }

  /** The counts of steps and the moments, to pass to `tensor.save` or `load`. Later steps leave them as they are. */
  state(): Record<string, Tensor> {
    unrepeatable("calls optimizer.state(). Call it outside the function");
    const [{ given, live: present = given }] = locate("state", this.target, true).parameters;
    const lr = this.#isAssigned ? this.rate() : undefined;
    return scoped(() => {
      const entries = [...this.#banks.all].flatMap((bank) => (bank.steps > 0 ? bank.entries() : []));
      return toRecord({ steps: this.#clock.steps, lr, entries }, this.formula(), present.device);
    });
  }

  /** Takes a record that `state` gave. One that does not fit changes nothing. */
  load(record: Readonly<Record<string, Tensor>>): this {
    unrepeatable("calls optimizer.load(). Call it outside the function");
    uninterrupted(this.prepareToLoad("load", record, ""));
    return this;
  }

  [inspect.custom](_depth: number, options: InspectOptions): string {
    return `${this.constructor.name} ${inspect({ ...this, lr: this.#lr, steps: this.#clock.steps }, options)}`;
  }

  /** @internal Does all of a load that can fail, and gives the rest. `prefix` goes before the names in errors. */
  prepareToLoad(operation: string, record: unknown, prefix: string): () => void {
    const { parameters } = locate(operation, this.target, true);
    const { steps, lr, entries } = fromRecord(operation, record, parameters, this.formula(), prefix);
    const banks = untaped(() => scoped(() => banksFor(entries)));
    return () => {
      this.#banks.replace(this.#banks.all, banks);
      this.#clock.steps = steps;
      if (lr !== undefined) this.lr = lr;
    };
  }

  /** @internal Where the target holds a parameter that was not given as part of a layer. */
  slotOf({ slot }: Parameter): Slot {
    return slot ?? new Slot(this, "target", "");
  }

  /** So that a compiled function takes each parameter from its place, whether or not it steps. */
  #notePlaces(parameters: readonly Parameter[]): void {
    for (const parameter of parameters) {
      if (parameter.isInLayer) continue;
      const slot = this.slotOf(parameter);
      if (!parameter.live) noteLooseHome(parameter.given, slot);
      listener.current?.notePlace(slot.holder, slot.key, false);
    }
  }

  #writesFor(advances: readonly Advance[], parameters: readonly Parameter[], fields: readonly Field[]): Write[] {
    const [inLayers, loose] = [new Map<Tensor, Tensor>(), new Map<Parameter, Tensor>()];
    for (const advance of advances) {
      advance.matches.forEach(({ parameter, start }, at) => {
        if (start === parameter.live) inLayers.set(start, advance.parameters[at]);
        else loose.set(parameter, advance.parameters[at]);
      });
    }
    const writes = replacing(fields, inLayers);
    for (const parameter of parameters) {
      const next = !parameter.isInLayer && (loose.get(parameter) ?? inLayers.get(parameter.live!));
      if (!next) continue;
      const slot = this.slotOf(parameter);
      if (slot.isWritable || !parameter.live) writes.push([slot, next]);
    }
    return writes;
  }

  #noteReplaced(old: Tensor | undefined, { name, live: present }: Parameter, time: number): void {
    if (old && old !== present) this.#history.replaced.set(old, { name, time });
  }

  #advance(formula: Formula, bank: Bank, matches: readonly Match[]): Advance {
    const { device, dtype } = bank;
    const scalar = (compute: () => number): Value => constant(device, stateDType(dtype), [], live(compute));
    const names = stateNames(formula, dtype);
    for (const name of names) listener.current?.notePlace(bank.state, name, true);
    // The values are taken before the graph opens, which would store a gradient that is an expression.
    const inputs = [
      ...this.#liveScalars(bank).map(scalar),
      ...names.map((name) => Tensor.valueFor("step", bank.state[name])),
    ];
    const scalarCount = inputs.length - names.length;
    const rule = guarded(this.#decayRule);
    const decays = new Map<number | undefined, Value>();
    for (const { parameter, start, gradient } of matches) {
      const own = rule && this.#decayOf(rule, parameter.name, start);
      if (!decays.has(own)) decays.set(own, scalar(this.#liveDecay(own)));
      inputs.push(Tensor.valueFor("step", start), moveTo(Tensor.valueFor("step", gradient), device), decays.get(own)!);
    }
    const outputs = planned(() => update(inputs, { formula, scalarCount }).map(request)).map(Tensor.of);
    const state = Object.fromEntries(names.map((name, at) => [name, outputs[matches.length + at]]));
    return { bank, matches, parameters: outputs, state };
  }

  // A compiled function keeps these closures, so they are made where they can capture no tensor.

  readonly #checkedFormula = (): Formula => {
    this.checkSettings("step");
    return this.formula();
  };

  readonly #container = (): Target | undefined => (this.target instanceof Tensor ? undefined : this.target);

  readonly #decayRule = (): Exclude<WeightDecay, number> | undefined =>
    typeof this.weightDecay === "function" ? this.weightDecay : undefined;

  #liveScalars(bank: Bank): (() => number)[] {
    return this.scalars(() => bank.steps + 1);
  }

  #liveDecay(own: number | undefined): () => number {
    return () => this.decayScalar(own ?? (this.weightDecay as number));
  }

  #decayOf(rule: Exclude<WeightDecay, number>, name: string, parameter: Tensor): number {
    if (!this.#decays.has(rule)) this.#decays.set(rule, new Map());
    const known = this.#decays.get(rule)!;
    if (!known.has(name))
      known.set(name, checkNotNegative("step", `the weightDecay of ${quote(name)}`, rule(name, parameter)));
    return known.get(name)!;
  }
}

adviseOn(Optimizer, OPTIMIZER_ADVICE);
