// Compares a cell's stored outputs with those of a new run. Each function gives undefined if they agree.

import { stripVTControlCharacters } from "node:util";
import { WIDGET_VIEW } from "../base/views.js";
import { hashOf } from "./fingerprint/format.js";
import { compareText, settled } from "./compare-text.js";
import { compareFingerprints } from "./compare-values.js";
import type { Comparison } from "./comparison.js";
import { canonicalJson } from "./json.js";
import { type Cell, codeOf, isJsonType, isRich, joinLines, type Lines, type RichOutput } from "./notebook.js";
import { withLogsSorted, withoutNpm } from "./noise.js";
import { fingerprintOf, formatOf, formatOfCell, noteOf, printedBy, savesOf } from "./notes.js";

/** The marks of an array, an object or a string that Node has cut short. */
const ABRIDGED = /\.\.\. \d+ more (item|character)|\[(Object|Array)\]/;
const TENSOR = /Tensor \w+ \[[\d, ]+\] on \w+(\n[^…T]*…|(?!\n\[|\w|:))/g;
const FLOAT_TENSOR = /Tensor b?float\d+ \[[\d, ]*\] on \w+(?:: \S+|\n\[[-+\d\s.,…[\]eNaInfity]*\])/g;
const CLASS_NAME = /\b[A-Z][\w$]*(?=(?:\(\d+\))? [{[])/g;

/** How many tensors a text shows only the name or the corners of. */
const abridgedTensors = (text: string): number => text.match(TENSOR)?.length ?? 0;

const prefixed = (subject: string, difference: string | undefined): string | undefined =>
  difference && `${subject} ${difference}`;

/** All that a cell printed to a stream, joined, since where a stream is cut depends on timing. */
function printedTo(name: string, { outputs = [] }: Cell, code: string): string {
  const pieces = outputs.map((output) => (output.output_type === "stream" && output.name === name ? output.text : ""));
  return withoutNpm(settled(pieces.map(joinLines).join("")), code);
}

function errorOf({ outputs = [] }: Cell): string {
  const error = outputs.find((output) => output.output_type === "error");
  if (!error) return "no error";
  const lines = (error.traceback ?? []).map((line) => stripVTControlCharacters(String(line)));
  return [`${error.ename}: ${error.evalue}`, ...lines.filter((line) => line.startsWith("Caused by "))].join("\n");
}

function contentOf({ data }: RichOutput, type: string): string {
  if (isJsonType(type)) return canonicalJson(data[type]);
  const text = joinLines(data[type] as Lines);
  return isText(type) ? text : text.replace(/\s/g, "");
}

const isText = (type: string): boolean => /^text\/|\+xml$|javascript$/.test(type) || isJsonType(type);

/** The outputs to compare. Incidental ones are left out, and so are empty ones, which only hold a place. */
function shownBy({ outputs = [] }: Cell): RichOutput[] {
  const isEmpty = (output: RichOutput): boolean => Object.keys(output.data).every((type) => !contentOf(output, type));
  return outputs.filter(isRich).filter((output) => !noteOf(output, "incidental") && !isEmpty(output));
}

/** What a display asks of the front end, such as an image's width. Front ends add keys of their own. */
function hintsOf({ metadata }: RichOutput, isPainted: boolean): string {
  const isHint = (key: string): boolean => key.includes("/") && !(isPainted && key === "image/png");
  return canonicalJson(Object.fromEntries(Object.entries(metadata).filter(([key]) => isHint(key))));
}

/** Compares class names in the text, since a fingerprint in format 1 does not record them. */
function compareClasses(was: RichOutput, now: RichOutput, comparison: Comparison): string | undefined {
  if (formatOf(was) > 1 || "text/html" in was.data || "text/html" in now.data) return undefined;
  const [before, after] = [was, now].map(
    (output) => contentOf(output, "text/plain").match(CLASS_NAME)?.join(", ") ?? "",
  );
  return compareText(before, after, comparison);
}

function compareShown(subject: string, was: RichOutput, now: RichOutput, comparison: Comparison): string | undefined {
  const isPainted = [was, now].some((output) => noteOf(output, "painted"));
  const [oldHints, newHints] = [was, now].map((output) => hintsOf(output, isPainted));
  const hints = prefixed(`the metadata of ${subject}`, compareText(oldHints, newHints, comparison));
  if (hints) return hints;
  const isEdited = !("text/plain" in was.data) || noteOf(was, "textHash") !== hashOf(contentOf(was, "text/plain"));
  const [before, after] = [formatOf(was) === formatOf(now) ? fingerprintOf(was) : undefined, fingerprintOf(now)];
  const byValue = before && after && compareFingerprints(subject, before, after, comparison);
  if (byValue || (before && after && !isEdited))
    return byValue ?? prefixed(subject, compareClasses(was, now, comparison));
  // Our own pictures are compared by fingerprint. If only one side has a usable fingerprint, only the plain text is
  // compared.
  const types =
    before || after || isPainted ? ["text/plain"] : [...new Set([was, now].flatMap(({ data }) => Object.keys(data)))];
  comparison.isPartial ||= Boolean((after || isPainted) && !before);
  // A progress bar's text includes times, even in a cell that reads no clock.
  comparison.ignoresTimings ||= after?.parts[0]?.path.startsWith(".progress.") === true;
  for (const type of types
    .filter((type) => type !== WIDGET_VIEW)
    .sort()
    .reverse()) {
    if (!(type in was.data && type in now.data))
      return `${subject} ${type in was.data ? "has lost" : "now has"} ${type}`;
    const [old, fresh] = [contentOf(was, type), contentOf(now, type)];
    const difference = isText(type) ? compareText(old, fresh, comparison) : old === fresh ? undefined : "differs";
    if (difference) return `${subject}${type === "text/plain" ? "" : `, as ${type},`} ${difference}`;
    comparison.isPartial ||= type === "text/plain" && (ABRIDGED.test(old) || abridgedTensors(old) > 0);
  }
  return undefined;
}

function comparePrinted(was: Cell, now: Cell, comparison: Comparison): string | undefined {
  const format = formatOfCell(was);
  const [before, after] = [format === formatOfCell(now) ? printedBy(was) : undefined, printedBy(now)];
  const byValue = before && after && compareFingerprints("the printed value", before, after, comparison);
  if (byValue) return byValue;
  // A large float is printed with no fraction. If its value has been compared, its text need only be close.
  const hasValues = before && after && format! > 1 && !before.isPartial;
  const loosened = (text: string): string =>
    hasValues
      ? text.replace(FLOAT_TENSOR, (tensor) => tensor.replace(/(?<![.\d])\d{5,}(?![.\de])(?!.* on )/g, "$&e0"))
      : text;
  const [stdout, stderr] = ["stdout", "stderr"].map((name) =>
    [was, now].map((cell) => printedTo(name, cell, codeOf(now))),
  );
  const { texts, isPartial } = withLogsSorted(stdout[0], stdout[1], comparison.logs);
  const text = stdout[0] + stderr[0];
  comparison.isPartial ||=
    isPartial || abridgedTensors(text) > (before?.parts.length ?? 0) || (!before && ABRIDGED.test(text));
  return (
    prefixed("the printed text", compareText(loosened(texts[0]), loosened(texts[1]), comparison)) ??
    prefixed("the text on stderr", compareText(loosened(stderr[0]), loosened(stderr[1]), comparison))
  );
}

export const savedSubject = (name: string): string => `the saved file ${name.replace(/\p{Cc}/gu, " ")}`;

function compareSaves(was: Cell, now: Cell, comparison: Comparison): string | undefined {
  const stored = savesOf(was);
  for (const [name, after] of savesOf(now)) {
    const before = stored.get(name);
    const difference = before && after && compareFingerprints(savedSubject(name), before, after, comparison);
    if (difference) return difference;
  }
  return undefined;
}

export function compareCells(was: Cell, now: Cell, comparison: Comparison): string | undefined {
  const difference =
    prefixed("the error", compareText(errorOf(was), errorOf(now), comparison)) ??
    comparePrinted(was, now, comparison) ??
    compareSaves(was, now, comparison);
  if (difference) return difference;
  const [before, after] = [was, now].map(shownBy);
  for (let at = 0; at < Math.min(before.length, after.length); at++) {
    const subject = before[at].output_type === "execute_result" ? "the result" : `display ${at + 1}`;
    const found = compareShown(subject, before[at], after[at], comparison);
    if (found) return found;
  }
  if (before.length === after.length) return undefined;
  return `it had ${before.length} result${before.length === 1 ? "" : "s"} or displays, and now has ${after.length}`;
}
