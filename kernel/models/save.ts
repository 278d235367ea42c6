// Writes a model as a folder, in the form that transformers' save_pretrained does.

import { join } from "node:path";
import { formatShape, sameShape, type Shape } from "../graph/shape.js";
import { localPath, type Location } from "../io/location.js";
import { saveBytes, saveJson, saveWithMetadata } from "../io/save.js";
import { ALL_FIELDS } from "../nn/layers/module.js";
import { Tensor } from "../tensor/tensor.js";
import { CONFIG, WEIGHTS } from "./files.js";
import { listed } from "./matching.js";
import type { Origin } from "./origin.js";
import type { PretrainedModel } from "./pretrained-model.js";

/** Batch norm's buffers are the only tensors whose names differ from PyTorch's. */
const torchName = (name: string): string =>
  name.replace(/\.running(Mean|Var)$/, (_, end) => `.running_${end.toLowerCase()}`);

function tensorAt(model: PretrainedModel, name: string, shape: Shape): Tensor {
  const found = name.split(".").reduce<unknown>((holder, step) => Reflect.get(Object(holder), step), model);
  if (!(found instanceof Tensor)) throw new Error(`save: the model no longer has ${name}, which its config describes.`);
  if (sameShape(found.shape, shape)) return found;
  throw new Error(
    `save: ${name} has shape ${formatShape(found.shape)}, but the config describes ${formatShape(shape)}.`,
  );
}

function refuseAdditions(model: PretrainedModel, { outlines, architecture }: Origin): void {
  const added = model[ALL_FIELDS]("save")
    .filter(({ name, isParameter }) => isParameter && !outlines.has(name) && !architecture.elsewhere?.test(name))
    .map(({ name }) => name);
  if (added.length === 0) return;
  throw new Error(
    `save: the config does not describe ${listed(added)}, so the folder would not open. Merge a LoRA first, or write ` +
      "tensor.save(path, model.state()).",
  );
}

export async function saveModel(model: PretrainedModel, origin: Origin, location: Location): Promise<void> {
  const folder = localPath("save", location);
  if (/\.(safetensors|json|bin|pt|pth)$/i.test(folder)) {
    throw new TypeError("save: a model is saved as a folder. For one file, write tensor.save(path, model.state()).");
  }
  refuseAdditions(model, origin);
  const names = new Map<Tensor, string>();
  for (const [name, { shape }] of origin.outlines) {
    const tensor = tensorAt(model, name, shape);
    if (!names.has(tensor)) names.set(tensor, torchName(name));
  }
  const [{ dtype }] = names.keys();
  const config = { ...model.config, architectures: [model.constructor.name], dtype, torch_dtype: dtype };
  // Saving stores a view as a copy, so the model's own views are spared.
  const copies = Array.from(names, ([tensor, name]) => [name, tensor.detach()] as const);
  try {
    await saveWithMetadata("save", join(folder, WEIGHTS), Object.fromEntries(copies), { format: "pt" });
  } finally {
    for (const [, copy] of copies) copy.dispose();
  }
  for (const [name, bytes] of origin.files ?? []) if (name !== CONFIG) await saveBytes(join(folder, name), bytes);
  await saveJson(join(folder, CONFIG), config);
}
