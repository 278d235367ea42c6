import { NotConstant, evaluateInteger } from "../integer-expression.js";
import type { Code, Span } from "../syntax/code.js";
import { type Declaration, recordName, withoutSemicolon } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { type Declarator, type Parameter, hasSpecifier, parseParameter, parseVariables } from "../syntax/variables.js";
import { integerWords } from "../syntax/vocabulary.js";
import { type DataType, type Field, alignUp, arrayOf, builtInDataType, matrixOf, vectorOf } from "./types.js";

/** Where a name is looked up: in template arguments first, then outward from a scope. */
export interface Context {
  readonly scope: readonly string[];
  readonly bound: ReadonlyMap<string, Spelling>;
}

export interface Spelling {
  readonly span: Span;
  readonly context: Context;
}

const maxDepth = 64;
const maxSteps = 100_000;

/** Works out types and constants without a C++ compiler. What it cannot be sure of comes back undefined. */
export class Resolver {
  private readonly code: Code;
  private depth = 0;
  private steps = 0;

  constructor(private readonly program: Program) {
    this.code = program.code;
  }

  /** The context inside a template, given its arguments. */
  instantiate(template: Declaration, given: readonly Spelling[]): Context {
    const bound = new Map<string, Spelling>();
    const context = { scope: template.scope, bound };
    const parameters = template.template < 0 ? [] : this.code.split(this.code.inside(template.template));
    parameters.forEach((parameter, i) => {
      const equals = this.code.find(parameter, "=");
      const fallback = { span: { start: equals + 1, end: parameter.end }, context };
      bound.set(this.code.text(equals - 1), given[i] ?? fallback);
    });
    return context;
  }

  templateArguments(open: number, context: Context): Spelling[] {
    if (!this.code.opensTemplate(open)) return [];
    return this.code.split(this.code.inside(open)).map((span) => ({ span, context }));
  }

  integer({ span, context }: Spelling): number | undefined {
    const valueOf = (name: string): bigint | undefined => {
      const spelling = context.bound.get(name) ?? this.initializerOf(name, context);
      const value = this.nested(() => (spelling ? this.integer(spelling) : this.enumerator(name, context)));
      return value === undefined ? undefined : BigInt(value);
    };
    // A qualified name counts as its last part.
    const words = this.code.words(span).filter((word, i, all) => word !== "::" && all[i + 1] !== "::");
    try {
      return Number(evaluateInteger(words, valueOf));
    } catch (error) {
      if (error instanceof NotConstant) return undefined;
      throw error;
    }
  }

  /** Follows typedefs and template parameters. Gives each step, the first being `parameter` itself. */
  aliasChain(parameter: Parameter, context: Context): { parameter: Parameter; context: Context }[] {
    const chain = [{ parameter, context }];
    for (
      let next;
      chain.length < maxDepth && (next = this.aliased(chain.at(-1)!.parameter.type, chain.at(-1)!.context));
    ) {
      chain.push(next);
    }
    return chain;
  }

  /** The last name in a type, past its namespaces. */
  nameOf(type: Span): number {
    return this.code.outermost(type).findLast((at) => this.code.isIdentifier(at)) ?? type.start;
  }

  dataType(type: Span, context: Context): DataType | undefined {
    return this.nested(() => this.resolve(type, context));
  }

  withExtents(element: DataType | undefined, { extents }: Declarator, context: Context): DataType | undefined {
    return extents.reduceRight((inner, open) => {
      const length = this.integer({ span: this.code.inside(open), context });
      return inner && length !== undefined && length > 0 ? arrayOf(inner, length) : undefined;
    }, element);
  }

  private nested<T>(work: () => T): T | undefined {
    if (this.depth === 0) this.steps = 0;
    if (this.depth >= maxDepth || ++this.steps > maxSteps) return undefined;
    this.depth++;
    try {
      return work();
    } finally {
      this.depth--;
    }
  }

  private valueType(parameter: Parameter | undefined, context: Context): DataType | undefined {
    if (!parameter || parameter.declarator.pointers > 0 || parameter.declarator.reference) return undefined;
    return this.withExtents(this.dataType(parameter.type, context), parameter.declarator, context);
  }

  private resolve(type: Span, context: Context): DataType | undefined {
    const { code } = this;
    if (integerWords.has(code.text(type.start))) return builtInDataType(code.words(type).join(" "));
    const alias = this.aliased(type, context);
    if (alias) return this.valueType(alias.parameter, alias.context);
    const at = this.nameOf(type);
    const given = at + 1 < type.end ? this.templateArguments(at + 1, context) : [];
    const declaration = this.lookUp(type, context);
    if (declaration?.kind === "record") return this.struct(declaration, given);
    if (declaration?.kind === "enum") return this.underlying(declaration);
    if (given.length === 0) return builtInDataType(code.text(at));

    const element = this.valueType(parseParameter(code, given[0].span), context);
    const [first, second] = given.slice(1).map((spelling) => this.integer(spelling));
    if (code.text(at) === "atomic" || code.text(at) === "uniform") return element;
    if (!element || !first || first < 0) return undefined;
    if (code.text(at) === "array") return arrayOf(element, first);
    if (code.text(at) === "matrix") return matrixOf(element, first, second ?? first);
    return /^(packed_)?vec$/.test(code.text(at)) ? vectorOf(element, first, code.text(at) !== "vec") : undefined;
  }

  private lookUp(type: Span, context: Context): Declaration | undefined {
    const path = this.code.outermost(type).filter((at) => this.code.isIdentifier(at));
    const names = path.map((at) => this.code.text(at));
    // A member of a template's instance is beyond this lookup.
    if (path.slice(0, -1).some((at) => this.code.opensTemplate(at + 1))) return undefined;
    return this.find(names.pop() ?? "", names, context);
  }

