// Reads the files that sentence-transformers saves beside an encoder.

import { isKeyed, quote } from "../../base/validate.js";
import type { Device } from "../../device/device.js";
import type { Folder } from "../../io/folder.js";
import { load } from "../../io/load.js";
import { activations } from "../../nn/activations.js";
import { blankOn } from "../../nn/layers/initial.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { ActivationFunction } from "../activations.js";
import { Config, isString } from "../config.js";
import { POOLING_MODES, type PoolingMode } from "./pooling.js";
import { Dense, SentenceHead, unitLength } from "./sentence-head.js";

/** What happens to a text before the encoder. */
export interface TextSettings {
  readonly maxLength?: number;
  readonly lowersCase: boolean;
  readonly prompts: Readonly<Record<string, string>>;
  readonly usualPrompt: string;
}

export const PLAIN_TEXT: TextSettings = { lowersCase: false, prompts: {}, usualPrompt: "" };

/** Before version 6, a flag for each of `POOLING_MODES`. */
const POOLING_FLAGS = [
  "cls_token",
  "max_tokens",
  "mean_tokens",
  "mean_sqrt_len_tokens",
  "weightedmean_tokens",
  "lasttoken",
];

const { gelu, relu, sigmoid, silu, tanh } = activations;
/** By PyTorch's classes. */
const ACTIVATIONS: Record<string, ActivationFunction> = {
  Identity: (x) => x,
  Tanh: tanh,
  ReLU: relu,
  GELU: gelu,
  SiLU: silu,
  Sigmoid: sigmoid,
};

/** Gives `read` the fields of a file, of which a missing one has none, and refuses any that it leaves unread. */
async function withFile<Result>(folder: Folder, name: string, read: (config: Config) => Result): Promise<Result> {
  const config = new Config((await folder.readJson(name)) ?? {}, `Cannot load ${folder.location}/${name}`);
  const result = read(config);
  config.refuseUnread();
  return result;
}

function readPooling(config: Config, head: SentenceHead, features: number): void {
  if (Object.keys(config.fields).length === 0) throw config.fault("pooling_mode", "is missing");
  for (const name of ["embedding_dimension", "word_embedding_dimension"]) config.choice(name, [features], features);
  const flagged = POOLING_MODES.filter((_, at) => config.flag(`pooling_mode_${POOLING_FLAGS[at]}`, false));
  const isModes = (value: unknown): value is PoolingMode | PoolingMode[] =>
    [value].flat().every((mode) => POOLING_MODES.includes(mode as PoolingMode));
  const modes = [config.read("pooling_mode", `one or more of ${POOLING_MODES.join(", ")}`, isModes, flagged)].flat();
  if (modes.length > 0) head.modes = modes;
  head.includesPrompt = config.flag("include_prompt", true);
}

function readRouting(config: Config): void {
  for (const name of ["module_input_name", "module_output_name"])
    config.choice(name, ["sentence_embedding"], "sentence_embedding");
}

async function readDense(folder: Folder, path: string, inputs: number, device: Device): Promise<Dense> {
  const file = `${path}/model.safetensors`;
  const dense = await withFile(folder, `${path}/config.json`, (config) => {
    readRouting(config);
    config.choice("use_residual", [false], false);
    config.choice("in_features", [inputs]);
    const named = config.read("activation_function", "the name of a class", isString, "Tanh");
    const name = named.replace(/^torch\..*\./, "");
    if (!Object.hasOwn(ACTIVATIONS, name))
      throw config.fault(
        "activation_function",
        `is ${named}, but must be one of PyTorch's ${Object.keys(ACTIVATIONS).join(", ")}`,
      );
    const [outputs, bias] = [config.size("out_features"), config.flag("bias", true)];
    return blankOn.during(device, () => new Dense(inputs, outputs, bias, ACTIVATIONS[name], file));
  });
  const found = await folder.find(file);
  if (!found)
    throw folder.fault(
      `it has no ${file}. If it has a pytorch_model.bin there, save the model again with sentence-transformers`,
    );
  const tensors = (await load(`${folder.location}/${file}`, { device })) as Record<string, Tensor>;
  try {
    return dense.load(tensors);
  } catch (error) {
    throw folder.fault(`${file}: ${(error as Error).message.replace(/^load: |\.$/g, "")}`);
  }
}

