// A recorded threadgroup: the shader's source, with values beside each line.
import { formatCount } from "../../../base/numbers.js";
import { DebugRun } from "../../../device/debug/debug-run.js";
import { placeOf } from "../../../device/debug/places.js";
import { groupCounts, nameOf, nameThreads } from "../../../device/debug/groups.js";
import type { Recording } from "../../../device/debug/recording.js";
import type { SourceFile } from "../../../msl/token.js";
import { type Color, css, NAN_COLOR, ORANGE } from "../../core/colors.js";
import { bold, card, escape, FAINT, graphic, MONO, note, prose, SMALL, swatch, tag } from "../../core/html.js";
import { captionOf, describeCut, describeFault, describeNaN, times } from "./captions.js";
import { IDLE, type Listing, type Row, listingOf } from "./rows.js";
import {
  COLORS,
  type Layout,
  hasNumbers,
  isAlikeInAllThreads,
  layOut,
  markOf,
  numberGrid,
  strip,
  widthOf,
} from "./strips.js";

const [MOST_ROWS, MOST_COLUMNS, MOST_SKIPPED, TEXT_COLUMNS] = [400, 240, 8, 56];

/** A line of the source, or with no `number`, a file's name or a gap. */
interface Entry {
  readonly number?: number;
  readonly file?: SourceFile;
  readonly text: string;
  readonly rows: readonly Row[];
  readonly omitted?: number;
  /** It has statements, and no thread ran them. */
  readonly isDead?: boolean;
}

/** The functions that ran, less long stretches in which nothing did. */
function entriesOf({ visits, sites }: Recording, listing: Listing): Entry[] {
  const routines = [...new Set(visits.started.map(({ site }) => site.routine))];
  const entries = [...listing].flatMap(([file, lines]): Entry[] => {
    const texts = file.text.split(/\r\n?|\n/);
    const extents = routines
      .filter(({ first }) => first.file === file)
      .map(({ first, last }) => [placeOf(first).line, placeOf(last).line]);
    const coded = new Set(
      sites
        .filter(({ kind, token }) => kind !== "entry" && token.file === file)
        .map(({ token }) => placeOf(token).line),
    );
    const isNear = (number: number, step: number): number => {
      let distance = 0;
      while (distance <= MOST_SKIPPED && !lines.has(number + step * distance)) distance++;
      return distance;
    };
    const isShown = (number: number): boolean => {
      if (lines.has(number)) return true;
      if (!extents.some(([first, last]) => first <= number && number <= last)) return false;
      const [above, below] = [isNear(number, -1), isNear(number, 1)];
      return above + below <= MOST_SKIPPED + 1 || Math.min(above, below) <= 2 || extents.flat().includes(number);
    };
    const shown = texts.map((_, i) => file.firstLine + i).filter(isShown);
    const listed = shown.flatMap((number, i): Entry[] => {
      const skipped = texts.slice(i > 0 ? shown[i - 1] - file.firstLine + 1 : Infinity, number - file.firstLine);
      const gap = skipped.length > 0 ? [{ text: skipped.join("").trim() && "⋯", rows: [] }] : [];
      const whole = texts[number - file.firstLine].replaceAll("\t", "  ").trimEnd();
      const text = whole.length > MOST_COLUMNS ? `${whole.slice(0, MOST_COLUMNS)}…` : whole;
      return [
        ...gap,
        { number, file, text, rows: [], isDead: coded.has(number) && !lines.has(number), ...lines.get(number) },
      ];
    });
    return listing.size > 1 ? [{ text: `// ${file.name}`, rows: [] }, ...listed] : listed;
  });
  return entries;
}

/** The first rows, and those of the lines that must be seen. */
function limited(entries: readonly Entry[], isMarked: (entry: Entry) => boolean): Entry[] {
  let room = MOST_ROWS;
  return entries.map((entry) => {
    room -= entry.rows.length;
    return room >= 0 || isMarked(entry)
      ? entry
      : { ...entry, rows: [], omitted: (entry.omitted ?? 0) + entry.rows.length };
  });
}

