// Chooses the statements that a threadgroup runs as one.
import type { Code, Span } from "../syntax/code.js";
import { isStoredTo } from "../syntax/expressions.js";
import { type Statement, allStatements } from "../syntax/statements.js";
import type { Local, Locals } from "./locals.js";
import { Uniformity, Unsplittable, isLoop, loopParts } from "./uniformity.js";

export interface LiftingOptions {
  /** Where the threads wait for each other. */
  readonly syncPoints: readonly number[];
  readonly impure: ReadonlySet<string>;
  readonly differs: RegExp;
  readonly varying?: Iterable<Local>;
  /** Loops that it may pay to run for all threads at once, a step at a time. */
  readonly wishes: readonly Statement[];
}

/**
 * The loops that only add up values. Across threads they vectorize; within a thread they could not. One that samples a
 * texture does not, and unrolled it would take seconds to compile.
 */
export function accumulatingLoops(code: Code, locals: Locals, body: Statement): Statement[] {
  const stores = (span: Span): boolean =>
    code.where(
      span,
      (text, at) => /^(write|sample|gather|while|do|switch)$/.test(text) || (text === "]" && isStoredTo(code, at)),
    ).length > 0;
  const isInLoopOrSwitch = (loop: Statement): boolean =>
    locals.ancestorsOf(loop).some(({ kind }) => kind === "switch" || kind === "while" || kind === "do");
  return allStatements(body).filter(
    (loop) =>
      loop.kind === "for" && code.split(loop.header!, ";").length === 3 && !stores(loop) && !isInLoopOrSwitch(loop),
  );
}

export function chooseLifting(code: Code, locals: Locals, body: Statement, options: LiftingOptions): Uniformity {
  const { syncPoints, impure, differs, varying = [] } = options;
  const points = new Set(syncPoints);
  const syncs = (span: Span): boolean => code.where(span, (_, at) => points.has(at)).length > 0;
  const needed = allStatements(body).filter((statement) => statement.kind !== "simple" && syncs(statement));
  if (needed.some(({ kind }) => kind === "label")) throw new Unsplittable();
  for (let { wishes } = options; ;) {
    const wished = wishes.flatMap((loop) => [loop, ...locals.ancestorsOf(loop)]);
    const lifted = new Set([body, ...needed, ...wished]);
    for (const { header, children } of lifted) {
      if (header) for (const child of children) if (child.kind === "block") lifted.add(child);
    }
    const uniformity = new Uniformity(code, locals, lifted, impure, differs, varying);
    const keepsInStep = (loop: Statement): boolean =>
      !uniformity.diverges(loop) && uniformity.isUniform(loopParts(code, loop).condition);
    const granted = wishes.filter(
      (loop) =>
        uniformity.isPure(loop) &&
        [loop, ...locals.ancestorsOf(loop)].every(
          (each) => !isLoop(each) || needed.includes(each) || keepsInStep(each),
        ),
    );
    if (granted.length === wishes.length) return uniformity;
    wishes = granted;
  }
}
