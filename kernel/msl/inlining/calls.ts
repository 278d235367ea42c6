// Replaces a call by the statements of what it calls.
import { parameterSpans } from "../reflect/kernels.js";
import { isLibraryName } from "../standard-library.js";
import type { Code, Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import { isStoredTo } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { type Statement, allStatements, parseBlock } from "../syntax/statements.js";
import { hasSpecifier, parseParameter } from "../syntax/variables.js";
import { swizzle } from "../syntax/vocabulary.js";
import type { Token } from "../token.js";
import { allTemplateParameters, probeName, resultTypeOf, trailingType } from "./callees.js";
import type { Expander } from "./expander.js";
import { type Binding, type Closure, NotInlinable, Scope } from "./names.js";
import { type Prelude, append, generated, joined } from "./tokens.js";

export interface Call {
  readonly name: Token;
  /** What stands before the name, and the template arguments after it. */
  readonly path: readonly Token[];
  readonly templateArguments: readonly Token[];
  readonly arguments: readonly Binding[];
  /** Metal's own SIMD function of this name may win over the source's. */
  readonly mayBeMetals: boolean;
}

/** A function or a lambda, with the scope in which its parameters are declared. */
interface Callee {
  readonly definition?: Declaration;
  readonly parameters: readonly Span[];
  readonly body: Statement;
  readonly scope: Scope;
}

/** Where a callee's value goes. A variable of no `type` is declared already, and one that is absent is not wanted. */
interface Result {
  readonly variable?: Token;
  readonly type?: readonly Token[];
}

// Enough for a tree over 1,024 threads, with a template for each level.
const mostRecursion = 12;

const isReturn = (code: Code, { kind, start }: Statement): boolean =>
  kind === "simple" && code.text(start) === "return";

/** Whether any `return` stands before the end. */
export function returnsEarly(code: Code, body: Statement): boolean {
  return allStatements(body).some((each) => isReturn(code, each) && each !== body.children.at(-1));
}

const givesValue = (code: Code, body: Statement): boolean =>
  allStatements(body).some((each) => isReturn(code, each) && each.end - each.start > 2);

/** A variable, or a field of one, which means the same object whenever it is spelt. */
const isPath = (tokens: readonly Token[]): boolean =>
  tokens.length % 2 === 1 && tokens.every(({ kind, text }, at) => (at % 2 ? text === "." : kind === "identifier"));

/** Whether a parameter is a struct that the body does not change. It may be handed on whole. */
function onlyReadsFields(code: Code, body: Span, name: string): boolean {
  const mentions = code.where(body, (text, at) => text === name && !code.isMemberName(at));
  const isField = (at: number): boolean => code.text(at + 1) === "." && !swizzle.test(code.text(at + 2));
  const isHandedOn = (at: number): boolean => /^[(,]$/.test(code.text(at - 1)) && /^[),]$/.test(code.text(at + 1));
  return mentions.every((at) => (isField(at) || isHandedOn(at)) && !isStoredTo(code, at));
}

/** Keeps the compiler from checking a value's use until it knows that the branch is taken. */
const late = (value: readonly Token[]): Token[] =>
  value[0].text === "{" ? [...value] : generated(value[0])`_mb :: template late < _mb_Unknown > ( ${value} )`;

const lateOperands = ({ name, arguments: given }: Call): Token[] =>
  joined(
    name,
    given.map((each) => ("lambda" in each ? generated(name)`_mb :: Probe ( )` : late(each.tokens))),
  );

const spells = (tokens: readonly Token[], word: string): boolean => tokens.some(({ text }) => text === word);

export class Calls {
  /** The definitions whose probes have been called. */
  readonly probed = new Set<Declaration>();
  /** By name, Metal's own functions whose probes have been. */
  readonly probedInMetal = new Map<string, Token>();
  /** What the call in hand lies in, from the outside in. */
  private readonly callers: Declaration[] = [];
  private readonly code: Code;

  constructor(
    private readonly program: Program,
    private readonly expander: Expander,
  ) {
    this.code = program.code;
  }

  lambda({ lambda, scope: outer }: Closure, given: readonly Binding[], prelude: Prelude): Token[] {
    const { code, expander } = this;
    const [scope, body] = [outer.inner(), parseBlock(code, lambda.body)];
    const declared = trailingType(code, lambda.trailer);
    const origin = code.tokens[lambda.start];
    const type = declared ? expander.copy(declared, scope) : generated(origin)`auto`;
    const result = this.resultFor(origin, type, [body], prelude);
    this.inline({ parameters: lambda.parameters, body, scope }, given, result, prelude.statements);
    return this.valueOf(origin, result);
  }

  function(call: Call, candidates: readonly Declaration[], prelude: Prelude): Token[] {
    const { code, expander, program } = this;
    const [first] = candidates;
    const write = generated(call.name);
    // Only the compiler knows whether Metal's function of the same name could be meant.
    if (call.path.length === 0 && !call.mayBeMetals && isLibraryName(call.name.text))
      append(
        prelude.declarations,
        write`static_assert ( ! _MB_IS_VALID ( :: metal :: ${call.name} ( ${lateOperands(call)} ) ) ) ;`,
      );
    if (candidates.length > 1 || call.mayBeMetals || this.callers.includes(first))
      return this.overloaded(call, candidates, prelude);
    const probe = first.isMember || first.template >= 0 ? this.probe(call, candidates, prelude, false) : undefined;
    const callee = this.calleeFor(first, call, probe, prelude.declarations, prelude.statements, false);
    const type = resultTypeOf(code, first).flatMap((span) => expander.copy(span, callee.scope));
    const result = this.resultFor(call.name, type, [program.bodyOf(first)], prelude);
    this.inline(callee, call.arguments, result, prelude.statements);
    return this.valueOf(call.name, result);
  }

  /** Writes a branch for each function that the call may mean, and the compiler keeps one. */
  private overloaded(call: Call, candidates: readonly Declaration[], prelude: Prelude): Token[] {
    const { code, program } = this;
    const write = generated(call.name);
    const types = candidates.flatMap((each) => resultTypeOf(code, each).flatMap((span) => code.outermost(span)));
    if (types.some((at) => /^(auto|&)$/.test(code.text(at)))) throw new NotInlinable();
    const probe = this.probe(call, candidates, prelude, true);
    const bodies = candidates.map((each) => program.bodyOf(each));
    const result = this.resultFor(call.name, write`typename ${probe} :: __Result`, bodies, prelude, true);
    for (const definition of candidates) {
      const [isChosen, statements] = [write`${probe} :: __overload == ${definition.start}`, [] as Token[]];
      if (this.goesTooDeep(definition, call, candidates)) {
        append(prelude.statements, write`static_assert ( ! ( ${isChosen} ) ) ;`);
        continue;
      }
      const callee = this.calleeFor(definition, call, probe, statements, statements, true);
      this.inline(callee, call.arguments, result, statements, true);
      append(prelude.statements, write`if constexpr ( ${isChosen} ) { ${statements} }`);
    }
    if (call.mayBeMetals) {
      this.probedInMetal.set(call.name.text, call.name);
      append(
        prelude.statements,
        write`if constexpr ( ${probe} :: __overload == - 1 ) { ${result.variable ?? []} = :: metal :: ${call.name} ( ${lateOperands(call)} ) ; }`,
      );
    }
    return this.valueOf(call.name, result);
  }

  /** Every overload is copied into every other, so this bounds the copies. A wrong guess fails to compile. */
  private goesTooDeep(definition: Declaration, { mayBeMetals }: Call, candidates: readonly Declaration[]): boolean {
    const outer = this.callers.filter((each) => candidates.includes(each));
    // Of a SIMD function's overloads, only a template for a pair of values is likely to call another.
    if (mayBeMetals) return outer.some(({ template }) => template < 0 || definition.template >= 0);
    return candidates.length === 1 && definition.template >= 0
      ? outer.length >= mostRecursion
      : outer.includes(definition);
  }

  private valueOf(origin: Token, { variable }: Result): Token[] {
    return variable ? [variable] : generated(origin)`void ( )`;
  }

  private resultFor(
    origin: Token,
    type: readonly Token[],
    bodies: readonly Statement[],
    prelude: Prelude,
    isLate = false,
  ): Result {
    const { code } = this;
    if (!bodies.some((body) => givesValue(code, body)) || (type.length === 1 && type[0].text === "void")) return {};
    if (/^&&?$/.test(type.at(-1)!.text) || (spells(type, "decltype") && spells(type, "auto"))) throw new NotInlinable();
    const variable = this.expander.names.fresh(origin, "__result");
    const isConditional = prelude.declarations !== prelude.statements;
    if (!isConditional && !isLate && !returnsEarly(code, bodies[0])) return { variable, type };
    if (spells(type, "auto")) throw new NotInlinable();
    append(prelude.declarations, generated(origin)`${type} ${variable} ;`);
    return { variable };
  }

  /** Gives the name of the probe's result type. */
  private probe(call: Call, candidates: readonly Declaration[], { declarations }: Prelude, isLate: boolean): Token {
    const write = generated(call.name);
    for (const definition of candidates) this.probed.add(definition);
    const given = call.arguments.map((each) => ("lambda" in each ? write`_mb :: Probe ( )` : each.tokens));
    const type = write`decltype ( ${call.path} ${probeName(call.name)} ${call.templateArguments} ( ${joined(call.name, given)} ) )`;
    const name = this.expander.names.fresh(call.name, "__Probed");
    // The branches for the other overloads may be ill-formed, which C++ forgives only in a template.
    append(
      declarations,
      write`using ${name} = ${isLate ? write`_mb :: template Late < _mb_Unknown , ${type} >` : type} ;`,
    );
    return name;
  }

  private calleeFor(
    definition: Declaration,
    { name, path }: Call,
    probe: Token | undefined,
    declarations: Token[],
    statements: Token[],
    isOverloaded: boolean,
  ): Callee {
    const { code, program } = this;
    const { names } = this.expander;
    const write = generated(name);
    const record = definition.isMember ? [names.fresh(name, "__Class")] : undefined;
    if (record) append(declarations, write`using ${record} = typename ${probe!} :: __Record ;`);
    const operator = path.findLastIndex(({ text }) => text !== "template");
    const isStatic = code.words({ start: definition.head, end: definition.name }).includes("static");
    let self: readonly Token[] | undefined;
    if (record && !isStatic && /^(\.|->)$/.test(path[operator]?.text ?? "")) {
      const object = path.slice(0, operator);
      self = path[operator].text === "." ? object : write`( * ${object} )`;
      if (self.at(-1)!.text === "}") {
        const temporary = names.fresh(name, "__object");
        append(statements, write`auto ${temporary} = ${self} ;`);
        self = [temporary];
      }
      if (isOverloaded || !isPath(self)) self = this.pointerTo(self, write`auto`, statements, isOverloaded);
    }
    const scope = new Scope({ definition, self, record });
    for (const { name: own, isType } of allTemplateParameters(program, definition)) {
      const [alias, answer] = [names.fresh(name, own), write`${probe!} :: ${`__${own}`}`];
      scope.set(own, { tokens: [alias], isType });
      append(
        declarations,
        isType ? write`using ${alias} = typename ${answer} ;` : write`constexpr auto ${alias} = ${answer} :: value ;`,
      );
    }
    return { definition, parameters: parameterSpans(code, definition), body: program.bodyOf(definition), scope };
  }

  /** A reference cannot be kept for each thread, as a pointer can. */
  private pointerTo(place: readonly Token[], type: readonly Token[], into: Token[], isLate: boolean): Token[] {
    const write = generated(place[0]);
    const pointer = this.expander.names.fresh(place[0], "__pointer");
    const address = write`& ${place}`;
    append(into, write`${type} * ${pointer} = ${isLate ? late(address) : address} ;`);
    return write`( * ${pointer} )`;
  }

  private inline(callee: Callee, given: readonly Binding[], result: Result, into: Token[], isLate = false): void {
    const { definition, parameters } = callee;
    parameters.forEach((span, position) => this.pass(span, given[position], given, callee, into, isLate));
    if (definition) this.callers.push(definition);
    this.copyBody(callee, result, into, isLate);
    if (definition) this.callers.pop();
  }

  private copyBody({ body, scope }: Callee, result: Result, into: Token[], isLate: boolean): void {
    const { code, expander } = this;
    const write = generated(code.tokens[body.start]);
    const store = (value: readonly Token[]): Token[] => {
      if (!result.variable) return write`${value} ;`;
      return write`${result.type ?? []} ${result.variable} = ${isLate ? late(value) : value} ;`;
    };
    if (!returnsEarly(code, body)) return expander.statements.copy(body.children, scope.inner(), { store }, into);
    const [returned, statements] = [expander.names.fresh(code.tokens[body.start], "__returned"), []];
    expander.statements.copy(body.children, scope.inner(), { store, returned }, statements);
    const flag = spells(statements, returned.text) ? write`bool ${returned} = false ;` : [];
    append(into, write`${flag} do { ${statements} } while ( false ) ;`);
  }

  private pass(
    span: Span,
    argument: Binding | undefined,
    all: readonly Binding[],
    { body, scope }: Callee,
    into: Token[],
    isLate: boolean,
  ): void {
    const { code, expander } = this;
    const parameter = parseParameter(code, span);
    if (!parameter || (!argument && parameter.declarator.initializer === span.end)) throw new NotInlinable();
    const { name, reference, pointers, extents, initializer, start } = parameter.declarator;
    const write = generated(code.tokens[span.start]);
    argument ??= { tokens: expander.copy({ start: initializer + 1, end: span.end }, new Scope(scope.home)) };
    if ("lambda" in argument) return scope.set(code.text(name), argument);
    const { tokens } = argument;
    if (name < 0) return append(into, write`( void ) ( ${tokens} ) ;`);
    const has = (word: string): boolean => hasSpecifier(code, parameter, word);
    const specifiers = expander.copy(parameter.specifiers, scope);
    const marks = expander.copy({ start, end: name }, scope).filter(({ text }) => text[0] !== "&");
    const bind = (meaning: readonly Token[]): void => scope.set(code.text(name), { tokens: meaning, isVariable: true });
    const mayBeTemporary =
      code.text(name - 1) === "&&" ||
      (has("const") && pointers + extents.length === 0 && !["device", "threadgroup"].some(has));

    // Each thread would keep a copy of the struct, and its fields would no longer be known as uniform.
    const isConstants =
      !reference &&
      pointers === 0 &&
      tokens.length === 1 &&
      expander.constants.has(tokens[0].text) &&
      onlyReadsFields(code, body, code.text(name));
    if (!isLate && (isConstants || (reference && isPath(tokens)))) {
      if ((mayBeTemporary || isConstants) && !has("auto"))
        append(into, write`static_assert ( _mb :: template alike < ${specifiers} , decltype ( ${tokens} ) > ) ;`);
      return bind(tokens);
    }
    if (reference && !mayBeTemporary)
      return bind(this.pointerTo(tokens, extents.length > 0 ? write`auto` : [...specifiers, ...marks], into, isLate));
    // A copy would miss a change that is made through another parameter.
    const isPassedAgain = (other: Binding): boolean =>
      other !== argument && ("lambda" in other || spells(other.tokens, tokens[0].text));
    if (reference && tokens[0].kind === "identifier" && tokens[1]?.text !== "(" && all.some(isPassedAgain))
      throw new NotInlinable();
    if (extents.length > (code.text(start) === "(" ? 0 : 1)) throw new NotInlinable();
    const value = isLate ? late(tokens) : tokens;
    const variable = expander.names.declare(name, scope);
    append(into, write`${specifiers} ${marks} ${extents.length > 0 ? "*" : ""} ${variable} = ${value} ;`);
  }
}
