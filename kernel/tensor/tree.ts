// Tensors nested in arrays and records, as parameters and their gradients are.

import { quote } from "../base/validate.js";
import { Trainable } from "./parameters/owners.js";
import { Tensor } from "./tensor.js";

export type Tree = Tensor | readonly Tree[] | { readonly [name: string]: Tree };

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

/** Several times as fast as `Object.fromEntries`. */
export function addEntry<Item>(record: Record<string, Item>, name: string, value: Item): void {
  if (name !== "__proto__") record[name] = value;
  else Object.defineProperty(record, name, { value, writable: true, enumerable: true, configurable: true });
}

const MAX_DEPTH = 64;

/**
 * The same structure, with each tensor replaced; to only visit them, give nothing. A path is the keys that lead to a tensor, joined by dots. The tree may
 * hold layers only if there is a `changeLayer`.
 */
export function mapTree<T extends Tree>(
  operation: string,
  tree: T,
  change: (leaf: Tensor, path: string, holder?: object, key?: string) => Tensor | void,
  changeLayer?: (layer: Trainable, path: string) => unknown,
): T {
  const visit = (item: unknown, path: string, depth: number, holder?: object, key?: string): unknown => {
    if (item instanceof Tensor) return change(item, path, holder, key);
    if (changeLayer && item instanceof Trainable) return changeLayer(item, path);
    if (depth > MAX_DEPTH) throw new RangeError(`${operation}: the tensors nest more than ${MAX_DEPTH} deep.`);
    const within = (child: unknown, name: string): unknown =>
      visit(child, depth > 0 ? `${path}.${name}` : name, depth + 1, item as object, name);
    if (Array.isArray(item)) return item.map((child, index) => within(child, String(index)));
    if (isRecord(item)) {
      const record = {};
      for (const name of Object.keys(item)) {
        const child = within(item[name], name);
        if (child !== undefined) addEntry(record, name, child);
      }
      return record;
    }
    const place = depth > 0 ? ` at ${path}` : "";
    const [leaves, got] = [
      changeLayer ? "a tensor or a layer" : "a tensor",
      item instanceof Trainable ? "a layer" : quote(item),
    ];
    throw new TypeError(`${operation}: expected ${leaves}, or an array or record of them, but got ${got}${place}.`);
  };
  return visit(tree, "", 0) as T;
}

export function leavesOf(operation: string, tree: Tree): Map<string, Tensor> {
  const leaves = new Map<string, Tensor>();
  mapTree(operation, tree, (leaf, path) => {
    if (leaves.has(path)) throw new TypeError(`${operation}: two tensors have the name ${quote(path)}.`);
    leaves.set(path, leaf);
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
