// Builds the model that a config describes, with blank weights.

import type { Json } from "../base/json.js";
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
}

export function buildBlank(fields: Json, context: string, device: Device): Blank {
  const config = new Config(fields, context);
  const architecture = ARCHITECTURES[config.choice("model_type", Object.keys(ARCHITECTURES))];
  const names = Object.keys(architecture.classes);
  const [name = names[0]] = config.list("architectures", "names", isString, []);
  if (!names.includes(name)) throw config.fault("architectures", `names ${name}, but must name ${names.join(" or ")}`);
  config.ignore(...INERT_FIELDS, "dtype", "torch_dtype");
  const model = blankOn.during(device, () => new architecture.classes[name](config));
  config.refuseUnread();
  return { model: model.eval(), architecture };
}
