// One mistake shows as many problems: a missing guard overruns each buffer, and makes rows race. This keeps one of them.
import type { Finding, ThreadSite } from "./check.js";
import type { Explanation } from "./explanations.js";
import type { Observed } from "./observed.js";

const linesOf = ({ site, other }: Explanation): number[] => [site.line, other?.line ?? site.line].sort((a, b) => a - b);

const filesOf = ({ site, other = site }: Explanation): string =>
  [site.location?.file, other.location?.file].sort().join();

/** It is the same thing, at another instruction or with the threads in the other order. */
const repeats = (a: Explanation, b: Explanation): boolean =>
  a.kind === b.kind && a.name === b.name && linesOf(a).join() === linesOf(b).join() && filesOf(a) === filesOf(b);

/** Whether one barrier would lie between the two lines of each. */
function shareGap(a: Explanation, b: Explanation): boolean {
  const [[startA, endA], [startB, endB]] = [linesOf(a), linesOf(b)];
  return filesOf(a) === filesOf(b) && Math.max(startA, startB) < Math.min(endA, endB);
}

function follows(symptom: Explanation, cause: Explanation, { grid }: Observed): boolean {
  const { kind, problem, name } = symptom;
  if (repeats(symptom, cause) || (cause.cause !== undefined && symptom.cause === cause.cause)) return true;
  const isSurplus = (site: ThreadSite | undefined): boolean =>
    site?.thread.some((at, d) => at >= cause.limits![d]) ?? false;
  if (cause.limits && kind !== "divergent-barrier" && (isSurplus(symptom.site) || isSurplus(symptom.other)))
    return true;
  const isOfMemory = kind === "race" || problem.kind === "uninitialized";
  if (cause.kind === "divergent-barrier") {
    const groupOf = ({ thread }: ThreadSite): string =>
      thread.map((at, d) => Math.floor(at / grid.threadgroup[d])).join();
    const isAfter = kind === cause.kind || (isOfMemory && problem.kind !== "race-between-groups" && !problem.barrier);
    return isAfter && groupOf(symptom.site) === groupOf(cause.site);
  }
  // A stray index also lands on other threads' elements, and leaves its own unwritten.
  const isStrayStore = cause.problem.touch.kind !== "read";
  if (cause.kind === "out-of-bounds") {
    const isSameAccess = linesOf(symptom).includes(cause.site.line);
    return (
      isOfMemory &&
      name === cause.name &&
      (problem.kind === "uninitialized"
        ? isStrayStore || isSameAccess
        : isSameAccess && (isStrayStore || cause.problem.kind === "subscript"))
    );
  }
  if (cause.kind !== "race") return false;
  // A read that came too early finds nothing there yet.
  if (problem.kind === "uninitialized")
    return name === cause.name && (cause.cause !== undefined || linesOf(cause).includes(symptom.site.line));
  if (kind !== "race" || symptom.cause !== undefined) return false;
  const sharesLine = name === cause.name && linesOf(symptom).some((line) => linesOf(cause).includes(line));
  return (
    sharesLine ||
    (!cause.cause &&
      problem.kind === "race-in-group" &&
      cause.problem.kind === problem.kind &&
      shareGap(symptom, cause))
  );
}

/** Causes come before what may follow from them. */
function rankOf({ kind, cause, limits, problem }: Explanation): number {
  if (kind === "divergent-barrier") return 0;
  if (kind === "out-of-bounds") return limits ? 1 : 3;
  if (kind === "race") return limits ? 2 : cause ? 4 : 5;
  return problem.kind === "uninitialized" ? 7 : 6;
}

/** The access that shows the most of a missing guard speaks for the others. */
const guardedAxes = ({ limits = [] }: Explanation): number => limits.filter(Number.isFinite).length;

const listed = (items: readonly string[]): string => new Intl.ListFormat("en-GB").format(items);

/** Where else the mistake shows, as a sentence. */
function elsewhere(first: Explanation, rest: readonly Explanation[]): string {
  const others = rest.filter(({ kind }) => kind === first.kind);
  const names = new Set(others.flatMap(({ name }) => (name && name !== first.name ? `"${name}"` : [])));
  const lines = new Set(others.map(({ site }) => site.line).filter((line) => !linesOf(first).includes(line)));
  const where = [
    names.size > 0 && `in ${listed([...names])}`,
    lines.size > 0 &&
      `on line${lines.size > 1 ? "s" : ""} ${listed(
        [...lines]
          .sort((a, b) => a - b)
          .slice(0, 8)
          .map(String),
      )}`,
  ].filter(Boolean);
  return where.length > 0 ? ` The same mistake shows ${where.join(", ")}.` : "";
}

/** A buffer that alone runs out, beside one that has an element for every thread, may itself be the mistake. */
function orTooSmall(first: Explanation, rest: readonly Explanation[], { named, grid }: Observed): string {
  const threads = grid.threads[0] * grid.threads[1] * grid.threads[2];
  const isAlone =
    first.limits && first.problem.kind === "out-of-bounds" && rest.every(({ name }) => name === first.name);
  const hasLarger = named.some(
    ({ name, length, space }) => space === "device" && name !== first.name && length === threads,
  );
  return isAlone && hasLarger ? ` If every thread should have work, "${first.name}" is too small.` : "";
}

export function merge(explanations: readonly Explanation[], observed: Observed): Finding[] {
  const groups: Explanation[][] = [];
  const inOrder = explanations.toSorted(
    (a, b) =>
      rankOf(a) - rankOf(b) || guardedAxes(b) - guardedAxes(a) || a.problem.touch.thread - b.problem.touch.thread,
  );
  for (const each of inOrder) {
    const group = groups.find((members) =>
      members.some((cause) => cause.kind === members[0].kind && follows(each, cause, observed)),
    );
    if (group) group.push(each);
    else groups.push([each]);
  }
  const findings = groups.map(([first, ...rest]): Finding => {
    const { kind, site, other, message, fix } = first;
    const count = [first, ...rest].reduce((sum, each) => sum + (repeats(each, first) ? each.problem.count : 0), 0);
    return {
      ...site,
      count,
      ...(other && { other }),
      kind,
      message: message + elsewhere(first, rest),
      fix: fix + orTooSmall(first, rest, observed),
    };
  });
  return findings.sort((a, b) => a.line - b.line);
}