async function readHead(folder: Folder, modules: unknown, features: number, device: Device): Promise<SentenceHead> {
  const isModule = (each: unknown): each is { type: string; path: string } =>
    isKeyed(each) && isString(each.type) && isString(each.path) && /^(\w[\w.-]*)?$/.test(each.path);
  if (!Array.isArray(modules) || !modules.every(isModule))
    throw folder.fault("modules.json must list modules, each with a type, and the name of a folder as its path");
  const kinds = modules.map(({ type }) => type.replace(/^sentence_transformers\..*\./, ""));
  const odd = kinds.findIndex(
    (kind, at) => ![["Transformer"], ["Pooling"], ["Dense", "Normalize"]][Math.min(at, 2)].includes(kind),
  );
  if (odd >= 0 || kinds.length < 2) {
    const found = odd >= 0 ? `has ${modules[odd].type} as module ${odd}` : "has no Pooling";
    throw folder.fault(
      `modules.json ${found}, but must have a Transformer, a Pooling, and then only Dense and Normalize`,
    );
  }
  const head = new SentenceHead();
  await withFile(folder, `${modules[1].path}/config.json`, (config) => readPooling(config, head, features));
  for (const [at, { path }] of modules.entries()) {
    if (kinds[at] === "Dense") head.steps.push(await readDense(folder, path, head.widthFrom(features), device));
    if (kinds[at] !== "Normalize") continue;
    if (path) await withFile(folder, `${path}/config.json`, readRouting);
    if (at < modules.length - 1) head.steps.push(unitLength);
    else head.normalizes = true;
  }
  return head;
}

/** Undefined if the folder lists no modules. `features` is the width of the encoder. */
export async function readSentenceFiles(
  folder: Folder,
  features: number,
  device: Device,
): Promise<{ head: SentenceHead; settings: TextSettings } | undefined> {
  const modules = await folder.readJson<unknown>("modules.json");
  // A cross-encoder lists only its Transformer.
  if (!modules || (Array.isArray(modules) && modules.length === 1 && String(modules[0]?.type).endsWith(".Transformer")))
    return undefined;
  const head = await readHead(folder, modules, features, device);
  const reading = await withFile(folder, "sentence_bert_config.json", (config) => {
    config.choice("transformer_task", ["feature-extraction"], "feature-extraction");
    config.choice("module_output_name", ["token_embeddings"], "token_embeddings");
    // For text, these two only say how it runs.
    config.ignore("modality_config", "unpad_inputs");
    return {
      maxLength: config.size("max_seq_length", null) ?? undefined,
      lowersCase: config.flag("do_lower_case", false),
    };
  });
  const prompting = await withFile(folder, "config_sentence_transformers.json", (config) => {
    config.ignore("__version__", "similarity_fn_name", "requirements");
    config.choice("model_type", ["SentenceTransformer"], "SentenceTransformer");
    head.truncation = config.size("truncate_dim", null) ?? undefined;
    const isPrompts = (value: unknown): value is Record<string, string> =>
      isKeyed(value) && Object.values(value).every(isString);
    const prompts = config.read("prompts", "an object of strings", isPrompts, {} as Record<string, string>);
    const name = config.read("default_prompt_name", "a string", isString, null);
    if (name !== null && !Object.hasOwn(prompts, name))
      throw config.fault("default_prompt_name", `is ${quote(name)}, which is not among its prompts`);
    return { prompts, usualPrompt: name === null ? "" : prompts[name] };
  });
  return { head, settings: { ...reading, ...prompting } };
}
