import { type SourceLocation, excerpt } from "../../msl/shader-error.js";
import { explain, lineSeenFrom } from "./explanations.js";
import { merge } from "./merging.js";
import type { Observed } from "./observed.js";

export interface ThreadSite {
  /** In the shader's source, from 1. */
  readonly line: number;
  /** Its position in the grid. */
  readonly thread: readonly number[];
  /** The file, line and column, where they are known. */
  readonly location: SourceLocation | undefined;
}

export interface Finding extends ThreadSite {
  /** What sort of fault it is. */
  readonly kind:
    | "out-of-bounds"
    | "race"
    | "uninitialized"
    | "divergent-barrier"
    | "inactive-lane"
    | "misaligned"
    | "division-by-zero"
    | "missing-return";
  /** The fault, in words. */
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
  /** Whether there are no findings. */
  readonly ok: boolean;
  /** The kernel's own, which goes without saying. */
  readonly #file: string;

  /** @internal */
  constructor(
    /** The kernel's name. */
    readonly kernel: string,
    /** The faults that were found. */
    readonly findings: readonly Finding[],
    file: string,
  ) {
    this.#file = file;
    this.ok = findings.length === 0;
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    const describe = ({ kind, line, message, fix, count, location }: Finding): string =>
      [
        `${kind}, ${lineSeenFrom(this.#file, { line, location })}${count > 1 ? `, ${count} times` : ""}: ${message}`,
        location && excerpt(location),
        fix,
      ]
        .filter(Boolean)
        .join("\n");
    return this.ok ? `${this.kernel}: no problems found` : this.findings.map(describe).join("\n\n");
  }
}

export function checkResult(kernel: string, observed: Observed): CheckResult {
  const explanations = observed.problems.flatMap((problem) => explain(observed, problem) ?? []);
  return new CheckResult(kernel, merge(explanations, observed), observed.source.kernel.token.file.name);
}
