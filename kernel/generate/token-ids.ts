// Token ids, in each of the forms that a program has them in.
import { isList, quote } from "../base/validate.js";
import { formatShape } from "../graph/shape.js";
import { Tensor } from "../tensor/tensor.js";

export type TokenId = number | bigint;

/** The ids of one text. */
export type TokenIds = TokenId | ArrayLike<TokenId>;

function plain(operation: string, ids: unknown): unknown {
  if (!(ids instanceof Tensor)) return ids;
  if (ids.shape.length <= 2 && ids.dtype !== "bool") return ids.toArray();
  throw new TypeError(
    `${operation}: expected a row of ids, or rows, but the tensor is ${ids.dtype} ${formatShape(ids.shape)}. ` +
      "For logits, use argmax(-1) or sampling.sample first.",
  );
}

export function checkId(operation: string, id: unknown, vocabSize: number): number {
  if (typeof id !== "bigint" && !Number.isInteger(id)) {
    const hint = typeof id === "number" ? " For logits, use argmax(-1) or sampling.sample first." : "";
    throw new TypeError(`${operation}: a token id is a whole number, not ${quote(id)}.${hint}`);
  }
  if ((id as TokenId) >= 0 && (id as TokenId) < vocabSize) return Number(id);
  throw new RangeError(
    `${operation}: there is no token ${id}. The ids run from 0 to ${vocabSize - 1}: filter out any padding first.`,
  );
}

/** Applies `decode` to the one row of ids that `given` is, or to each of its rows. */
export function mapRows<Result>(
  operation: string,
  given: unknown,
  vocabSize: number,
  decode: (ids: number[]) => Result,
): Result | Result[] {
  const itemsOf = (list: unknown): unknown[] =>
    isList(list) ? Array.from(list, (item) => plain(operation, item)) : [list];
  const decodeRow = (items: unknown[]): Result => decode(items.map((id) => checkId(operation, id, vocabSize)));
  const items = itemsOf(plain(operation, given));
  return items.length > 0 && items.every(isList) ? items.map((row) => decodeRow(itemsOf(row))) : decodeRow(items);
}

export const areIds = (ids: unknown): ids is number[] =>
  Array.isArray(ids) && [...ids].every((id) => Number.isInteger(id) && id >= 0 && id < 2 ** 31);