  private find(name: string, qualifier: readonly string[], { scope }: Context): Declaration | undefined {
    const candidates = this.program.named(name).filter(({ kind }) => kind !== "function");
    for (let depth = scope.length; depth >= 0; depth--) {
      const wanted = [...scope.slice(0, depth), ...qualifier].join("::");
      const found = candidates.filter((candidate) => candidate.scope.join("::") === wanted);
      const defined = found.filter(({ body }) => body >= 0);
      // Two definitions are a template and its specialization.
      if (found.length > 0) return defined.length > 1 ? undefined : (defined[0] ?? found[0]);
    }
    // Reached through `using namespace`.
    return candidates.length === 1 && !candidates[0].isMember ? candidates[0] : undefined;
  }

  private aliased(type: Span, context: Context): { parameter: Parameter; context: Context } | undefined {
    const { code } = this;
    const bound = type.end - type.start === 1 ? context.bound.get(code.text(type.start)) : undefined;
    const declaration = bound ? undefined : this.lookUp(type, context);
    let parameter: Parameter | undefined;
    if (bound) {
      [parameter, context] = [parseParameter(code, bound.span), bound.context];
    } else if (declaration?.kind === "other") {
      const at = this.nameOf(type);
      const span = withoutSemicolon(code, declaration);
      if (!declaration.isMember) context = this.instantiate(declaration, this.templateArguments(at + 1, context));
      if (code.text(span.start) === "using") parameter = parseParameter(code, { ...span, start: span.start + 3 });
      const variables = parameter ? undefined : parseVariables(code, span);
      const declarator = variables?.declarators.find(({ name }) => code.text(name) === code.text(at));
      if (variables && declarator && hasSpecifier(code, variables, "typedef"))
        parameter = { ...span, ...variables, declarator };
    }
    return parameter && { parameter, context };
  }

  private initializerOf(name: string, context: Context): Spelling | undefined {
    const { code } = this;
    const declaration = this.find(name, [], context);
    if (declaration?.kind !== "other") return undefined;
    const variables = parseVariables(code, withoutSemicolon(code, declaration));
    const declarator = variables?.declarators.find((candidate) => code.text(candidate.name) === name);
    if (!declarator || code.text(declarator.initializer) !== "=") return undefined;
    return {
      span: { start: declarator.initializer + 1, end: declarator.end },
      context: { ...context, scope: declaration.scope },
    };
  }

  private enumerator(name: string, context: Context): number | undefined {
    const { code } = this;
    const declaration = this.find(name, [], context);
    if (declaration?.kind !== "enum") return undefined;
    const all = code.split(code.inside(declaration.body));
    const position = all.findIndex(({ start }) => code.text(start) === name);
    // It counts on from the last one that has a value.
    const from = all.findLastIndex((span, at) => at <= position && code.find(span, "=") < span.end);
    if (from < 0) return position < 0 ? undefined : position;
    const span = { start: code.find(all[from], "=") + 1, end: all[from].end };
    const first = this.integer({ span, context: { ...context, scope: declaration.scope } });
    return first === undefined ? undefined : first + position - from;
  }

  private underlying({ head, body, scope }: Declaration): DataType | undefined {
    const colon = this.code.find({ start: head, end: body }, ":");
    if (colon === body) return builtInDataType("int");
    return this.dataType({ start: colon + 1, end: body }, { scope, bound: new Map() });
  }

  /** The alignment that `alignas` asks for in a span: 1 if none, undefined if it cannot be told. */
  private requestedAlignment(span: Span, context: Context): number | undefined {
    let alignment: number | undefined = 1;
    for (const at of this.code.outermost(span)) {
      const text = this.code.text(at);
      const operand = this.code.text(at + 3) === "aligned" ? at + 4 : at + 1;
      if (text === "alignas" || text === "__attribute__")
        alignment = this.integer({ span: this.code.inside(operand), context });
      if (!alignment) return undefined;
    }
    return alignment;
  }

  private struct(record: Declaration, given: readonly Spelling[]): DataType | undefined {
    const { code } = this;
    const name = recordName(code, record);
    const context = { ...this.instantiate(record, given), scope: [...record.scope, name] };
    const head = { start: record.head, end: record.body };
    if (code.find(head, ":") < head.end || code.find(head, "union") < head.end) return undefined;
    let alignment = this.requestedAlignment(record, context);
    let size = 0;
    const fields: Field[] = [];
    for (const member of this.program.membersOf(record)) {
      if (member.kind === "function" || /^(using|typedef|static_assert|friend)$/.test(code.text(member.head))) continue;
      const definesType = member.kind !== "other";
      if (definesType && member.name >= 0 && code.text(code.after(member.body)) === ";") continue;
      const variables = definesType ? undefined : parseVariables(code, withoutSemicolon(code, member));
      if (!variables) return undefined;
      if (hasSpecifier(code, variables, "static")) continue;
      for (const declarator of variables.declarators) {
        const type = this.valueType({ ...member, ...variables, declarator }, context);
        const requested = this.requestedAlignment(member, context);
        if (!type || !requested || !alignment || code.text(declarator.initializer) === ":") return undefined;
        const offset = alignUp(size, Math.max(type.alignment, requested));
        fields.push({ name: code.text(declarator.name), type, offset });
        size = offset + type.size;
        alignment = Math.max(alignment, type.alignment, requested);
      }
    }
    return alignment
      ? { kind: "struct", name, fields, alignment, size: alignUp(Math.max(size, 1), alignment) }
      : undefined;
  }
}
