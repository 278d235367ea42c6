// Compares text: fractions within the tolerance, timings not at all, and all else exactly.

import { stripVTControlCharacters } from "node:util";
import { TIMING_NAME } from "./fingerprint/format.js";
import { changeBetween, type Comparison } from "./comparison.js";
import { isMoved, withoutNoise } from "./noise.js";

const SHOWN_CHARACTERS = 160;
const DIGITS = "\\d+(?:\\.\\d+)?(?:e[+-]?\\d+)?";
/** The second kind is an imaginary part, with its sign. */
const NUMBER = `(?<![\\w.#])-?${DIGITS}(?!\\w|\\.\\d)|(?<=\\d)[+-]${DIGITS}(?=i\\b)`;
const AMOUNT = "(?<![\\w.])\\d+(?:,\\d{3}){0,4}(?:\\.\\d+)?(?:e[+-]?\\d+)?";
const RATE = "(?:[kMGT]i?)?(?:B|FLOP|tok|tokens|it|ops|steps|samples|images)/s|(?:\\w+ )?(?:a|per) second";

const DURATION = `(?:${AMOUNT} min )?${AMOUNT} ?(?:ns|[µμu]s|ms|s|secs?|(?:milli)?seconds?|${RATE})(?![\\p{L}\\d/])`;

/** What %time and %timeit print, a printed benchmark, and a printed profile. */
const OUR_TIMINGS = [
  `(?<=Wall time: |kernel CPU time: )${DURATION}`,
  `${DURATION} ± ${DURATION} per loop \\(mean ± std\\. dev\\. of \\d+ runs, [\\d,]+ loops? each\\)`,
  "(?<=BenchmarkResult \\{\\n  kernel: '\\w+',)[^}]*",
  "Profile: [\\d.]+ ms on \\w+(?:\\n +[\\d.]+ ms .*)*",
];
/** The first is console.time's, past a minute. */
const OTHER_TIMINGS = [
  "(?<!\\d)\\d+(?::\\d\\d)+\\.\\d{3} \\([hm:]+ss\\.mmm\\)",
  DURATION,
  `(?<=(?:${TIMING_NAME})["']?(?::| ?=) ?)${AMOUNT}`,
];
const OUR_TIMING = new RegExp(OUR_TIMINGS.join("|"), "gu");
const ANY_TIMING = new RegExp([...OUR_TIMINGS, ...OTHER_TIMINGS].join("|"), "gu");
/** The placeholder for a timing. */
const CLOCK = "⏱";

/** The checker runs beside the cell, so its warning may come at any time, or too late. */
const TYPE_WARNING = /^Type warning: .*\n(?: {2}.*\n)*? *\d+ \| .*\n +\| .*\n(?:… and \d+ more\n)?/gm;

/** What a terminal or JupyterLab is left showing: a carriage return or a backspace lets later text write over earlier. */
export function settled(printed: string): string {
  const text = stripVTControlCharacters(printed).replace(TYPE_WARNING, "");
  const overwritten = (line: string): string => {
    const cells: string[] = [];
    let at = 0;
    for (const character of line) {
      if (character === "\r") at = 0;
      else if (character !== "\b") cells[at++] = character;
      else if (at > 0) cells.splice(--at, 1);
    }
    return cells.join("");
  };
  return text
    .split("\n")
    .map((line) => (/[\r\b]/.test(line) ? overwritten(line) : line))
    .join("\n");
}

function linesAgree(was: string, now: string, comparison: Comparison): boolean {
  const [before, after] = [was, now].map((line) => line.split(new RegExp(`(${NUMBER})`)));
  const isWhole = (number: string): boolean => /^-?\d+(?:\.0+)?$/.test(number);
  const numbersChanged = before.some((piece, at) => at % 2 === 1 && piece !== after[at]);
  // Columns shift when a number gets longer.
  const words = (piece: string): string => (numbersChanged ? piece.replace(/ +/g, "") : piece);
  return (
    before.length === after.length &&
    before.every((piece, at) => {
      if (at % 2 === 0 || piece === after[at]) return words(piece) === words(after[at]);
      const [old, fresh] = [Number(piece), Number(after[at])];
      // A float near zero may be rounded to either "0.000" or "-0.000".
      if (isWhole(piece) && isWhole(after[at]) && (old !== fresh || !piece.includes("."))) return false;
      return comparison.allows(changeBetween(old, fresh, Math.min(Math.abs(old), 1)) || Number.MIN_VALUE);
    })
  );
}

function excerpts(was: string | undefined, now: string | undefined): string {
  let same = 0;
  while (was && now && same < was.length && was[same] === now[same]) same++;
  const start = same < SHOWN_CHARACTERS - 20 ? 0 : same - 40;
  const show = (line: string | undefined): string => {
    if (line === undefined) return "(nothing)";
    const shown = line
      .slice(start, start + SHOWN_CHARACTERS)
      .replace(/\p{Cc}/gu, " ")
      .toWellFormed();
    return `${start > 0 ? "…" : ""}${shown}${line.length > start + SHOWN_CHARACTERS ? "…" : ""}`;
  };
  return `  stored: ${show(was)}\n  now:    ${show(now)}`;
}

/** Undefined if they agree. Otherwise it completes a sentence that starts with what they are. */
export function compareText(was: string, now: string, comparison: Comparison): string | undefined {
  if (was === now) return undefined;
  const timing = comparison.ignoresTimings ? ANY_TIMING : OUR_TIMING;
  const [timingsBefore, timingsAfter] = [was, now].map((text) => text.match(timing) ?? []);
  const [before, after] = [was, now].map((text) =>
    withoutNoise(text.replace(timing, CLOCK), comparison.temporary)
      .replace(/(?<! ) *⏱/g, " ⏱")
      .split("\n"),
  );
  for (let line = 0; line < Math.max(before.length, after.length); line++) {
    const [old, fresh]: (string | undefined)[] = [before[line], after[line]];
    if (old === fresh) continue;
    if (old !== undefined && fresh !== undefined) {
      if (linesAgree(old, fresh, comparison) || isMoved(old, fresh, comparison.folder)) continue;
    }
    const where = Math.max(before.length, after.length) > 1 ? ` on line ${line + 1}` : "";
    return `differs${where}:\n${excerpts(old, fresh)}`;
  }
  comparison.changedTimings += timingsBefore.filter((old, at) => old !== timingsAfter[at]).length;
  return undefined;
}
