// The values that a notebook's outputs hold, whether Metalbook, scrapbook or an old papermill recorded them.

import { isObject, parseJson, Verbatim } from "../notebook/json.js";
import { isRich, type Notebook } from "../notebook/notebook.js";
import { SCRAP_TYPE, VERSION } from "./scraps.js";

const PAPERMILL_TYPE = "application/papermill.record+json";

/** Parsed JSON with ordinary numbers, but for an integer past 2^53, which is a bigint. */
export function valueOfJson(json: unknown): unknown {
  if (Array.isArray(json)) return json.map(valueOfJson);
  if (isObject(json)) return Object.fromEntries(Object.entries(json).map(([key, item]) => [key, valueOfJson(item)]));
  if (!(json instanceof Verbatim) && typeof json !== "number") return json;
  const text = json instanceof Verbatim ? json.text : String(json);
  return /^-?\d+$/.test(text) && !Number.isSafeInteger(Number(text)) ? BigInt(text) : Number(text);
}

function decode(encoder: unknown, data: unknown): unknown {
  if (typeof data !== "string") return valueOfJson(data);
  // A DataFrame, as a Parquet file.
  if (encoder === "pandas") return Buffer.from(data, "base64");
  try {
    return encoder === "json" ? valueOfJson(parseJson(data)) : data;
  } catch {
    // As in scrapbook, a string that is not JSON stands for itself.
    return data;
  }
}

function scrapsIn(type: string, payload: unknown, cell: number): [string, unknown][] {
  if (type === PAPERMILL_TYPE && isObject(payload)) return Object.entries(valueOfJson(payload) as object);
  if (!type.startsWith(SCRAP_TYPE)) return [];
  if (!isObject(payload) || typeof payload.name !== "string" || !("data" in payload))
    throw new Error(`a record in cell ${cell} has no name, or no data`);
  if (valueOfJson(payload.version) !== VERSION)
    throw new Error(`the record ${payload.name} is not in version ${VERSION} of scrapbook's format`);
  return [[payload.name, decode(payload.encoder, payload.data)]];
}

/** Of several with one name, the last in the notebook. */
export function recordsOf({ cells }: Notebook): Record<string, unknown> {
  const scraps = cells.flatMap(({ outputs = [] }, at) =>
    outputs
      .filter(isRich)
      .flatMap(({ data }) => Object.entries(data).flatMap(([type, payload]) => scrapsIn(type, payload, at + 1))),
  );
  return Object.fromEntries(scraps);
}
