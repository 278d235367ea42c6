// Other packages' figures, known by their shape: DOM elements, canvases, and Vega's specifications.

import { formatCount } from "../../base/numbers.js";
import { foreignTable, hasMethods, rowsOf } from "../../base/tables.js";
import type { Json } from "../../base/json.js";
import { isList } from "../../base/validate.js";
import { isPlainObject } from "./records.js";

export interface DomNode {
  readonly nodeType: number;
  readonly textContent: string | null;
}

export interface DomElement extends DomNode {
  readonly tagName: string;
  readonly outerHTML: string;
  readonly childNodes: Iterable<DomNode>;
  getAttribute(name: string): string | null;
  querySelector(selector: string): unknown;
}

export interface VegaFigure {
  readonly type: "vega" | "vega-lite";
  readonly spec: Json;
}

export type Figure =
  | { readonly type: "element"; readonly element: DomElement }
  | { readonly type: "canvas"; readonly url: string }
  | VegaFigure;

const SCHEMA = /^https?:\/\/vega\.github\.io\/schema\/(vega|vega-lite)\/v\d/;
const MOST_ROWS = 100_000;

function checkRows(count: number): void {
  if (count <= MOST_ROWS) return;
  const counts = `${formatCount(count)} rows, past the limit of ${formatCount(MOST_ROWS)}`;
  throw new RangeError(`The Vega chart has ${counts}. Sample or aggregate them first.`);
}

/** Gives tables as rows. Their own `toJSON` makes a string, or columns, and Vega reads neither. */
function withRows(value: unknown): unknown {
  const table = foreignTable(value);
  checkRows(table?.length ?? (isList(value) ? value.length : 0));
  if (table) return withRows(rowsOf(table));
  if (isList(value)) return Array.from(value, withRows);
  if (!isPlainObject(value)) return typeof value === "bigint" ? Number(value) : value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withRows(item)]));
}

/** Undefined for any other value. */
export function figureOf(value: unknown): Figure | undefined {
  if (hasMethods<{ toDataURL(): string }>(value, "toDataURL"))
    return { type: "canvas", url: String(value.toDataURL()) };
  if (hasMethods<DomElement>(value, "getAttribute", "querySelector") && "outerHTML" in value)
    return { type: "element", element: value };
  const spec = hasMethods<{ toSpec(): unknown }>(value, "toSpec") ? value.toSpec() : value;
  const schema: unknown = isPlainObject(spec) && Object.getOwnPropertyDescriptor(spec, "$schema")?.value;
  const type = typeof schema === "string" && SCHEMA.exec(schema)?.[1];
  return type ? { type: type as VegaFigure["type"], spec: JSON.parse(JSON.stringify(withRows(spec))) } : undefined;
}
