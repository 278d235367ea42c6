// Models to export. Each gives the model, the options, and the inputs on which the package must match it.
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { coreml, models, nn, tensor } from "metalbook";
import { BERT, DISTILBERT, GPT2, LLAMA, RESNET, VIT } from "./models.js";
import { noise, sizeOf } from "./tensors.js";

const floats = (...shape) => tensor(noise(sizeOf(shape)), { shape });
const ids = (count) => tensor([Array.from({ length: count }, (_, at) => (7 * at + 3) % 50)], { dtype: "int32" });
const EXACT = { precision: "float32" };
const joined = (...parts) => tensor.concat(parts.map((part) => part.astype("float32").flatten()));

function convnet() {
  const norm = new nn.BatchNorm2d(32);
  norm.forward(floats(2, 32, 4, 4).mul(3).add(1));
  const head = [(x) => x.mean([2, 3]), new nn.Dropout(0.5), new nn.Linear(64, 64), nn.gelu, new nn.Linear(64, 3)];
  const body = [new nn.Conv2d(3, 32, 3, { padding: 1 }), norm, nn.relu, (x) => nn.maxPool2d(x, 2)];
  return new nn.Sequential(...body, new nn.Conv2d(32, 64, 3, { stride: 2 }), ...head);
}

const onFloats = (model, options, ...shapes) => ({
  model,
  options: { inputs: { x: floats(...shapes[0]) }, ...options },
  runs: shapes.map((shape) => ({ x: floats(...shape) })),
});

const UNARY =
  "abs sign square neg exp exp2 expm1 sin cos tan asin acos atan sinh cosh tanh asinh atanh erf sigmoid relu";
const OF_POSITIVE = "sqrt rsqrt log log2 log10 log1p reciprocal acosh floor ceil trunc round";
const ACTIVATIONS = "relu6 leakyRelu elu gelu silu softplus softsign mish logSigmoid hardSigmoid hardSwish";
const BINARY = "add sub mul div floorDiv mod atan2 maximum minimum eq ne lt le gt ge";

