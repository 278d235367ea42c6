// The parts of nbformat 4 that a run looks at. All else in a notebook is carried along as it is.

import { randomUUID } from "node:crypto";
import type { Json } from "../base/json.js";

export type Lines = string | string[];

export type Output =
  | { output_type: "stream"; name: string; text: Lines }
  | { output_type: "error"; ename: string; evalue: string; traceback: string[] }
  | RichOutput;

export interface RichOutput {
  output_type: "display_data" | "execute_result";
  data: Json;
  metadata: Json;
  execution_count?: number | null;
}

export interface Cell {
  cell_type: "code" | "markdown" | "raw";
  id?: string;
  metadata: Json & { tags?: string[] };
  source: Lines;
  outputs?: Output[];
  execution_count?: number | null;
}

export interface Notebook {
  cells: Cell[];
  metadata: Json;
  nbformat: 4;
  nbformat_minor: number;
}

/** Cells have ids from this version on. */
export const MINOR_WITH_IDS = 5;

/** A widget's view refers to a model that lives only as long as the kernel. */

export const isJsonType = (type: string): boolean => /^application\/(.*\+)?json$/.test(type);
export const isRich = (output: Output): output is RichOutput => "data" in output;
export const hasTag = (cell: Cell, tag: string): boolean => cell.metadata.tags?.includes(tag) ?? false;
export const isToRun = (cell: Cell): boolean => cell.cell_type === "code" && !hasTag(cell, "skip-execution");
export const joinLines = (lines: Lines): string => (typeof lines === "string" ? lines : lines.join(""));
export const splitLines = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
export const newCellId = (): string => randomUUID().slice(0, 13);

/** A cell's code, as a front end would send it to the kernel. */
export function codeOf(cell: Cell): string {
  return joinLines(cell.source).replace(/\r\n?/g, "\n");
}

/** The start of its first line of code, safe to print. */
export function openingOf(cell: Cell): string {
  const line = (/\S.*/.exec(codeOf(cell))?.[0] ?? "").replace(/\p{Cc}/gu, " ");
  return line.length > 60 ? `${line.slice(0, 59).toWellFormed()}…` : line;
}

/** Counts from 1, over cells of every kind. */
export function nameOf({ cells }: Notebook, cell: Cell): string {
  return `cell ${cells.indexOf(cell) + 1}${cell.id ? ` (id ${cell.id})` : ""}`;
}
