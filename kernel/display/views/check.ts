import { inspect } from "node:util";
import type { FirstCheck } from "../../device/inspection/first-checks.js";
import type { CheckResult, Finding, ThreadSite } from "../../device/inspection/check.js";
import { formatCount } from "../../base/numbers.js";
import { type Color, BLUE, css, GREEN, VERMILION } from "../core/colors.js";
import { bold, card, chip, escape, FAINT, MONO, prose, SMALL, tag } from "../core/html.js";

const MOST_FINDINGS = 20;
const MOST_COLUMNS = 160;
const NAMES: Record<Finding["kind"], string> = {
  "out-of-bounds": "Out of bounds",
  race: "Race",
  uninitialized: "Uninitialized read",
  "divergent-barrier": "Divergent barrier",
  "inactive-lane": "Inactive lane",
  misaligned: "Misaligned access",
  "division-by-zero": "Division by zero",
  "missing-return": "Missing return",
};

export function threadName(position: readonly number[]): string {
  return position.length > 1 ? `(${position.join(", ")})` : String(position[0]);
}

/** The compiler points at a closing bracket or an operator. This widens that to the element, such as `tile[i + 1]`. */
function spanAround(source: string, at: number, isDivision: boolean): [start: number, end: number] {
  const rest = source.slice(at);
  const divisor = /^[/%]=?\s*\w*/.exec(rest);
  if (isDivision && divisor) return [at, at + divisor[0].trimEnd().length];
  const subscript = /^\[(?:[^[\]]|\[[^[\]]*\])*\]/.exec(rest);
  if (subscript) return spanAround(source, at + subscript[0].length - 1, false);
  const isWord = /\w/.test(source[at] ?? "");
  const end = isWord
    ? at + /^\w+/.exec(source.slice(at))![0].length
    : source[at] === "]"
      ? at + 1
      : source.slice(0, at).trimEnd().length;
  let [start, depth] = [end, 0];
  for (; start > 0 && (depth > 0 || /[\w.\]]/.test(source[start - 1])); start--) {
    depth += Number(source[start - 1] === "]") - Number(source[start - 1] === "[");
  }
  return start < end ? [start, end] : [at, at + 1];
}

/** An argument is read inside the function that it is passed to. This moves on from that to the one that `message` names. */
function columnOfAccess(source: string, at: number, message: string): number {
  const name = /(\w+)\[/.exec(message)?.[1];
  const call = name && new RegExp(`^[\\w:]*\\([^;]*?\\b${name}(?=\\[)`).exec(source.slice(at));
  return call ? at + call[0].length : at;
}

/** A line of the shader, with the access at fault marked and the thread that ran it. */
function sourceLine({ location, thread }: ThreadSite, color: Color, { kind, message }: Finding): string {
  if (!location) return "";
  const { source, line, column } = location;
  const [start, end] = spanAround(source, columnOfAccess(source, column - 1, message), kind === "division-by-zero");
  const before =
    start > MOST_COLUMNS ? `…${source.slice(start - MOST_COLUMNS, start)}` : source.slice(0, start).trimStart();
  const [word, after] = [source.slice(start, end), source.slice(end, end + MOST_COLUMNS)];
  const marked = tag("span", `background:${css(color, 0.3)};border-bottom:2px solid ${css(color)}`, escape(word));
  return [
    tag("div", `${MONO};${FAINT};text-align:right`, String(line)),
    tag("div", `${MONO};white-space:pre-wrap`, escape(before) + marked + escape(after)),
    tag("div", "", chip(`thread ${threadName(thread)}`, css(color, 0.18))),
  ].join("");
}

function drawFinding(finding: Finding): string {
  const { kind, message, fix, count, other, location } = finding;
  const lines = [{ who: finding as ThreadSite, color: VERMILION }, ...(other ? [{ who: other, color: BLUE }] : [])];
  const grid = "display:grid;grid-template-columns:auto auto auto;justify-content:start;column-gap:14px;row-gap:3px";
  const listing = tag(
    "div",
    `${grid};font-size:12px;background:rgba(128,128,128,0.09);border-radius:4px;padding:6px 10px;margin:5px 0`,
    lines.sort((a, b) => a.who.line - b.who.line).map(({ who, color }) => sourceLine(who, color, finding)),
  );
  const facts = [location?.file, count > 1 && `${formatCount(count)} times`].filter(Boolean).join(", ");
  return tag("div", `border-left:3px solid ${css(VERMILION)};padding-left:10px;margin:8px 0;max-width:820px`, [
    tag("div", "", `${bold(NAMES[kind])} ${tag("span", `${FAINT};margin-left:6px`, escape(facts))}`),
    tag("div", "", escape(message)),
    location ? listing : "",
    tag("div", "", `${tag("span", FAINT, "Likely fix:")} ${prose(fix)}`),
  ]);
}

export function drawFindings(findings: readonly Finding[]): string {
  const rest = findings.length > MOST_FINDINGS ? `… and ${findings.length - MOST_FINDINGS} more` : "";
  return findings.slice(0, MOST_FINDINGS).map(drawFinding).join("") + rest;
}

export function outcome(ok: boolean, text: string): string {
  return chip(`${ok ? "✓" : "✗"} ${text}`, css(ok ? GREEN : VERMILION, 0.25));
}

function heading({ kernel, ok, findings: { length } }: CheckResult): string[] {
  return [bold(kernel), outcome(ok, ok ? "no problems found" : `${length} problem${length > 1 ? "s" : ""}`)];
}

export function drawCheck(result: CheckResult): Record<string, string> {
  return { "text/html": card(heading(result), drawFindings(result.findings)) };
}

export function drawFirstCheck({ result, isPartial }: FirstCheck): Record<string, string> {
  const when = `checked at its first dispatch${isPartial ? ", in part" : ""}`;
  const how = "`metal.autoCheck = false` turns these checks off.";
  const body = drawFindings(result.findings) + tag("div", SMALL, prose(how));
  return {
    "text/html": card([...heading(result), tag("span", FAINT, when)], body),
    "text/plain": `${result.kernel}, ${when}:\n${inspect(result)}\n${how}`,
  };
}
