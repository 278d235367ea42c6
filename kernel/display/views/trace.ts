import { BANKS } from "../../device/inspection/requests.js";
import type { Trace } from "../../device/inspection/trace.js";
import { COUNTED } from "../../puzzles/definition.js";
import { formatCount } from "../../base/numbers.js";
import { groupBy } from "../../base/group-by.js";
import { accessLegend, accessMap, nameOfThreads } from "./access-map.js";
import { BLUE, css, ORANGE } from "../core/colors.js";
import { bold, card, code, FAINT, fold, meter, note, sideBySide, tag } from "../core/html.js";
import { smallHistogram } from "../charts/sparkline.js";
import { table, textTable } from "../core/table.js";

const MOST_BARS = 32;
const MOST_LINES = 12;
const MOST_COLUMNS = 40;
const MOST_GROUPS = 4;
/** Threadgroups after the first are unfolded only while they have fewer rows than this. */
const MOST_ROWS_UNFOLDED = 16;

export function formatExtent(extent: readonly number[]): string {
  return extent
    .slice(0, extent.findLastIndex((count) => count > 1) + 1 || 1)
    .map(formatCount)
    .join(" × ");
}

function countRows({ counts }: Trace): { texts: string[]; bars: string }[] {
  return Object.entries(COUNTED).flatMap(([kind, name]) => {
    const byThread = counts[kind as keyof typeof COUNTED];
    const tallest = Array.from({ length: Math.min(byThread.length, MOST_BARS) }, () => 0);
    let [least, most, total] = [Infinity, 0, 0];
    byThread.forEach((count, thread) => {
      const bar = Math.floor((thread * tallest.length) / byThread.length);
      tallest[bar] = Math.max(tallest[bar], count);
      [least, most, total] = [Math.min(least, count), Math.max(most, count), total + count];
    });
    if (total === 0) return [];
    const each = least === most ? formatCount(most) : `${formatCount(least)} to ${formatCount(most)}`;
    return [
      { texts: [name, each, formatCount(total)], bars: smallHistogram(tallest, `The ${name} of each thread: ${each}`) },
    ];
  });
}

export function drawAccesses(trace: Trace): string {
  if (trace.accesses.length === 0) return note("No thread touched memory.");
  const busy = groupBy(trace.accesses, ({ group }) => group);
  const idle = groupBy(trace.idle, (thread) => trace.groupOf(thread));
  // A trace that was cut short says nothing of the later threadgroups.
  const groups = [...new Set([...busy.keys(), ...(trace.truncated ? [] : idle.keys())])].sort((a, b) => a - b);
  const mapOf = (group: number): string =>
    busy.has(group)
      ? accessMap(trace, busy.get(group)!, idle.get(group) ?? [])
      : note(`All of its threads are idle: ${nameOfThreads(trace, idle.get(group)!)}.`);
  if (groups.length === 1 && groups[0] === 0) return mapOf(0);
  // The threadgroup in which the work runs out says more than the last one.
  const last = groups.findLast((group) => busy.has(group))!;
  const ends = [...new Set([...groups.slice(0, MOST_GROUPS - 1), last, ...groups])].slice(0, MOST_GROUPS);
  const shown = groups.length > MOST_GROUPS ? ends : groups;
  const maps = shown.map((group, index) => {
    const rows = new Set(busy.get(group)?.map(({ thread, phase }) => `${thread} ${phase}`)).size;
    const isOpen = index === 0 || rows < MOST_ROWS_UNFOLDED || (group === last && idle.has(group));
    return fold(`threadgroup ${formatCount(group)}`, mapOf(group), isOpen);
  });
  return (
    maps.join("") +
    (shown === groups ? "" : note(`${formatCount(groups.length - MOST_GROUPS)} threadgroups are not drawn.`))
  );
}

/** A row of a table by line. `share` fills its bar, and the rows with the highest `cost` are kept. */
interface LineRow {
  readonly line: number;
  readonly subject: string;
  readonly figure: string;
  readonly share: number;
  readonly cost: number;
  readonly isPoor: boolean;
}

function lineTable(subjects: string, figures: string, all: readonly LineRow[]): { html: string; text: string }[] {
  if (all.length === 0) return [];
  const heads = ["line", subjects, figures];
  const rows = all
    .toSorted((a, b) => b.cost - a.cost)
    .slice(0, MOST_LINES)
    .sort((a, b) => a.line - b.line);
  const cells = rows.map(({ line, subject, figure, share, isPoor }) => [
    String(line),
    code(subject),
    figure,
    meter(share, css(isPoor ? ORANGE : BLUE), 80),
  ]);
  const texts = rows.map(({ line, subject, figure }) => [String(line), subject, figure]);
  return [{ html: table([...heads, ""], cells, "rlr"), text: textTable([heads, ...texts], "rlr") }];
}

function lineTables({ memories, coalescing, bankConflicts, divergence }: Trace): { html: string; text: string }[] {
  const coalesced = coalescing.map(({ line, kind, memory, efficiency }) => ({
    line,
    subject: `${kind} ${memories[memory].name}`,
    figure: `${Math.round(efficiency * 100)}%`,
    share: efficiency,
    cost: -efficiency,
    isPoor: efficiency < 0.75,
  }));
  const conflicts = bankConflicts.map(({ line, kind, memory, ways }) => ({
    line,
    subject: `${kind} ${memories[memory].name}`,
    figure: ways > 1 ? `${ways}-way` : "none",
    share: Math.log2(ways) / Math.log2(BANKS),
    cost: ways,
    isPoor: ways > 1,
  }));
  const branches = divergence.map(({ line, location, executions, divergent }) => {
    const text = Array.from(location.source.trim().replace(/\s*\{$/, ""));
    return {
      line,
      subject: text.length > MOST_COLUMNS ? `${text.slice(0, MOST_COLUMNS - 1).join("")}…` : text.join(""),
      figure: `${formatCount(divergent)} of ${formatCount(executions)}`,
      share: divergent / executions,
      cost: divergent,
      isPoor: divergent > 0,
    };
  });
  return [
    ...lineTable("access", "coalesced", coalesced),
    ...lineTable("access", "bank conflicts", conflicts),
    ...lineTable("branch", "lanes diverged", branches),
  ];
}

export function drawTrace(trace: Trace): Record<string, string> {
  const { kernel, threads, threadgroup, truncated, idle } = trace;
  const resting = idle.length > 0 ? `; ${formatCount(idle.length)} idle` : "";
  const grid = `${formatExtent(threads)} threads, in threadgroups of ${formatExtent(threadgroup)}${resting}`;
  const counts = countRows(trace);
  const lines = lineTables(trace);
  const countHeads = ["", "each thread", "in all"];
  const tables = sideBySide([
    counts.length > 0
      ? table(
          [...countHeads, "by thread"],
          counts.map(({ texts, bars }) => [...texts, bars]),
          "lrr",
        )
      : "",
    ...lines.map(({ html }) => html),
  ]);
  const limit = truncated
    ? "The picture, the coalescing and the bank conflicts cover only the first accesses. The counts cover all."
    : "";
  const heading = [bold(kernel), tag("span", FAINT, grid), ...accessLegend(trace)];
  return {
    "text/html": card(heading, drawAccesses(trace) + tag("div", "margin-top:10px", tables) + (limit && note(limit))),
    "text/plain": [
      `${kernel}: ${grid}`,
      textTable([countHeads, ...counts.map(({ texts }) => texts)], "lrr"),
      ...lines.map(({ text }) => text),
      limit,
    ]
      .join("\n\n")
      .trimEnd(),
  };
}
