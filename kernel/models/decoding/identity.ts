// Tells whether a model's work can be repeated without its JavaScript, and whether a cache that it filled still holds.

import { originalOf } from "../../base/strict.js";
import { idOf } from "../../graph/graph-key.js";
import { HELD } from "../../graph/leftovers.js";
import { Sequential } from "../../nn/layers/basic.js";
import type { Module } from "../../nn/layers/module.js";
import { search } from "../../nn/layers/search.js";
import { Places } from "../../tensor/compile/places.js";
import { Tensor } from "../../tensor/tensor.js";

/** A program can only extend the checked stand-ins that the package exports. The library extends the classes themselves. */
function isUsersClass(type: unknown): boolean {
  const parent: unknown = Object.getPrototypeOf(type);
  return typeof parent === "function" && (originalOf(parent) !== parent || isUsersClass(parent));
}

/** Whether any of a user's own code runs within the model. It may count calls, keep tensors, or read a variable. */
export function hasUsersCode(model: Module): boolean {
  return [...search(model).layers].some(
    (layer) => Object.hasOwn(layer, "forward") || layer instanceof Sequential || isUsersClass(layer.constructor),
  );
}

/** Changes with any weight, layer or setting, and keeps none of them alive. */
export function identityOf(model: Module): string {
  const places = new Places();
  places.addLayer(model);
  // With one more reference, a shader that writes to a weight gets a copy, and so another id.
  const weights = places.all.map(({ first }) => (first instanceof Tensor ? first[HELD]?.retain() : first));
  return [model, ...weights, ...places.settings.map(({ value }) => value)].map(idOf).join();
}
