// PEFT's adapter_config.json.

import type { Json } from "../../base/json.js";
import { checkNumber, isKeyed, quote } from "../../base/validate.js";
import type { Folder } from "../../io/folder.js";
import type { Adapter } from "./adapter.js";
import { checkDropout, type Adapted } from "./lora.js";

export type Settings = Pick<Adapter, "alpha" | "dropout">;

export interface LoraConfig {
  settingsFor(path: string, rank: number, isImplied: boolean): Settings;
  /** Whether PEFT trained a copy of this tensor, which is then tied to no other. */
  isCopied(name: string): boolean;
}

/** Those that are read, those that the tensors' names and shapes repeat, and those that only describe a run. */
const KNOWN_FIELDS = new Set(
  `peft_type lora_alpha alpha_pattern use_rslora lora_dropout init_lora_weights
  r rank_pattern target_modules exclude_modules layers_to_transform layers_pattern modules_to_save bias fan_in_fan_out
  ensure_weight_tying auto_mapping base_model_name_or_path revision task_type inference_mode peft_version runtime_config
  megatron_core qalora_group_size eva_config merge_weights`.split(/\s+/),
);

/** The others, such as PiSSA, also change the model's own weights. */
const PLAIN_STARTS: readonly unknown[] = [undefined, true, false, "gaussian", "eva", "orthogonal"];

const isSet = (value: unknown): boolean =>
  typeof value === "object" ? Object.keys(value ?? {}).length > 0 : Boolean(value);

/** `isImplied` marks a layer that PEFT adapts without being told to. */
export function configOf(targets: readonly (Adapted & { readonly isImplied: boolean })[]): Json {
  const [{ adapter: usual }] = targets;
  const exceptions = (setting: "rank" | "alpha"): Json =>
    Object.fromEntries(
      targets.flatMap(({ path, adapter }) =>
        adapter[setting] === usual[setting] ? [] : [[`^${path}`, adapter[setting]]],
      ),
    );
  const paths = targets.flatMap(({ path, isImplied }) => (isImplied ? [] : path));
  return {
    peft_type: "LORA",
    // The version whose meaning the files have.
    peft_version: "0.22.0",
    r: usual.rank,
    lora_alpha: usual.alpha,
    lora_dropout: usual.dropout,
    rank_pattern: exceptions("rank"),
    alpha_pattern: exceptions("alpha"),
    // An expression matches whole paths, where a list would also match the ends of others.
    target_modules: paths.map((path) => path.replaceAll(/\W/g, "\\$&")).join("|"),
    fan_in_fan_out: targets.some(({ isTransposed }) => isTransposed),
  };
}

export function readConfig(folder: Folder, config: Json): LoraConfig {
  const unsupported = (field: string): Error =>
    folder.fault(`adapter_config.json has ${field}: ${quote(config[field])}, but only plain LoRA is supported`);
  if (config.peft_type !== "LORA") throw unsupported("peft_type");
  if (!PLAIN_STARTS.includes(config.init_lora_weights)) throw unsupported("init_lora_weights");
  for (const [field, value] of Object.entries(config))
    if (!KNOWN_FIELDS.has(field) && isSet(value)) throw unsupported(field);
  const where = `Cannot load ${folder.location}`;
  const dropout = checkDropout(where, "lora_dropout", config.lora_dropout ?? 0);
  const exceptions = Object.entries(isKeyed(config.alpha_pattern) ? config.alpha_pattern : {});
  // Before 0.22, PEFT applied the adapter of an attention layer's output projection twice.
  const isOld =
    config.peft_version === undefined || /^0\.(1?\d|20|21(?!\.[1-9]\d*\.dev))\./.test(String(config.peft_version));
  const copied = [config.modules_to_save ?? []].flat();
  const settingsFor: LoraConfig["settingsFor"] = (path, rank, isImplied) => {
    const [, given = config.lora_alpha ?? 8] =
      exceptions.find(([key]) => new RegExp(`(^|\\.)(${key})$`).test(path)) ?? [];
    // Rank-stabilised LoRA divides by the square root of the rank.
    const factor = (config.use_rslora ? Math.sqrt(rank) : 1) * (isImplied && isOld ? 2 : 1);
    return { alpha: checkNumber(where, "lora_alpha", given) * factor, dropout };
  };
  return { settingsFor, isCopied: (name) => copied.some((path) => `.${name}`.includes(`.${path}.`)) };
}
