// Finds where the lanes of a function must synchronize, so that what one statement does to memory is over in all of them
// before another lane's later statement touches the same place.
import type { Code, Span } from "../syntax/code.js";
import { argumentsOf, assignedBy, isStep } from "../syntax/expressions.js";
import { type Statement, allStatements } from "../syntax/statements.js";
import { assignments } from "../syntax/vocabulary.js";
import type { Access, Accesses, Election } from "./accesses.js";
import type { Memory, Scope, Sum } from "./memory.js";

/**
 * Why the lanes synchronize, the strongest first. The checker accepts the first two, on which shipped code relies: any use of
 * volatile threadgroup memory, and a store by one lane to what all have read.
 */
export const reasons = ["volatile", "elected", "unpromised"] as const;
export type Reason = (typeof reasons)[number];

export interface Barrier {
  readonly statement: Statement;
  /** "within" is between the loads and the store of an assignment. */
  readonly where: "before" | "within" | "after";
  readonly reason: Reason;
}

export interface Surroundings {
  readonly scope: Scope;
  readonly accesses: Accesses;
  /** Whether the lanes synchronize in a call that starts at this token. */
  readonly hasBarrierAt: (at: number) => boolean;
  /** Whether stores by all lanes count in this memory, and not only those by an elected one. */
  readonly watchesAll: (memory: Memory) => boolean;
}

/** The accesses that may come before a statement's first barrier, and after its last. */
interface Summary {
  readonly first: readonly Access[];
  readonly last: readonly Access[];
  readonly hasBarrier: boolean;
}

interface Context {
  readonly election: Election | undefined;
  /** For each test `a < b` that is known to hold, the texts of its two sides. */
  readonly bounds: readonly (readonly [string, string])[];
}

/** Whether no lane's first index is another lane's second, as with `4 * t` and `4 * t + 1`, or with 0 and 1. */
function areApart(a: Sum, b: Sum): boolean {
  const distance = Math.abs(a.offset - b.offset);
  return a.base === b.base && distance > 0 && (/^\w+ $/.test(a.base) || distance < a.stride);
}

// Code that has run this long with no barrier is generated, and is searched no further back.
const mostRemembered = 500;

export class Hazards {
  readonly barriers: Barrier[] = [];
  /** Every access of the function. */
  readonly all: Access[] = [];
  private readonly written = new Set<Memory>();
  private readonly stretches: number[] = [];
  /** The places that all lanes store to, each with its stretch of code between barriers. */
  private readonly owned = new Set<string>();

  constructor(
    private readonly code: Code,
    private readonly around: Surroundings,
    private readonly body: Statement,
  ) {
    for (let at = body.start, count = 0; at < body.end; at++)
      this.stretches.push((count += Number(around.hasBarrierAt(at))));
    for (const access of around.accesses.in(body, undefined)) {
      if (!access.stores) continue;
      this.written.add(access.memory);
      this.owned.add(this.ownerOf(access));
    }
    this.visit(body, { election: undefined, bounds: [] });
  }

  private ownerOf({ start, place }: Access): string {
    return `${this.stretches[start - this.body.start]} ${place}`;
  }

  private reasonFor(earlier: Access, later: Access, { bounds }: Context): Reason | undefined {
    if (earlier.memory !== later.memory || (!earlier.stores && !later.stores)) return undefined;
    if (earlier.election && earlier.election === later.election) return undefined;
    if (earlier.place !== undefined && earlier.place === later.place && earlier.isPerLane) return undefined;
    if (earlier.index && later.index && areApart(earlier.index, later.index)) return undefined;
    if (earlier.isVolatile && later.isVolatile && later.memory.space === "threadgroup") return "volatile";
    if (earlier.stores && later.stores) return earlier.election || later.election ? "unpromised" : undefined;
    const [load, store] = later.stores ? [earlier, later] : [later, earlier];
    if (store.election) return later.stores ? "elected" : "unpromised";
    // What a lane both loads and stores is its own, as in a swap.
    const isOwn = load.isPerLane && load.place !== undefined && this.owned.has(this.ownerOf(load));
    // Where `t < half`, no lane stores to `s[t + half]` as `s[t]`.
    const isBeyond = bounds.some(([index, limit]) =>
      [`${index} + ${limit}`, `${limit} + ${index}`].some(
        (sum) => store.place !== load.place && store.place?.replace(`[ ${index} ]`, `[ ${sum} ]`) === load.place,
      ),
    );
    return isOwn || isBeyond || !this.around.watchesAll(store.memory) ? undefined : "unpromised";
  }

  /** Says whether one was needed. */
  private addBarrier(
    earlier: readonly Access[],
    later: readonly Access[],
    context: Context,
    place: Omit<Barrier, "reason">,
  ): boolean {
    const recent = earlier.slice(-mostRemembered);
    const found = new Set<Reason | undefined>();
    for (const second of later) for (const first of recent) found.add(this.reasonFor(first, second, context));
    const reason = reasons.find((each) => found.has(each));
    if (reason) this.barriers.push({ ...place, reason });
    return reason !== undefined;
  }

