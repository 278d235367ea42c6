import { types } from "node:util";
import { describe } from "../base/describe.js";
import { formatCount } from "../base/numbers.js";
import { announceRecord } from "../base/provenance/events.js";
import { columnValues, foreignTable, hasMethods, rowsOf } from "../base/tables.js";
import { isKeyed, isList, quote } from "../base/validate.js";
import { Tensor } from "../tensor/tensor.js";
import { type Data, scrapOf } from "./scraps.js";

const OPERATION = "experiment.record";
const [MOST_VALUES, MOST_DEPTH] = [1_000_000, 100];
/** Text counts as a value for each of this many characters. */
const CHARACTERS_PER_VALUE = 16;

let hasWarned = false;

/** A copy in plain data, so that what is recorded is the value as it is now. */
function dataOf(name: string, root: unknown): Data {
  let room = MOST_VALUES;
  const spend = (count: number): void => {
    if ((room -= count) >= 0) return;
    const limit = `${formatCount(MOST_VALUES)} values`;
    throw new RangeError(`${OPERATION}: ${name} is past the limit of ${limit}. Use tensor.save, and record the path.`);
  };
  const visit = (value: unknown, path: string, depth: number): Data => {
    const refuse = (advice: string): never => {
      throw new TypeError(`${OPERATION}: ${path} is ${describe(value)}, which cannot be recorded. ${advice}`);
    };
    const entries = (pairs: (readonly [unknown, unknown])[]): Data => {
      spend(pairs.length);
      return Object.fromEntries(pairs.map(([key, item]) => [key, visit(item, `${path}.${key}`, depth + 1)]));
    };
    if (depth > MOST_DEPTH)
      throw new RangeError(`${OPERATION}: ${name} contains itself, or is nested more than ${MOST_DEPTH} deep.`);
    if (value === undefined) return depth > 0 ? null : refuse("Record null for no value.");
    if (typeof value === "function" || typeof value === "symbol") return refuse("Record numbers, text and the like.");
    if (typeof value === "string") spend(Math.floor(value.length / CHARACTERS_PER_VALUE));
    if (typeof value !== "object" || value === null) return value as Data;
    if (value instanceof Tensor) {
      spend(value.size);
      return value.toArray() as Data;
    }
    if (types.isPromise(value)) return refuse("Await it first.");
    if (types.isMap(value)) {
      if ([...value.keys()].some((key) => Object(key) === key)) refuse("Its keys must be strings or numbers.");
      return entries([...value]);
    }
    const table = foreignTable(value);
    if (table) spend(table.length);
    const column = columnValues(value);
    const list = column !== value ? column : table ? rowsOf(table) : types.isSet(value) ? [...value] : value;
    if (isList(list)) {
      spend(list.length);
      return Array.from(list, (item, at) => visit(item, `${path}[${at}]`, depth + 1));
    }
    if (hasMethods<{ toJSON(): unknown }>(value, "toJSON")) return visit(value.toJSON(), path, depth + 1);
    const isOpaque = !isKeyed(value) || (Object.keys(value).length === 0 && describe(value) !== describe({}));
    return isOpaque ? refuse("Record an object of its parts.") : entries(Object.entries(value));
  };
  return visit(root, name, 0);
}

/**
 * Keeps a value in the cell's output, unseen, for `experiment.collect` and Python's scrapbook. A name keeps its last value.
 * @param name What to call it, such as "loss".
 * @param value A number, text, a tensor, a table, or arrays and objects of those: up to a million values.
 */
export function record(name: string, value: unknown): void {
  if (typeof name !== "string" || name === "")
    throw new TypeError(`${OPERATION}: the name comes first, as in record("loss", loss), but is ${quote(name)}.`);
  const data = dataOf(name, value);
  // A tensor is compared as one, since its dtype says whether a whole number may be rounded.
  if (announceRecord(name, scrapOf(name, data), value instanceof Tensor ? value : data) || hasWarned) return;
  hasWarned = true;
  console.warn(`${OPERATION} keeps nothing here: it works only in a notebook's kernel.`);
}
