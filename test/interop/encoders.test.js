import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { models, nn, tensor } from "metalbook";
import sharp from "sharp";
import { onEveryDevice } from "../support/devices.js";
import { BERT, DISTILBERT, RESNET, VIT, WORDPIECE_FILES } from "../support/models.js";
import { expectNear, expectOutputAndGradients, useTransformers } from "../support/transformers.js";

const labelled = (count) => ({ id2label: { ...Array.from({ length: count }, (_, id) => `class ${id}`) } });
const HIDDEN = { output: "last_hidden_state" };
const NO_DROPOUT = { hidden_dropout_prob: 0, attention_probs_dropout_prob: 0 };
const ODD_BERT = { ...BERT, type_vocab_size: 3, hidden_act: "gelu_new", layer_norm_eps: 0.01, pad_token_id: 3 };
const ODD_VIT = {
  ...VIT,
  image_size: [12, 18],
  patch_size: [4, 6],
  num_channels: 1,
  qkv_bias: false,
  hidden_act: "relu",
};
const BASIC = { ...RESNET, layer_type: "basic", hidden_sizes: [16, 32], downsample_in_first_stage: true };

/** The class, the config, and the rest of the case. */
const TINY = {
  BERT: ["BertModel", BERT, HIDDEN],
  "BERT with its own activation, epsilon and padding": ["BertModel", ODD_BERT, HIDDEN],
  "BERT for masked tokens": ["BertForMaskedLM", BERT],
  "BERT for masked tokens, untied": ["BertForMaskedLM", { ...BERT, tie_word_embeddings: false }, { gradients: false }],
  "BERT for pre-training": ["BertForPreTraining", BERT, { output: "prediction_logits" }],
  "BERT for sequences, in training": ["BertForSequenceClassification", { ...BERT, ...NO_DROPOUT }, { training: true }],
  "BERT for tokens": ["BertForTokenClassification", { ...BERT, ...labelled(5) }],
  DistilBERT: ["DistilBertModel", { ...DISTILBERT, sinusoidal_pos_embds: true, activation: "relu" }, HIDDEN],
  "DistilBERT for masked tokens": ["DistilBertForMaskedLM", DISTILBERT],
  "DistilBERT for sequences": ["DistilBertForSequenceClassification", { ...DISTILBERT, ...labelled(3) }],
  "DistilBERT for tokens": ["DistilBertForTokenClassification", DISTILBERT],
  ViT: ["ViTModel", { ...VIT, pooler_output_size: 8 }, HIDDEN],
  "ViT for oblong grey images": ["ViTForImageClassification", { ...ODD_VIT, ...labelled(4) }],
  "ResNet of bottlenecks": ["ResNetForImageClassification", { ...RESNET, ...labelled(4) }],
  "ResNet that strides first": [
    "ResNetModel",
    { ...RESNET, downsample_in_bottleneck: true, hidden_act: "silu" },
    HIDDEN,
  ],
  "ResNet of basic blocks, in training": ["ResNetForImageClassification", BASIC, { training: true }],
};
const ANSWERING = { BertForQuestionAnswering: BERT, DistilBertForQuestionAnswering: DISTILBERT };

function inputsFor({ model_type, image_size = 40, num_channels = 3, type_vocab_size = 2 }) {
  if (["vit", "resnet"].includes(model_type)) {
    const [height, width = height] = [image_size].flat();
    return { pixel_values: tensor.randn([3, num_channels, height, width], { seed: 1 }) };
  }
  const positions = tensor.arange(11, { dtype: "int32" });
  return {
    // Both padding ids are among the tokens.
    input_ids: tensor.arange(33, { dtype: "int32" }).mul(3).mod(50).reshape(3, 11),
    attention_mask: positions.lt([[11], [4], [7]]).astype("int32"),
    ...(model_type === "bert" && { token_type_ids: positions.mod(type_vocab_size).broadcastTo([3, 11]) }),
  };
}

function run(model, { pixel_values, input_ids, attention_mask: mask, token_type_ids: tokenTypes }) {
  return pixel_values
    ? model.forward(pixel_values)
    : model.forward(input_ids, tokenTypes ? { mask, tokenTypes } : { mask });
}

