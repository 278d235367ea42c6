// Reads and edits what layers give, while a function runs.

import { types } from "node:util";
import { originalOf } from "../../base/strict.js";
import { checkOptions, isKeyed, quote } from "../../base/validate.js";
import { openGraph } from "../../graph/value.js";
import { inspector, type Inspector, type LayerCall, type Site } from "../../tensor/compile/inspection.js";
import type { Trainable } from "../../tensor/parameters/owners.js";
import type { Tensor } from "../../tensor/tensor.js";
import { addEntry, evaluateAll } from "../../tensor/tree.js";
import { outsideLayers } from "../layers/calls.js";
import { layerPaths, Module } from "../layers/module.js";
import { chooseLayers, type LayerPattern } from "../layers/patterns.js";
import { conform, snapshot } from "./outputs.js";

export interface EditContext {
  /** The dotted path of what is being edited. */
  readonly path: string;
  /** How many times it has run before. In generation, 0 is the prompt. */
  readonly call: number;
  /** The arguments of the layer's `forward`. */
  readonly inputs: readonly Tensor[];
}

/** A method's type, so that an edit may declare that its layer gives an array or a record. */
export type Edit<Output = Tensor> = { edit(output: Output, context: EditContext): Output }["edit"];

export interface InspectOptions<Output = Tensor> {
  /** What to keep: everything by default. */
  readonly keep?: LayerPattern;
  /** By path, a function that gives what the model goes on with in place of that layer's output. */
  readonly edit?: Readonly<Record<string, Edit<Output>>>;
}

export interface Inspection<Result, Output = Tensor> {
  /** What the function returned. */
  readonly result: Result;
  /** By dotted path, each layer's last output, after any edit. */
  readonly activations: Record<string, Output>;
  /** By dotted path, all of a layer's outputs in order, for one that ran more than once. */
  readonly history: Record<string, Output[]>;
}

/** An entry of `keep` or `edit`, with the paths that it names. */
interface Request {
  readonly pattern: LayerPattern;
  readonly paths: ReadonlySet<string>;
  readonly edit?: Edit<unknown>;
}

const patternOf = (path: string): string => (path ? `${path}.pattern` : "pattern");

class Inspecting implements Inspector {
  readonly #outer = inspector.current;
  readonly #graph = openGraph.current;
  readonly #layers: ReadonlyMap<Trainable, string>;
  readonly #keepsAll: boolean;
  readonly #requests: readonly Request[];
  readonly #calls = new Map<string, number>();
  readonly #history = new Map<string, unknown[]>();
  /** The layers that an edit runs are no part of the model's own work. */
  #isEditing = false;

  constructor(model: Module, { keep, edit = {} }: InspectOptions<unknown>) {
    this.#layers = layerPaths(model);
    const layers = [...this.#layers.values()];
    // Only running a layer tells whether it has a pattern.
    const sites = [...layers.slice(1), ...layers.map(patternOf)];
    const requestFor = (pattern: LayerPattern): Request => ({
      pattern,
      paths: new Set(chooseLayers("inspect", sites, pattern)),
    });
    this.#keepsAll = keep === undefined;
    this.#requests = [
      ...(keep === undefined ? [] : [keep].flat().map(requestFor)),
      ...Object.entries(edit).map(([key, change]) => ({ ...requestFor(key), edit: change })),
    ];
  }

