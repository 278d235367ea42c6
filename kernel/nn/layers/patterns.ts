// Chooses some of a network's parameters by their dotted paths.

import { quote } from "../../base/validate.js";
import type { Field } from "../../tensor/parameters/owners.js";
import type { Tensor } from "../../tensor/tensor.js";

/**
 * A path, such as "blocks.0", which takes in all that is within it, and in which `*` stands for any characters; a
 * regular expression; a test of the path and the tensor; or a list of these.
 */
export type Pattern = string | RegExp | ((name: string, parameter: Tensor) => boolean) | readonly Pattern[];

function expressionFor(path: string): RegExp {
  const parts = path.replace(/\.$/, "").split("*");
  return new RegExp(`^${parts.map((part) => part.replaceAll(/\W/g, "\\$&")).join(".*")}($|\\.)`);
}

function testFor(operation: string, pattern: unknown): (field: Field) => boolean {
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
  const isInner = typeof pattern === "string" && fields.some(testFor(operation, `*.${pattern}`));
  throw new RangeError(
    `${operation}: ${quote(pattern)} matches none of the parameters ${quote(fields.map(({ name }) => name))}.` +
      (isInner ? ` A path starts at this layer; to match at any depth, write "*.${pattern}".` : ""),
  );
}
