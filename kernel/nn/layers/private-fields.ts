// Reads an object's #private fields, which only a debugger can see, so that the layers in them are not left out.

import { internalsOf } from "../../base/internals.js";

const PRIVATE_NAME = /#[\p{ID_Start}_$]/u;

const mayHavePrivate = new WeakMap<object, boolean>([[Object.prototype, false]]);

/** For a class whose own private fields hold no tensors or layers. */
export function skipPrivateFields({ prototype }: { prototype: object }): void {
  mayHavePrivate.set(prototype, false);
}

function declaresPrivate(prototype: object | null): boolean {
  if (!prototype) return false;
  let declares = mayHavePrivate.get(prototype);
  if (declares === undefined) {
    const source = typeof prototype.constructor === "function" ? String(prototype.constructor) : "";
    declares = PRIVATE_NAME.test(source) || declaresPrivate(Object.getPrototypeOf(prototype));
    mayHavePrivate.set(prototype, declares);
  }
  return declares;
}

export function hasPrivateFields(object: object): boolean {
  return declaresPrivate(Object.getPrototypeOf(object));
}

/** The private fields that hold objects, by names such as "#inner". It is a copy, and frozen. */
export function readPrivateFields(object: object): Readonly<Record<string, unknown>> {
  const fields: Record<string, unknown> = {};
  for (const [declared, value] of internalsOf(object)) {
    let name = declared;
    if (!name.startsWith("#") || typeof value !== "object" || value === null) continue;
    // A class and its parent may each have a field of this name.
    while (name in fields) name = `#${name}`;
    fields[name] = value;
  }
  return Object.freeze(fields);
}
