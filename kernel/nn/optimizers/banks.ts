// An optimizer's state. Parameters that have always stepped together share a bank: one count of steps, and one flat
// tensor for each moment. A step that takes only some of a bank's parameters splits it.

import { uninterrupted } from "../../base/interrupts.js";
import type { Device } from "../../device/device.js";
import { CLEAR, issue } from "../../graph/commands.js";
import type { DType } from "../../graph/dtype.js";
import { evaluate, writeInto } from "../../graph/evaluate.js";
import { contiguousStrides, sameShape, sizeOf, type Shape } from "../../graph/shape.js";
import { guarded, untraced } from "../../graph/tracing.js";
import { allocate, openGraph, scoped, type Value } from "../../graph/value.js";
import { astype } from "../../ops/elementwise/apply.js";
import { moveTo } from "../../ops/shapes/transfer.js";
import { listener } from "../../tensor/compile/listener.js";
import { Tensor } from "../../tensor/tensor.js";
import type { Formula } from "./formulas.js";
import type { Match } from "./matching.js";
import { MASTER, offsetsOf, stateDType, stateNames, stretchOf } from "./update.js";

/** What is known of one parameter. */
export interface Entry {
  readonly name: string;
  readonly shape: Shape;
  readonly device: Device;
  /** The parameter's own. */
  readonly dtype: DType;
  readonly steps: number;
  /** Anything that is missing is zeros. */
  readonly state: Readonly<Record<string, Value | undefined>>;
}

/** Keeps a flat tensor well within any device's largest buffer. */
const MAX_ELEMENTS = 2 ** 27;

export class Bank {
  steps: number;
  readonly device: Device;
  readonly dtype: DType;
  readonly members: readonly Pick<Entry, "name" | "shape">[];
  readonly state: Record<string, Tensor> = {};
  #isRetired = false;

  /** The entries have the same device, dtype and steps. */
  constructor(entries: readonly Entry[]) {
    [{ steps: this.steps, device: this.device, dtype: this.dtype }] = entries;
    this.members = entries.map(({ name, shape }) => ({ name, shape }));
    const [offsets, dtype] = [offsetsOf(entries), stateDType(this.dtype)];
    for (const name of new Set(entries.flatMap(({ state }) => Object.keys(state)))) {
      if (name === MASTER && dtype === this.dtype) continue;
      const flat = allocate(this.device, dtype, [offsets.at(-1)!]);
      if (flat.size > 0) issue(CLEAR, [evaluate(flat)]);
      entries.forEach(({ shape, state: { [name]: own } }, at) => {
        const window = { strides: contiguousStrides(shape), offset: offsets[at] };
        if (own) writeInto(flat, window, astype(moveTo(own, this.device), dtype));
      });
      this.state[name] = Tensor.of(flat);
    }
  }

  readonly isRetired = (): boolean => this.#isRetired;

  /** Its tensors are views, which belong to the current scope. */
  entries(): Entry[] {
    const { device, dtype, steps } = this;
    const offsets = offsetsOf(this.members);
    const flats = Object.entries(this.state).map(([name, flat]) => [name, Tensor.valueFor("state", flat)] as const);
    return this.members.map(({ name, shape }, at) => {
      const state = Object.fromEntries(flats.map(([key, flat]) => [key, stretchOf(flat, offsets[at], shape)]));
      return { name, shape, device, dtype, steps, state };
    });
  }

  retire(): void {
    this.#isRetired = true;
    for (const tensor of Object.values(this.state)) tensor.dispose();
  }
}

/** Call within a scope. */
export function banksFor(entries: readonly Entry[]): Bank[] {
  const groups: { readonly entries: Entry[]; size: number }[] = [];
  for (const entry of entries) {
    const { device, dtype, steps, shape } = entry;
    let group = groups.findLast(
      ({ entries: [first] }) => first.device === device && first.dtype === dtype && first.steps === steps,
    );
    if (!group || group.size + sizeOf(shape) > MAX_ELEMENTS) groups.push((group = { entries: [], size: 0 }));
    group.entries.push(entry);
    group.size += sizeOf(shape);
  }
  return groups.map((group) => new Bank(group.entries));
}

/** So that a compiled function's first step issues the same commands as every later one. */
function aside(work: () => void): void {
  untraced(() => listener.during(undefined, () => openGraph.during(undefined, () => scoped(work))));
}

export class Banks {
  #places = new Map<string, { readonly bank: Bank; readonly index: number }>();

  get all(): Set<Bank> {
    return new Set(Array.from(this.#places.values(), ({ bank }) => bank));
  }

  /** The banks that hold exactly these parameters, each with its own in order. No result depends on how they are cut. */
  arrange(matches: readonly Match[], formula: Formula): [Bank, Match[]][] {
    let [found, loose] = this.#find(matches, formula);
    if (loose.length > 0) {
      aside(() => this.#regroup(loose, formula));
      [found, loose] = this.#find(matches, formula);
    }
    for (const [bank] of found) guarded(bank.isRetired);
    return found;
  }

  /** Call inside `uninterrupted`. */
  replace(outdated: ReadonlySet<Bank>, banks: readonly Bank[]): void {
    for (const bank of outdated) {
      for (const { name } of bank.members) this.#places.delete(name);
      bank.retire();
    }
    for (const bank of banks) bank.members.forEach(({ name }, index) => this.#places.set(name, { bank, index }));
  }

  /** The banks that fit as they are, and the matches that are in none of those. */
  #find(matches: readonly Match[], formula: Formula): [[Bank, Match[]][], Match[]] {
    const [taken, loose] = [new Map<Bank, Match[]>(), [] as Match[]];
    for (const match of matches) {
      const { bank, index = 0 } = this.#places.get(match.parameter.name) ?? {};
      const { device, dtype, shape } = Tensor.valueFor("step", match.start);
      if (bank?.device !== device || bank.dtype !== dtype || !sameShape(bank.members[index].shape, shape))
        loose.push(match);
      else (taken.get(bank) ?? taken.set(bank, []).get(bank)!)[index] = match;
    }
    const found = [...taken].filter(([bank, own]) => {
      const present = own.filter(Boolean);
      const fits =
        present.length === bank.members.length && stateNames(formula, bank.dtype).every((name) => bank.state[name]);
      if (!fits) loose.push(...present);
      return fits;
    });
    return [found, loose];
  }

  #regroup(matches: readonly Match[], formula: Formula): void {
    const outdated = new Set(matches.flatMap(({ parameter }) => this.#places.get(parameter.name)?.bank ?? []));
    const rest = new Map([...outdated].flatMap((bank) => bank.entries()).map((entry) => [entry.name, entry]));
    const stepping = matches.map(({ parameter: { name }, start }): Entry => {
      const { device, dtype, shape } = Tensor.valueFor("step", start);
      const known = rest.get(name);
      rest.delete(name);
      // A layer of another size may have taken the name.
      const { steps = 0, state = {} } = known && sameShape(known.shape, shape) ? known : {};
      const zeros = Object.fromEntries(stateNames(formula, dtype).map((key) => [key, undefined]));
      return { name, shape, device, dtype, steps, state: { ...zeros, ...state } };
    });
    const banks = [...banksFor(stepping), ...banksFor([...rest.values()])];
    uninterrupted(() => this.replace(outdated, banks));
  }
}
