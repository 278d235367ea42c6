/** Rounded to `digits` significant digits, though whole numbers below a billion keep all of theirs. */
export function formatNumber(value: number, digits: number): string {
  if (!Number.isFinite(value) || value === 0) return String(value);
  const magnitude = Math.abs(value);
  if (magnitude >= 1e9 || magnitude < 1e-4) return Number(value.toPrecision(digits)).toExponential();
  return String(magnitude >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

export function formatCount(count: number): string {
  return count.toLocaleString("en-US");
}
