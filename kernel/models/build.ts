// Builds the model that a config describes, with blank weights.

import type { Json } from "../base/json.js";
import { isKeyed } from "../base/validate.js";
import type { Device } from "../device/device.js";
import { blankOn } from "../nn/layers/initial.js";
import type { Architecture } from "./architecture.js";
import { ARCHITECTURES } from "./architectures.js";
import { Config, isString } from "./config.js";
import { INERT_FIELDS } from "./inert-fields.js";
import type { PretrainedModel } from "./pretrained-model.js";

export interface Blank {
  readonly model: PretrainedModel;
  readonly architecture: Architecture;
  /** Whether the config gives two fields one tensor. */
  readonly hasTies: boolean;
}

/** Options of every architecture in transformers, which we have only as they usually are. */
const OFF = ["is_encoder_decoder", "add_cross_attention", "tie_encoder_decoder"];

function frozen<T>(value: T): T {
  if (typeof value === "object" && value !== null) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

/** The `model_type`, which a config from before that field leaves to its class. */
export function architectureOf(config: Config, className: string | undefined): Architecture {
  const types = Object.keys(ARCHITECTURES);
  const implied = types.find((type) => Object.hasOwn(ARCHITECTURES[type].classes, className ?? ""));
  const type = config.read("model_type", `one of ${types.join(", ")}`, isString, implied);
  if (types.includes(type)) return ARCHITECTURES[type];
  const named = className ? `${type} (${className})` : type;
  throw config.fault("model_type", `is ${named}, an unknown architecture. These are known: ${types.join(", ")}`);
}

function refuseQuantized(config: Config): void {
  for (const name of ["quantization_config", "quantization"]) {
    const found = config.read(name, "an object", isKeyed, null);
    if (!found) continue;
    throw config.fault(
      name,
      `says that the checkpoint is quantised${found.quant_method ? ` by ${found.quant_method}` : ""}, which is not ` +
        'read. Load the original model with { weights: "int4" } or { weights: "int8" }',
    );
  }
}

/** `context` starts each error, and `remedy` says how to go on without a field. */
export function buildBlank(fields: Json, device: Device, context: string, remedy?: (field: string) => string): Blank {
  const config = new Config(frozen(structuredClone(fields)), context);
  const [className] = config.list("architectures", "names", isString, []);
  const architecture = architectureOf(config, className);
  const names = Object.keys(architecture.classes);
  if (className !== undefined && !names.includes(className)) {
    throw config.fault(
      "architectures",
      `names ${className}, an unknown architecture. These are known: ${names.join(", ")}`,
    );
  }
  refuseQuantized(config);
  for (const name of OFF) config.choice(name, [false], false);
  // Each of its keys would be an error.
  config.section("pruned_heads");
  config.ignore(...INERT_FIELDS, "dtype", "torch_dtype");
  const model = blankOn.during(device, () => new architecture.classes[className ?? names[0]](config));
  config.refuseUnread(remedy);
  const tensors = Object.values(model.state());
  return { model: model.eval(), architecture, hasTies: new Set(tensors).size < tensors.length };
}
