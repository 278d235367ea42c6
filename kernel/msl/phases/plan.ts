// Lays a kernel's body out as code that the threadgroup runs once, with *phases* between: loops over its threads.
// A thread that sits out a branch, a loop or the rest of the kernel is *parked* under a label until that is resumed.
import { simdFunctions } from "../standard-library.js";
import type { Code, Span } from "../syntax/code.js";
import { argumentsOf, operandStart } from "../syntax/expressions.js";
import type { Statement } from "../syntax/statements.js";
import { type Local, type Locals, initializerOf, mayChangeUnseen } from "./locals.js";
import { type Matrices, matrixFunction } from "./matrices.js";
import { type Uniformity, Unsplittable, contains, isLoop, loopParts } from "./uniformity.js";

/** A call of a SIMD function, whose operands are left in one phase and whose result is taken in the next. */
export interface Exchange extends Span {
  readonly open: number;
}

/** Generated text, or the user's own. */
export type Piece = string | Span;

export type Item =
  { readonly pieces: readonly Piece[] } | { readonly declares: Local } | { readonly deposits: Exchange };

export interface Phase {
  readonly kind: "phase";
  readonly items: Item[];
  /** Some threads may be parked. */
  readonly masked: boolean;
  /** How many loops it lies in. */
  readonly depth: number;
  /** Only the first lane of each SIMD group runs it. */
  readonly bySimdgroup: boolean;
  parks: boolean;
}

export type PlanStep =
  | Phase
  | { readonly kind: "group"; readonly pieces: readonly Piece[] }
  | { readonly kind: "storage"; readonly local: Local }
  | { readonly kind: "alias"; readonly name: string; readonly type: Span }
  | { readonly kind: "exchange" | "apply"; readonly exchange: Exchange; readonly masked: boolean };

const barrier = /^(threadgroup|simdgroup)_barrier$/;
const typeStatement = /^(using|typedef|static_assert)$/;

/** Labels are token indices, which are unique, and never zero inside a function. */
export const breakLabel = (target: Statement): number => target.start;
export const continueLabel = (loop: Statement): number => -loop.start;

export class Plan {
  readonly steps: PlanStep[] = [];
  /** The jumps that park a thread, and for how long. */
  readonly parkingJumps = new Map<Statement, number>();
  /** How many phases lie outside every `if constexpr`. */
  sureToCompile = 0;
  private constexprDepth = 0;
  private open: Phase | undefined;
  private masked = false;
  private loopDepth = 0;

  constructor(
    private readonly code: Code,
    private readonly locals: Locals,
    private readonly uniformity: Uniformity,
    /** Variables that each phase computes afresh, and that need no declaration here. */
    private readonly recomputed: ReadonlySet<Local>,
    private readonly matrices: Matrices,
    private readonly isGlobal: (name: string) => boolean,
    body: Statement,
  ) {
    for (const local of locals.all.filter(({ statement }) => !statement)) {
      if (!uniformity.isUniformLocal(local)) this.declareVarying(local);
    }
    this.statement(body);
    // Nothing follows the last phase, so nobody needs to know who returned in it.
    const last = this.steps.findLast((step) => step.kind === "phase");
    const isLast = last?.depth === 0 && this.steps.slice(this.steps.indexOf(last) + 1).every(isClosing);
    for (const jump of isLast ? this.parkingJumps.keys() : []) {
      const isIn = (item: Item): boolean =>
        "pieces" in item && item.pieces.some((piece) => typeof piece !== "string" && contains(piece, jump.start));
      if (last!.items.some(isIn)) this.parkingJumps.delete(jump);
    }
    if (isLast) last.parks = false;
  }

  private group(...pieces: Piece[]): void {
    this.open = undefined;
    this.steps.push({ kind: "group", pieces });
  }

  /** Puts a step before the open phase, which can then go on. */
  private hoist(step: PlanStep): void {
    this.steps.splice(this.open ? -1 : this.steps.length, 0, step);
  }

  private threads(item: Item, parks = false, bySimdgroup = false): void {
    if (this.open?.bySimdgroup !== bySimdgroup) {
      this.open = { kind: "phase", items: [], masked: this.masked, depth: this.loopDepth, bySimdgroup, parks: false };
      this.steps.push(this.open);
      if (this.constexprDepth === 0) this.sureToCompile++;
    }
    this.open.items.push(item);
    this.open.parks ||= parks;
  }

  private statement(statement: Statement): void {
    if (!this.uniformity.lifted.has(statement)) this.leaf(statement);
    else if (statement.kind === "block") this.block(statement.children);
    else if (isLoop(statement)) this.loop(statement);
    else this.branch(statement);
  }

