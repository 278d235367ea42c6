// Adds low-rank adapters to a model, merges them into its weights, and takes them out.

import { uninterrupted } from "../../base/interrupts.js";
import { checkInteger, checkNumber, checkOptions, quote } from "../../base/validate.js";
import { unrepeatable } from "../../graph/tracing.js";
import { zeros } from "../../tensor/create.js";
import { isFrozen, setFrozen } from "../../tensor/parameters/frozen.js";
import { FIELDS, write, type Field } from "../../tensor/parameters/owners.js";
import { checkWritable } from "../../tensor/parameters/slot.js";
import type { Tensor } from "../../tensor/tensor.js";
import { uniform } from "../layers/initial.js";
import { ALL_FIELDS, type Module } from "../layers/module.js";
import { layersAtAnyDepth, type LayerPattern } from "../layers/patterns.js";
import { adapterOf, LoraMatrix, setAdapter, type Adapter } from "./adapter.js";
import { targetsIn, type Target } from "./targets.js";

export interface LoraOptions {
  /** The inner length of each adapter's two matrices: 8 by default. */
  readonly rank?: number;
  /** An adapter's output is multiplied by alpha / rank. By default, it equals the rank. */
  readonly alpha?: number;
  /** The probability of dropping an element of an adapter's input, while the model is training. 0 by default. */
  readonly dropout?: number;
  /** Such as `["q_proj", "v_proj"]`. By default, every linear layer but `lm_head`. */
  readonly targets?: LayerPattern;
}

export type Adapted = Target & { readonly adapter: Adapter };

/** For each model, the parameters that its adapters took out of training. */
const frozenForAdapters = new WeakMap<Module, readonly Field[]>();

const withAdapters = (targets: readonly Target[]): Adapted[] =>
  targets.flatMap((target) => {
    const adapter = adapterOf(target.layer);
    return adapter ? [{ ...target, adapter }] : [];
  });

export function adaptedIn(operation: string, model: Module): Adapted[] {
  const found = withAdapters(targetsIn(operation, model));
  if (found.length > 0) return found;
  throw new Error(`${operation}: the model has no adapters. Add them with nn.lora or nn.loadLora.`);
}

export function checkDropout(operation: string, name: string, value: unknown): number {
  return checkNumber(operation, name, value, "from 0 to below 1", (x) => x >= 0 && x < 1);
}

/** Gives each layer its new adapter, or none. A model's first adapters freeze the rest of it. */
export function setAdapters(operation: string, model: Module, changes: ReadonlyMap<Module, Adapter | undefined>): void {
  unrepeatable(`calls ${operation}(). Call it outside the function`);
  const fields = model[ALL_FIELDS](operation);
  const isFirst = !fields.some(({ layer }) => layer instanceof LoraMatrix);
  const trained = fields.filter((field) => field.isParameter && !isFrozen(field));
  uninterrupted(() => {
    if (isFirst) {
      model.freeze();
      frozenForAdapters.set(model, trained);
    }
    for (const [layer, adapter] of changes) setAdapter(layer, adapter);
    // The search tells the new parameters where they are.
    model[FIELDS]();
  });
}

function chosenAmong(all: readonly Target[], pattern: LayerPattern | undefined): Target[] {
  if (all.length === 0) throw new RangeError("lora: the model has no linear layers, such as nn.Linear.");
  if (pattern === undefined || pattern === "all-linear") return all.filter(({ path }) => path !== "lm_head");
  const paths = new Set(
    layersAtAnyDepth(
      "lora",
      "linear layers",
      all.map(({ path }) => path),
      pattern,
    ),
  );
  return all.filter(({ path }) => paths.has(path));
}

/**
 * Freezes a model, and adds a trainable float32 adapter to each of its linear layers, or to the `targets`. The model
 * changes in place, and its results stay the same until it is trained.
 */
export function lora<Model extends Module>(model: Model, options: LoraOptions = {}): Model {
  const all = targetsIn("lora", model);
  checkOptions("lora", options, ["rank", "alpha", "dropout", "targets"]);
  const rank = checkInteger("lora", "rank", options.rank ?? 8, 1, 2 ** 16);
  const alpha = checkNumber("lora", "alpha", options.alpha ?? rank, "positive", (x) => x > 0);
  const dropout = checkDropout("lora", "dropout", options.dropout ?? 0);
  const targets = chosenAmong(all, options.targets);
  const [taken] = withAdapters(targets);
  if (taken) {
    throw new Error(
      `lora: ${quote(taken.path)} has an adapter already. To start again, call nn.removeLora(model) first; to keep ` +
        "what it has learnt, nn.mergeLora(model).",
    );
  }
  const adapterFor = ({ inputs, outputs, device }: Target): Adapter => ({
    a: new LoraMatrix(uniform([rank, inputs], inputs ** -0.5, { device })),
    b: new LoraMatrix(zeros([outputs, rank], { device }).evaluate()),
    rank,
    alpha,
    dropout,
  });
  setAdapters("lora", model, new Map(targets.map((target) => [target.layer, adapterFor(target)])));
  return model;
}

/** Call inside `uninterrupted`, once the adapters are gone. */
function unfreezeRest(model: Module): void {
  setFrozen(frozenForAdapters.get(model) ?? [], false);
  frozenForAdapters.delete(model);
}

/** Takes a model's adapters out, and lets what they froze train again. */
export function removeLora<Model extends Module>(model: Model): Model {
  const changes = new Map(withAdapters(targetsIn("removeLora", model)).map(({ layer }) => [layer, undefined]));
  if (changes.size === 0) return model;
  uninterrupted(() => {
    setAdapters("removeLora", model, changes);
    unfreezeRest(model);
  });
  return model;
}

function mergedWeight(weight: Tensor, { adapter: { a, b, alpha, rank }, isTransposed }: Adapted): Tensor {
  using change = b.weight
    .astype("float32")
    .mul(alpha / rank)
    .matmul(a.weight);
  using rows = isTransposed ? weight.transpose() : weight.detach();
  using total = rows.add(change);
  const merged = total.astype(weight.dtype).evaluate();
  // It stays [outputs, inputs] in memory, which decoding reads fastest.
  return isTransposed ? merged.transpose() : merged;
}

/** Adds each adapter into its layer's weight, and removes it. The model then runs as fast as it did before. */
export function mergeLora<Model extends Module>(model: Model): Model {
  unrepeatable("calls mergeLora(). Call it outside the function");
  const targets = adaptedIn("mergeLora", model);
  const fields = model[ALL_FIELDS]("mergeLora");
  const slots = targets.map(({ layer, path, field }) => {
    const slot = fields.find(({ holder, key }) => holder === layer && key === field);
    if (slot) return slot;
    throw new TypeError(
      `mergeLora: ${quote(path)} is quantised, and would round its adapter away. Keep the adapters, or save them with ` +
        "nn.saveLora, and load them into the model's float weights to merge.",
    );
  });
  checkWritable(
    "mergeLora",
    slots.map((slot) => [slot, slot.tensor]),
  );
  // A layer at a time needs no second copy of the model, and leaves the same function wherever it is interrupted.
  targets.forEach((target, at) => {
    const merged = mergedWeight(slots[at].tensor, target);
    uninterrupted(() => {
      write([[slots[at], merged]]);
      setAdapter(target.layer, undefined);
      if (at === targets.length - 1) unfreezeRest(model);
    });
  });
  return model;
}
