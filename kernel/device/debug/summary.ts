// Many threads' values in a few words.
import { formatNumber } from "../../base/numbers.js";
import type { ShaderValue } from "./values.js";

const mostParts = 4;

export function formatValue(value: ShaderValue, digits: number): string {
  if (value === undefined) return "unset";
  if (typeof value === "number") {
    const isExact = Number.isInteger(value) && Math.abs(value) <= 2 ** 32;
    return isExact ? String(value) : formatNumber(value, digits).replace("Infinity", "inf");
  }
  if (typeof value !== "object") return String(value);
  const isArray = Array.isArray(value);
  const entries = Object.entries(value);
  const parts = entries
    .slice(0, mostParts)
    .map(([key, part]) => (isArray ? "" : `${key}: `) + formatValue(part, digits));
  const inside = parts.join(", ") + (entries.length > mostParts ? " …" : "");
  return isArray ? `(${inside})` : `{ ${inside} }`;
}

/** One text if all are the same. Otherwise as many of the first as fit in `room`, and the last. */
export function abridge(texts: readonly string[], separator: string, room: number): string {
  if (texts.every((text) => text === texts[0])) return texts[0] ?? "";
  if (texts.length < 3 || texts.join(separator).length <= room) return texts.join(separator);
  const withFirst = (count: number): string => `${texts.slice(0, count).join(separator)} … ${texts.at(-1)}`;
  let count = 1;
  while (count < texts.length - 2 && withFirst(count + 1).length <= room) count++;
  return withFirst(count);
}
