// Watches which layers run inside which. One that is reached through a closure or a global is in no field, so it would
// be neither trained, saved nor switched by eval().

import { originalOf, standIn } from "../../base/strict.js";
import { DynamicVariable } from "../../base/dynamic-variable.js";
import { forgetRecentListings } from "../../tensor/parameters/listings.js";
import { noteCreated, Trainable } from "../../tensor/parameters/owners.js";
import { isRecord } from "../../tensor/tree.js";
import type { Module } from "./module.js";
import { forgetSearches, noteRun, search } from "./search.js";
import { listener } from "../../tensor/compile/listener.js";
import { inspector, type LayerCall } from "../../tensor/compile/inspection.js";

interface Call extends LayerCall {
  readonly layer: Module;
  /** The layer around this one whose eval() could not reach it. */
  readonly inferring: Module | undefined;
}

type Forward = (this: Module, ...inputs: unknown[]) => unknown;

const running = new DynamicVariable<Call | undefined>(undefined);
const watchers = new WeakSet<object>();
/** For each layer that has run others, whether it holds each of them. */
const holds = new WeakMap<Module, WeakMap<Trainable, boolean>>();
/** For each layer, those that it ran the last time and does not hold. */
const strays = new WeakMap<Trainable, Set<Module>>();

function isAmong(inputs: readonly unknown[], layer: Module): boolean {
  return inputs
    .flatMap((input) => (Array.isArray(input) || isRecord(input) ? Object.values(input) : [input]))
    .some((input) => input instanceof Trainable && search(input).layers.has(layer));
}

function isStray(layer: Module, caller: Call): boolean {
  let known = holds.get(caller.layer);
  if (!known) holds.set(caller.layer, (known = new WeakMap()));
  if (!known.has(layer)) {
    // It may have been put in a private field since the last search.
    if (!search(caller.layer).layers.has(layer)) forgetSearches();
    for (const held of search(caller.layer).layers) known.set(held, true);
    if (!known.has(layer)) known.set(layer, false);
  }
  return !known.get(layer) && !isAmong(caller.inputs, layer);
}

function watching(forward: Forward): Forward {
  function watchedForward(this: Module, ...inputs: unknown[]): unknown {
    const caller = running.current;
    if (!(this instanceof Trainable) || caller?.layer === this) return forward.apply(this, inputs);
    listener.current?.noteLayer(this);
    let inferring = caller?.inferring;
    if (!caller) forgetRecentListings();
    else if (isStray(this, caller)) {
      strays.set(caller.layer, (strays.get(caller.layer) ?? new Set<Module>()).add(this));
      if (!caller.layer.training) inferring ??= caller.layer;
    }
    noteRun(this);
    strays.delete(this);
    const call = { layer: this, inputs, inferring };
    const output = running.during(call, () => forward.apply(this, inputs));
    const inspecting = inspector.current;
    return inspecting ? inspecting.visit(call, "output", output) : output;
  }
  return Object.defineProperties(standIn(watchedForward, originalOf(forward)), {
    name: { value: forward.name },
    length: { value: forward.length },
  });
}

/** Watches a `forward` that is this object's own: a prototype's method, or a layer's field. */
export function watchForward(holder: object): void {
  const forward: unknown = Object.getOwnPropertyDescriptor(holder, "forward")?.value;
  if (typeof forward !== "function" || watchers.has(forward)) return;
  const watcher = watching(forward as Forward);
  watchers.add(watcher);
  Reflect.set(holder, "forward", watcher);
}

/** A layer whose making and running are noticed. */
export abstract class Watched extends Trainable {
  constructor() {
    super();
    for (let link = new.target.prototype; link !== Watched.prototype; link = Object.getPrototypeOf(link)) {
      watchForward(link);
    }
    noteCreated(this);
    forgetSearches();
    forgetRecentListings();
  }
}

/** The innermost call that is running. */
export function currentCall(): LayerCall | undefined {
  return running.current;
}

/** Runs work whose layers do not count as part of those that are running. */
export function outsideLayers<Result>(work: () => Result): Result {
  return running.during(undefined, work);
}

export function straysOf(layer: Trainable): Iterable<Module> {
  return strays.get(layer) ?? [];
}

export const HOLD_IT =
  "Keep it in a field of a class that extends nn.Module, or pass it to Sequential itself. To keep it from " +
  "training, freeze() it.";

/** For a layer that is about to act as it does in training. */
export function checkTraining(layer: Module): void {
  const inferring = running.current?.inferring;
  if (!inferring) return;
  throw new Error(
    `${inferring.constructor.name} runs a ${layer.constructor.name} that is in none of its fields, so eval() did ` +
      `not reach it. ${HOLD_IT}`,
  );
}