  private block(statements: readonly Statement[]): void {
    const { masked } = this;
    let closers = "}";
    let mayBeEmpty = false;
    this.group("{");
    for (const statement of statements) {
      // A branch must not park threads ahead of the test below, which would skip the code that resumes them.
      if (mayBeEmpty && this.uniformity.lifted.has(statement)) this.open = undefined;
      const before = { open: this.open, count: this.steps.length };
      this.statement(statement);
      // With no thread left, the group must not go on to read memory or loop. The open phase is safe as it is.
      const first = before.open ? this.steps.lastIndexOf(before.open) + 1 : before.count;
      if (mayBeEmpty && first < this.steps.length) {
        this.steps.splice(first, 0, { kind: "group", pieces: ["if (_mb_mask.any()) {"] });
        closers += "}";
        mayBeEmpty = false;
      }
      if (this.uniformity.parksThreads(statement)) this.masked = mayBeEmpty = true;
    }
    this.group(closers);
    this.masked = masked;
  }

  private branch(statement: Statement): void {
    const { header, children, start } = statement;
    if (this.code.find(header!, ";") < header!.end) throw new Unsplittable();
    if (!this.uniformity.diverges(statement)) {
      const isConstexpr = Number(this.code.text(header!.start - 2) === "constexpr");
      this.constexprDepth += isConstexpr;
      this.group({ start, end: header!.end + 1 });
      this.block([children[0]]);
      if (children[1]) this.group("else");
      if (children[1]) this.block([children[1]]);
      this.constexprDepth -= isConstexpr;
      return;
    }
    const { masked } = this;
    const label = breakLabel(statement);
    this.parkUnless(header!, label);
    this.masked = true;
    children.forEach((child, index) => {
      this.group(index === 0 ? "" : `_mb_mask.swap(${label});`, "if (_mb_mask.any())");
      this.block([child]);
    });
    this.group(`_mb_mask.resume(${label});`);
    this.masked = masked;
  }

  private loop(loop: Statement): void {
    const { masked, uniformity } = this;
    const { setup, condition, steps } = loopParts(this.code, loop);
    const diverges = uniformity.diverges(loop);
    const test = (): void => {
      if (condition.start === condition.end) return;
      if (uniformity.isUniform(condition)) return this.group("if (!(", condition, ")) break;");
      this.parkUnless(condition, breakLabel(loop));
      this.group("if (!_mb_mask.any()) break;");
    };
    this.group("{");
    const declared = this.locals.declaredIn(loop);
    for (const local of declared) this.declare(local);
    if (declared.length === 0) for (const part of setup) this.expression(part);
    this.masked ||= diverges || uniformity.parksThreads(loop);
    this.loopDepth++;
    // The steps stand first, so that the group's own `continue` reaches them.
    this.group("for (bool _mb_again = false;; _mb_again = true) { if (_mb_again) {");
    if (diverges) this.group(`_mb_mask.resume(${continueLabel(loop)});`);
    if (diverges || uniformity.parksThreads(loop)) this.group("if (!_mb_mask.any()) break;");
    for (const step of steps) this.expression(step);
    if (loop.kind === "do") test();
    this.group("}");
    if (loop.kind !== "do") test();
    this.block(loop.children);
    this.group("}", diverges ? `_mb_mask.resume(${breakLabel(loop)});` : "", "}");
    this.loopDepth--;
    this.masked = masked;
  }

  private parkUnless(condition: Span, label: number): void {
    if (this.matrices.workIn(condition)) throw new Unsplittable();
    this.exchangeIn(condition);
    this.threads({ pieces: ["_mb_mask.park_unless(_mb_lane, bool(", condition, `), ${label});`] }, true);
    this.open = undefined;
  }

  private leaf(statement: Statement): void {
    const { code, uniformity } = this;
    const declared = this.locals.declaredIn(statement).filter((local) => uniformity.isOuter(local));
    if (typeStatement.test(code.text(statement.start))) return this.typeStatement(statement);
    if (declared.some((local) => local.isAlias && !local.declarator.reference)) {
      if (!uniformity.isUniform(statement)) throw new Unsplittable();
      return this.group(statement);
    }
    if (declared.length > 0) return declared.forEach((local) => this.declare(local));
    if (statement.kind === "simple") {
      const [call] = code.where(statement, (text) => barrier.test(text));
      const isAlone = call !== undefined && operandStart(code, call) === statement.start;
      if (isAlone && code.after(call + 1) === statement.end - 1) return this.group();
    }
    const jumps = uniformity.jumpsOutOf(statement);
    if (jumps.length === 0)
      return this.expression(statement.kind === "simple" ? { ...statement, end: statement.end - 1 } : statement);
    if (!jumps.some((jump) => uniformity.parks(jump))) return this.group(statement);
    for (const jump of jumps) {
      const target = uniformity.targetOf(jump);
      this.parkingJumps.set(jump, code.text(jump.start) === "continue" ? continueLabel(target) : breakLabel(target));
    }
    this.exchangeIn(statement);
    this.threads({ pieces: [statement] }, true);
  }

