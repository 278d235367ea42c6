// The wording of a distribution, and its plain text.

import { formatCount } from "../base/numbers.js";
import type { Change, ChangedToken } from "./changes.js";
import type { Explanation, Line } from "./explanation.js";

const MAX_LABEL_LENGTH = 32;
const VISIBLE: Record<string, string> = { " ": "␣", "\n": "↵", "\t": "⇥" };

export function formatPercent(fraction: number | undefined): string {
  if (fraction === undefined) return "";
  if (fraction === 0) return "0%";
  if (fraction < 0.0001) return "<0.01%";
  return `${(Math.min(fraction, 1) * 100).toFixed(fraction < 0.01 ? 2 : 1)}%`;
}

/** A token's text, with its spaces and control characters made visible. */
export function showLabel(label: string): string {
  const characters = Array.from(label.slice(0, 2 * MAX_LABEL_LENGTH + 1));
  const shown = characters.length > MAX_LABEL_LENGTH ? `${characters.slice(0, MAX_LABEL_LENGTH).join("")}…` : label;
  const visible = (character: string): string => VISIBLE[character] ?? `\\u{${character.codePointAt(0)!.toString(16)}}`;
  return shown.replace(/[\p{Cc}\p{Cf}\p{Z}]/gu, visible) || '""';
}

export function tokenName({ id, label }: Pick<ChangedToken, "id" | "label">): string {
  return label === undefined ? `#${id}` : showLabel(label);
}

export function nameOf({ token, count }: Line): string {
  return token ? tokenName(token) : `${formatCount(count)} more`;
}

/** The steps that have an effect, in the order in which they run. */
export function describeSettings({ settings, kept, changes }: Explanation): string[] {
  const { topK, topP, minP, temperature, vocabSize, order } = settings;
  const filters = [topK < vocabSize && `top-k ${topK}`, topP < 1 && `top-p ${topP}`, minP > 0 && `min-p ${minP}`];
  const scaling = temperature !== 1 && `temperature ${temperature}`;
  const own = order === "temperature-first" ? [scaling, ...filters] : [...filters, scaling];
  const steps = [...changes.map(({ cause }) => cause), ...own].filter(Boolean);
  return [`${formatCount(kept)} of ${formatCount(vocabSize)} tokens kept`, steps.join(" → ") || "no filter"];
}

/** Why the tokens from this line on were cut. */
export function describeCut({ settings, lines, changes }: Explanation, index: number): string {
  const { fate } = lines[index];
  if (fate === "cut by top-k") return `${fate}: not among the ${formatCount(settings.topK)} likeliest`;
  if (fate === "impossible") {
    const cutter = changes.findLast(({ cut }) => cut > 0);
    return cutter ? `cut by ${cutter.cause}: a logit of −∞` : `${fate}: no probability to begin with`;
  }
  const percent = (share: number): string => `${Number((share * 100).toPrecision(6))}%`;
  if (fate === "cut by min-p") return `${fate}: less than ${percent(settings.minP)} as likely as the likeliest`;
  const { cumulative } = lines[index - 1];
  const reaching = cumulative === undefined ? "reach" : `sum to ${formatPercent(cumulative)}, which reaches`;
  return `${fate}: the tokens above ${reaching} ${percent(settings.topP)}`;
}

export function describeChange({ cause, count, cut }: Change): string {
  const logits = `${formatCount(count)} logit${count === 1 ? "" : "s"}`;
  return `${cause} changed ${logits}${cut > 0 ? `, ${formatCount(cut)} to −∞` : ""}`;
}

export function describeShift({ before, after, effect }: ChangedToken): string {
  return `${formatPercent(before)} → ${effect === "cut" ? effect : formatPercent(after)}`;
}

export function formatExplanation(explanation: Explanation): string {
  const { lines } = explanation;
  const width = Math.max(5, ...lines.map((line) => nameOf(line).length));
  const row = (name: string, ...numbers: string[]): string =>
    `${name.padEnd(width)}${numbers.map((text) => text.padStart(12)).join("")}`;
  const tallest = Math.max(...lines.map((line) => line.after));
  const body = lines.flatMap((line, index) => {
    const { fate, before, cumulative, after, token } = line;
    const numbers = [before, cumulative, fate === "kept" ? after : undefined].map(formatPercent);
    const bar = "█".repeat(Math.round((after / tallest) * 20));
    const text = `${row(nameOf(line), ...numbers)}  ${bar}${token?.drawn ? " ◀ drawn" : ""}`.trimEnd();
    return index > 0 && fate !== lines[index - 1].fate ? [`── ${describeCut(explanation, index)}`, text] : text;
  });
  const title = `Distribution: ${describeSettings(explanation).join(", ")}`;
  const changes = explanation.changes.flatMap((change) => [
    describeChange(change),
    ...change.tokens.map((token) => `  ${tokenName(token).padEnd(width)}  ${describeShift(token)}`),
  ]);
  return [title, ...changes, row("token", "before", "cumulative", "after"), ...body].join("\n");
}
