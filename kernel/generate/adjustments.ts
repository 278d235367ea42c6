// What changes a step's logits before they are sampled: the repetition penalty, and then the user's processors.

import { describe } from "../base/describe.js";
import { isList } from "../base/validate.js";
import { stored, upload } from "../graph/evaluate.js";
import { formatShape } from "../graph/shape.js";
import { positions, type Value } from "../graph/value.js";
import { astype, where, widen } from "../ops/elementwise/apply.js";
import { div, eq, lt, mul, or } from "../ops/elementwise/elementwise.js";
import { stack } from "../ops/shapes/concat.js";
import { slice } from "../ops/shapes/slice.js";
import { moveTo } from "../ops/shapes/transfer.js";
import { reshape } from "../ops/shapes/views.js";
import { Tensor, type TensorLike } from "../tensor/tensor.js";

export interface ProcessorContext {
  /** The tokens that have been generated so far. */
  readonly tokenIds: number[];
  /** The tokens of the prompt. */
  readonly promptTokenIds: number[];
  /** The text that has been generated so far. */
  readonly text: string;
  /** Which of `prompts` this is. */
  readonly index: number;
}

/** From one text's logits, float32 [vocabulary], to those that its next token is drawn from. */
export type LogitsProcessor = (logits: Tensor, context: ProcessorContext) => TensorLike;

/** A bool for each of `logits`: whether its row of tokens has that id. */
export function seenAmong(rows: readonly (readonly number[])[], { device, shape, size }: Value): Value {
  const [seen, width] = [new Uint8Array(size), shape.at(-1)!];
  rows.forEach((ids, row) => ids.forEach((id) => (seen[row * width + id] = 1)));
  return upload(device, "bool", shape, seen);
}

/** The same after one more token in each row, which stays on the device. */
export function alsoSeen(seen: Value, tokens: Value): Value {
  const ids = astype(positions(seen.device, [1, seen.shape[1]], [0, 1]), "int32");
  return stored(or(seen, eq(ids, reshape(tokens, [-1, 1]))));
}

/** As in transformers: once for each token, however often it came. */
export function penalize(logits: Value, seen: Value, penalty: number): Value {
  const wide = widen(logits);
  return where(seen, where(lt(wide, 0), mul(wide, penalty), div(wide, penalty)), wide);
}

function checkProcessed(result: unknown, given: Tensor): Tensor {
  const isLogits = result instanceof Tensor || isList(result);
  const value = isLogits ? Tensor.valueFor("logitsProcessor", result as TensorLike, given.device) : undefined;
  if (value?.size === given.size && value.shape.at(-1) === given.size && value.dtype !== "bool")
    return Tensor.of(reshape(astype(moveTo(value, given.device), "float32"), [-1]));
  throw new TypeError(
    `generate: logitsProcessor must return logits of shape [${given.size}], but gave ` +
      `${value ? `${value.dtype} ${formatShape(value.shape)}` : describe(result)}. It is called as (logits, { tokenIds }), ` +
      "and tensors do not change in place: write (logits) => logits.scatter([id], -Infinity).",
  );
}

/** Runs the processors on each row that has a context. Call it in a scope. */
export function runProcessors(
  logits: Value,
  processors: readonly LogitsProcessor[],
  contexts: readonly (ProcessorContext | undefined)[],
): Value {
  const rows = contexts.map((context, row) => {
    let current = Tensor.of(widen(slice(logits, [row])));
    for (const processor of context ? processors : []) current = checkProcessed(processor(current, context!), current);
    return Tensor.valueFor("logitsProcessor", current);
  });
  return stored(stack(rows, 0));
}
