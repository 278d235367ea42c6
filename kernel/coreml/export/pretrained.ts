// The inputs and outputs that a model from `models.load` gets when none are given.

import { checkInteger } from "../../base/validate.js";
import { CausalModel } from "../../models/causal-model.js";
import { scoresOf } from "../../models/encoders/classifier.js";
import { TextEncoder } from "../../models/encoders/text-encoder.js";
import type { PretrainedModel } from "../../models/pretrained-model.js";
import { FIELDS } from "../../tensor/parameters/owners.js";
import { full, zeros } from "../../tensor/create.js";
import type { Tensor } from "../../tensor/tensor.js";
import { decoderPlan } from "./decoder.js";
import { NEED_INPUTS, OPERATION, planOf, refusal, type ExportOptions, type Settings } from "./options.js";
import type { Plan } from "./plan.js";

const USUAL_CONTEXT = 1024;
const LEAST_CONTEXT = 3;
const USUAL_SIDE = 224;
const TOKENIZER_FILE = /^(tokenizer|special_tokens_map|added_tokens|chat_template|vocab|merges)[\w.]*$/;

function contextOf({ context }: ExportOptions, longest: number): number {
  return checkInteger(
    OPERATION,
    "context",
    context ?? Math.min(longest, USUAL_CONTEXT),
    LEAST_CONTEXT,
    Math.min(longest, 2 ** 31 - 1),
  );
}

/** ImageNet has two cranes, and a dictionary of probabilities cannot. */
function distinct(labels: readonly string[]): string[] {
  return labels.map((label, id) => (labels.indexOf(label) === id ? label : `${label} (${id})`));
}

/** A classifier gives labels and logits, another head its logits, and a model with no head its hidden states. */
function encoderPlan(
  model: PretrainedModel,
  forward: (...inputs: Tensor[]) => Tensor,
  options: ExportOptions,
  settings: Settings,
): Plan {
  const { name } = model.constructor;
  if (/For(Image|Sequence)Classification$/.test(name)) {
    const classify = (...inputs: Tensor[]): object => {
      const logits = forward(...inputs);
      return { scores: scoresOf(logits, model.config.problem_type), logits };
    };
    return planOf(classify, { ...options, labels: distinct(model.labels!), softmax: false }, settings);
  }
  const run = (...inputs: Tensor[]): object => {
    const result = forward(...inputs);
    if (!name.endsWith("Model")) return { logits: result };
    return {
      hiddenStates: result,
      ...(model instanceof TextEncoder && { embedding: model.sentence.forward(result, inputs[1], 0) }),
    };
  };
  return planOf(run, options, settings);
}

function textPlan(model: TextEncoder, options: ExportOptions, settings: Settings): Plan {
  const { device } = model[FIELDS]()[0].tensor;
  const names = ["inputIds", "attentionMask", ...(model.config.model_type === "bert" ? ["tokenTypeIds"] : [])];
  const forEach = <Item>(item: Item): Record<string, Item> => Object.fromEntries(names.map((name) => [name, item]));
  const features = {
    inputs: forEach(zeros([1, 1], { dtype: "int32", device })),
    shapes: forEach([1, "tokens"]),
    ranges: { tokens: [1, contextOf(options, model.config.max_position_embeddings ?? 512)] as const },
  };
  return encoderPlan(
    model,
    (ids, mask, tokenTypes) => model.forward(ids, { mask, ...(tokenTypes && { tokenTypes }) }),
    features,
    settings,
  );
}

/** What the model's processor makes of a black picture and of a white one tells its size and its normalisation. */
async function imageFeatures(model: PretrainedModel): Promise<ExportOptions> {
  const { device } = model[FIELDS]()[0].tensor;
  const { num_channels: channels = 3, image_size: size = USUAL_SIDE } = model.config;
  const sides: number[] = Array.isArray(size) ? size : [size, size];
  if (!model.files?.has("preprocessor_config.json") || ![1, 3].includes(channels))
    return { inputs: { pixels: zeros([1, channels, ...sides], { device }) } };
  const pictures = [0, 255].map((level) => full([...sides, 3], level, { dtype: "uint8", device }));
  const both = await model.preprocess(pictures);
  const [black, white] = both.slice(null, null, both.shape[2] >> 1, both.shape[3] >> 1).toArray() as number[][];
  const std = black.map((level, at) => 1 / (white[at] - level));
  return {
    inputs: { image: both.slice([0, 1]) },
    images: { image: { std, mean: black.map((level, at) => -level * std[at]) } },
  };
}

export async function pretrainedPlan(
  model: PretrainedModel,
  options: ExportOptions,
  settings: Settings,
): Promise<Plan> {
  const odd = NEED_INPUTS.find((name) => options[name] !== undefined);
  if (odd) throw refusal(`with ${odd}, give inputs too. Without them, a ${model.constructor.name} chooses its own`);
  const files = new Map([...(model.files ?? [])].filter(([name]) => TOKENIZER_FILE.test(name)));
  if (model instanceof TextEncoder) return { ...textPlan(model, options, settings), files };
  if (!(model instanceof CausalModel)) {
    const features = { ...(await imageFeatures(model)), context: options.context };
    return encoderPlan(model, (pixels) => model.forward(pixels), features, settings);
  }
  const userDefined = { eos_token_id: JSON.stringify(model.endTokens ?? []), ...settings.metadata.userDefined };
  const metadata = { ...settings.metadata, userDefined };
  return { ...decoderPlan(model, contextOf(options, model.capacity), { ...settings, metadata }), files };
}
