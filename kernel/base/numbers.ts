/** Rounded to `digits` significant digits, though whole numbers below a billion keep all of theirs. */
export function formatNumber(value: number, digits: number): string {
  if (!Number.isFinite(value) || value === 0) return String(value);
  const magnitude = Math.abs(value);
  if (magnitude >= 1e9 || magnitude < 1e-4) return Number(value.toPrecision(digits)).toExponential();
  return String(magnitude >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

/** The fewest digits that float32 reads back as the same number. */
export function formatFloat32(value: number): string {
  let digits = 1;
  while (digits < 9 && Math.fround(Number(value.toPrecision(digits))) !== value) digits++;
  return formatNumber(Number(value.toPrecision(digits)), digits);
}

/** Any decimal of this many digits comes back from a float64 as it was written. */
const WRITTEN_DIGITS = 15;

/** A user's own number, with every digit that they could have written. One that arithmetic made longer ends in "…". */
export function formatFaithfully(value: number): string {
  const text = String(value);
  const [, whole, fraction, exponent] = /^(-?\d+)\.(\d+)(.*)/.exec(text) ?? [];
  if (!fraction || Number(value.toPrecision(WRITTEN_DIGITS)) === value) return text;
  const zeros = Number(whole) === 0 ? fraction.search(/[1-9]/) : 0;
  const kept = Math.abs(Number(whole)) < 1e4 ? zeros + 6 - String(Math.abs(Number(whole)) || "").length : 2;
  return kept < fraction.length ? `${whole}.${fraction.slice(0, kept)}…${exponent}` : text;
}

export function formatCount(count: number): string {
  // The first call of toLocaleString takes 10 ms, to load ICU's data.
  return Number.isSafeInteger(count) ? String(count).replace(/\B(?=(\d{3})+$)/g, ",") : count.toLocaleString("en-US");
}
