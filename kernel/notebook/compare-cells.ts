// Compares a cell's stored outputs with those of a new run. Each function gives undefined if they agree.

import { hashOf } from "../provenance/fingerprint.js";
import { compareText, settled } from "./compare-text.js";
import { compareFingerprints } from "./compare-values.js";
import type { Comparison } from "./comparison.js";
import { canonicalJson } from "./json.js";
import { type Cell, isJsonType, isRich, joinLines, type Lines, type RichOutput, WIDGET_VIEW } from "./notebook.js";
import { fingerprintOf, noteOf } from "./notes.js";

/** The marks of an array, an object or a string that Node has cut short. */
const ABRIDGED = /\.\.\. \d+ more (item|character)|\[(Object|Array)\]/;
const TENSOR = /Tensor \w+ \[[\d, ]+\] on \w+(\n[^…T]*…|(?!\n\[|\w|:))/g;

/** How many tensors a text shows only the name or the corners of. */
const abridgedTensors = (text: string): number => text.match(TENSOR)?.length ?? 0;

const prefixed = (subject: string, difference: string | undefined): string | undefined =>
  difference && `${subject} ${difference}`;

/** In one piece, since where a stream is cut depends on timing. */
function printedTo(name: string, { outputs = [] }: Cell): string {
  const pieces = outputs.map((output) => (output.output_type === "stream" && output.name === name ? output.text : ""));
  return settled(pieces.map(joinLines).join(""));
}

function errorOf({ outputs = [] }: Cell): string {
  const error = outputs.find((output) => output.output_type === "error");
  return error ? `${error.ename}: ${error.evalue}` : "no error";
}

function contentOf({ data }: RichOutput, type: string): string {
  if (isJsonType(type)) return canonicalJson(data[type]);
  const text = joinLines(data[type] as Lines);
  return isText(type) ? text : text.replace(/\s/g, "");
}

const isText = (type: string): boolean => /^text\/|\+xml$|javascript$/.test(type) || isJsonType(type);

/** An empty output holds a place under a control. */
function shownBy({ outputs = [] }: Cell): RichOutput[] {
  const isEmpty = (output: RichOutput): boolean => Object.keys(output.data).every((type) => !contentOf(output, type));
  return outputs.filter(isRich).filter((output) => !noteOf(output, "incidental") && !isEmpty(output));
}

function compareShown(subject: string, was: RichOutput, now: RichOutput, comparison: Comparison): string | undefined {
  const isEdited = !("text/plain" in was.data) || noteOf(was, "textHash") !== hashOf(contentOf(was, "text/plain"));
  const [before, after] = [was, now].map((output) => fingerprintOf(output, "fingerprint"));
  const byValue = before && after && compareFingerprints(subject, before, after, comparison);
  if (byValue || (before && after && !isEdited)) return byValue;
  // A fingerprint stands for a picture of ours. If one side has none to trust, the text is all that the two share.
  const types = before || after ? ["text/plain"] : [...new Set([was, now].flatMap(({ data }) => Object.keys(data)))];
  // That text may be a progress bar's, which has its own clock.
  if (after && !before) comparison.isPartial = comparison.ignoresTimings = true;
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
  const [before, after] = [was, now].map((cell) => fingerprintOf(cell, "printed"));
  const [stdout, stderr] = ["stdout", "stderr"].map((name) => [printedTo(name, was), printedTo(name, now)] as const);
  const text = stdout[0] + stderr[0];
  comparison.isPartial ||= abridgedTensors(text) > (before?.parts.length ?? 0) || (!before && ABRIDGED.test(text));
  return (
    (before && after && compareFingerprints("the printed value", before, after, comparison)) ??
    prefixed("the printed text", compareText(...stdout, comparison)) ??
    prefixed("the text on stderr", compareText(...stderr, comparison))
  );
}

export function compareCells(was: Cell, now: Cell, comparison: Comparison): string | undefined {
  const difference =
    prefixed("the error", compareText(errorOf(was), errorOf(now), comparison)) ?? comparePrinted(was, now, comparison);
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
