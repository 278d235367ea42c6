// A Core ML model's card.

import { formatCount } from "../../base/numbers.js";
import { quote } from "../../base/validate.js";
import { describeType } from "../../coreml/describe.js";
import type { Model } from "../../coreml/model.js";
import { BLUE, css } from "../core/colors.js";
import { card, chip, escape, FAINT, figure, fold, MONO, note, tag } from "../core/html.js";
import { table } from "../core/table.js";
import { formatBytes } from "../core/units.js";
import { drawStructure, LINES_OPEN, structureAsText } from "./model-structure.js";

const MAX_TEXT = 400;
const [LABELS_OPEN, MOST_LABELS] = [20, 1000];

const row = (...cells: [content: string, style?: string][]): string[] =>
  cells.map(([content, style = ""]) => tag("div", style, content));
const rows = (lines: string[][]): string => table([], lines);
/** Metadata may hold a whole list of labels. */
const brief = (text: string): string => escape(text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}…` : text);

const chipRow = (texts: readonly string[]): string =>
  tag(
    "div",
    "display:flex;flex-wrap:wrap;gap:4px;margin:4px 0;max-height:200px;overflow:auto",
    texts.map((text) => chip(text)).join(" "),
  );

function describeLabels(labels: readonly unknown[], most: number): string {
  const count = `${formatCount(labels.length)} label${labels.length === 1 ? "" : "s"}`;
  const first = labels.slice(0, most).map((label) => quote(label));
  return most === 0 ? count : `${count}: ${[...first, ...(labels.length > most ? ["…"] : [])].join(", ")}`;
}

function drawLabels(labels: readonly unknown[]): string {
  const [isFew, more] = [labels.length <= LABELS_OPEN, labels.length - MOST_LABELS];
  const shown = chipRow(labels.slice(0, MOST_LABELS).map((label) => String(label).slice(0, MAX_TEXT)));
  const rest = more > 0 ? note(`… and ${formatCount(more)} more, in model.labels`) : "";
  return fold(describeLabels(labels, 0), shown + rest, isFew);
}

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
    model.precision === "float32" ? chip("in float32") : "",
    model.weightBytes > 0 ? figure("weights", formatBytes(model.weightBytes)) : "",
    model.functionNames.length > 1
      ? figure("function", `${model.functionName}, of ${model.functionNames.join(", ")}`)
      : "",
  ];
  const [{ labels, structure }, outline] = [model, structureAsText(model.structure)];
  const isShort = outline.length <= LINES_OPEN;
  const html = card(
    heading,
    [
      description ? tag("div", "margin-bottom:4px", brief(description)) : "",
      rows(features),
      labels ? drawLabels(labels) : "",
      structure.length > 0 ? fold("structure", drawStructure(structure), isShort) : "",
      fold(`${total} operations`, chipRow(counts.map(([type, count]) => `${type} ${count}`))),
      facts.length > 0
        ? fold("metadata", rows(facts.map(([key, text]) => row([brief(key), FAINT], [brief(text)]))))
        : "",
    ].join(""),
  );
  const summary = `  ${formatBytes(model.weightBytes)} of weights; ${counts.map(([type, count]) => `${type} ${count}`).join(", ")}`;
  const lines = [
    ...(labels ? [describeLabels(labels, labels.length > LABELS_OPEN ? 3 : LABELS_OPEN)] : []),
    ...(structure.length > 1 ? ["structure", ...outline.slice(0, LINES_OPEN).map((line) => `  ${line}`)] : []),
    ...(isShort ? [] : [`  … and ${formatCount(outline.length - LINES_OPEN)} more`]),
  ];
  return { "text/html": html, "text/plain": [model, summary, ...lines.map((line) => `  ${line}`)].join("\n") };
}
