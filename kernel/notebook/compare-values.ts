// Compares two fingerprints. Each function gives undefined if they agree, and otherwise says how they do not.

import type { Fingerprint, Part } from "./fingerprint/format.js";
import { columnsOf, type Elements, largestExact, type NumbersRecord } from "./fingerprint/numbers.js";
import { compareText } from "./compare-text.js";
import { changeBetween, type Comparison, formatChange } from "./comparison.js";

function decode(base64: string, array: string): Elements {
  const constructor = (globalThis as Record<string, unknown>)[array];
  if (Object.getPrototypeOf(constructor ?? {}) !== Object.getPrototypeOf(Int8Array))
    throw new TypeError(`${array} is no typed array`);
  return new (constructor as Float64ArrayConstructor)(new Uint8Array(Buffer.from(base64, "base64")).buffer);
}

function positionOf(index: number, shape: readonly number[]): string {
  const position = shape.toReversed().map((length) => {
    const coordinate = index % length;
    index = Math.floor(index / length);
    return coordinate;
  });
  return `[${position.reverse().join(", ")}]`;
}

const kindOf = (value: Part["value"]): string =>
  typeof value === "string" ? value : `${value.dtype} [${value.shape.join(", ")}]`;

/**
 * Tells which elements are ids or counts, and not floats that happen to be whole. Below 1/128 of the largest exact
 * number, two floats are seldom both whole by chance. Above it, the size of the fractions in the same column decides.
 */
function wholeNumbersIn({ dtype, shape }: NumbersRecord, before: number[], after: number[]): (at: number) => boolean {
  const width = columnsOf(shape);
  const largestFractions = new Float64Array(width);
  for (const floats of [before, after]) {
    floats.forEach((x, at) => {
      if (x % 1) largestFractions[at % width] = Math.max(largestFractions[at % width], Math.abs(x));
    });
  }
  // A plain array with fractions may have come from a tensor.
  const isSingle = largestFractions.some(Boolean) && [...before, ...after].every((x) => Object.is(Math.fround(x), x));
  const limit = Math.min(largestExact(dtype), isSingle ? largestExact("float32") : Infinity);
  return (at) => {
    if (!Number.isInteger(before[at]) || !Number.isInteger(after[at])) return false;
    const size = Math.min(Math.abs(before[at]), Math.abs(after[at]));
    if (size >= limit) return limit === largestExact("float64") && !largestFractions.some(Boolean);
    return size < limit / 128 || largestFractions[at % width] < size / 16;
  };
}

function compareElements(was: NumbersRecord, now: NumbersRecord, comparison: Comparison): string | undefined {
  const [before, after] = [was, now].map(({ elements, array }) => Array.from(decode(elements!, array!)));
  const isSingle = was.array === "Float32Array";
  const hasFloats = was.array!.startsWith("Float");
  const isWhole = hasFloats ? wholeNumbersIn(was, before as number[], after as number[]) : () => true;
  const isPlainAndWhole = was.dtype === "array" && before.every(Number.isInteger);
  // Devices differ in the sign of a float's zero.
  const isExact = (at: number): boolean => isWhole(at) && (before[at] !== after[at] || isPlainAndWhole);
  const sizes = before.map((x) => (Number.isFinite(x) ? Math.min(Math.abs(x as number), 1) : 0));
  const scale = sizes.reduce((sum, size) => sum + size, 0) / sizes.length;
  const changes = before.map((x, at) =>
    isExact(at) ? (Object.is(x, after[at]) ? 0 : Infinity) : changeBetween(x as number, after[at] as number, scale),
  );
  const wrong = changes.flatMap((change, at) => (comparison.allows(change) ? [] : [at]));
  if (wrong.length === 0) return undefined;
  const worst = wrong.reduce((a, b) => (changes[b] > changes[a] ? b : a));
  const [old, fresh] = [before[worst], after[worst]].map((x) =>
    Object.is(x, -0) ? "-0" : isSingle ? Number((x as number).toPrecision(8)) : x,
  );
  const size = changes[worst] < Infinity ? `, a change of ${formatChange(changes[worst])}` : "";
  const count = `${wrong.length} of ${before.length} elements`;
  return `differs in ${count}: ${positionOf(worst, was.shape)} was ${old} and is now ${fresh}${size}`;
}

