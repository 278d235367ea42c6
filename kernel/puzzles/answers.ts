// What a puzzle's `solve` gave.

import { quote } from "../base/validate.js";
import { sizeOf } from "../graph/shape.js";
import { Tensor } from "../tensor/index.js";
import type { PuzzleArray } from "./definition.js";

/** The right values of one output. */
export function answerFor(title: string, answers: unknown, { name, shape }: PuzzleArray): number[] {
  const size = sizeOf(shape);
  const numbers = size === 1 ? "1 finite number" : `${size} finite numbers`;
  const refusal = (why: string): TypeError => new TypeError(`${title}: solve must give ${numbers} for ${name}, ${why}`);
  if (answers instanceof Promise) throw refusal("but gave a promise. It cannot be async.");
  const answer = (answers as Record<string, ArrayLike<number> | undefined> | undefined)?.[name];
  if (answer === undefined) throw refusal(`as in (inputs) => ({ ${name}: [...] }), but gave ${quote(answers)}.`);
  if (answer instanceof Tensor) throw refusal("but gave a tensor. Call its data().");
  if (typeof answer?.length !== "number") throw refusal(`in an array, but gave ${quote(answer)}.`);
  const values = Array.from(answer);
  if (values.some(Array.isArray)) throw refusal("but gave nested arrays. Call flat(Infinity) on them.");
  if (values.length !== size) throw refusal(`one for each element, but gave ${values.length}.`);
  // An answer of NaN would match an element that was never written.
  const bad = values.findIndex((value) => !Number.isFinite(value));
  if (bad >= 0) throw refusal(`but ${name}[${bad}] is ${quote(values[bad])}.`);
  return values;
}
