// Arrays, objects and layers that hold tensors, such as a model's weights: one summary line for each.

import { formatCount } from "../../base/numbers.js";
import { formatShape } from "../../graph/shape.js";
import { Tensor } from "../../tensor/tensor.js";
import { Module } from "./lazy-classes.js";
import { briefly } from "./records.js";
import { bold, card, code, FAINT, fold, note, tag } from "../core/html.js";
import { measure } from "../charts/measure.js";
import { entriesUpTo } from "../core/records.js";
import { table, textTable } from "../core/table.js";
import { summarize } from "./tensor-summary.js";
import { formatBytes } from "../core/units.js";

const MOST_DEPTH = 6;
const MOST_VISITS = 5000;
const MOST_ROWS = 100;
const ROWS_UNFOLDED = 16;
const HEADINGS = ["", "tensor", "size", "min", "", "max", "mean", "std", ""];

type Leaf = readonly [path: string, value: unknown];

function childrenOf(value: unknown): [string, unknown][] | undefined {
  if (value instanceof Map) return value.size > MOST_VISITS ? undefined : [...value].map(([k, v]) => [briefly(k), v]);
  return entriesUpTo(MOST_VISITS, value);
}

/** A branch with no tensor in it is one leaf. Undefined if there is no tensor, or too much to search. */
export function leavesOf(root: unknown): Leaf[] | undefined {
  let visits = 0;
  const visit = (path: string, value: unknown, above: unknown[]): Leaf[] => {
    if (++visits > MOST_VISITS || above.length > MOST_DEPTH || above.includes(value)) return [[path, value]];
    const children = childrenOf(value instanceof Module ? value.parameters() : value) ?? [];
    const leaves = children.flatMap(([key, child]) => visit(path ? `${path}.${key}` : key, child, [...above, value]));
    return leaves.some(([, leaf]) => leaf instanceof Tensor) ? leaves : [[path, value]];
  };
  const leaves = visit("", root, []);
  return visits <= MOST_VISITS && leaves[0][1] !== root ? leaves : undefined;
}

function rowOf([path, leaf]: Leaf): { cells: string[]; text: string } {
  if (!(leaf instanceof Tensor) || leaf.disposed || leaf.size <= 1) {
    const text = leaf instanceof Tensor ? String(leaf) : briefly(leaf);
    return { cells: [code(path), code(text)], text };
  }
  const measures = measure(leaf);
  const { text, figures, histogram, faults } = summarize(measures);
  const [min = "", max = "", mean = "", std = ""] = figures.map(([, shown]) => shown);
  const kind = tag(
    "span",
    "white-space:nowrap",
    `${leaf.dtype} ${formatShape(leaf.shape)} ${tag("span", FAINT, leaf.device.backend)}`,
  );
  const size = tag("span", FAINT, formatBytes(measures.value.byteLength));
  return { cells: [code(path), kind, size, min, histogram, max, mean, std, faults.join(" ")], text };
}

export function drawTree(leaves: readonly Leaf[]): Record<string, string> {
  const tensors = leaves.map(([, leaf]) => leaf).filter((leaf) => leaf instanceof Tensor);
  const rows = leaves.slice(0, MOST_ROWS).map(rowOf);
  const tableOf = (from: number, to?: number): string =>
    table(
      HEADINGS,
      rows.slice(from, to).map(({ cells }) => cells),
      "llrrlrrr",
    );
  const folded = rows.length - ROWS_UNFOLDED;
  const rest = leaves.length > MOST_ROWS ? `… and ${formatCount(leaves.length - MOST_ROWS)} more` : "";
  const heading = [
    bold(`${formatCount(tensors.length)} tensor${tensors.length > 1 ? "s" : ""}`),
    tag("span", FAINT, `${formatCount(tensors.reduce((sum, { size }) => sum + size, 0))} elements`),
  ];
  const more = folded > 0 ? fold(`${folded} more`, tableOf(ROWS_UNFOLDED) + (rest && note(rest))) : "";
  return {
    "text/html": card(heading, tableOf(0, ROWS_UNFOLDED) + more),
    "text/plain": `${textTable(rows.map(({ text }, index) => [`${leaves[index][0]}:`, text]))}\n${rest}`.trimEnd(),
  };
}
