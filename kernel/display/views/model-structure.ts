// A Core ML model's operations as an outline, in which blocks open on a click.

import { formatCount } from "../../base/numbers.js";
import { countTypes, foldRepeats, type Part, type Repeat } from "../../coreml/structure.js";
import { BLUE, css } from "../core/colors.js";
import { chip, code, escape, FAINT, note, tag } from "../core/html.js";

/** In an outline of more lines, a stretch of over `LONGEST_OPEN` single operations is closed at first. */
export const LINES_OPEN = 16;
const LONGEST_OPEN = 3;
const MOST_LINES = 1500;
const TYPES_NAMED = 4;
const LONGEST_NAME = 60;
/** These say little about what a block does. */
const PLUMBING = /^(cast|reshape|transpose|expand_dims|squeeze|shape|concat|tile|identity|slice_|add$|mul$|gather$)/;

const isRepeat = (entry: Part | Repeat): entry is Repeat => "times" in entry;
const shapeOf = ({ shape }: Part): string =>
  shape?.length ? `[${shape.map((n) => (n < 0 ? "?" : n)).join(", ")}]` : "";

/** Such as "31 operations: 6 linear, 2 matmul, softmax, …". */
function summaryOf(parts: readonly Part[]): string {
  const counts = countTypes(parts.map(({ type }) => type));
  counts.sort(([a], [b]) => Number(PLUMBING.test(a)) - Number(PLUMBING.test(b)));
  const named = counts.slice(0, TYPES_NAMED).map(([type, count]) => (count > 1 ? `${count} ${type}` : type));
  if (counts.length <= TYPES_NAMED) return named.join(", ");
  return `${formatCount(parts.length)} operations: ${named.join(", ")}, …`;
}

/** Gathers each long stretch of single operations, as a block that comes once. */
function entriesOf(parts: readonly Part[], isOutermost: boolean): (Part | Repeat)[] {
  const entries = foldRepeats(parts);
  if (!isOutermost || entries.length <= LINES_OPEN) return entries;
  const stretches: (Part | Repeat)[][] = [[]];
  for (const entry of entries) {
    if (isRepeat(entry) || entry.parts) stretches.push([entry], []);
    else stretches.at(-1)!.push(entry);
  }
  return stretches.flatMap((stretch) =>
    stretch.length > LONGEST_OPEN ? [{ times: 1, parts: stretch as Part[] }] : stretch,
  );
}

export function structureAsText(parts: readonly Part[]): string[] {
  return entriesOf(parts, true).map((entry) => {
    if (!isRepeat(entry)) return `${entry.type} ${entry.parts ? `(${summaryOf(entry.parts)})` : shapeOf(entry)}`.trim();
    return `${entry.times > 1 ? `${entry.times} × ` : ""}(${summaryOf(entry.parts)})`;
  });
}

export function drawStructure(all: readonly Part[]): string {
  let lines = 0;
  const block = (title: string, parts: readonly Part[]): string =>
    tag("details", "", [
      tag("summary", "display:list-item;cursor:pointer", title),
      tag("div", `margin:2px 0 2px 4px;padding-left:12px;border-left:2px solid ${css(BLUE, 0.35)}`, list(parts, false)),
    ]);
  const line = (entry: Part | Repeat): string => {
    if (isRepeat(entry)) {
      const times = entry.times > 1 ? `${chip(`${entry.times} ×`, css(BLUE, 0.2))} ` : "";
      const shape = tag("span", FAINT, code(shapeOf(entry.parts.at(-1)!)));
      return block(`${times}${escape(summaryOf(entry.parts))} ${shape}`, entry.parts);
    }
    if (entry.parts)
      return block(`${code(entry.type)} ${tag("span", FAINT, escape(summaryOf(entry.parts)))}`, entry.parts);
    const name = entry.name.length > LONGEST_NAME ? `${entry.name.slice(0, LONGEST_NAME)}…` : entry.name;
    return tag("div", "padding-left:13px", [
      tag("span", "display:inline-block;min-width:300px", code(`${entry.type} ${shapeOf(entry)} `)),
      tag("span", FAINT, escape(name)),
    ]);
  };
  const list = (parts: readonly Part[], isOutermost: boolean): string => {
    const entries = entriesOf(parts, isOutermost);
    const shown = entries.slice(0, Math.max(MOST_LINES - lines, 0));
    lines += shown.length;
    const more = entries.length - shown.length;
    return shown.map(line).join("") + (more > 0 ? note(`… and ${formatCount(more)} more`) : "");
  };
  return tag(
    "div",
    "font-size:12px;line-height:1.7;margin:4px 0 4px 12px;max-height:420px;overflow:auto",
    list(all, true),
  );
}
