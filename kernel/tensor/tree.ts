// Tensors nested in arrays and records, as parameters and their gradients are.

import { quote } from "./arguments.js";
import { Tensor } from "./tensor.js";

export type Tree = Tensor | readonly Tree[] | { readonly [name: string]: Tree };

/** Something that holds parameters, such as a layer. */
export abstract class Trainable {
  /** The tensors that training changes, by name. */
  abstract parameters(): Record<string, Tensor>;
  /** Replaces some or all of them. */
  abstract update(parameters: Readonly<Record<string, Tensor>>): this;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

const MAX_DEPTH = 64;

/** The same structure, with each tensor replaced. A path is the keys that lead to a tensor, joined by dots. */
export function mapTree<T extends Tree>(operation: string, tree: T, change: (leaf: Tensor, path: string) => Tensor): T {
  const visit = (item: unknown, keys: readonly (string | number)[]): Tree => {
    if (item instanceof Tensor) return change(item, keys.join("."));
    if (keys.length > MAX_DEPTH) throw new RangeError(`${operation}: the tensors nest more than ${MAX_DEPTH} deep.`);
    if (Array.isArray(item)) return item.map((child, index) => visit(child, [...keys, index]));
    if (isRecord(item)) {
      return Object.fromEntries(Object.entries(item).map(([key, child]) => [key, visit(child, [...keys, key])]));
    }
    const place = keys.length > 0 ? ` at ${keys.join(".")}` : "";
    throw new TypeError(
      `${operation}: expected a tensor, or an array or record of them, but got ${quote(item)}${place}.`,
    );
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
