// A Core ML model's card.

import { describeType } from "../../coreml/describe.js";
import type { Model } from "../../coreml/model.js";
import { BLUE, css } from "../core/colors.js";
import { card, chip, escape, FAINT, figure, fold, MONO, tag } from "../core/html.js";
import { table } from "../core/table.js";
import { formatBytes } from "../core/units.js";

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