const CASES = {
  "a convolutional network": () => onFloats(convnet(), {}, [2, 3, 8, 8]),
  "flexible batches and sides": () =>
    onFloats(convnet(), { ...EXACT, shapes: { x: [[1, 4], 3, [6, 64], [6, 64]] } }, [1, 3, 8, 8], [3, 3, 13, 6]),
  "int8 weights": () => ({ ...onFloats(convnet(), { weights: "int8" }, [2, 3, 8, 8]), tolerance: 0.03 }),
  "int4 weights": () => ({ ...onFloats(convnet(), { weights: "int4" }, [2, 3, 8, 8]), tolerance: 0.2 }),
  "a quantised model"() {
    const model = new nn.Sequential(new nn.Embedding(50, 64), new nn.Linear(64, 40), new nn.Linear(40, 64));
    nn.quantize(model, { weights: "int4" });
    return { model, options: { inputs: { x: ids(5) } }, runs: [{ x: ids(5) }], tolerance: 0.03 };
  },

  "elementwise operations"() {
    const model = (given) => {
      const [x, y, positive] = [given.mul(0.9), given.flip(1).mul(3), given.abs().mul(4).add(1.1)];
      const whole = y.mul(5).astype("int32");
      return joined(
        ...UNARY.split(" ").map((name) => x[name]()),
        ...OF_POSITIVE.split(" ").map((name) => positive[name]()),
        ...ACTIVATIONS.split(" ").map((name) => nn[name](y.mul(3))),
        ...BINARY.split(" ").map((name) => x[name](y)),
        whole.floorDiv(4),
        whole.mod(4),
        whole.abs(),
        whole.relu(),
        whole.gt(0.5),
        whole.div(2),
        y.mul(200).astype("uint8"),
        positive.pow(x),
        y.clip(-1, 2),
        nn.gelu(y, { approximate: "tanh" }),
        tensor.where(x.gt(0), y, -2),
        x.gt(0).and(y.gt(1)),
        x.gt(0).or(y.gt(1)),
        x.gt(0).xor(y.gt(1)).not(),
        x.log().isNaN(),
        x.log().nanToNum(),
      );
    };
    return onFloats(model, EXACT, [2, 5]);
  },

  "reductions and orderings"() {
    const model = (x) => ({
      totals: joined(x.sum(1), x.mean(), x.prod(0), x.max([0, 2]), x.min(-1), x.var(1), x.logSumExp(2), x.cumsum(1)),
      norms: joined(x.softmax(1), x.logSoftmax(), nn.layerNorm(x), nn.rmsNorm(x), nn.groupNorm(x, 1)),
      places: joined(x.argmax(1), x.argmin(), x.argsort(), x.sort(1), x.topK(2).values, x.topK(2).indices),
      some: x.gt(0.9).any(1),
      total: x.sum(),
    });
    return onFloats(model, EXACT, [2, 3, 4]);
  },

  "rearrangements, of over five axes too"() {
    const model = (x) => {
      const order = x.argsort(2);
      return joined(
        x.slice(-1, [1, null], [null, null, -2]),
        x.transpose(2, 0, 1),
        x.tile(2, 1, 2),
        x.repeat(2, 1),
        x.roll(1, 2),
        x.pad(1, { value: 2 }),
        x.pad(1, { mode: "reflect" }),
        x.tril(),
        x.triu(1),
        x.slice(0).diagonal(),
        x.gather([2, -1], 1),
        x.gather(order.slice(0, 0).sub(4), 2),
        x.takeAlongAxis(order, 2),
        x.putAlongAxis(order, x.neg(), 2),
        x.sliceUpdate(7, null, 1, [0, 2]),
        x.scatter([1], x.slice([0, 1]).neg()),
        tensor.stack(x.split(2, 2), 1),
        x.reshape(2, 2, 2, 1, 2, 2).transpose(4, 0, 2, 5, 1, 3),
        tensor.oneHot(order, 4),
        x.matmul(x.swapAxes(1, 2)),
      );
    };
    return onFloats(model, EXACT, [2, 4, 4]);
  },

  "windows and resizing"() {
    const [filters, line] = [floats(4, 2, 3, 3), floats(3, 4, 2)];
    const model = (x) =>
      joined(
        nn.conv2d(x, filters, { groups: 2, dilation: 2, padding: "same" }),
        nn.conv1d(x.slice(null, null, 0), line),
        ...[0, 1].map((padding) => nn.convTranspose2d(x, filters, { stride: 2, padding, outputPadding: 1 })),
        nn.maxPool2d(x, 2, { ceilMode: true }),
        ...[true, false].map((countIncludePad) =>
          nn.avgPool2d(x, 3, { stride: 2, padding: 1, ceilMode: true, countIncludePad }),
        ),
        nn.adaptiveAvgPool2d(x, 2),
        ...["nearest", "bilinear", "bicubic"].map((mode) => nn.interpolate(x, { scaleFactor: 2, mode })),
        ...[true, false].map((alignCorners) => nn.interpolate(x, { size: [4, 9], mode: "bilinear", alignCorners })),
      );
    return onFloats(model, EXACT, [1, 4, 6, 7]);
  },

  "recurrent layers of any length"() {
    const layers = [new nn.LSTM(4, 5, { bidirectional: true }), new nn.GRU(4, 5, { bidirectional: true })];
    const model = (x) => joined(...layers.flatMap((layer) => Object.values(layer.forward(x)).flat()));
    return onFloats(model, { ...EXACT, shapes: { x: [[1, 20], [1, 3], 4] } }, [3, 2, 4], [1, 1, 4]);
  },

  "numbers that follow a flexible length"() {
    const [table, layer] = [floats(40, 8), new nn.TransformerEncoderLayer(8, 2, { hidden: 16 }).eval()];
    const model = (given) => {
      const [batch, length] = given.shape;
      const x = layer.forward(given.add(table.slice([0, length])));
      const heads = x.reshape(batch, length, 2, 4).swapAxes(1, 2);
      const turned = nn.rope(heads, { interleaved: true, frequencies: [0.5] });
      return {
        attended: nn.attention(nn.rope(heads), turned, heads, { causal: true, scale: 0.3 }).reshape(batch * length, 8),
        others: joined(
          x.sum(1).div(length),
          x.slice(null, [Math.floor(length / 2), null]),
          tensor.ones([length, length]).tril().matmul(x),
          tensor.arange(2 * length + 1).sin(),
        ),
      };
    };
    return onFloats(model, { ...EXACT, shapes: { x: [[1, 3], [1, 40], 8] } }, [1, 5, 8], [3, 40, 8], [2, 1, 8]);
  },

  "a state"() {
    let total = tensor.zeros([1, 3]);
    const model = (x, sum) => ({ sum: sum.add(x), y: sum.mul(2).add(x) });
    const { options, runs } = onFloats(model, { states: { sum: total } }, [1, 3], [1, 3], [1, 3]);
    const source = (x) => {
      const { sum, y } = model(x, total);
      total = sum;
      return { y };
    };
    return { model, options, runs, source };
  },

  "an image classifier"() {
    const [model, labels] = [convnet().eval(), ["cat", "dog", "émeu"]];
    const [mean, std] = [
      [0.4, 0.5, 0.6],
      [0.2, 0.3, 0.25],
    ];
    const images = { x: { mean, std, colorSpace: "BGR" } };
    const source = (picture) => {
      const planes = picture.div(255).flip(2).sub(mean).div(std).transpose(2, 0, 1);
      return classes(labels, model.forward(planes.expandDims(0)));
    };
    const options = { inputs: { x: floats(1, 3, 8, 8) }, images, labels, shapes: { x: [1, 3, [8, 32], [8, 32]] } };
    return { model, options, source, runs: [{ x: floats(9, 12, 3).abs().mul(255).astype("uint8") }] };
  },

  "integer labels, and inputs of each type"() {
    const model = (gray, flag, scale) => tensor.where(flag, gray.flatten().mul(scale), 0).astype("float16");
    const inputs = { gray: floats(1, 1, 1, 2), flag: tensor([true, false]), scale: tensor(2).astype("float16") };
    const options = { inputs, images: { gray: { scale: 0.01 } }, labels: [7, -3] };
    const runs = [{ gray: tensor([[100, 200]], { dtype: "uint8" }), flag: [0, 1], scale: [0.5] }];
    return { model, options, runs, source: () => classes([7, -3], tensor([0, 1])) };
  },
};

