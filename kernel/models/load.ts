import { isKeyed, quote } from "../base/validate.js";
import { tokenizerIn } from "../generate/tokenizer.js";
import { interruptible } from "../io/interruptible.js";
import type { Location } from "../io/location.js";
import { buildBlank } from "./build.js";
import { openCheckpoint } from "./checkpoint.js";
import type { ModelConfig } from "./config.js";
import { CONFIG, openModelFolder } from "./files.js";
import { matchEntries } from "./matching.js";
import { fieldsForLabels } from "./new-head.js";
import { checkModelOptions, type ModelOptions } from "./options.js";
import { endTokensIn, layoutOf } from "./origin.js";
import type { ModelWithLayers } from "./pretrained-model.js";
import { mainDType, readWeights } from "./read-weights.js";
import { weightsOf } from "./weights.js";

export interface LoadModelOptions extends ModelOptions {
  /** Fields to change in its config.json. Null takes one out. */
  readonly config?: ModelConfig;
  /** Makes an encoder a classifier of these labels, with a new head to train. */
  readonly labels?: readonly string[];
}

const remedy = (field: string): string =>
  ` If it makes no difference, load with { config: { ${/^\w+$/.test(field) ? field : JSON.stringify(field)}: null } }.`;

/** Loads a model from a folder, or from `hf:owner/repo`. It starts in eval mode. */
export async function load(location: Location, options: LoadModelOptions = {}): Promise<ModelWithLayers> {
  const device = checkModelOptions("models.load", options, ["config", "labels"]);
  const { config: changes = {}, labels } = options;
  if (!isKeyed(changes)) throw new TypeError(`models.load: config must be an object, but is ${quote(changes)}.`);
  return interruptible(`The load of ${location}`, async (signal) => {
    // All that can fail cheaply comes before the weights are fetched.
    const folder = await openModelFolder(location);
    const context = `Cannot load ${folder.location}`;
    const saved = await folder.readJson(CONFIG);
    const forLabels = labels === undefined ? undefined : fieldsForLabels(labels, { ...saved, ...changes }, context);
    const config = { ...saved, ...forLabels, ...changes };
    const blank = buildBlank(config, device, context, remedy);
    const { model } = blank;
    const endTokens = endTokensIn(context, changes, await folder.readJson("generation_config.json"), config);
    const tokenizer = await tokenizerIn(folder);
    await model.readFiles(folder);

    const entries = await matchEntries(blank, await openCheckpoint(folder, signal), folder, labels !== undefined);
    model.setOrigin({ ...layoutOf(blank), endTokens, tokenizer, files: folder.files });
    const weights = weightsOf(blank, options.dtype ?? mainDType(entries.values()), options.weights);
    for (const weight of weights) if (!entries.has(weight.name)) weight.draw(0.02);
    await readWeights(
      weights.filter(({ name }) => entries.has(name)),
      entries,
      device,
      signal,
    );
    model.finishLoading();
    return model;
  });
}
