// What the names in a shader are declared as. Which of two visible declarations hides the other is left open.
import type { Code, Span } from "../syntax/code.js";
import { type Declaration, withoutSemicolon } from "../syntax/declarations.js";
import { operandStart } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { type Parameter, type Variables, hasSpecifier, parseParameter, parseVariables } from "../syntax/variables.js";
import { statementKeywords } from "../syntax/vocabulary.js";

/** A type as it is spelt, with the declarator that goes with it. */
export type Typed = Omit<Parameter, keyof Span>;

/** A function, a method or a lambda. */
export interface Callable {
  readonly name: string;
  /** Absent for a constructor, and for a lambda that does not state it. */
  readonly result: Typed | undefined;
  readonly parameters: readonly Typed[];
  /** The `{` of its body, or -1. */
  readonly body: number;
  /** The `<` of its template parameters, or -1. */
  readonly template: number;
  /** The record that it is a member of. */
  readonly owner: string | undefined;
}

const each = ({ declarators, ...type }: Variables): Typed[] =>
  declarators.map((declarator) => ({ ...type, declarator }));

function parametersOf(code: Code, open: number): Typed[] {
  return code.split(code.inside(open)).flatMap((span) => parseParameter(code, span) ?? []);
}

/** The type after `->`, or else the one that fills `before`. */
function resultOf(code: Code, before: Span, after: Span): Typed | undefined {
  const arrow = code.find(after, "->");
  const result = parseParameter(code, arrow < after.end ? { start: arrow + 1, end: after.end } : before);
  return result && result.declarator.name < 0 ? result : undefined;
}

export function callableOf(code: Code, declaration: Declaration): Callable {
  const { name, head, parameters, body, end, template, isMember, scope } = declaration;
  const isConversion = code.text(name) === "operator" && code.isIdentifier(name + 1);
  const before = isConversion ? { start: name + 1, end: parameters } : { start: head, end: operandStart(code, name) };
  return {
    name: code.text(name) === "operator" ? code.words({ start: name, end: parameters }).join("") : code.text(name),
    result: resultOf(code, before, { start: code.after(parameters), end: body < 0 ? end - 1 : body }),
    parameters: parametersOf(code, parameters),
    body,
    template,
    owner: isMember ? scope.at(-1) : undefined,
  };
}

/** The names of the types among a template's parameters, each in its position. */
export function typeParameters(code: Code, template: number): (string | undefined)[] {
  return (template < 0 ? [] : code.split(code.inside(template))).map((span) => {
    const last = code.find(span, "=") - 1;
    return /^(typename|class|\.\.\.)$/.test(code.text(last - 1)) ? code.text(last) : undefined;
  });
}

class Table<T> {
  readonly all: T[] = [];
  private readonly byName = new Map<string, T[]>();

  add(name: string, item: T): void {
    this.all.push(item);
    if (!this.byName.get(name)?.push(item)) this.byName.set(name, [item]);
  }

  named(name: string): readonly T[] {
    return this.byName.get(name) ?? [];
  }
}

export class Names {
  readonly variables = new Table<Typed>();
  readonly aliases = new Table<Typed>();
  readonly callables = new Table<Callable>();
  /** The structs with no constructor that a function declares. */
  readonly records = new Set<string>();
  /** Where each `=` or bracket stands that follows a name being declared. */
  readonly declaring = new Set<number>();

  /** For a local variable, the end of the block that declares it. */
  private readonly ends = new Map<Typed, number>();
  private readonly blocks: number[] = [];

  constructor(private readonly code: Code) {}

  /** The variables that the name at `at` might mean. */
  visibleAt(at: number): Typed[] {
    const isVisible = (variable: Typed): boolean =>
      variable.declarator.name <= at && at < (this.ends.get(variable) ?? Infinity);
    return this.variables.named(this.code.text(at)).filter(isVisible);
  }

  addVariable(variable: Typed): void {
    const { name, initializer } = variable.declarator;
    const table = hasSpecifier(this.code, variable, "typedef") ? this.aliases : this.variables;
    table.add(this.code.text(name), variable);
    this.declaring.add(initializer);
    if (this.blocks.length > 0) this.ends.set(variable, this.code.partner(this.blocks.at(-1)!));
  }

