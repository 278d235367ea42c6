// Reads a notebook, mending only what can be mended with no loss, so that it can be written again as valid nbformat.

import { readFileSync, statSync } from "node:fs";
import type { Json } from "../base/json.js";
import { isObject, parseJson } from "./json.js";
import { type Cell, isJsonType, MINOR_WITH_IDS, newCellId, type Notebook } from "./notebook.js";

/** About half of V8's longest string, since a run adds outputs to the notebook. */
const MOST_BYTES = 256 << 20;
const LANGUAGES = ["typescript", "javascript"];
const CELL_ID = /^[\w-]{1,64}$/;

const CELL_KEYS: Record<Cell["cell_type"], string[]> = {
  code: ["outputs", "execution_count"],
  markdown: ["attachments"],
  raw: ["attachments"],
};

const NOT_NOTEBOOKS: [RegExp, string][] = [
  [/^\s*$/, "it is empty"],
  [/^version https:\/\/git-lfs/, "it is a Git LFS pointer, not the notebook itself. Run `git lfs pull`"],
  [/^\s*</, "it is a web page, not the notebook itself. Download the raw file"],
  [/^<{7} /m, "it has the markers of an unresolved merge conflict"],
];

const isString = (value: unknown): value is string => typeof value === "string";
const isLines = (value: unknown): boolean => isString(value) || (Array.isArray(value) && value.every(isString));
const isBundle = (value: unknown): boolean =>
  isObject(value) && Object.entries(value).every(([type, data]) => isJsonType(type) || isLines(data));
const isEmpty = (value: unknown): boolean =>
  value === null || (typeof value === "object" && !Object.keys(value).length);

function need(condition: unknown, problem: string): asserts condition {
  if (!condition) throw new Error(problem);
}

function decode(bytes: Buffer): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new Error("it is not UTF-8 text, as a notebook must be. Save it as UTF-8", { cause });
  }
}

function parse(text: string): unknown {
  try {
    return parseJson(text);
  } catch (cause) {
    if (!(cause instanceof SyntaxError)) throw cause;
    const position = /at position (\d+)/.exec(cause.message)?.[1];
    const line = position ? `, on line ${text.slice(0, Number(position)).split("\n").length}` : "";
    const known = NOT_NOTEBOOKS.find(([pattern]) => pattern.test(text))?.[1];
    throw new Error(known ?? `it is not valid JSON${line}: ${cause.message.replace(/\s+/g, " ")}`, { cause });
  }
}

/** Some programs give every cell every field. An empty one can go. */
function keepOnly(object: Json, keys: string[], owner: string): void {
  for (const key of Object.keys(object).filter((key) => !keys.includes(key))) {
    need(isEmpty(object[key]), `${owner} has the field ${JSON.stringify(key)}, which nbformat 4 does not allow there`);
    delete object[key];
  }
}

function checkOutput(output: unknown): boolean {
  if (!isObject(output)) return false;
  if (output.output_type === "stream") return isString(output.name) && isLines(output.text);
  if (output.output_type === "error") return isString(output.ename) && isString(output.evalue);
  const isRich = output.output_type === "display_data" || output.output_type === "execute_result";
  return isRich && isBundle(output.data) && isObject((output.metadata ??= {}));
}

function checkCell(cell: unknown, name: string): void {
  need(isObject(cell), `${name} is not an object`);
  const type = cell.cell_type;
  need(type, `${name} has no cell_type`);
  need(
    isString(type) && Object.hasOwn(CELL_KEYS, type),
    `${name} has the type ${JSON.stringify(type)}, not code, markdown or raw`,
  );
  need(isLines(cell.source), `the source of ${name} is not a string or a list of strings`);
  keepOnly(cell, ["cell_type", "id", "metadata", "source", ...CELL_KEYS[type as Cell["cell_type"]]], name);
  const metadata = (cell.metadata ??= {});
  need(isObject(metadata), `the metadata of ${name} is not an object`);
  const { tags = [] } = metadata;
  need(
    Array.isArray(tags) && tags.every((tag) => isString(tag) && /^[^,]+$/.test(tag)),
    `the tags of ${name} are not a list of names without commas`,
  );
  if (metadata.tags) metadata.tags = [...new Set(tags)];
  const { attachments = {} } = cell;
  need(isObject(attachments) && Object.values(attachments).every(isBundle), `the attachments of ${name} are damaged`);
  if (type !== "code") return;
  cell.execution_count ??= null;
  const outputs = (cell.outputs ??= []);
  need(Array.isArray(outputs) && outputs.every(checkOutput), `the outputs of ${name} are damaged. Clear them`);
}

