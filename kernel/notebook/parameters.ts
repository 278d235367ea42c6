// Turns parameters into a cell of literals. kernel/cli/papermill_translator.py does the same for papermill.

import { isObject, parseJson, Verbatim } from "./json.js";
import {
  type Cell,
  codeOf,
  hasTag,
  isToRun,
  MINOR_WITH_IDS,
  newCellId,
  type Notebook,
  splitLines,
} from "./notebook.js";

export interface Parameter {
  readonly name: string;
  readonly text: string;
  /** It is a string, whatever it looks like. */
  readonly isRaw: boolean;
}

const IDENTIFIER = /^[\p{ID_Start}_$][\p{ID_Continue}$]*$/u;
const RESERVED = new Set(
  `arguments await break case catch class const continue debugger default delete do else enum eval export extends false
  finally for function if implements import in Infinity instanceof interface let NaN new null package private protected
  public return static super switch this throw true try typeof undefined var void while with yield`.split(/\s+/),
);
const DECLARATION = /^[ \t]*(?:export\s+)?(const|let|var)\s+([^\s:=;,[{]+)[^=\n]*=[ \t]*(.*)/gm;

/** What Python's `int` and `float` take, since papermill asks them. */
const DIGITS = "\\d+(?:_\\d+)*";
const INTEGER = new RegExp(`^[+-]?${DIGITS}$`);
const FLOAT = new RegExp(`^[+-]?(?:${DIGITS}(?:\\.(?:${DIGITS})?)?|\\.${DIGITS})(?:e[+-]?${DIGITS})?$`, "i");
const WORDS = new Map([
  ["True", true],
  ["False", false],
  ["None", null],
]);

/** Unicode lays out each script's digits in runs of ten, starting from 0. */
function westernDigit(digit: string): string {
  const code = digit.codePointAt(0)!;
  let before = 0;
  while (/\p{Nd}/u.test(String.fromCodePoint(code - before - 1))) before++;
  return String(before % 10);
}

function valueOf(text: string): unknown {
  if (WORDS.has(text)) return WORDS.get(text);
  const bare = text.trim().replace(/\p{Nd}/gu, westernDigit);
  if (INTEGER.test(bare)) return BigInt(bare.replaceAll("_", ""));
  if (FLOAT.test(bare)) return Number(bare.replaceAll("_", ""));
  if (/^[+-]?inf(inity)?$/i.test(bare)) return bare.startsWith("-") ? -Infinity : Infinity;
  return /^[+-]?nan$/i.test(bare) ? NaN : text;
}

/** The text "false" would be true, so text for a boolean, an array or an object is read as JSON. */
function likeDefault(name: string, value: unknown, byDefault: string): unknown {
  if (typeof value !== "string" || !/^(?:true\b|false\b|[[{])/.test(byDefault)) return value;
  try {
    return parseJson(value);
  } catch (cause) {
    throw new Error(
      `The parameter ${name} takes JSON, as its default shows, and ${JSON.stringify(value)} is not JSON.`,
      { cause },
    );
  }
}

function literalOf(value: unknown): string {
  if (value instanceof Verbatim) return literalOf(valueOf(value.text));
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? String(value) : `${value}n`;
  if (typeof value === "number") return Object.is(value, -0) ? "-0" : String(value);
  if (Array.isArray(value)) return `[${value.map(literalOf).join(", ")}]`;
  if (!isObject(value)) {
    return JSON.stringify(value).replace(/[\u2028\u2029]/g, (end) => `\\u${end.charCodeAt(0).toString(16)}`);
  }
  // As a plain key, `__proto__` would set the prototype, so it is written as a computed key.
  const keyOf = (key: string): string => (key === "__proto__" ? `["${key}"]` : literalOf(key));
  const entries = Object.entries(value).map(([key, item]) => `${keyOf(key)}: ${literalOf(item)}`);
  return `{${entries.join(", ")}}`;
}

/** JupyterLab cannot open a notebook with a bare NaN or Infinity, so those are text. */
function jsonOf(value: unknown): unknown {
  if (value instanceof Verbatim) return /^-?[NI]/.test(value.text) ? value.text : value;
  if (typeof value === "bigint") return new Verbatim(String(value));
  if (typeof value === "number") return Number.isFinite(value) ? value : String(value);
  if (Array.isArray(value)) return value.map(jsonOf);
  return isObject(value) ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, jsonOf(item)])) : value;
}

function checkName(name: string, cells: readonly Cell[]): void {
  if (!IDENTIFIER.test(name) || RESERVED.has(name)) {
    throw new Error(`The parameter ${JSON.stringify(name)} cannot be the name of a variable.`);
  }
  const words = (cell: Cell): string[] => codeOf(cell).split(/[^\p{ID_Continue}$]+/u);
  if (!cells.some((cell) => cell.cell_type === "code" && words(cell).includes(name))) {
    throw new Error(`No cell of the notebook uses the parameter ${name}. Check its spelling.`);
  }
}

/** With no tagged cell the parameters go first, where the notebook's own defaults would undo them. */
function checkNotRedeclared(name: string, cells: readonly Cell[]): void {
  const declares = (cell: Cell): boolean =>
    [...codeOf(cell).matchAll(DECLARATION)].some(([line, , declared]) => declared === name && /^\S/.test(line));
  const at = cells.findIndex((cell) => isToRun(cell) && !hasTag(cell, "injected-parameters") && declares(cell));
  if (at >= 0)
    throw new Error(`Cell ${at + 1} declares ${name}, and would undo the parameter. Tag that cell "parameters".`);
}

/** Puts the cell where papermill does: over an earlier one, else after the cell tagged "parameters", else first. */
export function injectParameters(notebook: Notebook, parameters: readonly Parameter[]): Cell {
  const { cells } = notebook;
  const [tagged, earlier] = ["parameters", "injected-parameters"].map((tag) =>
    cells.findIndex((cell) => hasTag(cell, tag)),
  );
  const declarations = tagged < 0 ? [] : [...codeOf(cells[tagged]).matchAll(DECLARATION)];
  const [lines, values] = [new Map<string, string>(), new Map<string, unknown>()];
  for (const { name, text, isRaw } of parameters) {
    checkName(name, cells);
    if (tagged < 0) checkNotRedeclared(name, cells);
    const [, keyword = "let", , byDefault = ""] = declarations.findLast((match) => match[2] === name) ?? [];
    const value = likeDefault(name, isRaw ? text : valueOf(text), byDefault);
    lines.set(name, `${keyword} ${name} = ${literalOf(value)};\n`);
    values.set(name, jsonOf(value));
  }
  // Where papermill keeps them, and scrapbook looks for them.
  const { papermill } = notebook.metadata;
  notebook.metadata.papermill = { ...(isObject(papermill) && papermill), parameters: Object.fromEntries(values) };
  const source = splitLines(["// Parameters\n", ...lines.values()].join(""));
  if (earlier >= 0 && cells[earlier].cell_type === "code") return Object.assign(cells[earlier], { source });
  const cell: Cell = {
    cell_type: "code",
    execution_count: null,
    ...(notebook.nbformat_minor >= MINOR_WITH_IDS && { id: newCellId() }),
    metadata: { tags: ["injected-parameters"] },
    outputs: [],
    source,
  };
  cells.splice(tagged + 1, 0, cell);
  return cell;
}
