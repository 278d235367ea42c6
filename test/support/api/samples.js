// Valid arguments for every public function. A new one needs a line in `byName`, unless `byParameter` suits it.
import { join } from "node:path";
import { PNG } from "pngjs";
import { coreml, metal, models, nn, puzzles, tensor } from "metalbook";
import { DECODER, decoderFiles, detectorModel, encodeModel } from "../coreml.js";
import { GPT2 } from "../models.js";
import { notebookOf } from "../runs.js";
import { noise } from "../tensors.js";
import { TOKENIZER } from "../tokenizers.js";
import { wav } from "../wav.js";

/** `write` puts files in a new folder. */
export async function samplesOfTheLibrary(write) {
  const folder = write(
    { "tokenizer.json": JSON.stringify(TOKENIZER), "dot.png": PNG.sync.write(new PNG({ width: 1, height: 1 })) },
    "files",
  );
  const [picture, saved] = [join(folder, "dot.png"), join(folder, "x.npy")];
  // A pinned commit that is in the cache needs no network.
  const commit = "c".repeat(40);
  process.env.HF_HUB_CACHE = write({ [`models--o--r/snapshots/${commit}/f`]: "" }, "cache");
  const modelFolder = write(decoderFiles(noise(DECODER.vocabulary * DECODER.width)));
  const model = await coreml.load(modelFolder);
  const inputs = { inputIds: [[1]], causalMask: tensor.zeros([1, 1, 1, 1]) };

  const detectorFile = { "d.mlmodel": encodeModel(detectorModel([[0.5, 0.5, 1, 1]], [[1, 0]])) };
  const detector = await coreml.load(join(write(detectorFile, "detector"), "d.mlmodel"), { runtime: "metalbook" });
  const photo = { image: tensor.zeros([8, 16], { dtype: "uint8" }) };

  const { device } = metal;
  const source =
    "kernel void k(device float* a, device float* out, uint i [[thread_position_in_grid]]) { out[i] = 2 * a[i]; }";
  const kernel = metal.compile(source).kernel("k");
  const [buffer, other, event, fence] = [device.buffer(16), device.buffer(16), device.sharedEvent(), device.fence()];
  const x = tensor.ones([2, 2]);
  const integers = tensor.ones([2, 2], { dtype: "int32" });
  const ones = (rank) => tensor.ones(Array.from({ length: rank }, () => 2));
  const loss = (t) => t.sum();
  await tensor.save(saved, x);
  const checkpoint = join(folder, "run.safetensors");
  await nn.saveCheckpoint(checkpoint, { step: 1 });
  const [adapters, adapted] = [join(folder, "adapters"), nn.lora(new nn.Linear(2, 2))];
  await nn.saveLora(adapters, adapted);
  const on = (receiver, ...args) => Object.assign(args, { receiver });
  const overridden = (...args) => Object.assign(on(...args), { isOverridden: true });
  const pretrained = async (name, config, files = {}) => {
    const path = write({ "tokenizer.json": JSON.stringify(TOKENIZER), ...files }, name);
    await models.fromConfig(config).save(path);
    return models.load(path);
  };
  const sizes = { hidden_size: 4, intermediate_size: 4, num_hidden_layers: 1, num_attention_heads: 1 };
  const decoder = models.fromConfig(GPT2);
  const encoder = await pretrained("encoder", { ...sizes, model_type: "bert", vocab_size: 11 });
  const classifier = await pretrained(
    "classifier",
    { ...sizes, model_type: "vit", architectures: ["ViTForImageClassification"], image_size: 2, patch_size: 2 },
    { "preprocessor_config.json": '{ "size": 2 }' },
  );
  // It has no tokenizer, since `loadTokenizer` gives the same kind.
  const pretrainedFolder = join(folder, "model");
  await decoder.save(pretrainedFolder);

  const each = (names, value) => Object.fromEntries(names.split(" ").map((name) => [name, value]));
  const byParameter = {
    ...each("count size length inputs outputs channels filters features heads hidden groups ids high stop", 2),
    ...each("x other data weight predictions targets update updates q k v loss contents target", x),
    ...each("axis low start step", 0),
    ...each("value seed maxNorm", 1),
    gradients: x.neg(),
    shape: [2, 2],
    dtype: "float32",
    logits: [1, 2],
    indices: [0, 1],
    parts: [x, x],
    f: loss,
    source,
    kernel,
    event,
    fence,
    args: { a: buffer, out: other },
    grid: { threads: 4 },
  };

  const byName = {
    "tensor.arange": [0, 4, 1, {}],
    "tensor.complex": [x, x],
    ...each("tensor.fft.fftfreq tensor.fft.rfftfreq", [4]),
    ...each("tensor.linalg.solve tensor.linalg.lstsq", [tensor.eye(2), x]),
    ...Object.fromEntries(
      "inv pinv det slogdet cholesky qr svd eigh matrixRank"
        .split(" ")
        .map((name) => [`tensor.linalg.${name}`, [tensor.eye(2)]]),
    ),
    "tensor.einsum": ["ij,jk", x, x],
    ...each("tensor.outer tensor.isClose tensor.allClose tensor.searchSorted tensor.cov tensor.corrcoef", [x, x]),
    "tensor.meshgrid": [[1], [2], {}],
    "tensor.bincount": [[0, 1]],
    "tensor.oneHot": [[0, 1], 2],
    "tensor.interp": [x, [0, 1], [0, 1]],
    "Tensor.quantile": [0.5],
    "Tensor.roll": [1],
    "Tensor.select": [x.gt(0)],
    "tensor.where": [x.gt(0), x, x],
    "tensor.profile": [() => tensor([1]).add(1)],
    "tensor.compile": [(t) => t],
    "tensor.customGrad": [(t) => t, (gradient) => [gradient]],
    "tensor.load": [saved],
    "tensor.download": [`hf:o/r@${commit}/f`],
    "tensor.save": [saved, x],
    "tensor.fromImage": [picture],
    "tensor.fromAudio": [join(write({ "a.wav": wav() }, "sounds"), "a.wav")],
    "Tensor.item": on(tensor(1)),
    "Tensor.bitwiseAnd": on(integers, 1),
    "Tensor.bitwiseOr": on(integers, 1),
    "Tensor.bitwiseXor": on(integers, 1),
    "Tensor.leftShift": on(integers, 1),
    "Tensor.rightShift": on(integers, 1),
    "Tensor.clip": [0, 1],
    "Tensor.topK": [1],
    "Tensor.reshape": [2, 2],
    "Tensor.transpose": [1, 0],
    "Tensor.swapAxes": [0, 1],
    "Tensor.squeeze": [],
    "Tensor.tile": [[1, 2]],
    "Tensor.pad": [1],
    "Tensor.split": [2],
    "Tensor.slice": [0, 0],
    "Tensor.sliceUpdate": [5, 0, 0],
    "Tensor.takeAlongAxis": [integers],
    "Tensor.putAlongAxis": [integers, x],

    "nn.conv1d": [ones(3), ones(3)],
    "nn.conv2d": [ones(4), ones(4)],
    "nn.conv3d": [ones(5), ones(5)],
    "nn.convTranspose1d": [ones(3), ones(3)],
    "nn.convTranspose2d": [ones(4), ones(4)],
    "nn.convNormActivation": [ones(4), ones(4)],
    "nn.maxPool1d": [ones(3), 2],
    "nn.maxPool2d": [ones(4), 2],
    "nn.avgPool1d": [ones(3), 2],
    "nn.avgPool2d": [ones(4), 2],
    "nn.adaptiveAvgPool2d": [ones(4), 1],
    "nn.interpolate": [ones(4), { size: 3 }],
    "nn.klDiv": [x, x],
    "nn.crossEntropy": [x, [0, 1]],
    "nn.autocast": ["float16", () => 1],
    "nn.inspect": [new nn.Linear(2, 2), () => 1],
    "nn.quantize": () => [new nn.Linear(2, 2)],
    "nn.nextTokenLoss": [x, [0, 1]],
    "nn.lora": () => [new nn.Linear(2, 2)],
    "nn.removeLora": [new nn.Linear(2, 2)],
    "nn.mergeLora": () => [nn.lora(new nn.Linear(2, 2))],
    ...each("nn.saveLora nn.loadLora", [adapters, adapted]),
    "nn.Sequential": [nn.relu],
    "Embedding.forward": [[0]],
    "Conv1d.forward": [ones(3)],
    "Conv2d.forward": [ones(4)],
    "ConvTranspose2d.forward": [ones(4)],
    "ConvBlock.forward": [ones(4)],
    "ResidualBlock.forward": [ones(4)],
    "Module.update": (layer) => [layer.parameters()],
    "Module.load": (layer) => [layer.state()],
    "Module.freeze": [],
    "Module.unfreeze": [],
    "Optimizer.load": (optimizer) => [optimizer.state()],
    ...each("nn.cosineSchedule nn.linearSchedule", [{ peak: 1, steps: 2 }]),
    ...each("nn.constantSchedule nn.inverseSqrtSchedule", [{ peak: 1, warmup: 1 }]),
    "nn.stepSchedule": [{ peak: 1, factor: 0.5 }],
    ...each("nn.saveCheckpoint nn.loadCheckpoint", [checkpoint, { step: 0 }]),
    "GradScaler.step": [new nn.SGD(x.abs()), x.neg()],

    "metal.loadTexture": [picture],
    ShaderError: [[]],
    "Device.buffer": [16],
    "Device.allocate": [16],
    "Device.wrap": [device.allocate(16)],
    "Device.texture": [{ width: 1 }],
    ...each("Buffer.at BufferOffset.at", [4]),
    ...each("Library.type Kernel.type", ["float"]),
    "ShaderType.pack": [[1]],
    "ShaderType.unpack": [new Float32Array(1)],
    "Buffer.read": [Float32Array],
    "Buffer.write": [new Float32Array(1)],
    "Buffer.copyTo": [other],
    "Texture.write": [new Uint8Array(4)],
    "Library.kernel": ["k"],
    "CommandBuffer.copy": [buffer, other],
    "SharedEvent.wait": [0],

    "sampling.loadTokenizer": [folder],
    "sampling.loadTokenizer().encode": ["a b"],
    "sampling.loadTokenizer().decode": [[1, 2]],
    "sampling.loadTokenizer()": [["a", "a b"]],
    "sampling.loadTokenizer().batch": [["a", "a b"]],
    "sampling.loadTokenizer().tokens": ["a b"],
    "sampling.loadTokenizer().tokenToId": ["a"],
    "sampling.loadTokenizer().idToToken": [1],
    "sampling.loadTokenizer().applyChatTemplate": [[{ role: "user", content: "a" }], { chatTemplate: "{{ 'a' }}" }],
    "puzzles.define": [puzzles.twice.definition],

    "experiment.record": ["loss", 1],
    "experiment.collect": [join(write({ "a.ipynb": JSON.stringify(notebookOf("1")) }, "runs"), "a.ipynb")],

    "models.load": [pretrainedFolder],
    "models.fromConfig": [GPT2],
    "PretrainedModel.forward": [[1]],
    "PretrainedModel.generate": overridden(decoder, { prompt: [1], maxTokens: 0 }),
    "PretrainedModel.makeState": overridden(decoder),
    "PretrainedModel.embed": overridden(encoder, "a"),
    "PretrainedModel.classify": overridden(classifier, picture),
    "PretrainedModel.preprocess": overridden(classifier, picture),
    "PretrainedModel.save": [pretrainedFolder],

    "coreml.load": [modelFolder],
    "coreml.export": [(x) => x, join(folder, "Net.mlpackage"), { inputs: { x: [1] } }],
    "coreml.generate": [model, { prompt: "a", tokenizer: folder, maxTokens: 1 }],
    "Model.predict": (loaded) => [inputs, loaded.makeState(), {}],
    "Model.detect": on(detector, photo),
    "Model.placement": on(detector, photo),
    "Placement.boxes": [[0, 0, 1, 1]],
    "Placement.points": [[0, 0]],
    "Placement.mask": [x],
    "Model.profile": [inputs],
    "Model.diagnose": (loaded) => [inputs, loaded.makeState(), {}],
    "State.read": ["cache"],
    "State.write": (state) => ["cache", state.read("cache")],
  };

  // These are a user's functions, or hand their arguments to one.
  const notOurs = [
    "tensor.grad()",
    "tensor.valueAndGrad()",
    "tensor.customGrad()",
    "tensor.compile()",
    "Puzzle.definition",
  ];
  return { byName, byParameter, notOurs };
}