/** A notebook from before nbformat 4.5 that has cell ids keeps them, and its version is raised. */
function mendIds(notebook: Notebook): void {
  if (notebook.cells.some((cell) => "id" in cell)) notebook.nbformat_minor = MINOR_WITH_IDS;
  if (notebook.nbformat_minor < MINOR_WITH_IDS) return;
  const seen = new Set<string>();
  for (const [index, cell] of notebook.cells.entries()) {
    if (!cell.id || seen.has(cell.id)) cell.id = newCellId();
    const rule = 'is not 1 to 64 letters, digits, "-" and "_"';
    need(
      isString(cell.id) && CELL_ID.test(cell.id),
      `the id of cell ${index + 1}, ${JSON.stringify(cell.id)}, ${rule}`,
    );
    seen.add(cell.id);
  }
}

/** A notebook's language, by its metadata, if it is not one that Metalbook runs. */
export function otherLanguageOf({ kernelspec = {}, language_info: info = {} }: Json): unknown {
  need(isObject(kernelspec) && isObject(info), "its kernelspec or its language_info is not an object");
  const language = kernelspec.name === "metalbook" ? undefined : kernelspec.language || info.name;
  return LANGUAGES.includes(String(language).toLowerCase()) ? undefined : language;
}

interface ReadOptions {
  /** For a notebook that will not be run. */
  readonly isAnyLanguage?: boolean;
}

export function parseNotebook(bytes: Buffer, { isAnyLanguage }: ReadOptions = {}): Notebook {
  const file = parse(decode(bytes));
  need(isObject(file) && "nbformat" in file, "it is JSON, but has no nbformat field, so it is not a notebook");
  const { nbformat: major, nbformat_minor: minor } = file;
  need(Number.isInteger(major) && Number.isInteger(minor ?? 0), "its nbformat or nbformat_minor is not a whole number");
  file.nbformat_minor ??= 0;
  const version = `it is nbformat ${major}.${file.nbformat_minor}, and only 4.0 to 4.5 can be read`;
  need((major as number) >= 4, `${version}. Convert it with \`jupyter nbconvert --to notebook\``);
  need(major === 4 && [0, 1, 2, 3, 4, 5].includes(file.nbformat_minor as number), version);
  need(Array.isArray(file.cells), "it has no list of cells");
  keepOnly(file, ["cells", "metadata", "nbformat", "nbformat_minor"], "it");
  const metadata = (file.metadata ??= {});
  need(isObject(metadata), "its metadata is not an object");
  const language = otherLanguageOf(metadata);
  need(isAnyLanguage || !language, `its language is ${JSON.stringify(language)}, and Metalbook runs TypeScript`);
  file.cells.forEach((cell, index) => checkCell(cell, `cell ${index + 1}`));
  const notebook = file as unknown as Notebook;
  mendIds(notebook);
  return notebook;
}

export function readNotebook(path: string, options?: ReadOptions): { notebook: Notebook; bytes: Buffer } {
  try {
    const status = statSync(path, { throwIfNoEntry: false });
    need(status, "there is no such file");
    need(status.isFile(), "it is not a file");
    need(status.size <= MOST_BYTES, `it is larger than the limit of ${MOST_BYTES >> 20} MiB`);
    const bytes = readFileSync(path);
    return { notebook: parseNotebook(bytes, options), bytes };
  } catch (cause) {
    throw new Error(`Cannot read ${path}: ${(cause as Error).message}.`, { cause });
  }
}
