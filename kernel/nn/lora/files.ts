// Adapters as PEFT keeps them: a folder with adapter_config.json and adapter_model.safetensors.

import { join } from "node:path";
import { uninterrupted } from "../../base/interrupts.js";
import { quote } from "../../base/validate.js";
import { formatShape, sameShape } from "../../graph/shape.js";
import { Folder } from "../../io/folder.js";
import { load } from "../../io/load.js";
import { localPath, type Location } from "../../io/location.js";
import { saveJson, saveWithMetadata } from "../../io/save.js";
import { write } from "../../tensor/parameters/owners.js";
import type { Tensor } from "../../tensor/tensor.js";
import { plainName } from "../../base/missing-properties.js";
import { ALL_FIELDS, type Module } from "../layers/module.js";
import { MultiHeadAttention } from "../layers/transformer.js";
import { adapterOf, LoraMatrix, type Adapter } from "./adapter.js";
import { configOf, readConfig, type Settings } from "./config.js";
import { adaptedIn, setAdapters, type Adapted } from "./lora.js";
import { targetsIn, type Target } from "./targets.js";

const [CONFIG, WEIGHTS] = ["adapter_config.json", "adapter_model.safetensors"];
const PREFIX = "base_model.model.";
const MATRIX = /(?:^|\.)lora_([AB])\.weight$/;

const within = (path: string, name: string): string => (path ? `${path}.${name}` : name);

