// The outputs that Python's scrapbook calls scraps, in version 1 of its format.

import type { Json } from "../base/json.js";

export type Data = null | boolean | number | bigint | string | Data[] | { [key: string]: Data };

export const SCRAP_TYPE = "application/scrapbook.scrap";
export const VERSION = 1;

const isNumber = (data: Data): boolean => typeof data === "number" || typeof data === "bigint";

/** Whether a front end's JSON would change it, or Python would take it for an integer that it is not. */
const isOdd = (data: Data): boolean =>
  typeof data === "object" && data !== null
    ? Object.values(data).some(isOdd)
    : isNumber(data) && !(Math.abs(Number(data)) <= Number.MAX_SAFE_INTEGER);

/** As Python writes JSON: with NaN, Infinity, and integers of any size. */
function pythonJson(data: Data): string {
  if (Array.isArray(data)) return `[${data.map(pythonJson).join()}]`;
  if (typeof data === "object" && data !== null)
    return `{${Object.entries(data).map(([key, item]) => `${JSON.stringify(key)}:${pythonJson(item)}`)}}`;
  if (typeof data === "bigint") return String(data);
  return typeof data === "number" && isOdd(data) ? data.toExponential() : JSON.stringify(data);
}

/** The format takes no bare null. That, and numbers that JSON lacks, go as a string, which scrapbook parses. */
export function scrapOf(name: string, value: Data): { data: Json; metadata: Json } {
  const encoder = typeof value === "string" ? "text" : "json";
  const text = pythonJson(value);
  const data: unknown = value === null || isOdd(value) ? text : JSON.parse(text);
  return {
    // The empty text keeps a front end from saying that it cannot draw the output.
    data: { [`${SCRAP_TYPE}.${encoder}+json`]: { name, data, encoder, version: VERSION }, "text/plain": "" },
    metadata: { scrapbook: { name, data: true, display: false } },
  };
}
