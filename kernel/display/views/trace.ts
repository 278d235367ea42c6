import type { Trace } from "../../device/inspection/trace.js";
import { COUNTED } from "../../puzzles/definition.js";
import { formatCount } from "../../base/numbers.js";
import { groupBy } from "../../base/group-by.js";
import { accessLegend, accessMap } from "./access-map.js";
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
  const groups = [...groupBy(trace.accesses, ({ group }) => group)].sort(([a], [b]) => a - b);
  if (groups.length === 0) return note("No thread touched memory.");
  if (groups.length === 1 && groups[0][0] === 0) return accessMap(trace, trace.accesses);
  const shown = groups.length > MOST_GROUPS ? [...groups.slice(0, MOST_GROUPS - 1), groups.at(-1)!] : groups;
  const maps = shown.map(([group, accesses], index) => {
    const rows = new Set(accesses.map(({ thread, phase }) => `${thread} ${phase}`)).size;
    return fold(
      `threadgroup ${formatCount(group)}`,
      accessMap(trace, accesses),
      index === 0 || rows < MOST_ROWS_UNFOLDED,
    );
  });
  return (
    maps.join("") +
    (shown === groups ? "" : note(`${formatCount(groups.length - MOST_GROUPS)} threadgroups are not drawn.`))
  );
}

export function drawTrace(trace: Trace): Record<string, string> {
  const { kernel, threads, threadgroup, memories, truncated } = trace;
  const grid = `${formatExtent(threads)} threads, in threadgroups of ${formatExtent(threadgroup)}`;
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
