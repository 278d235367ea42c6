// The wording of a distribution, and its plain text.

import { formatCount } from "../base/numbers.js";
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

export function nameOf({ token, count }: Line): string {
  if (!token) return `${formatCount(count)} more`;
  return token.label === undefined ? `#${token.id}` : showLabel(token.label);
}

/** The steps that have an effect, in the order in which they run. */
export function describeSettings({ settings, kept }: Explanation): string[] {
  const { topK, topP, temperature, vocabSize, order } = settings;
  const filters = [topK < vocabSize && `top-k ${topK}`, topP < 1 && `top-p ${topP}`];
  const scaling = temperature !== 1 && `temperature ${temperature}`;
  const steps = (order === "temperature-first" ? [scaling, ...filters] : [...filters, scaling]).filter(Boolean);
  return [`${formatCount(kept)} of ${formatCount(vocabSize)} tokens kept`, steps.join(" → ") || "no filter"];
}

/** Why the tokens from this line on were cut. */
export function describeCut({ settings, lines }: Explanation, index: number): string {
  const { fate } = lines[index];
  if (fate === "cut by top-k") return `${fate}: not among the ${formatCount(settings.topK)} likeliest`;
  if (fate === "impossible") return `${fate}: no probability to begin with`;
  const target = `${Number((settings.topP * 100).toPrecision(6))}%`;
  return `${fate}: the tokens above sum to ${formatPercent(lines[index - 1].cumulative)}, which reaches ${target}`;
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
  return [title, row("token", "before", "cumulative", "after"), ...body].join("\n");
}
