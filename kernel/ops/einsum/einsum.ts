// einsum as views, sums and matrix products, two operands at a time.

import { checkSameDevice } from "../../graph/compute.js";
import { checkShape, sizeOf } from "../../graph/shape.js";
import type { Value } from "../../graph/value.js";
import { astype, commonDType } from "../elementwise/apply.js";
import { mul } from "../elementwise/elementwise.js";
import { matmul } from "../matmul/matmul.js";
import { sum } from "../reduce/reduce.js";
import { diagonal } from "../shapes/diagonal.js";
import { reshape, transpose } from "../shapes/views.js";
import { parseEquation, type Equation, type Labels } from "./parse.js";

/** NumPy's limit. Choosing the order takes time that grows as the cube of this. */
const MAX_OPERANDS = 64;

interface Term {
  readonly value: Value;
  readonly labels: Labels;
}

type Lengths = Equation["lengths"];

const countOf = (labels: Labels, lengths: Lengths): number => sizeOf(labels.map((label) => lengths.get(label)!));
const union = (a: Term, b: Term): Labels => [...new Set([...a.labels, ...b.labels])];

/** Takes diagonals, and drops the axes of length 1, which may be there to broadcast. */
function withDistinctLabels({ value, labels }: Term): Term {
  const second = labels.findIndex((label, axis) => labels.indexOf(label) < axis);
  if (second < 0) {
    const isKept = (_: unknown, axis: number): boolean => value.shape[axis] !== 1;
    return { value: reshape(value, value.shape.filter(isKept)), labels: labels.filter(isKept) };
  }
  const first = labels.indexOf(labels[second]);
  return withDistinctLabels({
    value: diagonal("einsum", value, 0, first, second),
    labels: [...labels.toSpliced(second, 1).toSpliced(first, 1), labels[first]],
  });
}

function summedTo(term: Term, isNeeded: (label: string) => boolean): Term {
  const axes = [...term.labels.keys()].filter((axis) => !isNeeded(term.labels[axis]));
  return axes.length === 0 ? term : { value: sum(term.value, { axes }), labels: term.labels.filter(isNeeded) };
}

/** With one axis for each group of labels. A label that the term lacks counts as length 1. */
function arranged({ value, labels }: Term, groups: readonly Labels[]): Value {
  const axes = groups.map((group) => group.map((label) => labels.indexOf(label)).filter((axis) => axis >= 0));
  const shape = axes.map((group) => sizeOf(group.map((axis) => value.shape[axis])));
  return reshape(transpose(value, axes.flat()), shape);
}

const apart = (labels: Labels): Labels[] => labels.map((label) => [label]);

/** A label that is not needed is in both terms. */
function contract(a: Term, b: Term, isNeeded: (label: string) => boolean, lengths: Lengths): Term {
  const all = union(a, b);
  const summed = all.filter((label) => !isNeeded(label));
  if (summed.length === 0 || a.value.dtype === "complex64") {
    return summedTo({ value: mul(arranged(a, apart(all)), arranged(b, apart(all))), labels: all }, isNeeded);
  }
  const batch = a.labels.filter((label) => isNeeded(label) && b.labels.includes(label));
  const rows = a.labels.filter((label) => !b.labels.includes(label));
  const columns = b.labels.filter((label) => !a.labels.includes(label));
  const labels = [...batch, ...rows, ...columns];
  const shape = checkShape(
    "einsum",
    labels.map((label) => lengths.get(label)),
  );
  const product = matmul(arranged(a, [...apart(batch), rows, summed]), arranged(b, [...apart(batch), summed, columns]));
  return { value: reshape(product, shape), labels };
}

/** For these terms, whether a label is also in the output or in another term. */
function neededOutside(terms: readonly Term[], output: Labels): (...own: Term[]) => (label: string) => boolean {
  const uses = new Map<string, number>();
  for (const label of [...terms.flatMap(({ labels }) => labels), ...output])
    uses.set(label, (uses.get(label) ?? 0) + 1);
  return (...own) =>
    (label) =>
      uses.get(label)! > own.filter(({ labels }) => labels.includes(label)).length;
}

/** Greedy: outer products come last, and before them the pair that frees most memory, or else takes least work. */
function nextPair(terms: readonly Term[], { output, lengths }: Equation): [Term, Term] {
  const outside = neededOutside(terms, output);
  const choices = terms.flatMap((a, at) =>
    terms.slice(at + 1).map((b) => {
      const all = union(a, b);
      const isOuter = Number(all.length === a.labels.length + b.labels.length);
      const growth = countOf(all.filter(outside(a, b)), lengths) - a.value.size - b.value.size;
      return { a, b, isOuter, growth, work: countOf(all, lengths) };
    }),
  );
  const [{ a, b }] = choices.sort((x, y) => x.isOuter - y.isOuter || x.growth - y.growth || x.work - y.work);
  return [a, b];
}

export function einsum(text: string, operands: readonly Value[]): Value {
  if (operands.length > MAX_OPERANDS)
    throw new RangeError(`einsum: that is past the limit of ${MAX_OPERANDS} tensors.`);
  const equation = parseEquation(
    text,
    operands.map(({ shape }) => shape),
  );
  const { inputs, output, lengths } = equation;
  checkSameDevice("einsum", operands);
  const dtype = commonDType("einsum", operands);
  const given = operands.map((value, at) => withDistinctLabels({ value: astype(value, dtype), labels: inputs[at] }));
  const outside = neededOutside(given, output);
  let terms = given.map((term) => summedTo(term, outside(term)));
  while (terms.length > 1) {
    const [a, b] = nextPair(terms, equation);
    const product = contract(a, b, neededOutside(terms, output)(a, b), lengths);
    terms = terms.filter((term) => term !== b).map((term) => (term === a ? product : term));
  }
  return arranged(terms[0], apart(output));
}
