// Copies statements into the kernel. What a call in one expands to is put before it.
import type { Code, Span } from "../syntax/code.js";
import { type Statement, allStatements, declaredBy } from "../syntax/statements.js";
import { type Variables, hasSpecifier, parseParameter } from "../syntax/variables.js";
import type { Token } from "../token.js";
import type { Expander } from "./expander.js";
import { lambdaAt } from "./lambdas.js";
import { NotInlinable, type Scope } from "./names.js";
import { type Prelude, append, generated, into, joined, mostTokens } from "./tokens.js";

/** What a `return` becomes in an inlined body. One that may be early leaves a `do` loop round that body. */
export interface Returns {
  store(value: readonly Token[]): Token[];
  /** The flag by which it leaves the body's own loops first. */
  readonly returned?: Token;
  readonly isInLoop?: boolean;
}

const mostDepth = 128;

const hasJump = (code: Code, statement: Statement, word: string): boolean =>
  allStatements(statement).some(({ kind, start }) => kind === "simple" && code.text(start) === word);

/** Whether it may go on with a loop that lies outside it. */
const continues = (code: Code, { kind, start, children }: Statement): boolean =>
  kind === "simple"
    ? code.text(start) === "continue"
    : !/^(for|while|do)$/.test(kind) && children.some((child) => continues(code, child));

export class Statements {
  private depth = 0;

  constructor(
    private readonly code: Code,
    private readonly expander: Expander,
  ) {}

  copy(list: readonly Statement[], scope: Scope, returns: Returns | undefined, out: Token[]): void {
    if (++this.depth > mostDepth) throw new NotInlinable();
    for (const statement of list) this.statement(statement, scope, returns, out);
    if (out.length > mostTokens) throw new NotInlinable();
    this.depth--;
  }

  private statement(statement: Statement, scope: Scope, returns: Returns | undefined, out: Token[]): void {
    const { code } = this;
    const { kind, start, header, children } = statement;
    const write = generated(code.tokens[start]);
    if (kind === "simple") return this.simple(statement, scope, returns, out);
    if (kind === "label") return append(out, this.expander.copy(statement, scope));
    const inner = scope.inner();
    const within = kind === "if" || kind === "block" ? returns : returns && { ...returns, isInLoop: true };
    const braced = (child: Statement, first: Token[] = []): Token[] => {
      this.copy(child.kind === "block" ? child.children : [child], inner.inner(), within, first);
      return write`{ ${first} }`;
    };
    if (kind === "block") return append(out, braced(statement));
    if (kind === "switch" && this.expander.waits(statement, scope))
      return this.branches(statement, inner, returns, out);
    const opening = code.tokens.slice(start, header!.start);
    if (kind === "do") {
      append(out, write`do ${braced(children[0])} while ( ${this.expander.copy(header!, inner)} ) ;`);
    } else if (kind === "if" || kind === "switch") {
      if (
        code.find(header!, ";") < header!.end ||
        parseParameter(code, header!)?.declarator.initializer === header!.start + 2
      )
        throw new NotInlinable();
      const condition = this.expander.copy(
        header!,
        inner,
        opening.at(-2)!.text === "constexpr" ? undefined : into(out),
      );
      append(
        out,
        write`${opening} ${condition} ) ${braced(children[0])} ${children[1] ? write`else ${braced(children[1])}` : []}`,
      );
    } else {
      const parts = kind === "for" ? code.split(header!, ";") : [header!];
      if (kind === "for" && parts.length !== 3) throw new NotInlinable();
      const variables = declaredBy(code, statement);
      const setup = variables
        ? this.declarators(variables, inner)
        : kind === "for"
          ? this.expander.copy(parts[0], inner)
          : [];
      const [test, first] = [parts[kind === "for" ? 1 : 0], [] as Token[]];
      let condition = this.expander.copy(test, inner, this.expander.waits(test, inner) ? into(first) : undefined);
      if (first.length > 0) [condition] = [write`true`, append(first, write`if ( ! ( ${condition} ) ) break ;`)];
      const head = kind === "for" ? write`${setup} ; ${condition} ; ${this.expander.copy(parts[2], inner)}` : condition;
      append(out, write`${opening} ${head} ) ${braced(children[0], first)}`);
    }
    if (kind !== "if") this.leaveIfReturned(statement, returns, out);
  }

  private leaveIfReturned(loop: Statement, returns: Returns | undefined, out: Token[]): void {
    if (returns?.returned && hasJump(this.code, loop, "return"))
      append(out, generated(this.code.tokens[loop.end - 1])`if ( ${returns.returned} ) break ;`);
  }