/** ViT's parameters have the names of its files, which transformers changes as it loads them. */
const asInViTFiles = (name) =>
  name
    .replace("layers.", "encoder.layer.")
    .replace(/([qkv])_proj/, (_, letter) => `attention.${{ q: "query", k: "key", v: "value" }[letter]}`)
    .replace(/o_proj|mlp\.fc2/, "output.dense")
    .replace("mlp.fc1", "intermediate.dense");

const TEXTS = ["The Cat sat on the mat .", "", "a dog", "the big dogs ran in the park and ".repeat(9), "zebra"];
const PROMPTS = { prompts: { query: "query : ", document: "the " }, default_prompt_name: "document" };
const SENTENCES = {
  "every pooling mode": {
    pooling: { pooling_mode: ["lasttoken", "cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean"] },
  },
  "Dense and Normalize": {
    pooling: { pooling_mode: "cls" },
    steps: [[32, 12, true, "Tanh"], "Normalize", [12, 6, false, "Identity"], "Normalize"],
    settings: { truncate_dim: 4 },
  },
  "its usual prompt": { pooling: {}, settings: PROMPTS },
  "a prompt that is not pooled": {
    pooling: { pooling_mode: ["mean", "weightedmean", "max"], include_prompt: false },
    settings: PROMPTS,
    options: { prompt_name: "query", normalize_embeddings: true },
    ours: { promptName: "query", normalize: true },
  },
};
const PAIRS = TEXTS.map((text, at) => ({ text, textPair: TEXTS.at(at - 2) || "a" }));
const PROBLEMS = {
  "one label of three": labelled(3),
  "several labels": { ...labelled(3), problem_type: "multi_label_classification" },
  "a single score": labelled(1),
  "a regression": { ...labelled(2), problem_type: "regression" },
};

const VIT_PROCESSOR = { image_processor_type: "ViTImageProcessor", size: { height: 20, width: 28 } };
const CONVNEXT = { feature_extractor_type: "ConvNextFeatureExtractor", size: 24, crop_pct: 0.8 };
const PROCESSORS = [
  ...[0, 1, 2, 3, 4, 5].map((resample) => ({ ...VIT_PROCESSOR, resample })),
  { ...VIT_PROCESSOR, size: 150, resample: 3, image_mean: [0.1, 0.2, 0.3], image_std: 2, rescale_factor: 0.01 },
  {
    ...VIT_PROCESSOR,
    do_resize: false,
    do_normalize: false,
    do_center_crop: true,
    crop_size: { height: 31, width: 90 },
  },
  { ...VIT_PROCESSOR, size: { shortest_edge: 25 }, do_rescale: false },
  { image_processor_type: "DeiTImageProcessor" },
  CONVNEXT,
  { ...CONVNEXT, size: { shortest_edge: 384 } },
];
const noise = (channels) =>
  sharp(tensor.randint(0, 256, [61, 83, channels], { seed: channels }).astype("uint8").data(), {
    raw: { height: 61, width: 83, channels },
  });
const PICTURES = {
  "colour.png": () => noise(3),
  "alpha.png": () => noise(4),
  "grey.png": () => noise(1).toColourspace("b-w"),
  "palette.gif": () => noise(3),
  "turned.png": () => noise(3).withMetadata({ orientation: 6 }),
};
const PREPROCESSING = [
  ...PROCESSORS.map((processor) => ["colour.png", processor]),
  ...Object.keys(PICTURES)
    .slice(1)
    .map((picture) => [picture, CONVNEXT]),
];

const MINILM = "sentence-transformers/all-MiniLM-L6-v2";
const ENGLISH = [
  "Metal shaders run in a notebook.",
  "  Ça va? 日本語 too, and an emoji 🙂  ",
  "",
  "A text past the model's length is cut. ".repeat(60),
  ...Array.from({ length: 20 }, (_, at) => `Sentence ${at} is ${"very ".repeat(at * 3)}long.`),
];
const PHOTOS = { "google/vit-base-patch16-224": "china.jpg", "microsoft/resnet-50": "flower.jpg" };