  interestIn(layer: Trainable, site: Site): "keep" | "edit" | undefined {
    const [path, outer] = [this.#pathOf(layer, site), this.#outer?.interestIn(layer, site)];
    if (!path) return outer;
    if (this.#editsOf(path).length > 0) return "edit";
    return outer ?? (this.#keeps(path) ? "keep" : undefined);
  }

  visit(layerCall: LayerCall, site: Site, value: unknown): unknown {
    const path = this.#pathOf(layerCall.layer, site);
    if (path) {
      const call = this.#calls.get(path) ?? 0;
      this.#calls.set(path, call + 1);
      const inputs = layerCall.inputs as readonly Tensor[];
      for (const edit of this.#editsOf(path)) value = this.#apply(edit, value, { path, call, inputs });
      if (this.#keeps(path)) this.#keep(path, value);
    }
    return this.#outer ? this.#outer.visit(layerCall, site, value) : value;
  }

  finish<Result>(result: Result): Inspection<Result, unknown> {
    for (const { pattern, paths, edit } of this.#requests) {
      if ([...paths].some((path) => this.#calls.has(path))) continue;
      const reason = [...paths].every((path) => /(^|\.)pattern$/.test(path))
        ? "names no layer that called nn.attention"
        : "names no layer whose forward ran";
      const hint = pattern === "pattern" ? ' For every layer that does, write "*.pattern".' : "";
      throw new RangeError(
        `inspect: ${quote(pattern)} ${reason}, so there was nothing to ${edit ? "edit" : "keep"}.${hint}`,
      );
    }
    const [activations, history] = [{}, {}];
    for (const [path, outputs] of this.#history) {
      addEntry(activations, path, outputs.at(-1));
      addEntry(history, path, outputs);
    }
    return { result, activations, history };
  }

  /** The model's own output has no path: it is the function's to return. */
  #pathOf(layer: Trainable, site: Site): string | undefined {
    const path = this.#isEditing ? undefined : this.#layers.get(layer);
    return path !== undefined && site === "pattern" ? patternOf(path) : path;
  }

  #keeps(path: string): boolean {
    return this.#keepsAll || this.#requests.some(({ paths, edit }) => !edit && paths.has(path));
  }

  #editsOf(path: string): Edit<unknown>[] {
    return this.#requests.flatMap(({ paths, edit }) => (edit && paths.has(path) ? [edit] : []));
  }

  #apply(edit: Edit<unknown>, output: unknown, context: EditContext): unknown {
    // The library's own functions, such as nn.relu, refuse a second argument.
    const args = (originalOf(edit) === edit ? [output, context] : [output]) as [unknown, EditContext];
    const original = snapshot(output);
    this.#isEditing = true;
    try {
      return conform(
        context.path,
        outsideLayers(() => edit(...args)),
        original,
      );
    } finally {
      this.#isEditing = false;
    }
  }

  #keep(path: string, output: unknown): void {
    const kept = snapshot(output);
    // A gradient's plan stores only what is asked for, and the rest would be computed again.
    if (openGraph.current && openGraph.current !== this.#graph) evaluateAll(kept);
    if (!this.#history.get(path)?.push(kept)) this.#history.set(path, [kept]);
  }
}

function checkEdits(edit: unknown): void {
  const example = '{ "blocks.0": (t) => t.mul(0) }';
  if (!isKeyed(edit)) throw new TypeError(`inspect: edit must be a record such as ${example}, but is ${quote(edit)}.`);
  for (const [path, change] of Object.entries(edit)) {
    if (typeof change === "function") continue;
    throw new TypeError(
      `inspect: the edit of ${quote(path)} must be a function, as in ${example}. To put a tensor there, write () => t.`,
    );
  }
}

/**
 * Calls `run`, and gives its result with the output of each of the model's layers, by dotted path. A layer that calls
 * `nn.attention` adds its weights, as `<path>.pattern`. If `run` is async, await this.
 */
export function inspect<Result, Output = Tensor>(
  model: Module,
  run: () => Result,
  options: InspectOptions<Output> = {},
): Result extends Promise<infer Awaited> ? Promise<Inspection<Awaited, Output>> : Inspection<Result, Output> {
  if (!(model instanceof Module)) throw new TypeError(`inspect: expected an nn.Module, but got ${quote(model)}.`);
  if (typeof run !== "function")
    throw new TypeError(`inspect: expected a function, such as () => model.forward(x), but got ${quote(run)}.`);
  checkOptions("inspect", options, ["keep", "edit"]);
  if (options.edit !== undefined) checkEdits(options.edit);
  const inspecting = new Inspecting(model, options as InspectOptions<unknown>);
  const result = inspector.during(inspecting, run);
  const finish = (value: unknown): unknown => inspecting.finish(value);
  return (types.isPromise(result) ? result.then(finish) : finish(result)) as never;
}
