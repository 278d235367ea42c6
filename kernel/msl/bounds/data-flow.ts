// Follows a taint through the body of one function, into its variables and its branches. The contents of memory have it.
import { type Local, Locals, initializerOf } from "../phases/locals.js";
import { contains, isLoop } from "../phases/uniformity.js";
import type { KernelSignature } from "../shader.js";
import type { Code, Span } from "../syntax/code.js";
import { isStep } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { type Statement, allStatements } from "../syntax/statements.js";
import { assignments } from "../syntax/vocabulary.js";
import { rootOf } from "./places.js";

export interface Taint {
  /** Whether a parameter has it from the start. */
  startsTainted?(parameter: Local): boolean;
  /** Whether the reference that is mentioned at `at` names a value that is clean, unlike other memory. */
  isKnownValue(reference: Local, at: number): boolean;
  /** Whether a token that is no variable has it. */
  isSource?(at: number): boolean;
  /** Whether it passes from a condition to all that runs by it. */
  readonly followsBranches: boolean;
}

export class DataFlow {
  private readonly code: Code;
  private readonly locals: Locals;
  private readonly statements: readonly Statement[];
  /** The variables whose values have the taint; for a pointer, its address. */
  private readonly tainted = new Set<Local>();
  /** For each token of the body, whether a tainted condition may decide if it runs. */
  private readonly conditional: Uint8Array;
  private readonly body: Statement;

  constructor(
    program: Program,
    owner: Pick<KernelSignature, "definition" | "parameters">,
    private readonly taint: Taint,
  ) {
    this.code = program.code;
    this.locals = new Locals(program, owner);
    this.body = program.bodyOf(owner.definition);
    this.statements = allStatements(this.body);
    this.conditional = new Uint8Array(this.body.end - this.body.start);
    for (const local of this.locals.all) if (!local.statement && taint.startsTainted?.(local)) this.tainted.add(local);
    const count = (): number => this.conditional.reduce((sum, flag) => sum + flag, this.tainted.size);
    for (let before = -1; before !== count();) {
      before = count();
      for (const local of this.locals.all) if (this.isTainted(local)) this.tainted.add(local);
      if (taint.followsBranches) for (const statement of this.statements) this.spreadThrough(statement);
    }
  }

  spares(place: Span): boolean {
    return !this.isConditional(place.start) && !this.taints(true, place);
  }

  isConditional(at: number): boolean {
    return this.conditional[at - this.body.start] === 1;
  }

  private markConditional({ start, end }: Span): void {
    this.conditional.fill(1, start - this.body.start, end - this.body.start);
  }

  /** Any mention of a pointer or of shared memory counts as a read, but for the one at `except`. */
  private usesData(span: Span, except: number = -1): boolean {
    const isData = (_: string, at: number): boolean => {
      const local = this.locals.at(at);
      if (!local) return this.taint.isSource?.(at) ?? false;
      const isMemory = local.declarator.pointers > 0 || (local.isAlias && !this.taint.isKnownValue(local, at));
      return this.tainted.has(local) || (isMemory && at !== except);
    };
    return this.code.where(span, isData).length > 0;
  }

  /** Whether an expression's value has the taint, or only the address that it computes. */
  taints(asAddress: boolean, span: Span): boolean {
    return this.usesData(span, asAddress ? rootOf(this.code, span.start) : -1);
  }

  private isTainted(local: Local): boolean {
    const { code } = this;
    const { pointers, extents, reference } = local.declarator;
    if (local.isAlias) return reference && local.statement !== undefined;
    const isBound = (at: number): boolean => code.text(at - 1) === "=" && code.text(at - 3) === "&";
    if (local.exposed || extents.length > 0 || pointers > 1 || local.mentions.some(isBound)) return true;
    const { start, end } = initializerOf(local);
    const given = (span: Span): boolean => this.taints(pointers > 0, span);
    if (start < end && given({ start: start + Number(code.text(start) === "="), end })) return true;
    return local.writes.some((at) => {
      if (this.isConditional(at)) return true;
      const step = [at - 1, at + 1].find((beside) => isStep(code.text(beside)));
      if (step !== undefined) return this.usesData({ start: step, end: step + 1 });
      const expression = this.expressionAround(at);
      const isAssigned = expression.start === at && code.text(at + 1) === "=";
      return isAssigned ? given({ ...expression, start: at + 2 }) : this.usesData(expression, at);
    });
  }

  /** The whole statement, or part of a loop's header, that a token is in. */
  private expressionAround(at: number): Span {
    const statement = this.statements.findLast((each) => contains(each, at))!;
    const parts = statement.header ? this.code.split(statement.header, ";") : [statement];
    return parts.find((part) => contains(part, at)) ?? statement;
  }

  private spreadThrough(statement: Statement): void {
    const { code } = this;
    const { kind, header, children } = statement;
    if (header) {
      const parts = code.split(header, ";");
      const condition = kind === "for" && parts.length === 3 ? parts[1] : header;
      if (this.usesData(condition))
        for (const span of isLoop(statement) ? [statement] : children) this.markConditional(span);
      this.spreadThroughOperators(header);
    }
    if (kind !== "simple") return;
    this.spreadThroughOperators(statement);
    const word = code.text(statement.start);
    if (!/^(return|break|continue)$/.test(word) || !this.isConditional(statement.start)) return;
    const ancestors = this.locals.ancestorsOf(statement);
    if (word === "return")
      this.markConditional({ ...this.body, start: (ancestors.findLast(isLoop) ?? statement).start });
    else
      this.markConditional(
        ancestors.find((each) => isLoop(each) || (word === "break" && each.kind === "switch")) ?? this.body,
      );
  }

  /** What follows `?`, `&&` or `||` runs or not, by what comes before it. */
  private spreadThroughOperators(span: Span): void {
    const { code } = this;
    let start = span.start;
    for (const at of code.outermost(span)) {
      const text = code.text(at);
      if (text === "," || text === ";" || assignments.has(text)) start = at + 1;
      else if (code.partner(at) > at) this.spreadThroughOperators(code.inside(at));
      else if (/^(\?|&&|\|\||and|or)$/.test(text) && this.usesData({ start, end: at }))
        this.markConditional({ start: at, end: span.end });
    }
  }
}
