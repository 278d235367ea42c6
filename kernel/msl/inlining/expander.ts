// Copies expressions into the kernel, with its variables renamed, and with the calls in it replaced by what they call.
import { simdFunctions } from "../standard-library.js";
import type { Code, Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import { argumentsOf, expressionEnd, operandStart } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { parseBlock } from "../syntax/statements.js";
import { parseParameter } from "../syntax/variables.js";
import { assignments } from "../syntax/vocabulary.js";
import type { Token } from "../token.js";
import { candidatesFor, isSurelyMetals, trailingType } from "./callees.js";
import { Calls, returnsEarly } from "./calls.js";
import { type Lambda, lambdaAt } from "./lambdas.js";
import { type Binding, type Closure, Names, NotInlinable, type Scope } from "./names.js";
import { Statements } from "./statements.js";
import { type Prelude, append, generated, into, joined, mostTokens } from "./tokens.js";

export class Expander {
  readonly names: Names;
  readonly calls: Calls;
  readonly statements: Statements;
  /** The kernel's parameters that refer to structs in the constant address space. */
  readonly constants = new Set<string>();
  private readonly code: Code;
  private copied = 0;

  constructor(
    private readonly program: Program,
    kernel: Declaration,
    /** The functions in which threads wait for each other. */
    private readonly waiting: ReadonlySet<string>,
  ) {
    this.code = program.code;
    this.names = new Names(program, kernel);
    this.calls = new Calls(program, this);
    this.statements = new Statements(program.code, this);
  }

  /** A list of parameters, which are declared in `scope`. */
  parameters(spans: readonly Span[], scope: Scope, origin: Token): Token[] {
    const copies = spans.map((span) => {
      const name = parseParameter(this.code, span)?.declarator.name ?? -1;
      if (name < 0) return this.copy(span, scope);
      const type = this.copy({ ...span, end: name }, scope);
      const own = this.names.declare(name, scope);
      const words = type.map(({ text }) => text);
      const isStruct = words.some((word) => this.program.named(word).some(({ kind }) => kind === "record"));
      if (isStruct && words.includes("constant") && words.at(-1) === "&") this.constants.add(own.text);
      return [...type, own, ...this.copy({ ...span, start: name + 1 }, scope)];
    });
    return joined(origin, copies);
  }

  /** Without a `prelude` nothing is inlined, and so nothing may wait. */
  copy(span: Span, scope: Scope, prelude?: Prelude): Token[] {
    const { code } = this;
    if (prelude && this.mayInline(span, scope)) {
      const ordered = this.inOrder(span, scope, prelude);
      if (ordered) return ordered;
    }
    const calls = new Map(code.outermost(span).flatMap((at) => this.callAt(at, scope, prelude)));
    const out: Token[] = [];
    for (let at = span.start; at < span.end;) {
      const [name, lambda] = [calls.get(at), lambdaAt(code, at)];
      const end = name === undefined ? (lambda?.end ?? code.after(at)) : code.after(this.argumentsAt(name));
      if (name !== undefined) append(out, this.call(at, name, scope, prelude));
      else if (lambda) append(out, this.spell(this.close(lambda, scope, prelude?.statements)));
      else if (code.opensAttribute(at)) append(out, code.tokens.slice(at, end));
      else if (end === at + 1) append(out, this.name(at, scope));
      else {
        const isUnevaluated = code.opensTemplate(at) || /^(decltype|sizeof)$/.test(code.text(at - 1));
        const isList = code.text(at) === "{" || (code.text(at) === "(" && this.isCallee(at - 1));
        const parts = isList ? code.split(code.inside(at)) : [code.inside(at)];
        const inner = parts.map((part) => this.copy(part, scope, isUnevaluated ? undefined : prelude));
        append(out, [code.tokens[at], ...joined(code.tokens[at], inner), code.tokens[end - 1]]);
      }
      at = end;
    }
    if ((this.copied += code.outermost(span).length) > mostTokens) throw new NotInlinable();
    return out;
  }

  private isCallee(at: number): boolean {
    return this.code.endsOperand(at) || (this.code.text(at) === ">" && this.code.partner(at) >= 0);
  }

  private isUnqualified(at: number): boolean {
    const { code } = this;
    return code.isIdentifier(at) && !/^(\.|->|::|template)$/.test(code.text(at - 1));
  }

  private bindingAt(at: number, scope: Scope): Binding | undefined {
    const binding = this.isUnqualified(at) ? scope.get(this.code.text(at)) : undefined;
    return this.code.text(at + 1) !== "::" || (binding && "isType" in binding && binding.isType) ? binding : undefined;
  }

  private name(at: number, scope: Scope): readonly Token[] {
    const binding = this.bindingAt(at, scope);
    if (binding) return "lambda" in binding ? this.spell(binding) : binding.tokens;
    return this.isUnqualified(at) ? this.names.qualified(at, scope.home) : [this.code.tokens[at]];
  }

  closureAt(at: number, scope: Scope): Closure | undefined {
    const [lambda, binding] = [lambdaAt(this.code, at), this.bindingAt(at, scope)];
    return lambda ? { lambda, scope } : binding && "lambda" in binding ? binding : undefined;
  }

  waits(span: Span, scope: Scope): boolean {
    const isWaiting = (text: string, at: number): boolean => {
      const binding = this.bindingAt(at, scope);
      return binding ? "lambda" in binding && this.waits(binding.lambda, binding.scope) : this.waiting.has(text);
    };
    return this.code.where(span, isWaiting).length > 0;
  }

  mayInline(span: Span, scope: Scope): boolean {
    const isInlined = (text: string, at: number): boolean =>
      (this.waiting.has(text) && this.program.named(text).length > 0) || this.closureAt(at, scope) !== undefined;
    return this.code.where(span, isInlined).length > 0;
  }

  private argumentsAt(name: number): number {
    return argumentsOf(this.code, (lambdaAt(this.code, name)?.end ?? name + 1) - 1);
  }

  /** If a call that is to be inlined has its name at `at`, where that call starts. */
  private callAt(at: number, scope: Scope, prelude: Prelude | undefined): [start: number, name: number][] {
    const { code, program } = this;
    const [text, open, closure] = [code.text(at), this.argumentsAt(at), this.closureAt(at, scope)];
    if (open < 0) return [];
    if (closure) {
      const { lambda } = closure;
      const isPlain =
        prelude?.declarations === prelude?.statements && !returnsEarly(code, parseBlock(code, lambda.body));
      const mayBe = prelude && (isPlain || trailingType(code, lambda.trailer));
      return mayBe || this.waits(lambda, closure.scope) ? [[at, at]] : [];
    }
    if (this.bindingAt(at, scope) || !program.named(text).some(({ kind }) => kind === "function")) return [];
    const isWaitingLambda = ({ start }: Span): boolean => {
      const given = this.closureAt(start, scope);
      return given !== undefined && this.waits(given.lambda, given.scope);
    };
    if (!this.waiting.has(text) && !code.split(code.inside(open)).some(isWaitingLambda)) return [];
    const start = this.startOfCall(at);
    return simdFunctions.has(text) && isSurelyMetals(program, { start, end: at }) ? [] : [[start, at]];
  }

  private startOfCall(name: number): number {
    const { code } = this;
    let at = code.text(name - 1) === "template" ? name - 1 : name;
    while (code.text(at - 1) === "::") {
      if (!this.isCallee(at - 2) || code.text(at - 2) === ")") return at - 1;
      at = code.text(at - 2) === ">" ? code.partner(at - 2) - 1 : at - 2;
    }
    const start = operandStart(code, at);
    if (code.text(start) !== "}") return start;
    // The object is a temporary, as in `Sum<int>{}`.
    const type = code.partner(start) - 1;
    return this.startOfCall(code.text(type) === ">" ? code.partner(type) - 1 : type);
  }

  private call(start: number, name: number, scope: Scope, prelude: Prelude | undefined): Token[] {
    const { code } = this;
    if (!prelude) throw new NotInlinable();
    const open = this.argumentsAt(name);
    const closure = this.closureAt(name, scope);
    // Of an unqualified name, what it is qualified by in the kernel.
    const path =
      start < name
        ? this.copy({ start, end: name }, scope, prelude)
        : closure
          ? []
          : this.name(name, scope).slice(0, -1);
    const given = code.split(code.inside(open)).map((span) => this.argument(span, scope, prelude));
    if (closure) return this.calls.lambda(this.closed(closure, name, prelude), given, prelude);
    const candidates = candidatesFor(this.program, name, given.length);
    const mayBeMetals =
      simdFunctions.has(code.text(name)) && /^(::)?(metal::)?$/.test(path.map(({ text }) => text).join(""));
    if (candidates.length === 0) throw new NotInlinable();
    const templateArguments = this.copy({ start: name + 1, end: open }, scope);
    return this.calls.function(
      { name: code.tokens[name], path, templateArguments, arguments: given, mayBeMetals },
      candidates,
      prelude,
    );
  }

  argument(span: Span, scope: Scope, prelude: Prelude): Binding {
    const closure = this.closureAt(span.start, scope);
    const end = lambdaAt(this.code, span.start)?.end ?? span.start + 1;
    return closure && end === span.end
      ? this.closed(closure, span.start, prelude)
      : { tokens: this.copy(span, scope, prelude) };
  }

  /** A lambda that is written in place takes its copies now, and one that has a name has taken them. */
  private closed(closure: Closure, at: number, { statements }: Prelude): Closure {
    return closure.lambda.start === at ? this.close(closure.lambda, closure.scope, statements) : closure;
  }

  /** Declares the copies that a lambda captures, after which it can be spelt wherever it is used. */
  private close(lambda: Lambda, outer: Scope, out: Token[] | undefined): Closure {
    const { code } = this;
    if (code.words(lambda.trailer).includes("mutable")) throw new NotInlinable();
    const [scope, write] = [outer.inner(), generated(code.tokens[lambda.start])];
    const captures = lambda.captures.map((span) => code.words(span));
    const isCopied = (name: string): boolean =>
      captures.some(([first]) => first === name) ||
      (captures[0]?.[0] === "=" && !captures.some(([first, second]) => first === "&" && second === name));
    for (const span of lambda.captures.filter(
      (each) => code.find(each, "=") > each.start && code.find(each, "=") < each.end,
    )) {
      if (!out || !code.isIdentifier(span.start)) throw new NotInlinable();
      const value = this.copy({ ...span, start: span.start + 2 }, outer, into(out));
      append(out, write`const auto ${this.names.declare(span.start, scope)} = ${value} ;`);
    }
    const parameters = lambda.parameters.map((span) => code.text(parseParameter(code, span)?.declarator.name ?? -1));
    // Later variables of the outer scope are not the lambda's.
    for (const at of code.where({ ...lambda, start: code.after(lambda.start) }, (_, each) =>
      this.isUnqualified(each),
    )) {
      const [name, binding] = [code.text(at), outer.get(code.text(at))];
      if (scope.owns(name) || parameters.includes(name)) continue;
      if (!binding || !("isVariable" in binding && binding.isVariable) || !isCopied(name)) {
        scope.set(name, binding);
        continue;
      }
      if (!out) throw new NotInlinable();
      const copy = this.names.fresh(code.tokens[at]);
      append(
        out,
        write`const auto ${copy} = ${binding.tokens} ; static_assert ( ! _mb :: template is_array < _mb :: template Bare < decltype ( ${binding.tokens} ) > > ) ;`,
      );
      scope.set(name, { tokens: [copy] });
    }
    return { lambda, scope };
  }

  /** All that it reads and changes is then plain to see at the place of its use. */
  private spell({ lambda, scope: outer }: Closure): Token[] {
    const { code } = this;
    const [scope, origin] = [outer.inner(), code.tokens[lambda.start]];
    if (this.waits(lambda, outer)) throw new NotInlinable();
    const parameters = this.parameters(lambda.parameters, scope, origin);
    const trailer = trailingType(code, lambda.trailer);
    const body: Token[] = [];
    this.statements.copy(parseBlock(code, lambda.body).children, scope.inner(), undefined, body);
    return generated(
      origin,
    )`[ & ] ( ${parameters} ) ${trailer ? "->" : ""} ${trailer ? this.copy(trailer, scope) : []} { ${body} }`;
  }

  /** An expression whose outermost operator decides whether, or when, its operands run. */
  private inOrder(span: Span, scope: Scope, prelude: Prelude): Token[] | undefined {
    const { code } = this;
    const outermost = code.outermost(span);
    const lastOf = (text: string): number | undefined => outermost.findLast((at) => code.text(at) === text);
    const at =
      lastOf(",") ??
      outermost.find((each) => code.text(each) === "?" || assignments.has(code.text(each))) ??
      lastOf("||") ??
      lastOf("&&");
    if (at === undefined) return undefined;
    const [operator, write] = [code.text(at), generated(code.tokens[at])];
    const [left, right] = [
      { ...span, end: at },
      { ...span, start: at + 1 },
    ];
    const first = this.copy(left, scope, prelude);
    if (assignments.has(operator)) return write`${first} ${operator} ${this.copy(right, scope, prelude)}`;
    if (operator === "," || !this.mayInline(right, scope) || !this.waits(right, scope))
      return write`${first} ${operator} ${this.copy(right, scope)}`;
    const condition = this.names.fresh(code.tokens[at], "__condition");
    append(prelude.declarations, write`bool ${condition} = false ;`);
    append(prelude.statements, write`${condition} = ${first} ;`);
    const onlyIf = (negation: string, operand: Span): Token[] => {
      const statements: Token[] = [];
      const value = this.copy(operand, scope, { declarations: prelude.declarations, statements });
      if (statements.length > 0) append(prelude.statements, write`if ( ${negation} ${condition} ) { ${statements} }`);
      return value;
    };
    if (operator !== "?") return write`${condition} ${operator} ${onlyIf(operator === "||" ? "!" : "", right)}`;
    const colon = expressionEnd(code, at + 1);
    return write`${condition} ? ${onlyIf("", { ...right, end: colon })} : ${onlyIf("!", { ...right, start: colon + 1 })}`;
  }
}