  /** A group cannot jump to a label as one. So a switch becomes a loop of one round, with a branch for each case. */
  private branches(statement: Statement, scope: Scope, returns: Returns | undefined, out: Token[]): void {
    const { code } = this;
    const { names } = this.expander;
    const [origin, [body]] = [code.tokens[statement.start], statement.children];
    const labels = body.children.filter(({ kind }) => kind === "label");
    if (labels.length === 0 || labels[0] !== body.children[0] || continues(code, body)) throw new NotInlinable();
    const write = generated(origin);
    const [value, entered] = [names.fresh(origin, "__value"), names.fresh(origin, "__entered")];
    const matches = ({ start, end }: Statement): Token[] =>
      write`${value} == ( ${this.expander.copy({ start: start + 1, end: end - 1 }, scope)} )`;
    const cases = labels.filter(({ start }) => code.text(start) === "case");
    append(
      out,
      write`const auto ${value} = ${this.expander.copy(statement.header!, scope, into(out))} ; bool ${entered} = false ; do {`,
    );
    labels.forEach((label, at) => {
      const test = cases.includes(label)
        ? matches(label)
        : write`! ( false ${cases.flatMap((each) => write`|| ${matches(each)}`)} )`;
      const end = labels[at + 1]?.start ?? body.end;
      append(out, write`${entered} = ${entered} || ${test} ; if ( ${entered} ) {`);
      const own = body.children.filter(({ start }) => start >= label.end && start < end);
      this.copy(own, scope, returns && { ...returns, isInLoop: true }, out);
      append(out, write`}`);
    });
    append(out, write`} while ( false ) ;`);
    this.leaveIfReturned(statement, returns, out);
  }

  private simple(statement: Statement, scope: Scope, returns: Returns | undefined, out: Token[]): void {
    const { code } = this;
    const { start } = statement;
    const [word, span, write] = [code.text(start), { start, end: statement.end - 1 }, generated(code.tokens[start])];
    const variables = declaredBy(code, statement);
    if (/^(struct|class|union|enum)$/.test(word) && code.find(span, "{") < span.end) throw new NotInlinable();
    if (word === "using" && code.text(start + 2) === "=") {
      const type = this.expander.copy({ ...span, start: start + 3 }, scope);
      append(out, write`using ${this.expander.names.declare(start + 1, scope, true)} = ${type} ;`);
    } else if (word === "using" && returns && code.words(span).join(" ") !== "using namespace metal") {
      throw new NotInlinable();
    } else if (word === "return") {
      const value = this.expander.copy({ ...span, start: start + 1 }, scope, into(out));
      if (!returns) return append(out, write`return ${value} ;`);
      if (value.length > 0) append(out, returns.store(value));
      if (returns.returned) append(out, write`${returns.isInLoop ? write`${returns.returned} = true ;` : []} break ;`);
    } else if (variables) {
      this.declaration(variables, scope, out);
    } else {
      const value = this.expander.copy(span, scope, into(out));
      if (value.map(({ text }) => text).join("") !== "void()") append(out, write`${value} ;`);
    }
  }

  private declaration(variables: Variables, scope: Scope, out: Token[]): void {
    const { code } = this;
    const whole = { start: variables.specifiers.start, end: variables.declarators.at(-1)!.end };
    const write = generated(code.tokens[whole.start]);
    if (!this.expander.mayInline(whole, scope)) return append(out, write`${this.declarators(variables, scope)} ;`);
    for (const declarator of variables.declarators) {
      const value = { start: declarator.initializer + 1, end: declarator.end };
      const isAssigned = code.text(declarator.initializer) === "=";
      const bound = isAssigned && this.isOnlyClosure(value, scope) && this.expander.argument(value, scope, into(out));
      if (bound) scope.set(code.text(declarator.name), bound);
      else append(out, write`${this.declarators({ ...variables, declarators: [declarator] }, scope, into(out))} ;`);
    }
  }

  private isOnlyClosure({ start, end }: Span, scope: Scope): boolean {
    return (
      this.expander.closureAt(start, scope) !== undefined && (lambdaAt(this.code, start)?.end ?? start + 1) === end
    );
  }

  private declarators(variables: Variables, scope: Scope, prelude?: Prelude): Token[] {
    const { code } = this;
    const has = (word: string): boolean => hasSpecifier(code, variables, word);
    const specifiers = this.expander.copy(variables.specifiers, scope);
    const copies = variables.declarators.map(({ start, name, initializer, end }) => {
      const marks = this.expander.copy({ start, end: name }, scope);
      const extents = this.expander.copy({ start: name + 1, end: initializer }, scope);
      const value = this.expander.copy({ start: initializer, end }, scope, prelude);
      // It could hold a lambda, and so the addresses of variables that do not last.
      const holdsLambda = value.some(
        ({ text }, at) => text === "[" && value[at + 1].text === "&" && /^[,({]$/.test(value[at - 1].text),
      );
      if (has("auto") && holdsLambda) throw new NotInlinable();
      const own = this.expander.names.declare(name, scope, has("typedef"));
      const isConstant = has("typedef") || has("constexpr") || (has("threadgroup") && marks.length === 0);
      if (isConstant) scope.set(code.text(name), { tokens: [own], isType: has("typedef") });
      return [...marks, own, ...extents, ...value];
    });
    return [...specifiers, ...joined(code.tokens[variables.specifiers.start], copies)];
  }
}
