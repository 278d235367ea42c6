// Finds how a number follows from the lengths of a program's tensors, given its value in each trace.

/** One number for each trace. */
export type Series = readonly number[];

/** A constant, the place of a known length, or an op on two formulas. */
export type Formula =
  | number
  | { readonly known: number }
  | { readonly op: "add" | "sub" | "mul" | "floor_div"; readonly x: Formula; readonly y: Formula };

const MOST_DIVISOR = 64;

export const isSteady = (series: readonly unknown[]): boolean => series.every((each) => Object.is(each, series[0]));

interface Term {
  readonly series: Series;
  readonly formula: Formula;
}

const plus = (x: Formula, y: number): Formula => (y === 0 ? x : { op: "add", x, y });
const times = (x: Formula, y: number): Formula => (y === 1 ? x : { op: "mul", x, y });

function combined(op: "add" | "sub" | "mul", a: Term, b: Term): Term {
  const series = a.series.map((x, at) =>
    op === "mul" ? x * b.series[at] : x + (op === "add" ? 1 : -1) * b.series[at],
  );
  return { series, formula: { op, x: a.formula, y: b.formula } };
}

/** The simplest first. */
function* termsOf(singles: readonly Term[]): Generator<Term> {
  yield* singles;
  for (const op of ["mul", "sub", "add"] as const)
    for (const a of singles.toReversed()) for (const b of singles) yield combined(op, a, b);
  for (const [at, a] of singles.entries())
    for (const b of singles.slice(at))
      for (const c of singles.slice(at)) yield combined("mul", combined("mul", a, b), c);
}

/** As a whole multiple of the term, plus a constant. */
function asLine(wanted: Series, { series, formula }: Term): Formula | undefined {
  const other = series.findIndex((each) => each !== series[0]);
  const slope = (wanted[other] - wanted[0]) / (series[other] - series[0]);
  const offset = wanted[0] - slope * series[0];
  const fits = Number.isInteger(slope) && wanted.every((each, at) => each === slope * series[at] + offset);
  return fits ? plus(times(formula, slope), offset) : undefined;
}

/** As the term over a whole number, rounded down or up. */
function asQuotient(wanted: Series, { series, formula }: Term): Formula | undefined {
  for (let divisor = 2; divisor <= MOST_DIVISOR; divisor++) {
    for (const offset of [0, divisor - 1]) {
      if (wanted.every((each, at) => each === Math.floor((series[at] + offset) / divisor)))
        return { op: "floor_div", x: plus(formula, offset), y: divisor };
    }
  }
  return undefined;
}

export function formulaFor(wanted: Series, known: readonly Series[]): Formula | undefined {
  if (isSteady(wanted)) return wanted[0];
  if (!wanted.every(Number.isInteger)) return undefined;
  const singles = known.map((series, at): Term => ({ series, formula: { known: at } }));
  const same = singles.find(({ series }) => series.every((each, at) => each === wanted[at]));
  if (same) return same.formula;
  for (const term of termsOf(singles)) {
    const formula = asLine(wanted, term);
    if (formula !== undefined) return formula;
  }
  return singles.map((term) => asQuotient(wanted, term)).find((formula) => formula !== undefined);
}
