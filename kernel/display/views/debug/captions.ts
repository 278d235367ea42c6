// The words beside a strip, and those above the listing.
import { formatCount } from "../../../base/numbers.js";
import { DebugRun } from "../../../device/debug/debug-run.js";
import { placeOf } from "../../../device/debug/places.js";
import { nameOf } from "../../../device/debug/groups.js";
import { mostSteps } from "../../../device/debug/recording.js";
import { abridge, formatValue } from "../../../device/debug/summary.js";
import type { Scalar } from "../../../device/debug/values.js";
import { type Cell, IDLE, type Row } from "./rows.js";

const [DIGITS, ROOM, MOST_OPERANDS] = [4, 28, 5];

const isValue = (cell: Cell): cell is Scalar => typeof cell !== "symbol";
const textsOf = (cells: readonly Cell[]): string[] => cells.filter(isValue).map((cell) => formatValue(cell, DIGITS));

/** One text for each round, such as "128 → 64 … 1". Rounds that were left out of the sample are never implied. */
function overRounds({ rounds }: Row, textOf: (cells: readonly Cell[]) => string | undefined): string {
  const gap = rounds.findIndex(({ number }, i) => number !== i);
  const texts = rounds.map(({ cells }) => textOf(cells));
  const known = texts.filter((text) => text !== undefined);
  if (/^(true,){3,}false$/.test(known.join())) return "true … false";
  if (gap < 0 || new Set(known).size < 2) return abridge(known, " → ", ROOM);
  const first = texts.slice(0, Math.min(gap, 3)).filter((text) => text !== undefined);
  return `${first.join(" → ")} … ${known.at(-1)}`.trimStart();
}

function count(cells: readonly Cell[], test: (cell: Cell) => boolean): string {
  return String(cells.filter(test).length);
}

export const times = ({ roundCount }: Row): string => (roundCount > 1 ? `${formatCount(roundCount)} rounds` : "");

/** With a `lane`, that thread's values. */
export function captionOf(row: Row, lane: number | undefined): string {
  const { kind, name, rounds } = row;
  if (row.text) return `${name} = ${row.text}`;
  const last = rounds.findLast(({ cells }) => cells.some(isValue))?.cells ?? [];
  if (kind === "memory") return `${name} = ${abridge(textsOf(last), ", ", ROOM)}`;
  if (lane !== undefined) {
    const own = overRounds(row, (cells) => textsOf([cells[lane]])[0]);
    if (kind === "passage") return own && "ran";
    return kind === "value" ? `${name} ${own ? `= ${own}` : ""}`.trimEnd() : own;
  }
  if (kind === "passage") return `run by ${overRounds(row, (cells) => count(cells, (cell) => cell !== IDLE))}`;
  const isUniform = rounds.every(({ cells }) => new Set(cells.filter(isValue)).size <= 1);
  if (kind === "condition" && !isUniform)
    return `true in ${overRounds(row, (cells) => count(cells, (cell) => cell === true))}`;
  const values = isUniform
    ? overRounds(row, (cells) => textsOf(cells.filter(isValue).slice(0, 1))[0])
    : abridge(textsOf(last), ", ", ROOM);
  return kind === "condition" ? values : `${name} ${values && `= ${values}`}`.trimEnd();
}

/** Backticks mark code. */
export function describeNaN(run: DebugRun): string | undefined {
  const { recording, nan } = DebugRun.partsOf(run);
  if (!nan) return undefined;
  const { visit, lane } = nan;
  const { name, line, thread } = run.firstNaN!;
  const k = visit.lanes.indexOf(lane);
  const operands = recording
    .variablesAt(visit, "before")
    .filter((probe) => visit.site.mentions.has(probe.name))
    .map((probe) => ({ name: probe.name, stored: recording.find(visit, k, probe, "before") }))
    .filter(({ stored }) => stored && stored.type.kind !== "p")
    .slice(-MOST_OPERANDS)
    .map(({ name, stored }) => `\`${name} = ${formatValue(recording.value(stored), 6)}\``);
  const what = name.startsWith("return") ? `what \`${visit.site.routine.name}\` returns` : `\`${name}\``;
  const before = operands.length > 0 ? ` Before that line, ${operands.join(", ")}.` : "";
  const cause = nan.isOfUnset
    ? " It comes of arithmetic on a variable, or on threadgroup memory, that was never set."
    : "";
  return `The first NaN is ${what}, on line ${line}, in thread ${nameOf(thread, recording.grid.threads)}.${cause}${before}`;
}

export function describeFault(run: DebugRun): string | undefined {
  if (!run.fault) return undefined;
  const { recording } = DebugRun.partsOf(run);
  const others = run.threads.filter((_, lane) => recording.faultOf(lane)).length - 1;
  const more = others > 0 ? ` ${formatCount(others)} more ${others > 1 ? "threads" : "thread"} faulted too.` : "";
  return `On line ${run.fault.line}, ${run.fault.message}.${more}`;
}

export function describeCut(run: DebugRun): string | undefined {
  const { visits, grid } = DebugRun.partsOf(run).recording;
  if (!visits.cutAt) return undefined;
  const more = Math.min(8 * Math.max(run.steps.length, 1000), mostSteps(grid));
  const advice = more > 2 * run.steps.length ? `pass \`{ maxSteps: ${more} }\`, or ` : "";
  return `The run was cut short after ${formatCount(run.steps.length)} steps, on line ${placeOf(visits.cutAt.token).line}. A loop there may never end. If it is only long, ${advice}give the kernel less to do.`;
}
