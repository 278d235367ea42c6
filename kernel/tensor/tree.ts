// Tensors nested in arrays and records, as parameters and their gradients are.

import { quote } from "../base/validate.js";
import { Trainable } from "./parameters/owners.js";
import { Tensor } from "./tensor.js";

export type Tree = Tensor | readonly Tree[] | { readonly [name: string]: Tree };

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

const MAX_DEPTH = 64;

/**
 * The same structure, with each tensor replaced. A path is the keys that lead to a tensor, joined by dots. The tree may
 * hold layers only if there is a `changeLayer`.
 */
export function mapTree<T extends Tree>(
  operation: string,
  tree: T,
  change: (leaf: Tensor, path: string, holder?: object, key?: string) => Tensor,
  changeLayer?: (layer: Trainable, path: string) => unknown,
): T {
  const visit = (item: unknown, keys: readonly string[], holder?: object): unknown => {
    if (item instanceof Tensor) return change(item, keys.join("."), holder, keys.at(-1));
    if (changeLayer && item instanceof Trainable) return changeLayer(item, keys.join("."));
    if (keys.length > MAX_DEPTH) throw new RangeError(`${operation}: the tensors nest more than ${MAX_DEPTH} deep.`);
    if (Array.isArray(item)) return item.map((child, index) => visit(child, [...keys, String(index)], item));
    if (isRecord(item)) {
      return Object.fromEntries(Object.entries(item).map(([key, child]) => [key, visit(child, [...keys, key], item)]));
    }
    const place = keys.length > 0 ? ` at ${keys.join(".")}` : "";
    const [leaves, got] = [
      changeLayer ? "a tensor or a layer" : "a tensor",
      item instanceof Trainable ? "a layer" : quote(item),
    ];
    throw new TypeError(`${operation}: expected ${leaves}, or an array or record of them, but got ${got}${place}.`);
  };
  return visit(tree, []) as T;
}

export function leavesOf(operation: string, tree: Tree): Map<string, Tensor> {
  const leaves = new Map<string, Tensor>();
  mapTree(operation, tree, (leaf, path) => {
    if (leaves.has(path)) throw new TypeError(`${operation}: two tensors have the name ${quote(path)}.`);
    leaves.set(path, leaf);
    return leaf;
  });
  return leaves;
}

/** Evaluates the tensors in any value, however they nest in arrays and records. */
export function evaluateAll(item: unknown, seen: Set<unknown> = new Set()): void {
  if (item instanceof Tensor && !item.disposed) item.evaluate();
  if (!(Array.isArray(item) || isRecord(item)) || seen.has(item)) return;
  seen.add(item);
  for (const part of Object.values(item)) if (typeof part === "object") evaluateAll(part, seen);
}
