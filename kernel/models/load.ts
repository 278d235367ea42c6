import { checkOptions } from "../base/validate.js";
import { resolveDevice } from "../device/metal.js";
import { tokenizerIn } from "../generate/tokenizer.js";
import type { FloatDType } from "../graph/dtype.js";
import { load as loadTensors } from "../io/load.js";
import type { Location } from "../io/location.js";
import { plainName } from "../nn/habits.js";
import type { DeviceLike } from "../tensor/tensor.js";
import { buildBlank } from "./build.js";
import { Folder } from "../io/folder.js";
import type { PretrainedModel } from "./pretrained-model.js";

export interface ModelOptions {
  /** `metal.device` by default. */
  readonly device?: DeviceLike;
  /** Of the parameters. By default, the file's. */
  readonly dtype?: FloatDType;
}

/** Loads a model from a folder, or from `hf:owner/repo`. */
export async function load(location: Location, options: ModelOptions = {}): Promise<PretrainedModel> {
  checkOptions("models.load", options, ["device", "dtype"]);
  const device = resolveDevice(options.device);
  const folder = await Folder.open(location);
  const fields = (await folder.readJson("config.json"))!;
  const { model, architecture } = buildBlank(fields, `Cannot load ${folder.location}`, device);
  const eos = ((await folder.readJson("generation_config.json")) ?? fields).eos_token_id ?? undefined;
  model.setExtras({
    tokenizer: await tokenizerIn(folder),
    endTokens: eos === undefined ? undefined : ([eos].flat() as number[]),
  });
  await model.readFiles(folder);
  const file = (await folder.find("model.safetensors")) ? "model.safetensors" : "model.safetensors.index.json";
  const tensors = await loadTensors(`${folder.location}/${file}` as `${string}.safetensors`, { device });
  const bare = (name: string): string => name.replace(`${architecture.basePrefix}.`, "");
  const own = new Map(Object.keys(model.state()).map((name) => [plainName(bare(name)), name]));
  const named = Object.entries(tensors).flatMap(([name, tensor]) => {
    const found = own.get(plainName(bare(architecture.rename?.(name) ?? name)));
    return found || !architecture.unused?.test(bare(name)) ? [[found ?? name, tensor] as const] : [];
  });
  return model.astype(options.dtype ?? (named[0][1].dtype as FloatDType)).load(Object.fromEntries(named));
}
