// Code that is loaded when it is first needed. Node takes a third of a millisecond a module, and the library has 900.
import { createRequire } from "node:module";
import { uninterrupted } from "./interrupts.js";
import { withoutSeed } from "./provenance/math-random.js";

/** An interrupt waits for the load, because an ES module that is stopped while it loads can never load again. */
export function lazyModule<Exports>(specifier: string, importer: string): () => Exports {
  let exports: Exports | undefined;
  return () => (exports ??= uninterrupted(() => withoutSeed(() => createRequire(importer)(specifier) as Exports)));
}

export interface LazyClass<Instance> {
  [Symbol.hasInstance](value: unknown): value is Instance;
}

/** Stands for a class after `instanceof`. It is loaded only for a value that inherits from a class of its name. */
export function lazyClass<Instance>(name: string, specifier: string, importer: string): LazyClass<Instance> {
  const load = lazyModule<Record<string, Function>>(specifier, importer);
  return {
    [Symbol.hasInstance](value: unknown): value is Instance {
      for (let above = value; Object(above) === above && (above = Object.getPrototypeOf(above));) {
        if (Object.getOwnPropertyDescriptor(above, "constructor")?.value?.name === name)
          return value instanceof load()[name];
      }
      return false;
    },
  };
}
