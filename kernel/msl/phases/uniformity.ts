// Decides what a threadgroup does as one. A *lifted* statement is run by the group, with a loop over threads for each
// stretch of code inside it. A *uniform* value is the same in every thread that sees it, and is computed once.
import type { Code, Span } from "../syntax/code.js";
import { type Statement, allStatements } from "../syntax/statements.js";
import { type Local, type Locals, initializerOf } from "./locals.js";

/** The kernel has something that this path does not handle, and runs unchanged. */
export class Unsplittable extends Error {}

export interface LoopParts {
  readonly setup: readonly Span[];
  readonly condition: Span;
  readonly steps: readonly Span[];
}

export const differsByThread = /^(thread_(position|index)_in_\w+|(simd|quad)group_index_in_threadgroup)$/;

export const isLoop = ({ kind }: Statement): boolean => kind === "for" || kind === "while" || kind === "do";
export const contains = (outer: Span, at: number): boolean => outer.start <= at && at < outer.end;
export const isThreadAttribute = ({ attribute }: Local): boolean => differsByThread.test(attribute ?? "");

export function loopParts(code: Code, { kind, header }: Statement): LoopParts {
  if (kind !== "for") return { setup: [], condition: header!, steps: [] };
  const parts = code.split(header!, ";");
  if (parts.length !== 3) throw new Unsplittable();
  return { setup: code.split(parts[0]), condition: parts[1], steps: code.split(parts[2]) };
}

/** Code inside a lifted statement that runs as a whole: a statement, a condition, or a loop's setup or step. */
interface Unit {
  readonly span: Span;
  /** The lifted statement that it lies in. */
  readonly within: Statement;
  readonly statement?: Statement;
}

export class Uniformity {
  private readonly varying: Set<Local>;
  /** Lifted branches and loops that some threads may take and others not. */
  private readonly divergent = new Set<Statement>();
  /** Jumps that the group cannot make as one. */
  private readonly parking = new Set<Statement>();
  private readonly units: Unit[] = [];

  constructor(
    private readonly code: Code,
    private readonly locals: Locals,
    readonly lifted: ReadonlySet<Statement>,
    /** Functions whose results or effects differ between threads, whatever their arguments. */
    private readonly impure: ReadonlySet<string>,
    /** The built-in parameters that differ between the threads in question. */
    private readonly differs: RegExp,
    knownToVary: Iterable<Local>,
  ) {
    this.varying = new Set(knownToVary);
    for (const within of lifted) {
      const spans = within.header ? this.headerParts(within) : [];
      this.units.push(...spans.map((span) => ({ span, within })));
      const inner = within.children.filter((child) => !lifted.has(child));
      this.units.push(...inner.map((statement) => ({ span: statement, within, statement })));
    }
    const count = (): number => this.varying.size + this.divergent.size + this.parking.size;
    for (let before = -1; before !== count();) {
      before = count();
      this.spread();
    }
  }

  /** Whether it is declared directly in a lifted statement, or is a parameter. */
  isOuter(local: Local): boolean {
    return this.lifted.has(local.owner);
  }

  isUniformLocal(local: Local): boolean {
    return this.isOuter(local) && !this.varying.has(local);
  }

  isImpure(name: string): boolean {
    return this.impure.has(name);
  }

  isPure(span: Span): boolean {
    return this.code.where(span, (text) => this.impure.has(text)).length === 0;
  }

  isUniform(span: Span): boolean {
    const isOwn = (local: Local): boolean => !this.isOuter(local) && contains(span, local.declarator.name);
    return (
      this.isPure(span) && this.locals.mentionedIn(span).every((local) => isOwn(local) || this.isUniformLocal(local))
    );
  }

  diverges(statement: Statement): boolean {
    return this.divergent.has(statement);
  }

  /** Whether some threads may have left by a jump from inside this statement, while others go on after or in it. */
  parksThreads(statement: Statement): boolean {
    const leaves = (jump: Statement): boolean => this.targetOf(jump).start <= statement.start;
    return [...this.parking].some((jump) => contains(statement, jump.start) && leaves(jump));
  }

  parks(jump: Statement): boolean {
    return this.parking.has(jump);
  }

  /** The loop or switch that a jump leaves or repeats; the whole body for a return. */
  targetOf(jump: Statement): Statement {
    const word = this.code.text(jump.start);
    const ancestors = this.locals.ancestorsOf(jump);
    const stops = (each: Statement): boolean => isLoop(each) || (word === "break" && each.kind === "switch");
    return (word !== "return" && ancestors.find(stops)) || ancestors.at(-1)!;
  }

  /** The jumps in a statement that is not lifted, to places that are. */
  jumpsOutOf(statement: Statement): Statement[] {
    return allStatements(statement).filter(
      (each) =>
        each.kind === "simple" &&
        /^(return|break|continue)$/.test(this.code.text(each.start)) &&
        this.lifted.has(this.targetOf(each)),
    );
  }

  private headerParts(statement: Statement): Span[] {
    if (statement.kind === "switch") throw new Unsplittable();
    const { setup, condition, steps } = loopParts(this.code, statement);
    return [...setup, condition, ...steps];
  }

  /** The lifted statements from `within` outward, short of `limit`. */
  private between(within: Statement, limit: Statement): Statement[] {
    const chain = [within, ...this.locals.ancestorsOf(within)];
    return chain.slice(0, chain.indexOf(limit));
  }

  private spread(): void {
    for (const local of this.locals.all) {
      const changesUnseen = !local.isConst && !local.isAlias && (local.exposed || local.declarator.extents.length > 0);
      if (this.differs.test(local.attribute ?? "") || changesUnseen || !this.isUniform(initializerOf(local)))
        this.varying.add(local);
    }
    for (const statement of this.lifted) {
      if (statement.header && !this.isUniform(loopParts(this.code, statement).condition)) this.divergent.add(statement);
    }
    for (const unit of this.units) this.spreadThrough(unit);
  }

  private spreadThrough({ span, within, statement }: Unit): void {
    const jumps = statement ? this.jumpsOutOf(statement) : [];
    // In a declaration, each declarator stands alone, and one that changes another variable is left to the threads.
    const declares = this.locals
      .declaredIn(statement ?? within)
      .some((local) => this.isOuter(local) && contains(span, local.declarator.name));
    const together = !declares && this.isUniform(span) && !jumps.some((jump) => this.parking.has(jump));
    for (const jump of jumps) {
      const target = this.targetOf(jump);
      if (together && ![...this.between(within, target), target].some((each) => this.divergent.has(each))) continue;
      this.parking.add(jump);
      if (isLoop(target)) this.divergent.add(target);
    }
    for (const local of this.locals.mentionedIn(span)) {
      if (!this.isOuter(local) || !local.writes.some((at) => contains(span, at))) continue;
      // All threads that are still in a loop have made the same number of steps, though not the same passes of its body.
      const isStep = local.owner === within && !statement;
      const crossed = isStep ? [] : [...this.between(within, local.owner), local.owner];
      if (!together || crossed.some((each) => this.divergent.has(each))) this.varying.add(local);
    }
  }
}
