// What stands for another package's table or figure when two runs are compared: its contents, and not its workings.

import { foreignTable, type Table } from "../../base/tables.js";
import { figureOf } from "../../display/core/figures.js";

/** Of a larger table, only the first and last rows are compared, so that it is still drawn at once. */
const MOST_CELLS = 100_000;
const FRACTION = /\d+\.\d+(?:e-?\d+)?/g;

interface ForeignData {
  readonly data: object;
  readonly isPartial?: boolean;
}

function ofTable({ names, length, column }: Table): ForeignData {
  const half = Math.ceil(MOST_CELLS / names.length / 2);
  const isPartial = length > 2 * half;
  const valuesOf = (name: string): unknown =>
    isPartial ? [column(name, 0, half), column(name, length - half)] : column(name);
  return {
    data: { rows: length, columns: Object.fromEntries(names.map((name) => [name, valuesOf(name)])) },
    isPartial,
  };
}

function dataOf(value: object): ForeignData | undefined {
  const table = foreignTable(value);
  if (table) return ofTable(table);
  const figure = figureOf(value);
  if (figure?.type !== "element")
    return figure && { data: "spec" in figure ? { ...figure.spec, $schema: figure.type } : figure };
  // Coordinates are set apart, so that they need only be close.
  const markup = figure.element.outerHTML;
  return { data: { markup: markup.replace(FRACTION, "#"), numbers: markup.match(FRACTION)?.map(Number) } };
}

/** Undefined for any other value, and for one that fails to give its contents: printing it must not throw. */
export function foreignDataOf(value: object): ForeignData | undefined {
  try {
    return dataOf(value);
  } catch {
    return undefined;
  }
}
