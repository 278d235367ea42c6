// What saving and loading must agree on: the kinds of thing in a checkpoint, and the names of their tensors.

import { quote } from "../../base/validate.js";
import { locate } from "../../tensor/parameters/locate.js";
import { Slot } from "../../tensor/parameters/slot.js";
import { isRecord } from "../../tensor/tree.js";
import { Adam, AdamW, SGD } from "../optimizers.js";
import type { Optimizer } from "../optimizers/optimizer.js";
import { joinPath } from "../optimizers/records.js";

export const MAX_DEPTH = 64;

export function checkContents(operation: string, contents: unknown): void {
  if (isRecord(contents)) return;
  const got =
    contents instanceof Object && !Array.isArray(contents) ? `a ${contents.constructor.name}` : quote(contents);
  throw new TypeError(`${operation}: expected a record such as { model, optimizer }, but got ${got}.`);
}

/** A subclass counts as its parent, whose formula it has. */
export function typeOf(optimizer: Optimizer): string {
  return Object.entries({ SGD, AdamW, Adam }).find(([, type]) => optimizer instanceof type)![0];
}

/** The places of an optimizer's parameters that no layer holds, each named from the optimizer. */
export function looseSlots(operation: string, optimizer: Optimizer): Slot[] {
  return locate(operation, optimizer.target)
    .parameters.filter(({ live }) => !live)
    .map((parameter) => optimizer.slotOf(parameter))
    .map(({ holder, key, name }) => new Slot(holder, key, joinPath("target", name)));
}
