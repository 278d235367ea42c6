// The names of a matrix's rows and columns.

import { formatCount } from "../../base/numbers.js";
import { isList, quote } from "../../base/validate.js";
import { showLabel } from "../../sampling/format.js";
import { Tensor } from "../../tensor/tensor.js";
import { printable } from "./chart.js";
import { checkReal } from "../../graph/dtype.js";

export type Labels = ArrayLike<string | number> | Tensor;

const MOST_LISTED = 64;
const LONGEST_LABEL = 32;

/** A token's spaces and newlines are made visible. Those between words need not be. */
export function visible(label: unknown): string {
  return printable(showLabel(String(label))).replace(/(?<=[^␣])␣(?=[^␣])/gu, " ");
}

export function shortened(label: string): string {
  const letters = [...label];
  return letters.length > LONGEST_LABEL ? `${letters.slice(0, LONGEST_LABEL - 1).join("")}…` : label;
}

/** `counted` says what there are `length` of, such as "rows". */
export function checkLabels(
  operation: string,
  name: string,
  given: unknown,
  length: number,
  counted: string,
): unknown[] {
  if (given instanceof Tensor) checkReal(operation, given.dtype);
  const labels = given instanceof Tensor ? given.data() : given;
  if (!isList(labels)) throw new TypeError(`${operation}: ${name} must be an array, but is ${quote(given)}.`);
  if (labels.length !== length) {
    throw new RangeError(
      `${operation}: ${name} has ${formatCount(labels.length)} entries, but there are ${formatCount(length)} ${counted}.`,
    );
  }
  const list = Array.from(labels, (label) =>
    // So that a float32's 0.1 is not written as 0.10000000149011612.
    labels instanceof Float32Array && !Number.isInteger(label) ? Number(Number(label).toPrecision(7)) : label,
  );
  const odd = list.findIndex((label) => !["string", "number", "bigint", "boolean"].includes(typeof label));
  if (odd >= 0) throw new TypeError(`${operation}: entry ${odd} of ${name} is ${quote(list[odd])}, which is not text.`);
  return list;
}

export interface Tick {
  readonly label: string;
  /** An index, which may have a fraction. */
  readonly at: number;
}

/** If the labels are evenly spaced numbers, as times and frequencies are: round ones, at least `apart` indices apart. */
export function roundTicks(labels: readonly unknown[], apart: number): Tick[] | undefined {
  const [first, last] = [labels[0], labels.at(-1)] as number[];
  if (!labels.every((label) => typeof label === "number")) return undefined;
  const slope = (last - first) / (labels.length - 1);
  if (!labels.every((label, at) => Math.abs(label - first - at * slope) < Math.abs(slope) / 2)) return undefined;
  const least = Math.abs(slope) * apart;
  const step = [1, 2, 5, 10].map((x) => x * 10 ** Math.floor(Math.log10(least))).find((x) => x >= least)!;
  const [from, to] = [Math.ceil(Math.min(first, last) / step), Math.floor(Math.max(first, last) / step)];
  return Array.from({ length: to - from + 1 }, (_, tick) => {
    const x = (from + tick) * step;
    return { label: String(Number(x.toPrecision(15))), at: (x - first) / slope };
  });
}

/** The first few, for plain text. */
export function listed(labels: readonly unknown[]): string {
  return labels.slice(0, MOST_LISTED).map(visible).join(" ") + (labels.length > MOST_LISTED ? " …" : "");
}

/** In the widths of a monospaced font's letters. East Asian characters and emoji take two. */
export function lettersIn(label: string): number {
  return (
    [...label].length + (label.match(/[\u2e80-\ud7ff\uf900-\ufaff\uff00-\uff60\u{10000}-\u{10ffff}]/gu)?.length ?? 0)
  );
}
