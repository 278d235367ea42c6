// A Core ML model's card, and its profile.

import { describeType } from "../../coreml/describe.js";
import type { Model } from "../../coreml/model.js";
import type { Profile } from "../../coreml/profile.js";
import { formatPercent } from "../../sampling/format.js";
import { BLUE, css } from "../core/colors.js";
import { card, chip, escape, FAINT, figure, fold, MONO, tag } from "../core/html.js";
import { table } from "../core/table.js";
import { formatBytes } from "../core/units.js";

const BAR_PIXELS = 240;
const SLOWEST_SHOWN = 10;
const MAX_TEXT = 400;

const row = (...cells: [content: string, style?: string][]): string[] =>
  cells.map(([content, style = ""]) => tag("div", style, content));
const rows = (lines: string[][]): string => table([], lines);
/** Metadata may hold a whole list of labels. */
const brief = (text: string): string => escape(text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}…` : text);

export function drawModel(model: Model): Record<string, string> {
  const { inputs, outputs, states, metadata } = model.description;
  const features = Object.entries({ inputs, outputs, states }).flatMap(([role, list]) =>
    list.map((feature, index) =>
      row(
        [index === 0 ? role : "", FAINT],
        [escape(feature.name), `${MONO};font-weight:bold`],
        [escape(describeType(feature) + (feature.optional ? ", optional" : "")), MONO],
        [brief(feature.description ?? ""), FAINT],
      ),
    ),
  );
  const counts = Object.entries(model.operationCounts);
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  const { userDefined, description, ...credits } = metadata;
  const facts = [...Object.entries(credits), ...Object.entries(userDefined)];
  const heading = [
    tag("b", "", escape(model.name)),
    chip(model.kind),
    chip(model.device.backend, css(BLUE, 0.2)),
    model.weightBytes > 0 ? figure("weights", formatBytes(model.weightBytes)) : "",
    model.functionNames.length > 1
      ? figure("function", `${model.functionName}, of ${model.functionNames.join(", ")}`)
      : "",
  ];
  const chips = counts.map(([type, count]) => chip(`${type} ${count}`)).join(" ");
  const html = card(
    heading,
    [
      description ? tag("div", "margin-bottom:4px", brief(description)) : "",
      rows(features),
      fold(`${total} operations`, tag("div", "display:flex;flex-wrap:wrap;gap:4px;margin:4px 0", chips)),
      facts.length > 0
        ? fold("metadata", rows(facts.map(([key, text]) => row([brief(key), FAINT], [brief(text)]))))
        : "",
    ].join(""),
  );
  const summary = `  ${formatBytes(model.weightBytes)} of weights; ${counts.map(([type, count]) => `${type} ${count}`).join(", ")}`;
  return { "text/html": html, "text/plain": `${model}\n${summary}` };
}

export function drawProfile(profile: Profile): Record<string, string> {
  const { byType, operations, totalMs, device } = profile;
  const line = (name: string, note: string, ms: number): string[] => {
    const width = Math.max(Math.round((BAR_PIXELS * ms) / (byType[0].ms || 1)), 1);
    return row(
      [escape(name), MONO],
      [escape(note), FAINT],
      [tag("div", `width:${width}px;height:10px;background:${css(BLUE)};border-radius:0 2px 2px 0`)],
      [`${ms.toFixed(3)} ms`, "text-align:right"],
      [formatPercent(ms / (totalMs || 1)), `text-align:right;${FAINT}`],
    );
  };
  const slowest = operations.toSorted((a, b) => b.ms - a.ms).slice(0, SLOWEST_SHOWN);
  const html = card(
    [tag("b", "", "Profile"), chip(device.backend, css(BLUE, 0.2)), figure("total", `${totalMs.toFixed(3)} ms`)],
    rows(byType.map(({ type, count, ms }) => line(type, `× ${count}`, ms))) +
      fold("slowest operations", rows(slowest.map(({ name, type, ms }) => line(name, type, ms)))),
  );
  return { "text/html": html, "text/plain": String(profile) };
}