  private visit(statement: Statement, context: Context): Summary {
    const { kind, header, children } = statement;
    if (kind === "block") return this.sequence(children, { first: [], last: [], hasBarrier: false }, context);
    if (!header) return this.simple(statement, context);
    const head = this.expression(header, context);
    if (kind === "if") {
      const arms = children.map((child, i) =>
        this.sequence([child], head, this.inArm(header, i === 0, context), context),
      );
      const paths = arms.length === 2 ? arms : [...arms, head];
      return {
        first: [...new Set(paths.flatMap(({ first }) => first))],
        last: [...new Set(paths.flatMap(({ last }) => last))],
        hasBarrier: paths.every(({ hasBarrier }) => hasBarrier),
      };
    }
    const round = this.sequence(children, kind === "do" ? { first: [], last: [], hasBarrier: false } : head, context);
    const again = kind === "do" ? [...head.first, ...round.first] : round.first;
    if (kind !== "switch" && this.addBarrier(round.last, again, context, { statement: children[0], where: "after" })) {
      const skips = allStatements(statement).some(({ start }) => this.code.text(start) === "continue");
      if (skips) this.addBarrier(round.last, again, context, { statement: children[0], where: "before" });
    }
    // Lanes leave a loop at different times, so what they did in it is not yet behind them all.
    return { ...round, last: [...new Set([...round.last, ...head.last])] };
  }

  /** `start` sums up what comes before the statements. */
  private sequence(statements: readonly Statement[], start: Summary, context: Context, ofStart = context): Summary {
    const first = [...start.first];
    let [last, hasBarrier] = [[...start.last], start.hasBarrier];
    for (const statement of statements) {
      const next = this.visit(statement, context);
      if (
        this.addBarrier(last, next.first, statement === statements[0] ? ofStart : context, {
          statement,
          where: "before",
        })
      )
        [last, hasBarrier] = [[], true];
      if (!hasBarrier) for (const access of next.first) first.push(access);
      if (next.hasBarrier) [last, hasBarrier] = [[], true];
      for (const access of next.last) last.push(access);
      if (this.leavesIf(statement)) context = this.inArm(statement.header!, false, context);
    }
    return { first, last, hasBarrier };
  }

  private leavesIf({ kind, children }: Statement): boolean {
    const last = children[0]?.kind === "block" ? children[0].children.at(-1) : children[0];
    return (
      kind === "if" && children.length === 1 && /^(return|continue|break)$/.test(this.code.text(last?.start ?? -1))
    );
  }

  private inArm(condition: Span, holds: boolean, { election, bounds }: Context): Context {
    const { code } = this;
    if (code.find(condition, holds ? "||" : "&&") < condition.end) return { election, bounds };
    const tests = code.split(condition, holds ? "&&" : "||");
    const known = tests
      .map((test) => code.split(test, holds ? "<" : ">="))
      .filter((sides) => sides.length === 2 && !this.around.scope.differsByLane(sides[1]))
      .map(([index, limit]) => [code.words(index).join(" "), code.words(limit).join(" ")] as const);
    const elects = tests.some((test) => this.picksOneLane(test, holds));
    return { election: election ?? (elects ? {} : undefined), bounds: [...bounds, ...known] };
  }

  private picksOneLane(test: Span, holds: boolean): boolean {
    const { code } = this;
    const isLane = (span: Span): boolean =>
      this.around.scope.differsByLane(span) &&
      code.where(
        span,
        (text, at) =>
          text === "[" || (/^[%&]$/.test(text) && /^\d/.test(code.text(at + 1)) && parseInt(code.text(at + 1)) < 31),
      ).length === 0;
    const words = code.words(test).join(" ");
    if (code.text(test.start) === "(" && code.after(test.start) === test.end)
      return this.picksOneLane(code.inside(test.start), holds);
    if (code.text(test.start) === "!") return this.picksOneLane({ ...test, start: test.start + 1 }, !holds);
    if (/^(metal :: )?simd_is_first \( \)$/.test(words)) return holds;
    const named = test.end === test.start + 1 ? this.around.scope.conditionAt(test.start) : undefined;
    if (named) return this.picksOneLane(named, holds);
    const sides = code.split(test, holds ? "==" : "!=");
    if (sides.length === 2) return isLane(sides[0]) !== isLane(sides[1]);
    return (holds ? /^\w+ < 1u?$/ : /^\w+( > 0u?)?$/).test(words) && isLane(test);
  }

  private expression(span: Span, { election }: Context): Summary {
    const { code } = this;
    let accesses = this.around.accesses.in(span, election);
    for (const access of accesses) this.all.push(access);
    accesses = accesses.filter(({ memory }) => this.written.has(memory));
    const calls = code.where(span, (_, at) => this.around.hasBarrierAt(at));
    if (calls.length === 0) return { first: accesses, last: accesses, hasBarrier: false };
    const mayBeSkipped = code.where({ ...span, end: calls[0] }, (text) => /^(\?|&&|\|\|)$/.test(text)).length > 0;
    if (mayBeSkipped) return { first: accesses, last: accesses, hasBarrier: false };
    const isOperand = ({ start, place }: Access): boolean =>
      place !== undefined && calls.some((call) => call < start && start < code.partner(argumentsOf(code, call)));
    return {
      first: accesses.filter(({ stores, place }) => !stores || place === undefined),
      last: accesses.filter((access) => !isOperand(access)),
      hasBarrier: true,
    };
  }

  private simple(statement: Statement, context: Context): Summary {
    const { code } = this;
    const summary = this.expression(statement, context);
    const operator = code.outermost(statement).find((at) => assignments.has(code.text(at))) ?? -1;
    const stores = summary.last.filter(
      ({ stores, start, end }) => stores && start === statement.start && end === operator,
    );
    if (stores.length === 0 || !assignedBy(code, operator)) return summary;
    // The target is evaluated twice, and the value must have a type of its own.
    const changes = code.where({ ...statement, end: operator }, (text) => isStep(text) || assignments.has(text));
    const isPlain =
      changes.length === 0 && code.text(operator + 1) !== "{" && code.find(statement, ",") === statement.end;
    const loads = summary.last.filter((access) => !access.stores);
    if (!isPlain || !this.addBarrier(loads, stores, context, { statement, where: "within" })) return summary;
    return { first: summary.first.filter((access) => access !== stores[0]), last: stores, hasBarrier: true };
  }
}
