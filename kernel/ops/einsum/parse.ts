// Einstein's notation, as NumPy writes it.

import { quote } from "../../base/validate.js";
import { formatShape, type Shape } from "../../graph/shape.js";

/** A label for each axis: a letter, or "...0" for the last axis of an ellipsis, "...1" for the one before, and so on. */
export type Labels = readonly string[];

export interface Equation {
  readonly inputs: readonly Labels[];
  readonly output: Labels;
  /** After broadcasting. */
  readonly lengths: ReadonlyMap<string, number>;
}

const TERM = /^[a-zA-Z]*(\.\.\.)?[a-zA-Z]*$/;

function labelsOf(term: string, hidden: number): string[] {
  const [before, after] = term.split("...");
  if (after === undefined) return [...before];
  return [...before, ...Array.from({ length: hidden }, (_, axis) => `...${hidden - 1 - axis}`), ...after];
}

export function parseEquation(equation: string, shapes: readonly Shape[]): Equation {
  const refuse = (problem: string): never => {
    throw new RangeError(`einsum: ${quote(equation)} ${problem}.`);
  };
  const [left, right, surplus] = equation.replaceAll(/\s/g, "").split("->") as [string, string?, string?];
  const terms = left.split(",");
  if (surplus !== undefined || ![...terms, right ?? ""].every((term) => TERM.test(term))) {
    refuse('is not an equation such as "...ij,jk->...ik". A term has a letter for each axis, and at most one "..."');
  }
  if (terms.length !== shapes.length)
    refuse(`needs a tensor for each of its ${terms.length} terms, but got ${shapes.length}`);

  const lengths = new Map<string, number>();
  const inputs = terms.map((term, operand) => {
    const shape = shapes[operand];
    const labels = labelsOf(term, Math.max(shape.length - term.replace("...", "").length, 0));
    if (labels.length !== shape.length) refuse(`has the term "${term}" for a tensor of shape ${formatShape(shape)}`);
    labels.forEach((label, axis) => {
      const [length, known] = [shape[axis], lengths.get(label) ?? 1];
      // One tensor's own axes do not broadcast against each other.
      if (length !== shape[labels.indexOf(label)] || (length !== known && length !== 1 && known !== 1)) {
        refuse(
          `has lengths ${known} and ${length} for "${label.slice(0, 3)}", in ${shapes.map(formatShape).join(" and ")}`,
        );
      }
      lengths.set(label, known === 1 ? length : known);
    });
    return labels;
  });

  const hidden = [...lengths.keys()].filter((label) => label.length > 1).length;
  const single = [...left].filter((letter) => lengths.has(letter) && left.indexOf(letter) === left.lastIndexOf(letter));
  const output = labelsOf(right ?? `...${single.sort().join("")}`, hidden);
  output.forEach((label, axis) => {
    if (!lengths.has(label)) refuse(`has "${label}" in its output, but in no input`);
    if (output.indexOf(label) < axis)
      refuse(`has "${label}" twice in its output. For a diagonal matrix, use tensor.diag`);
  });
  if (hidden > 0 && !output.includes("...0"))
    refuse('needs "..." in its output too. To sum those axes, give them letters');
  return { inputs, output, lengths };
}