/** `change` is the largest among the sums. */
function compareWholeColumns(was: NumbersRecord, now: NumbersRecord, change: number): string | undefined {
  const { whole = [], shape, dtype } = now;
  const stored = new Map(was.whole?.map(([column, , hash]) => [column, hash]));
  const [changed] = whole.find(([column, , hash]) => (stored.get(column) ?? hash) !== hash) ?? [];
  if (changed !== undefined) return `has other whole numbers${columnsOf(shape) > 1 ? ` in column ${changed}` : ""}`;
  if (stored.size > 0 || whole.length < columnsOf(shape)) return undefined;
  // The stored record does not say if it was whole too. A step of 1 moves a sum this far, and rounding does not.
  const largest = Math.max(...whole.map(([, size]) => size));
  return largest <= largestExact(dtype) && change >= 0.25 / (largest + 1) ? "has other whole numbers" : undefined;
}

function compareSketches(was: NumbersRecord, now: NumbersRecord, comparison: Comparison): string | undefined {
  if (was.hash === now.hash) return undefined;
  if (!was.sums || was.sums.length !== now.sums?.length) return "has other elements";
  const [before, after] = [was, now].map(({ sums }) => decode(sums!, "Float64Array") as Float64Array);
  const changes = before.map((sum, block) => Math.abs(after[block] - sum));
  // The sums are relative to the scale, so a change that scales every element shows only in the scale itself.
  const overall = changeBetween(was.scale!, now.scale!, was.scale!);
  const largest = Math.max(...changes, overall, Number.MIN_VALUE);
  if (largest <= comparison.tolerance) {
    const difference = compareWholeColumns(was, now, largest);
    if (difference || comparison.allows(largest)) return difference;
  }
  const size = was.shape.reduce((product, length) => product * length, 1);
  const [block, length] = [changes.indexOf(largest), Math.ceil(size / before.length)];
  const ends = [block * length, Math.min((block + 1) * length, size) - 1].map((index) => positionOf(index, was.shape));
  if (largest === Number.MIN_VALUE) return "differs in its last bits";
  return `differs by ${formatChange(largest)}${block < 0 ? " overall" : `, summed over the elements between ${ends.join(" and ")}`}`;
}

function comparePart(was: Part["value"], now: Part["value"], comparison: Comparison): string | undefined {
  if (typeof was === "string" || typeof now === "string" || kindOf(was) !== kindOf(now)) {
    return compareText(kindOf(was), kindOf(now), comparison);
  }
  const isWhole = was.elements !== undefined;
  if (isWhole !== (now.elements !== undefined)) return "is among other arrays than before";
  const difference = (isWhole ? compareElements : compareSketches)(was, now, comparison);
  return difference && `(${kindOf(was)}) ${difference}`;
}

/** Whether the cell's code spells the value out, as in `{ us: 12 }`, and has the name nowhere else. */
function isSpelledOut({ path, value }: Part, code: string): boolean {
  const [key] = /(?<=\.)\w+$/.exec(path) ?? [];
  const uses = key ? [...code.matchAll(new RegExp(`\\b${key}\\b(?:["']?\\s*:\\s*([\\d.]+)(?=\\s*[,}]))?`, "g"))] : [];
  return value !== "0" && uses.every(([, number]) => number) && uses.some(([, number]) => number === value);
}

function compareParts(
  subject: string,
  was: readonly Part[],
  now: readonly Part[],
  comparison: Comparison,
): string | undefined {
  const name = ({ path }: Part): string => `${subject}${path.replace(/^\./, "'s ").replace(/\p{Cc}/gu, " ")}`;
  const count = Math.max(was.length, now.length);
  for (let at = 0; at < count; at++) {
    const [old, fresh]: (Part | undefined)[] = [was[at], now[at]];
    if (!old || !fresh) return old ? `${name(old)} is gone` : `${name(fresh!)} is new`;
    if (old.path !== fresh.path) return `${name(old)} has given way to ${name(fresh)}`;
    if (old.isTiming && comparison.ignoresTimings && !isSpelledOut(fresh, comparison.code)) {
      comparison.changedTimings += Number(JSON.stringify(old.value) !== JSON.stringify(fresh.value));
      continue;
    }
    const difference = comparePart(old.value, fresh.value, comparison);
    if (difference) return `${name(old)} ${difference}`;
  }
  return undefined;
}

export function compareFingerprints(
  subject: string,
  was: Fingerprint,
  now: Fingerprint,
  comparison: Comparison,
): string | undefined {
  const hasDurations = !comparison.ignoresTimings && now.otherTimings !== undefined;
  comparison.isPartial ||= Boolean(was.isPartial) || (hasDurations && !was.otherTimings);
  return (
    compareParts(subject, was.parts, now.parts, comparison) ??
    (hasDurations && was.otherTimings
      ? compareParts(subject, was.otherTimings, now.otherTimings, comparison)
      : undefined)
  );
}