function classes(labels, logits) {
  const scores = logits.softmax().data();
  const classLabel_probs = Object.fromEntries(labels.map((label, at) => [label, scores[at]]));
  return { classLabel: labels[logits.argmax().item()], classLabel_probs };
}

const fromConfig = (config, others) => models.fromConfig({ ...config, initializer_range: 0.15, ...others }).eval();

/** A prompt, single tokens, and a few at once up to the last position. */
function decoder(config, options = {}, tolerance = 0.02) {
  const model = fromConfig(config);
  const [ends, all] = [[5, 6, 7, 12], ids(12)];
  const runs = ends.map((end, at) => {
    const start = ends[at - 1] ?? 0;
    const causalMask = tensor.full([1, 1, end - start, end], -Infinity, { dtype: "float16" }).triu(start + 1);
    return { inputIds: all.slice(null, [start, end]), causalMask };
  });
  let logits;
  const source = (_, { shape: [, , count, end] }) => (logits ??= model.forward(all)).slice(null, [end - count, end]);
  return {
    model,
    options: { context: 12, ...options },
    runs,
    source: (...given) => ({ logits: source(...given) }),
    tolerance,
  };
}

function textEncoder(config, architecture, outputsOf) {
  const model = fromConfig(config, { architectures: [architecture] });
  const runs = [1, 7].map((count) => {
    const attentionMask = tensor.arange(count).lt(5).astype("int32").reshape(1, count);
    return { inputIds: ids(count), attentionMask, ...(config === BERT && { tokenTypeIds: ids(count).mod(2) }) };
  });
  return {
    model,
    runs,
    source: (x, mask, tokenTypes) =>
      outputsOf(model.forward(x, { mask, ...(tokenTypes && { tokenTypes }) }), mask, model),
  };
}

