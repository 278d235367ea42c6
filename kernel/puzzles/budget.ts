// Holds an attempt to its budget, and works out from its trace why it went over.

import { groupBy } from "../base/group-by.js";
import type { Coalescing } from "../device/inspection/requests.js";
import type { Trace, TracedAccess } from "../device/inspection/trace.js";
import { elementOf, linesOf, threadOf } from "./accesses.js";
import { type Budget, COUNTED, percent } from "./definition.js";
import type { Verdict } from "./grade.js";

type Counted = keyof typeof COUNTED;

const LEAST_IN_A_PASS = 4;

/** The busiest thread's accesses of a kind that it made too many of. */
interface Excess {
  readonly trace: Trace;
  readonly budget: Budget;
  readonly limit: number;
  readonly isRead: boolean;
  readonly isDevice: boolean;
  /** Such as "Thread 3 reads". */
  readonly action: string;
  readonly own: readonly TracedAccess[];
  /** Those of its whole threadgroup. */
  readonly group: readonly TracedAccess[];
}

const largest = <T>(groups: Map<unknown, T[]>): T[] =>
  [...groups.values()].reduce((a, b) => (b.length > a.length ? b : a));
const byElement = ({ memory, index }: TracedAccess): string => `${memory} ${index}`;
const threadsIn = (accesses: readonly TracedAccess[]): number => new Set(accesses.map(({ thread }) => thread)).size;

/** Threadgroup memory may change at a barrier, so a later visit to an element is no repeat. */
const visitsOf = ({ own, isDevice }: Excess): Map<string, TracedAccess[]> =>
  groupBy(own, (access) => `${byElement(access)} ${isDevice ? "" : access.phase}`);

function forbidden({ limit, isDevice, action, own, trace }: Excess): string | undefined {
  if (limit > 0) return undefined;
  const fix = isDevice
    ? "Do without it."
    : "Pass values between lanes with a SIMD function, such as `simd_sum`, `simd_max` or `simd_shuffle`.";
  return `${action} \`${elementOf(trace, own[0])}\` on ${linesOf([own[0]])}. ${fix}`;
}

function atomics({ trace, own, isDevice }: Excess): string | undefined {
  const updates = own.filter(({ kind }) => kind === "atomic");
  if (updates.length < 2) return undefined;
  const fix = isDevice
    ? "Gather the group's share first, in threadgroup memory or with `simd_sum`, and add each total to the device's once."
    : "Gather the thread's share in a variable, or with `simd_sum`, and add it once.";
  return `Thread ${threadOf(trace, own[0].thread)} uses ${updates.length} atomics, on ${linesOf(updates)}. ${fix}`;
}

/** An output that is built up in place, as in `out[i] += x`. */
function accumulation({ trace, own, isRead, isDevice, action }: Excess): string | undefined {
  if (!isRead || !isDevice) return undefined;
  const written = new Set(
    trace.accesses.filter(({ thread, kind }) => thread === own[0].thread && kind === "write").map(byElement),
  );
  const back = own.filter((access) => written.has(byElement(access)));
  if (back.length === 0) return undefined;
  return `${action} \`${elementOf(trace, back[0])}\`, which it also writes, on ${linesOf(back)}. Work on the value in a variable, and store it once.`;
}

function repeats(excess: Excess): string | undefined {
  const { trace, isRead, action } = excess;
  const visits = visitsOf(excess);
  const same = largest(visits);
  if (same.length < 2) return undefined;
  // In two passes, the first element comes round again only after all the others.
  const between = excess.own.indexOf(same[1]) - excess.own.indexOf(same[0]);
  if (isRead && between >= LEAST_IN_A_PASS && visits.size * 2 <= excess.own.length)
    return `${action} the same ${visits.size} elements more than once, on ${linesOf(excess.own)}. Do all the work in one pass over them, or keep them in an array of the thread's own.`;
  const times = same.length === 2 ? "twice" : `${same.length} times`;
  const fix = isRead
    ? "Read it once, and keep it in a variable."
    : "Work on the value in a variable, and store it once.";
  return `${action} \`${elementOf(trace, same[0])}\` ${times}, on ${linesOf(same)}. ${fix}`;
}

/** The group as a whole is within its budget, but some of its threads do the others' work. */
function imbalance({ trace, own, group, limit, isRead, isDevice, action }: Excess): string | undefined {
  const size = trace.threadgroup[0] * trace.threadgroup[1] * trace.threadgroup[2];
  if (group.length > limit * size || (isRead && !isDevice)) return undefined;
  const idle = size - threadsIn(group);
  const others =
    idle > 0 ? `${idle} of the ${size} threads in its group ${isRead ? "read" : "write"} none` : "others do less";
  return `${action} ${own.length} elements, on ${linesOf(own)}, while ${others}. Share the work out: let each thread choose its elements by its position.`;
}

