// Compares two fingerprints. Each function gives undefined if they agree, and otherwise says how they do not.

import type { Fingerprint, Part } from "../provenance/fingerprint.js";
import type { Elements, NumbersRecord } from "../provenance/numbers.js";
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

function compareElements(was: NumbersRecord, now: NumbersRecord, comparison: Comparison): string | undefined {
  const [before, after] = [was, now].map(({ elements, array }) => Array.from(decode(elements!, array!)));
  const isSingle = was.array === "Float32Array";
  // Whole numbers in a plain array are ids or counts.
  const isExact = !isSingle && [...before, ...after].every((x) => typeof x === "bigint" || Number.isInteger(x));
  const sizes = before.map((x) => (Number.isFinite(x) ? Math.min(Math.abs(x as number), 1) : 0));
  const scale = sizes.reduce((sum, size) => sum + size, 0) / sizes.length;
  const changes = before.map((x, at) =>
    isExact ? (x === after[at] ? 0 : Infinity) : changeBetween(x as number, after[at] as number, scale),
  );
  const wrong = changes.flatMap((change, at) => (comparison.allows(change) ? [] : [at]));
  if (wrong.length === 0) return undefined;
  const worst = wrong.reduce((a, b) => (changes[b] > changes[a] ? b : a));
  const [old, fresh] = [before[worst], after[worst]].map((x) => (isSingle ? Number((x as number).toPrecision(8)) : x));
  const size = changes[worst] < Infinity ? `, a change of ${formatChange(changes[worst])}` : "";
  const count = `${wrong.length} of ${before.length} elements`;
  return `differs in ${count}: ${positionOf(worst, was.shape)} was ${old} and is now ${fresh}${size}`;
}

function compareSketches(was: NumbersRecord, now: NumbersRecord, comparison: Comparison): string | undefined {
  if (was.hash === now.hash) return undefined;
  if (!was.sums || was.sums.length !== now.sums?.length) return "has other elements";
  const [before, after] = [was, now].map(({ sums }) => decode(sums!, "Float64Array") as Float64Array);
  const changes = before.map((sum, block) => Math.abs(after[block] - sum));
  // The sums are relative to the scale, so they cannot see everything grow together.
  const overall = changeBetween(was.scale!, now.scale!, was.scale!);
  const largest = Math.max(...changes, overall, Number.MIN_VALUE);
  if (comparison.allows(largest)) return undefined;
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
    if (old.isTiming && comparison.ignoresTimings) {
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
