// Writes a model as a folder, in the form that transformers' save_pretrained does.

import { join } from "node:path";
import { formatShape, sameShape } from "../graph/shape.js";
import { localPath, type Location } from "../io/location.js";
import { saveBytes, saveJson, saveWithMetadata } from "../io/save.js";
import { ALL_FIELDS } from "../nn/layers/module.js";
import { QuantizedLayer } from "../nn/layers/quantized.js";
import { Tensor } from "../tensor/tensor.js";
import { CONFIG, WEIGHTS } from "./files.js";
import { listed } from "./matching.js";
import type { Origin, Outline } from "./origin.js";
import type { PretrainedModel } from "./pretrained-model.js";

/** Batch norm's buffers are the only tensors whose names differ from PyTorch's. */
const torchName = (name: string): string =>
  name.replace(/\.running(Mean|Var)$/, (_, end) => `.running_${end.toLowerCase()}`);

function refuseAdditions(model: PretrainedModel, { outlines, architecture }: Origin): void {
  const added = model[ALL_FIELDS]("save")
    .filter(({ name, isParameter }) => isParameter && !outlines.has(name) && !architecture.elsewhere?.test(name))
    .map(({ name }) => name);
  if (added.length === 0) return;
  const advice = added.some((name) => name.includes(".lora_"))
    ? "Call nn.mergeLora(model) first, or nn.saveLora(folder, model) for the adapters alone"
    : "Write tensor.save(path, model.state())";
  throw new Error(`save: the config does not describe ${listed(added)}, so the folder would not open. ${advice}.`);
}

/** What holds one of the model's weights. Tied names have the same `tensor`. */
function locate(model: PretrainedModel, name: string): { tensor: Tensor; quantized?: QuantizedLayer } {
  const steps = name.split(".");
  const key = steps.pop()!;
  const layer = steps.reduce((holder: object, step) => Object(Reflect.get(holder, step)), model);
  if (layer instanceof QuantizedLayer && key === "weight") return { tensor: layer.levels, quantized: layer };
  const tensor: unknown = Reflect.get(layer, key);
  if (tensor instanceof Tensor) return { tensor };
  throw new Error(`save: the model no longer has ${name}, which its config describes.`);
}

function expanded(layer: QuantizedLayer, { isTransposed }: Outline): Tensor {
  using weight = layer.weight;
  return isTransposed ? weight.transpose() : weight.detach();
}

export async function saveModel(model: PretrainedModel, origin: Origin, location: Location): Promise<void> {
  const folder = localPath("save", location);
  if (/\.(safetensors|json|bin|pt|pth)$/i.test(folder)) {
    throw new TypeError("save: a model is saved as a folder. For one file, write tensor.save(path, model.state()).");
  }
  refuseAdditions(model, origin);
  const seen = new Set<Tensor>();
  const copies: Record<string, Tensor> = {};
  try {
    for (const [name, outline] of origin.outlines) {
      const { tensor, quantized } = locate(model, name);
      if (seen.has(tensor)) continue;
      seen.add(tensor);
      // Saving puts a view's elements in order, so it gets views of its own.
      const { shape } = (copies[torchName(name)] = quantized ? expanded(quantized, outline) : tensor.detach());
      if (sameShape(shape, outline.shape)) continue;
      throw new Error(
        `save: ${name} has shape ${formatShape(shape)}, but the config's is ${formatShape(outline.shape)}.`,
      );
    }
    await saveWithMetadata("save", join(folder, WEIGHTS), copies, { format: "pt" });
  } finally {
    for (const copy of Object.values(copies)) copy.dispose();
  }
  for (const [name, bytes] of origin.files ?? []) if (name !== CONFIG) await saveBytes(join(folder, name), bytes);
  await model.writeFiles(folder);
  const [{ dtype }] = Object.values(copies);
  await saveJson(join(folder, CONFIG), {
    ...model.config,
    architectures: [model.constructor.name],
    // transformers 4 reads the second.
    dtype,
    torch_dtype: dtype,
    ...(origin.hasTies && seen.size === origin.outlines.size && { tie_word_embeddings: false }),
  });
}
