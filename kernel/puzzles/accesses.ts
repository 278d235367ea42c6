// A trace's threads, elements and lines, as a verdict names them.

import { positionOf } from "../device/inspection/observed.js";
import type { Trace, TracedAccess } from "../device/inspection/trace.js";

const MOST_LISTED = 6;

export function listOf(items: readonly string[]): string {
  const all =
    items.length > MOST_LISTED ? [...items.slice(0, MOST_LISTED - 1), `${items.length - MOST_LISTED + 1} more`] : items;
  return new Intl.ListFormat("en-GB").format(all);
}

export function threadOf({ threads }: Trace, thread: number): string {
  const position = positionOf(thread, threads).slice(0, threads.findLastIndex((count) => count > 1) + 1 || 1);
  return position.length > 1 ? `(${position.join(", ")})` : String(position[0]);
}

export const elementOf = ({ memories }: Trace, { memory, index }: TracedAccess): string =>
  `${memories[memory].name}[${index}]`;

export function linesOf(accesses: readonly TracedAccess[]): string {
  const lines = [...new Set(accesses.map(({ line }) => line))].sort((a, b) => a - b);
  return `${lines.length > 1 ? "lines" : "line"} ${listOf(lines.map(String))}`;
}