/** PyTorch's names for the fields of our transformer layers. */
const inSnakeCase = (name: string): string =>
  name.replace(/\b(selfAttn|outProj|inProjWeight|inProjBias)\b/g, (field) =>
    field.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`),
  );

/** PEFT wraps a layer, and keeps the layer's own parts under `base_layer`. */
function peftName(name: string, targets: readonly Adapted[]): string {
  for (const { path } of targets.toReversed()) {
    const start = within(path, "");
    if (name.startsWith(start) && !name.startsWith(`${start}lora_`))
      name = `${start}base_layer.${name.slice(start.length)}`;
  }
  return PREFIX + inSnakeCase(name);
}

/** PEFT adapts the output projection of any attention layer that it is told to. */
function impliedBy(targets: readonly Target[]): Set<Module> {
  return new Set(targets.flatMap(({ layer }) => (layer instanceof MultiHeadAttention ? layer.outProj : [])));
}

/** Writes a model's adapters to a folder, with any other parameters that are being trained, such as a classifier's. */
export async function saveLora(location: Location, model: Module): Promise<void> {
  const folder = localPath("saveLora", location);
  const targets = adaptedIn("saveLora", model);
  const matrices = Object.entries(model.state()).filter(([name]) => MATRIX.test(name));
  const tensors = [...matrices, ...Object.entries(model.parameters())];
  const named = Object.fromEntries(tensors.map(([name, tensor]) => [peftName(name, targets), tensor]));
  const implied = impliedBy(targets);
  const listed = targets.map((target) => ({
    ...target,
    path: inSnakeCase(target.path),
    isImplied: implied.has(target.layer),
  }));
  const config = configOf(listed);
  // Both start now, so that they describe the same moment.
  await Promise.all([
    saveWithMetadata("saveLora", join(folder, WEIGHTS), named, { format: "pt" }),
    saveJson(join(folder, CONFIG), config),
  ]);
}

/** A layer keeps the matrices that it has, if they are of this rank, so that an optimizer goes on with them. */
function adapterFrom(
  folder: Folder,
  { layer, path, inputs, outputs, device }: Target,
  [a, b]: readonly (Tensor | undefined)[],
  settingsFor: (rank: number) => Settings,
): [Adapter, weights: Tensor[]] {
  if (!a || !b) throw folder.fault(`${WEIGHTS} lacks ${within(path, a ? "lora_B" : "lora_A")}.weight`);
  const [rank] = a.shape;
  if (!sameShape(a.shape, [rank, inputs]) || !sameShape(b.shape, [outputs, rank])) {
    throw folder.fault(
      `the adapter of ${quote(path)} is ${formatShape(b.shape)} × ${formatShape(a.shape)}, but the layer has ` +
        `${outputs} outputs and ${inputs} inputs. It was made for another model`,
    );
  }
  const weights = [a, b].map((weight) => weight.to(device).astype("float32").evaluate());
  const old = adapterOf(layer);
  const matrices = old?.rank === rank ? old : { a: new LoraMatrix(weights[0]), b: new LoraMatrix(weights[1]) };
  return [{ ...matrices, rank, ...settingsFor(rank) }, weights];
}

interface Contents {
  /** A and B. */
  readonly pairs: Map<Target, Tensor[]>;
  /** Tensors of the model's own, by its names for them. */
  readonly others: Record<string, Tensor>;
}

/** Finds where in the model each of a file's tensors belongs. */
function sortOut(folder: Folder, tensors: Record<string, Tensor>, targets: readonly Target[], model: Module): Contents {
  const layers = new Map(targets.map((target) => [plainName(target.path), target]));
  const fields = new Map(model[ALL_FIELDS]("loadLora").map((field) => [plainName(field.name), field]));
  const { pairs, others }: Contents = { pairs: new Map(), others: {} };
  for (const [key, tensor] of Object.entries(tensors)) {
    const name = key.replace(PREFIX, "").replaceAll(/\b(base_layer|modules_to_save)\./g, "");
    const matrix = MATRIX.exec(name);
    const [target, field] = [matrix && layers.get(plainName(name.slice(0, matrix.index))), fields.get(plainName(name))];
    if (matrix && target) {
      const pair = pairs.get(target) ?? [];
      pair["AB".indexOf(matrix[1])] = tensor;
      pairs.set(target, pair);
    } else if (field && sameShape(field.tensor.shape, tensor.shape)) others[field.name] = tensor;
    else if (name.includes("lora_embedding"))
      throw folder.fault(`${quote(name)} adapts an embedding, which is not supported`);
    else {
      const what = matrix ? `linear layer for ${quote(name)}` : `tensor ${quote(name)} of ${formatShape(tensor.shape)}`;
      throw folder.fault(`${model.constructor.name} has no ${what}. The adapters were made for another model`);
    }
  }
  if (pairs.size === 0) throw folder.fault(`${WEIGHTS} holds no adapters`);
  return { pairs, others };
}

/** Gives a model the adapters in a folder, or in `hf:owner/repo`, in place of any that it has. They can be trained. */
export async function loadLora<Model extends Module>(location: Location, model: Model): Promise<Model> {
  const targets = targetsIn("loadLora", model);
  const folder = await Folder.open(location, "loadLora", CONFIG);
  const config = readConfig(folder, (await folder.readJson(CONFIG))!);
  if (!(await folder.find(WEIGHTS))) {
    throw folder.fault(`it has no ${WEIGHTS}. If it has a .bin file, save it again with a recent PEFT`);
  }
  const tensors = await load(`${folder.location}/${WEIGHTS}` as `${string}.safetensors`, {
    device: targets[0]?.device,
  });
  const { pairs, others } = sortOut(folder, tensors, targets, model);
  const implied = impliedBy([...pairs.keys()]);
  const loaded = new Map(
    Array.from(pairs, ([target, pair]) => {
      const settingsFor = (rank: number): Settings =>
        config.settingsFor(inSnakeCase(target.path), rank, implied.has(target.layer));
      return [target.layer, adapterFrom(folder, target, pair, settingsFor)];
    }),
  );
  const copies = model[ALL_FIELDS]("loadLora").filter(({ name }) => name in others && config.isCopied(name));
  // PEFT saves the frozen weight of an adapted head too.
  const adaptedWeights = new Set(Array.from(pairs.keys(), ({ path }) => within(path, "weight")));
  uninterrupted(() => {
    write(copies.map((field) => [field, field.tensor.detach()]));
    if (Object.keys(others).length > 0) model.load(others, { strict: false });
    for (const [{ a, b }, weights] of loaded.values()) [a.weight, b.weight] = weights;
    setAdapters("loadLora", model, new Map(targets.map(({ layer }) => [layer, loaded.get(layer)?.[0]])));
    model.unfreeze((name) => (name in others && !adaptedWeights.has(name)) || MATRIX.test(name));
  });
  return model;
}