function ruler({ threads, grid }: Recording, layout: Layout): string {
  const name = (thread: number): string => escape(nameOf(thread, grid.threads));
  const short = threads.map((thread) => name(thread).replace(/[() ]/g, ""));
  if (layout.hasNumbers && short.every(({ length }) => length * 6.7 <= layout.cellPixels))
    return numberGrid(
      threads.length,
      layout,
      short.map((text) => tag("span", FAINT, text)),
    );
  const ends = [...new Set([threads[0], threads.at(-1)!])].map((thread) => tag("span", "", name(thread)));
  return tag(
    "div",
    `${SMALL};display:flex;justify-content:space-between;width:${widthOf(threads.length, layout)}px`,
    ends,
  );
}

function legend(rows: readonly Row[], layout: Layout): string {
  const marks = new Set<string | undefined>();
  for (const row of rows) for (const { cells } of row.rounds) for (const cell of cells) marks.add(markOf(cell, row));
  const signs: Record<string, string> = layout.hasNumbers ? { idle: "· ", unset: "? ", fault: "✗ " } : {};
  const patches = Object.entries(COLORS)
    .filter(([mark]) => marks.has(mark) && (layout.hasNumbers ? mark in signs : mark !== "plain"))
    .map(([mark, color]) => swatch(css(color), (signs[mark] ?? "") + mark));
  const hints = [
    layout.hasNumbers ? "" : "Values that differ go from blue to yellow.",
    rows.some(({ roundCount }) => roundCount > 1)
      ? `A line that ran again has its rounds one below another${layout.hasNumbers ? "" : ", and a list of values is the last round's"}.`
      : "",
    rows.some(({ kind }) => kind === "memory")
      ? "At a barrier, a strip is threadgroup memory, element by element."
      : "",
  ];
  const style = "display:flex;flex-wrap:wrap;column-gap:12px;font-size:11px;margin-top:6px";
  return tag("div", style, patches) + note(hints.join(" ").trim());
}

function drawEntry(
  entry: Entry,
  recording: Recording,
  layout: Layout,
  lane: number | undefined,
  mark: Color | undefined,
): string {
  const { number, text, rows, omitted, isDead } = entry;
  const indent = Math.min(text.search(/\S|$/), 12);
  const look = mark ? `;background:${css(mark, 0.18)}` : isDead || number === undefined ? ";opacity:0.45" : "";
  const rule = rows.length > 0 ? "border-top:1px solid rgba(128,128,128,0.14);" : "";
  const source = tag(
    "div",
    `${rule}padding-right:10px;padding-left:${7 * indent + 24}px;text-indent:-14px;white-space:pre-wrap;min-width:${260 - 7 * indent}px;word-wrap:break-word${look}`,
    escape(text.trimStart()) || " ",
  );
  const values = rows.map((row) => {
    const caption = captionOf(row, lane);
    const isPointer = row.rounds[0].cells.some((cell) => typeof cell === "string");
    const saysAll =
      !row.text &&
      lane === undefined &&
      hasNumbers(row, layout) &&
      !isPointer &&
      !(row.roundCount > 1 && isAlikeInAllThreads(row));
    const words = saysAll ? row.name || (row.kind === "passage" ? "ran" : "") : caption;
    const label = row.kind === "memory" ? tag("span", FAINT, "threadgroup ") : "";
    return tag("div", "display:flex;column-gap:8px;padding-bottom:1px", [
      tag("div", "flex:none", strip(row, recording.threads.length, layout, caption)),
      tag(
        "div",
        `min-width:${layout.hasNumbers ? 90 : 130}px`,
        `${label}${escape(words)} ${times(row) && tag("span", `${FAINT};white-space:nowrap`, `(${times(row)})`)}`,
      ),
    ]);
  });
  const rest = omitted ? tag("div", FAINT, `and ${formatCount(omitted)} more`) : "";
  return (
    tag("div", "text-align:right;opacity:0.5", String(number ?? "")) +
    source +
    tag("div", `${rule}font-size:11px`, [...values, rest])
  );
}