const ofClassifier = (logits, _, model) => ({ ...classes(model.labels, logits), logits });

function imageEncoder(config, architecture) {
  const side = config.image_size ?? 224;
  const model = fromConfig(config, { architectures: [architecture] });
  return {
    model,
    runs: [{ pixels: floats(1, 3, side, side) }],
    source: (x) => ofClassifier(model.forward(x), x, model),
  };
}

const DYNAMIC = { max_position_embeddings: 16, rope_scaling: { rope_type: "dynamic", factor: 2 } };

/** By `model_type`. */
export const ARCHITECTURE_CASES = {
  gpt2: () => decoder({ ...GPT2, scale_attn_by_inverse_layer_idx: true }),
  llama: () => decoder({ ...LLAMA, tie_word_embeddings: true }),
  mistral: () => decoder({ ...LLAMA, model_type: "mistral", sliding_window: 3 }, EXACT),
  qwen2: () => decoder({ ...LLAMA, model_type: "qwen2", hidden_size: 64 }, { weights: "int8" }, 0.08),
  qwen3: () => decoder({ ...LLAMA, model_type: "qwen3", head_dim: 16, ...DYNAMIC }),
  bert: () =>
    textEncoder(BERT, "BertModel", (hiddenStates, mask) => ({
      hiddenStates,
      embedding: hiddenStates.mul(mask.expandDims(2)).sum(1).div(mask.sum()),
    })),
  distilbert: () => textEncoder(DISTILBERT, "DistilBertForSequenceClassification", ofClassifier),
  vit: () => imageEncoder(VIT, "ViTForImageClassification"),
  resnet: () => imageEncoder(RESNET, "ResNetForImageClassification"),
};

/** The error is a share of the largest expected number. */
function expectMatch(actual, expected, tolerance, name) {
  if (typeof expected !== "object") return expect(actual, name).to.equal(expected);
  if (expected.shape?.length > 0) expect(actual.shape, name).to.deep.equal(expected.shape);
  if (!expected.shape) expect(actual, name).to.have.keys(Object.keys(expected));
  const [got, wanted] = [actual, expected].map((each) => Array.from(each.data?.() ?? Object.values(each), Number));
  const limit = tolerance * Math.min(Math.max(...wanted.map(Math.abs)), 10);
  const odd = wanted.findIndex((each, at) => !(Math.abs(got[at] - each) <= limit));
  expect(odd, `${name} has ${got[odd]} for ${wanted[odd]}`).to.equal(-1);
}

/** Exports a case, and gives a function that compares the package, in the default runtime, with its source. */
export async function exportCase(make, path) {
  tensor.seed(1);
  const {
    model,
    options = {},
    runs,
    source,
    tolerance = options.precision === "float32" && !source ? 1e-4 : 0.02,
  } = make();
  await coreml.export(model, path, options);
  return async () => {
    const loaded = await coreml.load(path);
    const state = loaded.makeState();
    const forward = source ?? (model.forward ? (...inputs) => model.eval().forward(...inputs) : model);
    for (const inputs of runs) {
      const [actual, result] = [loaded.predict(inputs, state), forward(...Object.values(inputs))];
      const expected = result.shape ? { output: result } : result;
      expect(actual).to.have.keys(Object.keys(expected));
      for (const name of Object.keys(expected)) expectMatch(actual[name], expected[name], tolerance, name);
    }
  };
}

export const ALL_CASES = { ...CASES, ...ARCHITECTURE_CASES };

/** The bytes of each file in a folder, by path. */
export function filesIn(folder) {
  const names = readdirSync(folder, { recursive: true }).filter((name) => statSync(join(folder, name)).isFile());
  return Object.fromEntries(names.map((name) => [name, readFileSync(join(folder, name))]));
}
