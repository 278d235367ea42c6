// The address space and the type of an expression, where declarations leave no doubt of them.
import { Names, type Typed, callableOf } from "../conversions/names.js";
import type { Resolver } from "../reflect/resolver.js";
import type { DataType } from "../reflect/types.js";
import type { Code, Span } from "../syntax/code.js";
import { type Declaration, withoutSemicolon } from "../syntax/declarations.js";
import { isCast, unaryEnd } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { hasSpecifier, parseParameter, parseVariables } from "../syntax/variables.js";
import { swizzle } from "../syntax/vocabulary.js";
import { spaceIn } from "../translate/spaces-of-expressions.js";

/** Each part is absent if it is not known. */
export interface Operand {
  /** Where it lies itself. */
  readonly space?: string;
  readonly data?: DataType;
  /** What a pointer points to, or an array's element. */
  readonly target?: Operand;
  /** Part of a vector that is not packed. */
  readonly isComponent?: boolean;
}

const deepest = 32;

const stored = (space: string | undefined, data: DataType | undefined): Operand => ({
  space,
  data,
  target: data?.kind === "array" ? stored(space, data.element) : undefined,
});

function partOf({ space, data, target }: Operand, field?: string): Operand {
  if (data?.kind === "vector" && (field === undefined || swizzle.test(field)))
    return { space, isComponent: !data.name.startsWith("packed") };
  if (field === undefined) return target ?? (data?.kind === "matrix" ? stored(space, data.element) : {});
  const found = data?.kind === "struct" ? data.fields.find(({ name }) => name === field) : undefined;
  return found ? stored(space, found.type) : {};
}

/** The view from inside one function. */
export class Operands {
  readonly code: Code;
  readonly names: Names;
  private readonly known = new Map<Typed, Operand>();
  private depth = 0;

  /** `generic` has the names of the type parameters of all templates. */
  constructor(
    readonly program: Program,
    private readonly resolver: Resolver,
    private readonly generic: ReadonlySet<string>,
    readonly definition: Declaration,
  ) {
    this.code = program.code;
    this.names = new Names(this.code);
    for (const parameter of callableOf(this.code, definition).parameters) this.names.addVariable(parameter);
    this.names.addBody(definition.body);
  }

  isParameter({ declarator }: Typed): boolean {
    return declarator.start < this.definition.body && declarator.start > this.definition.start;
  }

  /** The variable that the name at `at` means, if there is only one that it could. */
  variableAt(at: number): Typed | undefined {
    const { code, program } = this;
    if (!code.isIdentifier(at) || code.isMemberName(at) || code.text(at - 1) === "::") return undefined;
    const own = this.names.visibleAt(at);
    if (own.length > 0) return own.length === 1 ? own[0] : undefined;
    const [outer, other] = program.named(code.text(at));
    if (!outer || other || outer.kind !== "other" || outer.isMember || this.isTemplateParameter(at)) return undefined;
    const variables = parseVariables(code, withoutSemicolon(code, outer));
    const declarator = variables?.declarators.find(({ name }) => code.text(name) === code.text(at));
    return declarator && !hasSpecifier(code, variables!, "typedef") ? { ...variables!, declarator } : undefined;
  }

  of(span: Span): Operand {
    if (span.start >= span.end || this.depth >= deepest) return {};
    this.depth++;
    const operand = this.ofSum(span);
    this.depth--;
    return operand;
  }

  private isTemplateParameter(at: number): boolean {
    const { code, definition } = this;
    const head = { start: definition.start, end: definition.head };
    return definition.isMember || code.words(head).includes(code.text(at));
  }

  private ofSum(span: Span): Operand {
    const { code } = this;
    const end = Math.min(unaryEnd(code, span.start), span.end);
    if (end === span.end) return this.ofUnary(span);
    const isOffset =
      code.text(end) === "+" &&
      code.outermost({ ...span, start: end }).every((at) => !/^([?,]|[<>!=]=?|&&|\|\|)$/.test(code.text(at)));
    return isOffset ? { target: this.of({ ...span, end }).target } : {};
  }

  private ofUnary({ start, end }: Span): Operand {
    const { code } = this;
    const text = code.text(start);
    if (text === "&") return { target: this.of({ start: start + 1, end }) };
    if (text === "*") return this.of({ start: start + 1, end }).target ?? {};
    if (code.after(start) < end && isCast(code, start)) return this.ofCast(start);
    const isNamedCast = text.endsWith("_cast") && code.opensTemplate(start + 1);
    let operand = isNamedCast
      ? this.ofCast(start + 1)
      : text === "("
        ? this.of(code.inside(start))
        : this.ofName(start);
    for (let at = code.after(isNamedCast ? code.after(start + 1) : start); at < end; at = code.after(at)) {
      if (code.text(at) === "[") operand = partOf(operand);
      else if (code.text(at) === ".") operand = partOf(operand, code.text(++at));
      else if (code.text(at) === "->") operand = partOf(operand.target ?? {}, code.text(++at));
      else return {};
    }
    return operand;
  }

  private ofCast(open: number): Operand {
    const cast = parseParameter(this.code, this.code.inside(open));
    return cast && (cast.declarator.pointers > 0 || cast.declarator.reference) ? this.ofVariable(cast) : {};
  }

  private ofName(at: number): Operand {
    const variable = this.variableAt(at);
    if (!variable) return {};
    if (!this.known.has(variable)) this.known.set(variable, this.ofVariable(variable));
    return this.known.get(variable)!;
  }

  private ofVariable(variable: Typed): Operand {
    const { code, resolver } = this;
    const { specifiers, type, declarator } = variable;
    const { pointers, reference, extents, initializer, end } = declarator;
    const declared = spaceIn(code, specifiers);
    if (!declared && code.text(type.start) === "auto")
      return code.text(initializer) === "=" ? { target: this.of({ start: initializer + 1, end }).target } : {};
    const context = { scope: this.definition.scope, bound: new Map() };
    const isOpen = code.words(type).some((word) => this.generic.has(word) || this.names.aliases.named(word).length > 0);
    const data = isOpen ? undefined : resolver.dataType(type, context);
    if (pointers > 0) return pointers === 1 && extents.length === 0 ? { target: stored(declared, data) } : {};
    const isPlain =
      data &&
      !reference &&
      !(extents.length > 0 && this.isParameter(variable)) &&
      !["static", "constexpr"].some((word) => hasSpecifier(code, variable, word)) &&
      resolver
        .aliasChain({ ...specifiers, ...variable }, context)
        .every(({ parameter }) => !spaceIn(code, parameter.specifiers));
    const space = declared ?? (isPlain ? "thread" : undefined);
    return extents.reduce<Operand>((target) => ({ space, target }), stored(space, data));
  }
}