function textOf(
  { number, text, rows, omitted, isDead }: Entry,
  { threads, grid }: Recording,
  lane: number | undefined,
): string {
  const notes = rows.map((row) => {
    const active = threads.filter((_, i) => row.rounds.at(-1)!.cells[i] !== IDLE);
    const isPartial =
      row.kind !== "memory" && lane === undefined && active.length < threads.length && active.length > 0;
    const who = isPartial ? nameThreads(active, grid.threads) : "";
    if (row.kind === "passage" && !row.text && row.roundCount === 1 && who) return `run by ${who}`;
    const aside = [times(row), who && `${row.roundCount > 1 ? "the last " : ""}in ${who}`].filter(Boolean).join(", ");
    return `${row.kind === "memory" ? "threadgroup " : ""}${captionOf(row, lane)}${aside && ` (${aside})`}`;
  });
  if (omitted) notes.push(`and ${formatCount(omitted)} more`);
  if (isDead) notes.push("not run");
  const start = `${String(number ?? "").padStart(4)}  ${text}`;
  const sources = start.length > TEXT_COLUMNS && notes.length > 0 ? [start, ""] : [start];
  const lines =
    notes.length > 0
      ? notes.map((each, i) => `${(i === 0 ? sources.at(-1)! : "").padEnd(TEXT_COLUMNS)} | ${each}`)
      : [start];
  return [...sources.slice(0, -1), ...lines].map((line) => line.trimEnd()).join("\n");
}

export function drawDebugRun(run: DebugRun): Record<string, string> {
  const { recording, nan, chosenLane: lane } = DebugRun.partsOf(run);
  const { grid, threads, visits } = recording;
  const faulty = visits.ended.find(({ faulted }) => faulted.length > 0);
  const remarks = [
    { color: COLORS.fault, text: describeFault(run), token: faulty?.site.token },
    { color: NAN_COLOR, text: describeNaN(run), token: nan?.visit.site.token },
    { color: ORANGE, text: describeCut(run), token: visits.cutAt?.token },
  ].filter(({ text }) => text);
  const markOn = ({ file, number }: Entry): Color | undefined =>
    remarks.find(({ token }) => token!.file === file && placeOf(token!).line === number)?.color;
  const entries = limited(entriesOf(recording, listingOf(recording, nan)), (entry) => markOn(entry) !== undefined);
  const rows = entries.flatMap((entry) => entry.rows);
  const layout = layOut(threads.length, rows);

  const counts = groupCounts(grid);
  const whose = lane === undefined ? "" : `thread ${nameOf(threads[lane], grid.threads)}`;
  const facts = [
    `threadgroup ${nameOf(run.threadgroup, counts)} of ${formatCount(counts[0] * counts[1] * counts[2])}`,
    `${formatCount(threads.length)} ${threads.length > 1 ? "threads" : "thread"}`,
    `${formatCount(run.steps.length)} ${run.steps.length === 1 ? "step" : "steps"}`,
    ...(whose ? [`with the values of ${whose}`] : []),
  ].join(", ");
  const callouts = remarks.map(({ color, text }) =>
    tag("div", `border-left:3px solid ${css(color)};padding-left:10px;margin:6px 0;max-width:820px`, prose(text!)),
  );
  const head =
    tag("div", "") +
    tag("div", `${SMALL};text-align:right;padding-right:10px`, "thread") +
    tag("div", "", ruler(recording, layout));
  const body = tag(
    "div",
    `${MONO};font-size:12px;line-height:18px;display:grid;grid-template-columns:auto auto auto;justify-content:start`,
    [head, ...entries.map((entry) => drawEntry(entry, recording, layout, lane, markOn(entry)))],
  );
  return {
    "text/html": card(
      [bold(run.kernel), tag("span", FAINT, facts)],
      callouts.join("") + graphic(body) + legend(rows, layout),
    ),
    "text/plain": [
      `${run.kernel}: ${facts}`,
      ...remarks.map(({ text }) => text),
      "",
      ...entries.map((entry) => textOf(entry, recording, lane)),
    ].join("\n"),
  };
}