  /** `span` lacks the semicolon. */
  addStatement(span: Span): void {
    const { code } = this;
    if (code.text(span.start) === "using" && code.text(span.start + 2) === "=") {
      const type = parseParameter(code, { start: span.start + 3, end: span.end });
      if (type) this.aliases.add(code.text(span.start + 1), type);
      this.declaring.add(span.start + 2);
      return;
    }
    const variables = parseVariables(code, span);
    if (!variables) return;
    // `a && f(x)` and `a * f(x)` read as declarations too, but lack the address space that those would need.
    const [{ pointers, reference, initializer }] = variables.declarators;
    const isBare = variables.specifiers.end - variables.specifiers.start === variables.type.end - variables.type.start;
    if ((pointers > 0 || reference) && isBare && !/^[=:]$/.test(code.text(initializer))) return;
    for (const variable of each(variables)) this.addVariable(variable);
  }

  /** All that a function's body declares, in its lambdas and local structs too. */
  addBody(body: number): void {
    const { code } = this;
    const closes = (at: number): boolean => /^[;)}]?$/.test(code.text(at));
    for (let at = body + 1; at < code.partner(body); at++) {
      const before = code.text(at - 1);
      if (before === "{") this.blocks.push(at - 1);
      if (before === "}") this.blocks.pop();
      if (code.text(at) === "(" && before === "]" && !code.endsOperand(code.partner(at - 1) - 1)) this.addLambda(at);
      const startsStatement =
        /^([;{}:]|else)$/.test(before) || (before === "(" && /^(for|if|while|switch)$/.test(code.text(at - 2)));
      const isKeyword = statementKeywords.has(code.text(at)) && code.text(at) !== "using";
      if (!startsStatement || !code.isIdentifier(at) || isKeyword) continue;
      if (
        code.text(at) === "struct" &&
        code.text(at + 2) === "{" &&
        !code.words(code.inside(at + 2)).includes(code.text(at + 1))
      )
        this.records.add(code.text(at + 1));
      let end = at;
      while (!closes(end) && !this.isMethod(at, end)) end = code.after(end);
      if (closes(end)) this.addStatement({ start: at, end });
      else this.addLocalCallable(code.text(end - 1), { start: at, end: end - 1 }, end);
      if (code.text(at) === "enum") at = end;
    }
  }

  private isMethod(start: number, open: number): boolean {
    const { code } = this;
    const follows = /^(\{|const|thread)$/.test(code.text(code.after(open)));
    return open > start && code.text(open) === "(" && code.isIdentifier(open - 1) && follows;
  }

  private addLambda(open: number): void {
    const captures = this.code.partner(open - 1);
    const name = this.code.text(captures - 1) === "=" ? this.code.text(captures - 2) : "";
    this.addLocalCallable(name, { start: open, end: open }, open);
  }

  private addLocalCallable(name: string, before: Span, open: number): void {
    const { code } = this;
    let body = code.after(open);
    while (!/^[{;,)}]?$/.test(code.text(body))) body = code.after(body);
    if (code.text(body) !== "{") return;
    const [result, parameters] = [
      resultOf(code, before, { start: code.after(open), end: body }),
      parametersOf(code, open),
    ];
    this.callables.add(name, { name, result, parameters, body, template: -1, owner: undefined });
    this.declaring.add(open);
    for (const parameter of parameters) this.addVariable(parameter);
  }
}

/** All that is declared outside functions, the members of records included. */
export function outerNames({ code, declarations }: Program): Names {
  const names = new Names(code);
  for (const declaration of declarations) {
    if (declaration.kind === "other") names.addStatement(withoutSemicolon(code, declaration));
    if (declaration.kind !== "function") continue;
    const callable = callableOf(code, declaration);
    names.callables.add(callable.name, callable);
  }
  return names;
}

/** A record's fields, in order. */
export function fieldsOf(program: Program, record: Declaration): Typed[] {
  const { code } = program;
  return program
    .membersOf(record)
    .flatMap((member) => (member.kind === "other" && parseVariables(code, withoutSemicolon(code, member))) || [])
    .filter((variables) => !["static", "typedef"].some((word) => hasSpecifier(code, variables, word)))
    .flatMap(each);
}
