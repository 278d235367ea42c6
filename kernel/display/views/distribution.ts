import type { Change } from "../../sampling/changes.js";
import type { Distribution } from "../../sampling/distribution.js";
import type { Explanation, Line } from "../../sampling/explanation.js";
import {
  describeChange,
  describeCut,
  describeSettings,
  describeShift,
  formatPercent,
  nameOf,
  tokenName,
} from "../../sampling/format.js";
import { BLUE, css, ORANGE } from "../core/colors.js";
import { BARE, card, chip, escape, FAINT, figure, graphic, headingCell, MONO, SMALL, tag } from "../core/html.js";
import { TABLE } from "../core/table.js";

const BAR_PIXELS = 260;
const STRIP_PIXELS = 520;
const BEFORE = "rgba(128,128,128,0.8)";
const UNCHANGED = "rgba(128,128,128,0.3)";
const ID = "text-align:right;font-size:10px;opacity:0.55";
const CELL = "border:none;padding:1px 8px;white-space:nowrap;vertical-align:middle;max-width:none";

function bar(share: number, height: number, fill: string): string {
  const width = share > 0 ? Math.max(Math.round(share * BAR_PIXELS), 1) : 0;
  return tag("div", `width:${width}px;height:${height}px;background:${fill};border-radius:0 2px 2px 0`);
}

function cell(content: string, style: string = "text-align:right"): string {
  return tag("td", `${CELL};${style}`, content);
}

function tokenRow(line: Line, longest: number): string {
  const { token, fate, before, after, cumulative } = line;
  const isKept = fate === "kept";
  // A group's bar would dwarf the single tokens, or be mistaken for one.
  const afterBar = isKept ? bar(after / longest, 10, css(token?.drawn ? ORANGE : BLUE)) : "";
  const bars = token ? afterBar + bar(before / longest, 4, BEFORE) : "";
  const name = token ? `${MONO};font-weight:${token.drawn ? "bold" : "normal"}` : "font-style:italic";
  return tag("tr", `${BARE};${token?.drawn ? `background:${css(ORANGE, 0.13)};` : ""}opacity:${isKept ? 1 : 0.72}`, [
    cell(token?.label === undefined ? "" : String(token.id), ID),
    cell(escape(nameOf(line)), `text-align:left;${name}`),
    cell(bars, `width:${BAR_PIXELS}px`),
    cell(formatPercent(before)),
    cell(formatPercent(cumulative), `text-align:right;${FAINT}`),
    cell(isKept ? formatPercent(after) : "–", "text-align:right;font-weight:bold"),
    cell(token?.drawn ? "◀ drawn" : "", "text-align:left"),
  ]);
}

function cutRow(reason: string): string {
  const rule = tag(
    "div",
    `border-top:1px dashed ${css(ORANGE, 0.9)};margin-top:4px;padding-top:2px;font-size:11px`,
    escape(reason),
  );
  return tag("tr", BARE, tag("td", `${CELL};text-align:left`, rule, { colspan: 7 }));
}

/** What a penalty or a processor did, before the filters saw the logits. */
function changeRows(change: Change, longest: number): string[] {
  const rows = change.tokens.map((token) =>
    tag("tr", BARE, [
      cell(token.label === undefined ? "" : String(token.id), ID),
      cell(escape(tokenName(token)), `text-align:left;${MONO}`),
      cell(bar(token.before / longest, 4, UNCHANGED) + bar(token.after / longest, 4, BEFORE)),
      tag("td", `${CELL};text-align:left`, escape(describeShift(token)), { colspan: 4 }),
    ]),
  );
  return [cutRow(describeChange(change)), ...rows];
}

function headerRow(): string {
  const key = (fill: string, height: number): string =>
    tag(
      "span",
      `display:inline-block;width:12px;height:${height}px;margin-right:4px;vertical-align:middle;background:${fill}`,
    );
  const head = (content: string, align: string = "right", title: string = ""): string =>
    headingCell(`${CELL};text-align:${align};font-size:11px`, content, title ? { title } : {});
  return tag("tr", BARE, [
    head(""),
    head("token", "left"),
    head(""),
    head(`${key(BEFORE, 4)}before`, "right", "The softmax of all the logits, without temperature"),
    head("cumulative", "right", "The running sum that top-p compares"),
    head(`${key(css(BLUE), 10)}after`, "right", "The chance of being drawn"),
    head(""),
  ]);
}

/** The survivors' probabilities laid end to end, from 0 to 1, and the draw as a pin among them. */
function drawStrip({ lines, draw }: Explanation): string {
  const pieces = lines
    .filter(({ after }) => after > 0)
    .map((line, index) => {
      const width = line.after * STRIP_PIXELS;
      const fill = line.token?.drawn ? css(ORANGE, 0.6) : css(BLUE, index % 2 ? 0.22 : 0.4);
      const name = nameOf(line);
      const style = `width:${width.toFixed(2)}px;height:20px;line-height:20px;overflow:hidden;white-space:nowrap;text-align:center`;
      return tag("div", `${style};background:${fill}`, name.length * 7 < width ? escape(name) : "", { title: name });
    });
  const label = `draw ${(Math.floor(draw * 1000) / 1000).toFixed(3)}`;
  const pin = tag(
    "div",
    `${SMALL};margin-left:${Math.round(draw * STRIP_PIXELS) - 5}px;white-space:nowrap`,
    `▲ ${label}`,
  );
  return tag("div", "margin:8px 0 0 8px", [tag("div", `display:flex;${MONO};font-size:11px`, pieces), pin]);
}

export function drawDistribution(distribution: Distribution): Record<string, string> {
  const { explanation } = distribution;
  const { lines, changes, keptMass, entropy } = explanation;
  const changed = changes.flatMap(({ tokens }) => tokens);
  const longest = Math.max(...[lines[0], ...changed].flatMap(({ before, after }) => [before, after]));
  const rows = lines.map((line, index) => {
    const startsCut = index > 0 && line.fate !== lines[index - 1].fate;
    return (startsCut ? cutRow(describeCut(explanation, index)) : "") + tokenRow(line, longest);
  });
  const [kept, steps] = describeSettings(explanation);
  const heading = [
    tag("span", "font-weight:bold", kept),
    chip(steps, css(BLUE, 0.16)),
    figure("mass kept", formatPercent(keptMass)),
    figure("entropy", `${entropy.toFixed(2)} bits`),
  ];
  return {
    "text/html": card(
      heading,
      graphic(
        tag("table", TABLE, [
          ...changes.flatMap((change) => changeRows(change, longest)),
          changes.length > 0 ? cutRow("the logits after that") : "",
          headerRow(),
          ...rows,
        ]) + drawStrip(explanation),
      ),
    ),
    "text/plain": String(distribution),
  };
}
