// An access is *repeatable* if the grid and the arguments that are passed by value decide whether it happens, and
// where. Once a dispatch has made it in bounds, so will every other with the same grid, values and buffer sizes.
import type { ArgumentLayout } from "../argument-layout.js";
import { type Local, Locals, initializerOf } from "../phases/locals.js";
import { contains, isLoop } from "../phases/uniformity.js";
import type { KernelSignature } from "../shader.js";
import type { Code, Span } from "../syntax/code.js";
import { hasLambda } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { type Statement, allStatements } from "../syntax/statements.js";
import { assignments } from "../syntax/vocabulary.js";
import { rootOf } from "./places.js";

/** Whether a variable of the kernel could change with no mention that shows it. */
function hidesWrites(program: Program, { definition, uses }: KernelSignature): boolean {
  const { code } = program;
  const body = code.inside(definition.body);
  const hasImplicitCalls = program.declarations.some(
    ({ kind, isMember, name, scope }) =>
      kind === "function" && (isMember ? uses.has(scope.at(-1)!) : code.text(name) === "operator"),
  );
  const own = code.text(definition.name);
  const nests = (text: string, at: number): boolean =>
    /^(struct|class|union|goto)$/.test(text) || (text === own && !code.isMemberName(at) && code.text(at + 1) === "(");
  return hasImplicitCalls || hasLambda(code, body) || code.where(body, nests).length > 0;
}

/** Follows the contents of memory through a kernel's own body, into variables and branches. */
class DataFlow {
  private readonly code: Code;
  private readonly locals: Locals;
  private readonly statements: readonly Statement[];
  private readonly byValue: ReadonlySet<string>;
  /** The variables whose values, or for a pointer whose address, the contents of memory may decide. */
  private readonly tainted = new Set<Local>();
  /** For each token of the body, whether the contents of memory may decide if it runs. */
  private readonly conditional: Uint8Array;
  private readonly body: Statement;

  constructor(program: Program, kernel: KernelSignature, { placements }: ArgumentLayout) {
    this.code = program.code;
    this.locals = new Locals(program, kernel);
    this.body = program.bodyOf(kernel.definition);
    this.statements = allStatements(this.body);
    this.byValue = new Set(placements.filter(({ form }) => form === "value").map(({ parameter }) => parameter.name));
    this.conditional = new Uint8Array(this.body.end - this.body.start);
    const count = (): number => this.conditional.reduce((sum, flag) => sum + flag, this.tainted.size);
    for (let before = -1; before !== count();) {
      before = count();
      for (const local of this.locals.all) if (this.isTainted(local)) this.tainted.add(local);
      for (const statement of this.statements) this.spreadThrough(statement);
    }
  }

  isRepeatable(place: Span): boolean {
    return contains(this.body, place.start) && !this.isConditional(place.start) && !this.addressUsesData(place);
  }

  private isConditional(at: number): boolean {
    return this.conditional[at - this.body.start] === 1;
  }

  private markConditional({ start, end }: Span): void {
    this.conditional.fill(1, start - this.body.start, end - this.body.start);
  }

  /** Any mention of a pointer or of shared memory counts as a read, but for the one at `except`. */
  private usesData(span: Span, except: number = -1): boolean {
    const isData = (_: string, at: number): boolean => {
      const local = this.locals.at(at);
      if (!local) return false;
      const isMemory = local.declarator.pointers > 0 || (local.isAlias && !this.isPassedByValue(local));
      return this.tainted.has(local) || (isMemory && at !== except);
    };
    return this.code.where(span, isData).length > 0;
  }

  private addressUsesData(span: Span): boolean {
    return this.usesData(span, rootOf(this.code, span.start));
  }

  private isPassedByValue({ statement, name }: Local): boolean {
    return !statement && this.byValue.has(name);
  }

  private isTainted(local: Local): boolean {
    const { code } = this;
    const { pointers, extents, reference } = local.declarator;
    if (local.isAlias) return reference && local.statement !== undefined;
    const isBound = (at: number): boolean => code.text(at - 1) === "=" && code.text(at - 3) === "&";
    if (local.exposed || extents.length > 0 || pointers > 1 || local.mentions.some(isBound)) return true;
    const { start, end } = initializerOf(local);
    const given = (span: Span): boolean => (pointers > 0 ? this.addressUsesData(span) : this.usesData(span));
    if (start < end && given({ start: start + Number(code.text(start) === "="), end })) return true;
    return local.writes.some((at) => {
      if (this.isConditional(at)) return true;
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
      // A range-for declares a variable that is not followed.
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

/** A test for the accesses of a kernel. Those in its helper functions never pass. */
export function repeatableIn(
  program: Program,
  kernel: KernelSignature,
  layout: ArgumentLayout,
): (place: Span) => boolean {
  if (hidesWrites(program, kernel)) return () => false;
  const flow = new DataFlow(program, kernel, layout);
  return (place) => flow.isRepeatable(place);
}
