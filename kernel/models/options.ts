import { checkChoice, checkOptions } from "../base/validate.js";
import type { Device } from "../device/device.js";
import { resolveDevice } from "../device/metal.js";
import type { FloatDType } from "../graph/dtype.js";
import { WEIGHT_FORMATS, type WeightFormat } from "../nn/quantize.js";
import type { DeviceLike } from "../tensor/tensor.js";

export interface ModelOptions {
  /** `metal.device` by default. */
  readonly device?: DeviceLike;
  /** Of the parameters, and so of the activations. By default, the checkpoint's. */
  readonly dtype?: FloatDType;
  /** Quantises its matrices, as `nn.quantize` does. By default they stay floats. */
  readonly weights?: WeightFormat;
}

export const FLOATS = ["float32", "float16", "bfloat16"] as const;

/** The options of transformers' from_pretrained. */
const HABITS: Readonly<Record<string, string>> = {
  revision: 'Write "hf:owner/repo@revision"',
  subfolder: 'Write "hf:owner/repo/subfolder"',
  token: "Set HF_TOKEN",
  local_files_only: "Set HF_HUB_OFFLINE=1",
  load_in_8bit: 'Write { weights: "int8" }',
  load_in_4bit: 'Write { weights: "int4" }',
};

/** Gives the device. The caller checks the options that `others` names. */
export function checkModelOptions(operation: string, options: ModelOptions, others: readonly string[]): Device {
  const habit = Object.keys(HABITS).find((name) => Object.hasOwn(Object(options), name));
  if (habit) throw new TypeError(`${operation}: there is no option "${habit}". ${HABITS[habit]}.`);
  checkOptions(operation, options, ["device", "dtype", "weights", ...others]);
  if (/^int[48]$/.test(String(options.dtype))) {
    throw new TypeError(`${operation}: dtype must be a float. To quantise, write { weights: "${options.dtype}" }.`);
  }
  if (options.dtype !== undefined) checkChoice(operation, "dtype", options.dtype, FLOATS);
  if (options.weights !== undefined) checkChoice(operation, "weights", options.weights, WEIGHT_FORMATS);
  return resolveDevice(options.device);
}