/** Other threads of the group use the same elements of device memory. */
function overlap({ trace, budget, own, group, isRead, isDevice }: Excess): string | undefined {
  if (isRead && !isDevice) return undefined;
  const users = groupBy(group, byElement);
  const same = [...new Set(own.map(byElement))]
    .map((element) => users.get(element)!)
    .reduce((a, b) => (threadsIn(b) > threadsIn(a) ? b : a));
  if (threadsIn(same) < 2) return undefined;
  const fact = `${threadsIn(same)} threads of one group each ${isRead ? "read" : "write"} \`${elementOf(trace, same[0])}\`, on ${linesOf(same)}.`;
  if (!isRead) return `${fact} Let one thread write each element.`;
  if (budget.threadgroupWrites === 0 || budget.threadgroupReads === 0)
    return `${fact} Let each lane read its own elements, and combine them with a SIMD function.`;
  return trace.accesses.some(({ memory }) => trace.memories[memory].space === "threadgroup")
    ? `${fact} Let one of them fetch it, and the others read the copy in threadgroup memory.`
    : `${fact} Let one of them copy it to a \`threadgroup\` array, wait at a barrier, and let all read it there.`;
}

function serial({ own, limit, isRead, isDevice, action }: Excess): string | undefined {
  if (isDevice) return undefined;
  const rounds = groupBy(own, ({ phase }) => phase);
  const longest = largest(rounds);
  if (isRead && longest.length > limit)
    return `${action} ${longest.length} elements by itself, on ${linesOf(longest)}. Combine them in rounds, with many threads taking a pair each, or with a SIMD function.`;
  return rounds.size > 1
    ? `${action} threadgroup memory in ${rounds.size} rounds, on ${linesOf(own)}. Take fewer rounds, by doubling or halving the distance in each, or keep the thread's own value in a variable between them.`
    : undefined;
}

function adviceOn(trace: Trace, budget: Budget, kind: Counted, most: number): string {
  const [isRead, isDevice] = [/reads$/i.test(kind), !kind.startsWith("threadgroup")];
  const thread = trace.counts[kind].indexOf(most);
  const all = trace.accesses.filter(
    (access) => (access.kind === "read") === isRead && (trace.memories[access.memory].space === "device") === isDevice,
  );
  const [limit, own] = [budget[kind]!, all.filter((access) => access.thread === thread)];
  // The rest were out of bounds, which the checker explains, or came after the trace was full.
  if (own.length <= limit) return "";
  const group = all.filter((access) => access.group === own[0].group);
  const action = `Thread ${threadOf(trace, thread)} ${isRead ? "reads" : "writes"}`;
  const excess = { trace, budget, limit, isRead, isDevice, action, own, group };
  // A variable is the cure only if the thread would then be within its budget.
  const repeatsFirst = visitsOf(excess).size <= limit ? [repeats] : [];
  for (const explain of [forbidden, atomics, accumulation, ...repeatsFirst, imbalance, overlap, serial]) {
    const advice = explain(excess);
    if (advice) return advice;
  }
  return `${action} ${visitsOf(excess).size} different elements, on ${linesOf(own)}. Look for those that its answer does not need.`;
}

function judgeCounts(trace: Trace, budget: Budget): Verdict[] {
  const limits = (Object.keys(COUNTED) as Counted[])
    .filter((kind) => budget[kind] !== undefined)
    .map((kind) => ({ kind, limit: budget[kind]!, most: trace.counts[kind].reduce((a, b) => Math.max(a, b), 0) }));
  if (limits.length === 0 || trace.accesses.length === 0) return [];
  const over = limits.filter(({ most, limit }) => most > limit);
  const said = (over.length > 0 ? over : limits).map(
    ({ kind, most, limit }) => `${COUNTED[kind]} ${most} (limit ${limit})`,
  );
  const advice = over.map(({ kind, most }) => adviceOn(trace, budget, kind, most)).filter(Boolean);
  // Two limits that one mistake broke get its advice once.
  const distinct = [...groupBy(advice, (text) => text.slice(text.lastIndexOf(". "))).values()].map(([text]) => text);
  const detail = [`In the busiest thread: ${said.join(", ")}.`, ...distinct].join(" ");
  return [{ name: "budget", ok: over.length === 0, detail }];
}

function whyScattered(trace: Trace, { memory, line, kind }: Coalescing): string {
  const there = trace.accesses.filter(
    (access) => access.memory === memory && access.line === line && access.kind === kind,
  );
  const firsts = [...groupBy(there, ({ thread }) => thread).values()].map(([access]) => access);
  const [a, b] = firsts.sort((x, y) => x.thread - y.thread);
  if (!b || Math.abs(b.index - a.index) <= 1)
    return "Memory moves in aligned pieces of 32 bytes, so let the threads of a SIMD group use whole pieces together.";
  const pair = `threads ${threadOf(trace, a.thread)} and ${threadOf(trace, b.thread)}`;
  return `At the same step, ${pair} touch \`${elementOf(trace, a)}\` and \`${elementOf(trace, b)}\`. Give neighbouring threads neighbouring elements.`;
}

function judgeCoalescing(trace: Trace, { coalescing: least }: Budget): Verdict[] {
  const [worst] = trace.coalescing.toSorted((a, b) => a.efficiency - b.efficiency);
  if (least === undefined || !worst) return [];
  const { efficiency, kind, memory, line } = worst;
  const [reached, needed] = [`${Math.floor(percent(efficiency))}%`, `${percent(least)}%`];
  const ok = efficiency >= least;
  const detail = ok
    ? `${reached} at worst.`
    : `The ${kind} of ${trace.memories[memory].name} on line ${line} uses ${reached} of the memory that it moves, and must use ${needed}. ${whyScattered(trace, worst)}`;
  return [{ name: "coalescing", ok, detail }];
}

export const judgeAccesses = (trace: Trace, budget: Budget): Verdict[] => [
  ...judgeCounts(trace, budget),
  ...judgeCoalescing(trace, budget),
];
