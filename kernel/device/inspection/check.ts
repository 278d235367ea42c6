import { type SourceLocation, excerpt, locate } from "../../msl/shader-error.js";
import type { Problem, Touch } from "../backend.js";
import { type MemoryFlag, type Observed, type UnfencedRace, positionOf } from "./observed.js";

export interface ThreadSite {
  readonly line: number;
  /** Its position in the grid. */
  readonly thread: readonly number[];
  readonly location: SourceLocation | undefined;
}

export interface Finding extends ThreadSite {
  readonly kind: "out-of-bounds" | "race" | "uninitialized" | "divergent-barrier";
  readonly message: string;
  /** What most often mends it. */
  readonly fix: string;
  /** How many times it happened on this line. The rest of the finding describes the first. */
  readonly count: number;
  /** The thread that it raced with, or that missed the barrier. */
  readonly other?: ThreadSite;
}

/** What `kernel.check` found. */
export class CheckResult {
  readonly ok: boolean;

  /** @internal */
  constructor(
    readonly kernel: string,
    readonly findings: readonly Finding[],
  ) {
    this.ok = findings.length === 0;
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    const describe = ({ kind, line, message, fix, count, location }: Finding): string =>
      [`${kind}, line ${line}${count > 1 ? `, ${count} times` : ""}: ${message}`, location && excerpt(location), fix]
        .filter(Boolean)
        .join("\n");
    return this.ok ? `${this.kernel}: no problems found` : this.findings.map(describe).join("\n\n");
  }
}

const barrierWith = (flag: MemoryFlag): string => `threadgroup_barrier(mem_flags::${flag})`;
const verbs = { read: "reads", write: "writes", atomic: "uses an atomic on" };

function siteOf({ grid }: Observed, { thread, token }: Touch): ThreadSite {
  const location = token && locate(token);
  const axes = grid.threads[2] > 1 ? 3 : grid.threads[1] > 1 ? 2 : 1;
  return { line: location?.line ?? 0, thread: positionOf(thread, grid.threads).slice(0, axes), location };
}

const named = ({ thread }: ThreadSite): string => (thread.length > 1 ? `(${thread.join(", ")})` : String(thread[0]));

function raceFix({ kind, touch, other }: Problem, flag: MemoryFlag, isOneLine: boolean): string {
  if (kind === "race-between-groups") {
    return "No barrier reaches across threadgroups. Give each its own elements, use an atomic, or split the work into two dispatches.";
  }
  if (touch.kind === "write" && other!.kind === "write")
    return "Let only one thread write each element, or use an atomic.";
  const barrier = barrierWith(flag);
  return isOneLine
    ? `If threads update one element, use an atomic. If they read each other's, read into a variable, call ${barrier}, and then write.`
    : `Put ${barrier} between the two lines. In a loop, one may be needed at the end of each round too.`;
}

function findingOf(observed: Observed, problem: Problem | UnfencedRace): Finding | undefined {
  const first = { ...siteOf(observed, problem.touch), count: problem.count };
  const other = problem.other && siteOf(observed, problem.other);
  if (problem.kind === "divergent-barrier") {
    const elsewhere = !other!.location
      ? "returns without reaching it"
      : problem.other!.token === problem.touch.token
        ? "comes to it by another branch, or in another round of a loop"
        : `waits at the one on line ${other!.line}`;
    return {
      ...first,
      other,
      kind: problem.kind,
      message: `Thread ${named(first)} waits at this barrier, but thread ${named(other!)} of its threadgroup ${elsewhere}.`,
      fix: "Every thread of a threadgroup must reach the same barrier. Move it out of the branch or loop, and guard the work with an `if` in place of an early return.",
    };
  }
  const place = observed.place(problem.memory, problem.byteOffset);
  if (!place) return undefined;
  const { name, length } = observed.named[place.memory];
  const flag = observed.flags[place.memory];
  const action = `Thread ${named(first)} ${verbs[problem.touch.kind]} ${name}[${place.index}]`;
  if (problem.kind === "out-of-bounds") {
    const isBelow = place.index < 0 || (place.index >= 2 ** 31 && length < 2 ** 31);
    return {
      ...first,
      kind: problem.kind,
      message: `${action}, but "${name}" has ${length} ${length === 1 ? "element" : "elements"}.`,
      fix: isBelow
        ? "The index went below zero, where an unsigned one wraps round. Test for the edge before you subtract."
        : `Compare the index with the length first, or make "${name}" larger.`,
    };
  }
  if (problem.kind === "uninitialized") {
    return {
      ...first,
      kind: problem.kind,
      message: `${action}, which no thread of its threadgroup has written.`,
      fix: `Threadgroup memory starts with anything in it. Write every element that will be read, then call ${barrierWith(flag)}.`,
    };
  }
  const both = `${action}, and thread ${named(other!)} ${verbs[problem.other!.kind]} it on line ${other!.line}`;
  if ("barrier" in problem) {
    const { line } = locate(problem.barrier);
    return {
      ...first,
      other,
      kind: "race",
      message: `${both}. The barrier between, on line ${line}, does not order ${flag.slice("mem_".length)} memory.`,
      fix: `Give the ${problem.barrier.text} on line ${line} the flag mem_flags::${flag}. Several flags are joined with \`|\`.`,
    };
  }
  const whose = problem.kind === "race-in-group" ? "with no barrier between" : "from another threadgroup";
  return {
    ...first,
    other,
    kind: "race",
    message: `${both} ${whose}.`,
    fix: raceFix(problem, flag, first.line === other!.line),
  };
}

export function checkResult(kernel: string, observed: Observed): CheckResult {
  const racing = observed.problems.filter(({ kind }) => kind === "race-in-group");
  // A read that came too early is one mistake, not two.
  const isSymptom = ({ kind, touch }: Problem): boolean =>
    kind === "uninitialized" && racing.some(({ other }) => other!.token === touch.token);
  const folded = new Map<string, Finding>();
  for (const problem of observed.problems.toSorted((a, b) => a.touch.thread - b.touch.thread)) {
    const finding = isSymptom(problem) ? undefined : findingOf(observed, problem);
    if (!finding) continue;
    const key = [problem.kind, problem.memory, [finding.line, finding.other?.line].sort()].join();
    const earlier = folded.get(key);
    folded.set(key, earlier ? { ...earlier, count: earlier.count + finding.count } : finding);
  }
  return new CheckResult(
    kernel,
    [...folded.values()].sort((a, b) => a.line - b.line),
  );
}