  private typeStatement(statement: Statement): void {
    const { code } = this;
    const { start, end } = statement;
    const [name, isAlias] = [code.text(start + 1), code.text(start) === "using" && code.text(start + 2) === "="];
    const isUniform = this.locals.mentionedIn(statement).every((local) => this.uniformity.isUniformLocal(local));
    if (code.text(start) === "static_assert" && !isUniform) return this.threads({ pieces: [statement] });
    if (!isAlias) return this.group(statement);
    if (this.isGlobal(name)) this.open = undefined;
    this.hoist(
      isUniform
        ? { kind: "group", pieces: [statement] }
        : { kind: "alias", name, type: { start: start + 3, end: end - 1 } },
    );
  }

  private expression(span: Span): void {
    if (this.matrices.workIn(span)) return this.bySimdgroup({ pieces: [span, ";"] }, span);
    const changesUniform = (local: Local): boolean =>
      this.uniformity.isUniformLocal(local) && local.writes.some((at) => contains(span, at));
    if (this.locals.mentionedIn(span).some(changesUniform)) return this.group(span, ";");
    this.exchangeIn(span);
    this.threads({ pieces: [span, ";"] });
  }

  private declare(local: Local): void {
    if (local.hidesAnother) throw new Unsplittable();
    if (!this.uniformity.isUniformLocal(local)) return this.declareVarying(local);
    const step = { kind: "group", pieces: [local.specifiers, local.declarator, ";"] } as const;
    const mayLoad = this.code.where(
      initializerOf(local),
      (text, at) => /^(\[|->|\*|\()$/.test(text) && !(text === "*" && this.code.endsOperand(at - 1)),
    );
    const namesMemory = this.locals
      .mentionedIn(initializerOf(local))
      .some((input) => mayChangeUnseen(this.code, input));
    if (mayLoad.length === 0 && !namesMemory && !this.isGlobal(local.name)) this.hoist(step);
    else this.group(...step.pieces);
  }

  private declareVarying(local: Local): void {
    const isShared = this.matrices.locals.has(local);
    if (!isShared && this.matrices.workIn(initializerOf(local))) throw new Unsplittable();
    if (!isShared) this.exchangeIn(initializerOf(local));
    this.hoist({ kind: "storage", local });
    if (isShared) this.bySimdgroup({ declares: local }, initializerOf(local));
    else if (!this.recomputed.has(local)) this.threads({ declares: local });
  }

  private bySimdgroup(item: Item, span: Span): void {
    const needsLanes = (text: string): boolean => this.uniformity.isImpure(text) && !matrixFunction.test(text);
    if (this.code.where(span, needsLanes).length > 0) throw new Unsplittable();
    this.threads(item, false, true);
  }

  /** Runs the SIMD functions in a span ahead of it, innermost first. */
  private exchangeIn(span: Span): void {
    const { code } = this;
    const calls = code.where(span, (text) => simdFunctions.has(text) || barrier.test(text));
    const exchanges = calls.map((name) => {
      const open = argumentsOf(code, name);
      if (open < 0 || /^(simdgroup_|__metal_(get|simd_xor))|_barrier$/.test(code.text(name))) throw new Unsplittable();
      return { start: operandStart(code, name), end: code.after(open), open };
    });
    for (const exchange of exchanges.sort((a, b) => a.end - b.end)) {
      // Lanes that skip the call must not take part in it, and it must not overtake an earlier side effect.
      const isClosed = (at: number): boolean =>
        exchanges.some((other) => contains(other, at) && !contains(other, exchange.start));
      const obstacles = code.where(
        { start: span.start, end: exchange.start },
        (text, at) => /^(\?|&&|\|\||\+\+|--)$/.test(text) && !isClosed(at),
      );
      if (obstacles.length > 0 || code.find(span, ",") < exchange.start) throw new Unsplittable();
      const { masked } = this;
      this.hoist({ kind: "exchange", exchange, masked });
      this.threads({ deposits: exchange });
      this.open = undefined;
      this.steps.push({ kind: "apply", exchange, masked });
    }
  }
}

function isClosing(step: PlanStep): boolean {
  return step.kind === "group" && step.pieces.every((piece) => typeof piece === "string" && /^}*$/.test(piece));
}
