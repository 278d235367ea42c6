// Chooses some of a network's parameters or layers by their dotted paths.

import { suggestion } from "../../base/describe.js";
import { quote } from "../../base/validate.js";
import type { Field } from "../../tensor/parameters/owners.js";
import type { Tensor } from "../../tensor/tensor.js";

/**
 * A path, such as "blocks.0", which takes in all that is within it, and in which `*` stands for any characters; a
 * regular expression; a test of the path and the tensor; or a list of these.
 */
export type Pattern = string | RegExp | ((name: string, parameter: Tensor) => boolean) | readonly Pattern[];

/** The same for layers, where a path names a layer, and none of those within it. */
export type LayerPattern = string | RegExp | ((path: string) => boolean) | readonly LayerPattern[];

function expressionFor(path: string): RegExp {
  const parts = path.replace(/\.$/, "").split("*");
  return new RegExp(`^${parts.map((part) => part.replaceAll(/\W/g, "\\$&")).join(".*")}($|\\.)`);
}

function testFor(operation: string, pattern: unknown): (item: { name: string; tensor?: Tensor }) => boolean {
  if (typeof pattern === "function") return ({ name, tensor }) => pattern(name, tensor);
  const expression = typeof pattern === "string" ? expressionFor(pattern) : pattern;
  // Unlike `test`, `search` keeps no position between calls.
  if (expression instanceof RegExp) return ({ name }) => name.search(expression) >= 0;
  throw new TypeError(
    `${operation}: expected a path such as "blocks.0", a regular expression, a function or a list of them, but got ${quote(pattern)}.`,
  );
}

/** Each pattern in a list must match some field. */
export function matching(operation: string, fields: readonly Field[], pattern: Pattern): Field[] {
  if (Array.isArray(pattern) && pattern.length > 0) return pattern.flatMap((each) => matching(operation, fields, each));
  const found = fields.filter(testFor(operation, pattern));
  if (found.length > 0) return found;
  throw noMatch(
    operation,
    "parameters",
    fields.map(({ name }) => name),
    pattern,
  );
}

/** The paths that one pattern names. A string names only the outermost of those that it matches. */
export function chooseLayers(operation: string, paths: readonly string[], pattern: LayerPattern): string[] {
  const test = testFor(operation, pattern);
  const found = paths.filter((name) => test({ name }));
  if (found.length === 0) throw noMatch(operation, "layers", paths, pattern);
  if (typeof pattern !== "string") return found;
  const all = new Set(found);
  return found.filter((path) => ![...path.matchAll(/\./g)].some(({ index }) => all.has(path.slice(0, index))));
}

/** The paths that a pattern names, where a string may start at any depth, as PEFT's names of modules do. */
export function layersAtAnyDepth(
  operation: string,
  noun: string,
  paths: readonly string[],
  pattern: LayerPattern,
): string[] {
  if (Array.isArray(pattern) && pattern.length > 0)
    return pattern.flatMap((each) => layersAtAnyDepth(operation, noun, paths, each));
  const tests = (typeof pattern === "string" ? [pattern, `*.${pattern}`] : [pattern]).map((each) =>
    testFor(operation, each),
  );
  const found = paths.filter((name) => tests.some((test) => test({ name })));
  if (found.length > 0) return found;
  throw noMatch(operation, noun, [...new Set(paths.map((path) => path.split(".").at(-1)!))], pattern);
}

function noMatch(operation: string, noun: string, names: readonly string[], pattern: unknown): RangeError {
  const isInner = typeof pattern === "string" && names.some((name) => expressionFor(`*.${pattern}`).test(name));
  return new RangeError(
    `${operation}: ${quote(pattern)} matches none of the ${noun} ${quote(names)}.` +
      (isInner
        ? ` A path starts at this layer; to match at any depth, write "*.${pattern}".`
        : suggestion(pattern, names)),
  );
}