describe("encoders, beside transformers and sentence-transformers", function () {
  this.timeout(300_000);
  let root;
  const answerTo = useTransformers(async (folder) => {
    root = folder;
    const cases = {};
    for (const [name, [className, config, rest]] of Object.entries(TINY))
      cases[name] = { class: className, config, inputs: inputsFor(config), ...rest };
    for (const [name, config] of Object.entries(ANSWERING))
      cases[name] = { class: name, config, inputs: inputsFor(config), output: "end_logits", gradients: false };

    const withWords = { class: "BertModel", config: BERT, files: WORDPIECE_FILES };
    const embedding = { ...withWords, task: "embed", texts: TEXTS };
    for (const [name, each] of Object.entries(SENTENCES))
      cases[name] = { ...embedding, maxLength: 16, steps: [], settings: {}, ...each };
    cases["a plain encoder"] = { ...embedding, class: "DistilBertForMaskedLM", config: DISTILBERT };
    for (const [name, problem] of Object.entries(PROBLEMS)) {
      const items = PAIRS.map(({ text, textPair }) => ({ text, text_pair: textPair }));
      const classifier = { class: "BertForSequenceClassification", config: { ...BERT, ...problem } };
      cases[name] = { ...withWords, ...classifier, task: "classify", kind: "text-classification", items };
    }

    for (const [name, picture] of Object.entries(PICTURES)) await picture().toFile(join(root, name));
    for (const [at, [picture, settings]] of PREPROCESSING.entries()) {
      const processor = join(root, `processor-${at}`);
      await models.fromConfig(VIT).save(processor);
      writeFileSync(join(processor, "preprocessor_config.json"), JSON.stringify(settings));
      cases[`processor-${at}`] = { task: "preprocess", processor, image: join(root, picture) };
    }

    cases[MINILM] = { task: "embed", source: MINILM, texts: ENGLISH };
    for (const [source, photo] of Object.entries(PHOTOS)) cases[source] = { task: "photo", source, photo };
    return cases;
  });
  const scoresIn = (lists) => tensor(lists.map((list) => list.map(({ score }) => score)));

  onEveryDevice(() => {
    for (const [name, [, config, rest]] of Object.entries(TINY)) {
      it(`${name}: outputs and gradients`, async () => {
        const answer = await answerTo(name);
        const model = (await models.load(answer.folder)).train(rest?.training ?? false);
        const saved = Object.keys(await tensor.load(join(answer.folder, "model.safetensors")));
        if (!name.includes("untied"))
          expect(Object.keys(model.state())).to.include.members(saved.filter((each) => !each.endsWith("_tracked")));
        const renamed = config.model_type === "vit" ? asInViTFiles : (each) => each;
        const gradients = Object.fromEntries(
          Object.entries(answer.gradients).map(([key, each]) => [renamed(key), each]),
        );
        expectOutputAndGradients(model, () => run(model, answer.inputs), { ...answer, gradients });
      });
    }
  });

  for (const name of Object.keys(ANSWERING)) {
    it(`${name}: logits`, async () => {
      const { folder, inputs, output } = await answerTo(name);
      expectNear("the ends", run(await models.load(folder), inputs).slice("...", 1), output);
    });
  }

  it("opens an old checkpoint, with gamma, beta and position_ids, as a model with no head", async () => {
    const { folder, inputs, output } = await answerTo("BERT");
    const older = join(root, "older");
    cpSync(folder, older, { recursive: true });
    const tensors = Object.entries(await tensor.load(join(folder, "model.safetensors")))
      .filter(([name]) => !name.startsWith("pooler"))
      .map(([name, each]) => [
        `bert.${name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")}`,
        each,
      ]);
    const others = {
      "bert.embeddings.position_ids": tensor.arange(24, { dtype: "int64" }),
      "cls.predictions.bias": tensor.ones(50),
    };
    await tensor.save(join(older, "model.safetensors"), { ...Object.fromEntries(tensors), ...others });
    const model = await models.load(older);
    expectOutputAndGradients(model, () => run(model, inputs), { inputs, output, gradients: {} });
  });

  for (const [name, { ours }] of Object.entries({ ...SENTENCES, "a plain encoder": {} })) {
    it(`embeds with ${name}, also once it is saved`, async () => {
      const { folder, output } = await answerTo(name);
      const model = await models.load(folder);
      expectNear("the vectors", model.embed(TEXTS, ours), output);
      await model.save(`${folder}-again`);
      expectNear("one vector", (await models.load(`${folder}-again`)).embed(TEXTS[2], ours), output.slice(2));
    });
  }

  it("reads the pooling flags and the lower-casing of older folders", async () => {
    const { folder, output } = await answerTo("every pooling mode");
    const older = join(root, "flags");
    cpSync(folder, older, { recursive: true });
    const flags = { pooling_mode_cls_token: true, pooling_mode_mean_tokens: false, pooling_mode_max_tokens: true };
    writeFileSync(join(older, "1_Pooling/config.json"), JSON.stringify({ word_embedding_dimension: 32, ...flags }));
    writeFileSync(
      join(older, "sentence_bert_config.json"),
      JSON.stringify({ max_seq_length: 16, do_lower_case: true }),
    );
    const shouted = TEXTS.slice(1).map((text) => text.toUpperCase());
    expectNear("the vectors", (await models.load(older)).embed(shouted), output.slice([1], [32, 96]));
  });

  for (const name of Object.keys(PROBLEMS)) {
    it(`scores pairs of texts with ${name}`, async () => {
      const { folder, output } = await answerTo(name);
      expectNear("the scores", scoresIn(await (await models.load(folder)).classify(PAIRS)), output);
    });
  }

  it("fine-tunes a new head, with dropout, and saves it", async () => {
    tensor.seed(0);
    const [texts, targets, labels] = [
      ["a cat", "the dog", "red park"],
      [2, 0, 1],
      ["dog", "park", "cat"],
    ];
    const model = await models.load((await answerTo("one label of three")).folder, { labels });
    const batch = model.train().tokenizer.batch(texts);
    expect(model.forward(batch).data()).not.to.deep.equal(model.forward(batch).data());
    const optimizer = new nn.AdamW(model, { lr: 0.01 });
    for (let step = 0; step < 30; step++)
      optimizer.step(tensor.grad(() => nn.crossEntropy(model.forward(batch), targets))(model));
    await model.save(join(root, "tuned"));
    const found = await (await models.load(join(root, "tuned"))).classify(texts, { topK: 1 });
    expect(found.map(([{ label }]) => label)).to.deep.equal(["cat", "dog", "park"]);
  });

  it("keeps a ResNet's weights under a new head, and moves its statistics only in training", async () => {
    const { folder, inputs } = await answerTo("ResNet of basic blocks, in training");
    const [before, model] = [await models.load(folder), await models.load(folder, { labels: ["a", "b", "c"] })];
    const features = (each) => each.resnet.forward(inputs.pixel_values).data();
    for (let call = 0; call < 10; call++) expect(features(model)).to.deep.equal(features(before));
    expect(model.train().forward(inputs.pixel_values).shape).to.deep.equal([3, 3]);
    await model.save(join(root, "moved"));
    expect(features(model.eval())).not.to.deep.equal(features(before));
    expect(features(model)).to.deep.equal(features(await models.load(join(root, "moved"))));
  });

  for (const [at, [picture, settings]] of PREPROCESSING.entries()) {
    it(`preprocesses ${picture} by ${JSON.stringify(settings)}`, async () => {
      const model = await models.load(join(root, `processor-${at}`));
      expectNear(
        "the pixels",
        await model.preprocess(join(root, picture)),
        (await answerTo(`processor-${at}`)).output,
        1e-6,
      );
    });
  }

  it(`${MINILM}: vectors`, async () => {
    expectNear("the vectors", (await models.load(`hf:${MINILM}`)).embed(ENGLISH), (await answerTo(MINILM)).output);
  });

  for (const source of Object.keys(PHOTOS)) {
    it(`${source}: the probabilities of a photograph`, async () => {
      const [{ folder, output }, model] = [await answerTo(source), await models.load(`hf:${source}`)];
      const found = await model.classify([readFileSync(join(folder, "photo.jpg"))], { topK: Infinity });
      expectNear("the probabilities", scoresIn(found), output);
      expect(found[0][0].label).to.match(/^(stupa|palace|monastery|honeycomb)/);
    });
  }
});
