import { quote } from "../../base/validate.js";
import type { Generation } from "../../generate/generation.js";
import { generateWith } from "../../generate/generate.js";
import {
  checkGenerationOptions,
  type GenerationOptions,
  type ManyPrompts,
  type OnePrompt,
} from "../../generate/options.js";
import { byName, checkNames } from "../inputs.js";
import { Model, type Input } from "../model.js";
import type { State } from "../state.js";
import { Decoder, type ModelCall } from "./decoder.js";
import { rolesOf } from "./roles.js";
import { windowsOf } from "./window.js";

export interface GenerateOptions extends GenerationOptions<State> {
  /** How many tokens a sliding mask shows, each token's own included. By default, what the model or its config says. */
  readonly slidingWindow?: number;
  /** Inputs for you to fill, by name: a value, or a function that gives one for each call of the model. */
  readonly inputs?: Readonly<Record<string, Input | ((step: ModelCall) => Input) | undefined>>;
  /** The output that has the logits, or those that each have a part of the vocabulary, in order. */
  readonly logits?: string | readonly string[];
}

/** Continues a prompt with a language model. */
export function generate(model: Model, options: OnePrompt<GenerateOptions>): Promise<Generation>;
/** Continues each of several prompts. */
export function generate(model: Model, options: ManyPrompts<GenerateOptions>): Promise<Generation[]>;
export async function generate(model: Model, options: GenerateOptions): Promise<Generation | Generation[]> {
  if (!(model instanceof Model))
    throw new TypeError(`generate: expected a model from await coreml.load(), but got ${quote(model)}.`);
  const checked = checkGenerationOptions(options, ["slidingWindow", "inputs", "logits"]);
  const { slidingWindow, inputs = {}, logits, ...common } = checked;
  if (common.state !== undefined) model.checkState("generate", common.state);
  const named = byName("generate", model.description, inputs);
  checkNames("generate", model.description, named.keys());
  const given = new Map([...named].filter(([, input]) => input !== undefined));
  const roles = rolesOf(model, new Set(given.keys()), logits);
  const windows = await windowsOf(model, roles.masks, slidingWindow);
  return generateWith(new Decoder(model, roles, windows, given), common);
}
