// Token ids, in each of the forms that a program has them in.
import { isList, quote } from "../base/validate.js";
import { formatShape } from "../graph/shape.js";
import { Tensor } from "../tensor/tensor.js";

export type TokenId = number | bigint;

/** The ids of one text. */
export type TokenIds = TokenId | ArrayLike<TokenId>;

function plain(ids: unknown): unknown {
  if (!(ids instanceof Tensor)) return ids;
  if (ids.shape.length <= 2 && ids.dtype !== "bool") return ids.toArray();
  throw new TypeError(
    `tokenizer.decode: expected a row of ids, or rows, but the tensor is ${ids.dtype} ${formatShape(ids.shape)}. ` +
      "For logits, use argmax(-1) or sampling.sample first.",
  );
}

function checkId(id: unknown, vocabSize: number): number {
  if (typeof id !== "bigint" && !Number.isInteger(id)) {
    const hint = typeof id === "number" ? " For logits, use argmax(-1) or sampling.sample first." : "";
    throw new TypeError(`tokenizer.decode: a token id is a whole number, not ${quote(id)}.${hint}`);
  }
  if ((id as TokenId) >= 0 && (id as TokenId) < vocabSize) return Number(id);
  throw new RangeError(
    `tokenizer.decode: there is no token ${id}. The ids run from 0 to ${vocabSize - 1}: filter out any padding first.`,
  );
}

/** Applies `decode` to the one row of ids that `given` is, or to each of its rows. */
export function mapRows(given: unknown, vocabSize: number, decode: (ids: number[]) => string): string | string[] {
  const itemsOf = (list: unknown): unknown[] => (isList(list) ? Array.from(list, plain) : [list]);
  const decodeRow = (items: unknown[]): string => decode(items.map((id) => checkId(id, vocabSize)));
  const items = itemsOf(plain(given));
  return items.length > 0 && items.every(isList) ? items.map((row) => decodeRow(itemsOf(row))) : decodeRow(items);
}

export const areIds = (ids: unknown): ids is number[] =>
  Array.isArray(ids) && [...ids].every((id) => Number.isInteger(id) && id >= 0 && id < 2 ** 31);
