// JSON that keeps its numbers as they were written. Python tells 1.0 from 1, has integers of any size, and writes NaN.

import { randomUUID } from "node:crypto";

const MOST_DEPTH = 500;

const MARK = `${randomUUID()}:`;
const MARKED = new RegExp(`"${MARK}([^"]*)"`, "g");
const TOKEN = /["[\]{}]|NaN|-?Infinity|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/** A number that JavaScript would spell another way. */
export class Verbatim {
  constructor(readonly text: string) {}

  toJSON(): string {
    return MARK + this.text;
  }
}

function endOfString(text: string, opening: number): number {
  for (let at = opening; (at = text.indexOf('"', at + 1)) >= 0;) {
    let slashes = 0;
    while (text[at - 1 - slashes] === "\\") slashes++;
    if (slashes % 2 === 0) return at + 1;
  }
  return text.length;
}

function replaceOddNumbers(text: string, replace: (number: string) => string): string {
  const pieces: string[] = [];
  const tokens = new RegExp(TOKEN);
  let [copied, depth] = [0, 0];
  for (let match; (match = tokens.exec(text));) {
    const [token] = match;
    if (token === '"') tokens.lastIndex = endOfString(text, match.index);
    else if (token === "]" || token === "}") depth--;
    else if (token === "[" || token === "{") depth++;
    else if (JSON.stringify(Number(token)) !== token) {
      pieces.push(text.slice(copied, match.index), replace(token));
      copied = tokens.lastIndex;
    }
    if (depth > MOST_DEPTH) throw new RangeError(`it is nested more than ${MOST_DEPTH} deep`);
  }
  return pieces.join("") + text.slice(copied);
}

export function parseJson(text: string): unknown {
  // Odd numbers are replaced by text of the same length, so that a syntax error's position is right.
  JSON.parse(replaceOddNumbers(text, (number) => "0".padEnd(number.length)));
  return JSON.parse(
    replaceOddNumbers(text, (number) => `"${MARK}${number}"`),
    (_, value: unknown) =>
      typeof value === "string" && value.startsWith(MARK) ? new Verbatim(value.slice(MARK.length)) : value,
  );
}

/** Laid out as Jupyter does it. */
export function formatJson(value: unknown): string {
  return `${JSON.stringify(value, null, 1).replace(MARKED, "$1")}\n`;
}

/** On one line, with keys in order and numbers spelled alike, whoever wrote them. */
export function canonicalJson(value: unknown): string {
  return JSON.stringify(value, function (this: Record<string, unknown>, key, item: unknown) {
    if (this[key] instanceof Verbatim) return Number(this[key].text);
    return isObject(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item;
  });
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Verbatim);
}
