// The kinds of layer, and the networks that some of them hold.

import type { Message } from "../format/message.js";
import { BOX_LAYERS } from "./boxes.js";
import { IMAGE_LAYERS } from "./images.js";
import type { Layer } from "./layer.js";
import { RANDOM_LAYERS } from "./random.js";
import { SEQUENCE_LAYERS } from "./sequences.js";
import { TENSOR_LAYERS } from "./tensors.js";
import { VOLUME_LAYERS } from "./volumes.js";

/** Those that compute. */
export const LAYERS: ReadonlyMap<string, Layer> = new Map(
  [IMAGE_LAYERS, VOLUME_LAYERS, BOX_LAYERS, SEQUENCE_LAYERS, TENSOR_LAYERS, RANDOM_LAYERS].flatMap(Object.entries),
);

/** Those that steer, and their fields that are networks. */
const CONTROL: Readonly<Record<string, readonly string[]>> = {
  branch: ["ifBranch", "elseBranch"],
  loop: ["conditionNetwork", "bodyNetwork"],
  loopBreak: [],
  loopContinue: [],
};

export const LAYER_KINDS: ReadonlySet<string> = new Set([...LAYERS.keys(), ...Object.keys(CONTROL)]);

/** The fields of a layer from this number on are its kinds. */
const FIRST_KIND = 100;

export const kindOf = (layer: Message): string => layer.choice(FIRST_KIND) ?? "a layer of unknown kind";

/** The layers of each network that a layer holds. */
export function networksIn(layer: Message): Message[][] {
  const kind = kindOf(layer);
  return (CONTROL[kind] ?? []).map((name) => layer.child(kind).child(name).children("layers"));
}

/** These, and those within them. */
export const allLayers = (layers: readonly Message[]): Message[] =>
  layers.flatMap((layer) => [layer, ...networksIn(layer).flatMap(allLayers)]);

export const layerKinds = (network: Message): string[] => allLayers(network.children("layers")).map(kindOf);

export const unsupportedLayers = (network: Message): string[] =>
  layerKinds(network).filter((kind) => !LAYER_KINDS.has(kind));
