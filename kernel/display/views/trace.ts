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

export function drawTrace(trace: Trace): Record<string, string> {
  const { kernel, threads, threadgroup, memories, truncated, idle } = trace;
  const resting = idle.length > 0 ? `; ${formatCount(idle.length)} idle` : "";
  const grid = `${formatExtent(threads)} threads, in threadgroups of ${formatExtent(threadgroup)}${resting}`;
  const counts = countRows(trace);
  const worst = trace.coalescing.toSorted((a, b) => a.efficiency - b.efficiency).slice(0, MOST_LINES);
  const lines = worst
    .sort((a, b) => a.line - b.line)
    .map(({ line, kind, memory, efficiency }) => ({
      texts: [String(line), `${kind} ${memories[memory].name}`, `${Math.round(efficiency * 100)}%`],
      bar: meter(efficiency, css(efficiency < 0.75 ? ORANGE : BLUE), 80),
    }));
  const [countHeads, lineHeads] = [
    ["", "each thread", "in all"],
    ["line", "access", "coalesced"],
  ];
  const tables = sideBySide([
    counts.length > 0
      ? table(
          [...countHeads, "by thread"],
          counts.map(({ texts, bars }) => [...texts, bars]),
          "lrr",
        )
      : "",
    lines.length > 0
      ? table(
          [...lineHeads, ""],
          lines.map(({ texts: [line, access, share], bar }) => [line, code(access), share, bar]),
          "rlr",
        )
      : "",
  ]);
  const limit = truncated ? "The picture and the coalescing cover only the first accesses. The counts cover all." : "";
  const heading = [bold(kernel), tag("span", FAINT, grid), ...accessLegend(trace)];
  return {
    "text/html": card(heading, drawAccesses(trace) + tag("div", "margin-top:10px", tables) + (limit && note(limit))),
    "text/plain": [
      `${kernel}: ${grid}`,
      textTable([countHeads, ...counts.map(({ texts }) => texts)], "lrr"),
      textTable([lineHeads, ...lines.map(({ texts }) => texts)], "rlr"),
      limit,
    ]
      .join("\n\n")
      .trimEnd(),
  };
}
