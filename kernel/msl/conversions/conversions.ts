// A GPU clamps a float that an integer type cannot hold, whether a cast asks for the conversion or not. In C++ the result
// is undefined. Each value that might be converted so is wrapped in a function of native/metal_stdlib/conversions.h,
// where the compiler, which has the types, decides.
import { isLibraryName } from "../standard-library.js";
import type { Code, Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import { argumentsOf, assignedBy, expressionEnd, unaryEnd } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { allStatements, parseBlock } from "../syntax/statements.js";
import { parseParameter } from "../syntax/variables.js";
import { builtInType, integerWords } from "../syntax/vocabulary.js";
import type { Edits } from "../translate/edits.js";
import { convertibleArguments, convertibleInCall, isScalar, takes } from "./calls.js";
import { Kinds } from "./kinds.js";
import { type Callable, Names, type Typed, callableOf, fieldsOf, outerNames, typeParameters } from "./names.js";
import { overloadForFloats } from "./operators.js";

/** As when a semicolon is missing. The compiler says so only if it sees the statement as it was written. */
function lacksOperator(code: Code, span: Span): boolean {
  return code.outermost(span).some((at) => {
    if (at === span.start || code.tokens[at].kind === "punctuation" || !code.endsOperand(at - 1)) return false;
    if (code.text(at - 1) !== ")") return !/^(sizeof|typename|template)$/.test(code.text(at - 1));
    const open = code.partner(at - 1);
    return (open > span.start && code.isIdentifier(open - 1)) || !parseParameter(code, code.inside(open));
  });
}

class Converter {
  private readonly code: Code;
  /** Made at the end, so that no copy of the text holds other copies. */
  private readonly wraps: { value: Span; call: string }[] = [];

  constructor(
    private readonly kinds: Kinds,
    private readonly edits: Edits,
    private readonly declaration: Span,
  ) {
    this.code = edits.code;
  }

  convert(span: Span, callable: Callable | undefined): void {
    const { code, kinds } = this;
    const { variables, callables, declaring } = kinds.inner;
    for (const variable of variables.all) this.initialize(variable);
    for (const each of [...(callable ? [callable] : []), ...callables.all]) this.returnFrom(each);
    for (let at = span.start; at < span.end; at++) {
      const text = code.text(at);
      if (/^[-+*/]?=$/.test(text) && !declaring.has(at)) this.assign(at);
      if (!code.isIdentifier(at)) continue;
      if (callable && at < callable.body && /^[:,]$/.test(code.text(at - 1)) && this.isInitializedField(at)) {
        for (const value of this.only(at + 1)) this.toward(`decltype(this->${text})`, value);
      } else if (!this.cast(at)) {
        this.call(at);
      }
    }
    this.finish();
  }

  convertCasts(span: Span): void {
    for (const at of this.code.where(span, (text) => builtInType.test(text))) this.cast(at);
    this.finish();
  }

  private finish(): void {
    for (const { value, call } of this.wraps) this.edits.wrap(value, `_mb::${call}(`, ")");
  }

  private returnFrom({ result, body }: Callable): void {
    if (!result || result.declarator.reference || body < 0) return;
    for (const { kind, start, end } of allStatements(parseBlock(this.code, body))) {
      if (kind === "simple" && this.code.text(start) === "return")
        this.give(result, { start: start + 1, end: end - 1 });
    }
  }

  private wrap(call: () => string, value: Span): void {
    if (!this.kinds.mayBeFloat(value) || this.code.text(value.end - 1) === "..." || lacksOperator(this.code, value))
      return;
    const hasComma = this.code.find(value, ",") < value.end;
    if (hasComma) this.edits.wrap(value, "(", ")");
    this.wraps.push({ value, call: call() });
  }

  private toward(type: string, value: Span): void {
    this.wrap(() => `toward<${type}>`, value);
  }

  private saturating(values: readonly Span[]): void {
    for (const value of values) this.wrap(() => "saturating", value);
  }

  /** What brackets hold, if that is one expression. */
  private only(open: number): Span[] {
    const parts = this.code.split(this.code.inside(open));
    return parts.length === 1 ? parts : [];
  }

  private mayBeInteger(target: Typed): boolean {
    const { code, kinds } = this;
    const angle = code.find(target.type, "<");
    // These may stand for void, which cannot be handed on.
    const isOpen =
      code.words(target.type).some((word) => word === "auto" || word === "void") ||
      (code.text(angle - 1).startsWith("enable_if") && code.split(code.inside(angle)).length < 2);
    return !isOpen && isScalar(code, target) && /^(integer|unknown)$/.test(kinds.ofType(target.type));
  }

  /** A type that another declaration spells may use names that mean nothing here. */
  private isInScope({ type }: Typed): boolean {
    return this.declaration.start <= type.start && type.start < this.declaration.end;
  }

  private spell({ type }: Typed): string {
    return `${this.code.text(type.start - 1) === "typename" ? "typename " : ""}${this.edits.text(type)}`;
  }

  private initialize(variable: Typed): void {
    const { code } = this;
    const { initializer, end, reference, name } = variable.declarator;
    const text = code.text(initializer);
    if (initializer === end) return;
    if (text === ":") {
      if (code.text(end) !== ")" || reference || !this.mayBeInteger(variable)) return;
      // In `for (uchar pixel : floats)`, the loop's own variable becomes the float.
      const range = { start: initializer + 1, end };
      if (!this.kinds.mayBeFloat(range) && code.text(range.start) !== "{") return;
      const [type, declaration] = [this.spell(variable), this.edits.text({ ...variable.specifiers, end: name + 1 })];
      this.edits.collapse({ ...variable.specifiers, end: name + 1 }, "auto&& _mb_element");
      this.edits.replace(end, `) if (${declaration} = _mb::toward<${type}>(_mb_element); false); else`);
    } else if (reference) {
      const isCopy =
        text === "=" && code.words(variable.specifiers).includes("const") && this.isSurelyFloat(initializer + 1, end);
      if (isCopy) this.give(variable, { start: initializer + 1, end });
    } else if (text === "(") {
      if (code.after(initializer) === end) this.construct(variable, code.split(code.inside(initializer)));
    } else {
      this.give(variable, { start: initializer + Number(text === "="), end });
    }
  }

  private isSurelyFloat(start: number, end: number): boolean {
    return this.kinds.ofOperand({ start, end: Math.min(unaryEnd(this.code, start), end) }) === "float";
  }

  /** `value` is an expression, or a list in braces. */
  private give(target: Typed, value: Span): void {
    if (this.code.text(value.start) === "{") this.fill(target, value.start, target.declarator.extents.length);
    else this.construct(target, [value], true);
  }

  private constructorsOf(type: Span): Callable[] {
    return this.kinds.callables(this.code.text(this.kinds.recordOf(type)?.name ?? -1)).filter(({ name }) => name);
  }

  private construct(target: Typed, values: readonly Span[], isImplicit = false): void {
    if (target.declarator.pointers > 0) return;
    if (values.length === 1 && this.mayBeInteger(target))
      return this.toward(this.spell(target) + (isImplicit ? ", true" : ""), values[0]);
    const constructors = this.constructorsOf(target.type);
    const convertible = convertibleArguments(this.kinds, constructors, values);
    if (values.length > 1 || convertible.length === 0) return this.saturating(convertible);
    // A float that can become anything could become the record itself, so the parameter's type has to be spelt.
    const parameter = constructors
      .filter((each) => takes(this.code, each, 1))
      .map(({ parameters }) => parameters[0])
      .find((each) => this.mayBeInteger(each));
    if (!parameter) return;
    if (builtInType.test(this.kinds.lastName(parameter.type))) return this.toward(this.spell(parameter), values[0]);
    const position = typeParameters(this.code, this.kinds.recordOf(target.type)!.template).indexOf(
      this.spell(parameter),
    );
    const angle = this.code.find(target.type, "<");
    const given = angle < target.type.end ? this.code.split(this.code.inside(angle))[position] : undefined;
    if (given && this.isInScope(target)) this.toward(this.edits.text(given), values[0]);
  }

  /** `rank` counts the extents that braces have yet to open. */
  private fill(target: Typed, open: number, rank: number): void {
    const { code, kinds } = this;
    if (target.declarator.pointers > 0) return;
    const parts = code.split(code.inside(open)).filter(({ start, end }) => start < end);
    const valueOf = (part: Span): Span =>
      /^[.[]$/.test(code.text(part.start))
        ? { start: Math.min(code.find(part, "=") + 1, part.end), end: part.end }
        : part;
    const isList = (value: Span): boolean => code.text(value.start) === "{";
    const values = parts.map(valueOf);
    const leaves = values.filter((value) => !isList(value));
    const record = kinds.recordOf(target.type);
    if (kinds.lastName(target.type) === "array" && !record && code.text(target.type.end - 1) === ">") {
      const element = parseParameter(
        code,
        code.split(code.inside(code.partner(target.type.end - 1)))[0] ?? target.type,
      );
      const isDoubled = values.length === 1 && isList(values[0]);
      if (element && element.type.start > target.type.start) this.fill(element, open, rank + 1 + Number(isDoubled));
    } else if (rank > 0 || !record) {
      for (const { start } of rank > 0 ? values.filter(isList) : []) this.fill(target, start, rank - 1);
      if (record && this.constructorsOf(target.type).length > 0)
        for (const leaf of leaves) this.construct(target, [leaf]);
      else if (record || kinds.inner.records.has(kinds.lastName(target.type))) this.saturating(leaves);
      else if (!this.mayBeInteger(target)) return;
      else if (this.isInScope(target)) for (const leaf of leaves) this.toward(this.spell(target), leaf);
      else if (rank > 0 || kinds.ofType(target.type) === "integer") this.saturating(leaves);
    } else if (this.constructorsOf(target.type).length > 0) {
      this.construct(target, values);
    } else {
      const fields = fieldsOf(kinds.program, record);
      if (fields.some(({ declarator }) => declarator.reference)) return;
      if (fields.length === 0 || fields.some(({ type }) => kinds.ofType(type) !== "float")) this.saturating(leaves);
      parts.forEach(({ start }, i) => {
        const named = fields.find(({ declarator }) => code.text(declarator.name) === code.text(start + 1));
        const field = code.text(start) === "." ? named : fields[i];
        if (field && isList(values[i])) this.fill(field, values[i].start, field.declarator.extents.length);
      });
    }
  }

  private assign(at: number): void {
    const { code, kinds } = this;
    const target = assignedBy(code, at);
    if (!target) return;
    const value = { start: at + 1, end: expressionEnd(code, at + 1) };
    const declared = kinds.variablesAt(code.outermost(target).findLast((each) => code.isIdentifier(each)) ?? -1);
    if (code.text(value.start) === "{") {
      if (declared.length === 1 && code.text(at) === "=")
        this.fill({ ...declared[0], declarator: { ...declared[0].declarator, pointers: 0 } }, value.start, 0);
      return;
    }
    if (/^(float|record)$/.test(kinds.ofOperand(target))) return;
    const type = (): string => `_mb::Bare<decltype(${this.edits.text(target)})>`;
    if (code.text(at) === "=") return this.wrap(() => `toward<${type()}, true>`, value);
    const isBitField = declared.some(
      ({ declarator }) => code.text(declarator.initializer) === ":" && code.text(declarator.end) !== ")",
    );
    if (!isBitField) return this.wrap(() => `operand_for<${type()}>`, value);
    // No operator of ours can be handed one, so its name is spelt twice.
    if (!kinds.mayBeFloat(value) || code.words(target).some((word) => /^(\+\+|--|\()$/.test(word))) return;
    this.edits.replace(at, "=");
    this.edits.wrap(value, `${this.edits.text(target)} ${code.text(at)[0]} (`, ")");
    this.toward(type(), value);
  }

  private isInitializedField(at: number): boolean {
    const { code, kinds } = this;
    const fields = kinds.program.named(code.text(at));
    const mayBeInteger = kinds.variables(code.text(at)).some((field) => this.mayBeInteger(field));
    return (
      /^[({]$/.test(code.text(at + 1)) &&
      mayBeInteger &&
      fields.some(({ kind, isMember }) => kind === "other" && isMember)
    );
  }

  /** Says whether a type ends at `at`. */
  private cast(at: number): boolean {
    const { code, kinds } = this;
    const text = code.text(at);
    const isType = builtInType.test(text) || integerWords.has(text) || text === "decltype" || kinds.namesType(text);
    if ((!isType && !kinds.recordOf({ start: at, end: at + 1 })) || code.isMemberName(at)) return false;
    const end = text === "decltype" || code.opensTemplate(at + 1) ? code.after(at + 1) : at + 1;
    let start = at;
    while (integerWords.has(code.text(start - 1)) || code.text(start - 1) === "::") {
      if (code.text(start - 1) === "::" && code.text(start - 2) === ">") start = code.partner(start - 2) - 1;
      else start -= code.text(start - 1) === "::" && code.isIdentifier(start - 2) ? 2 : 1;
    }
    while (/^(const|typename)$/.test(code.text(start - 1))) start--;
    const [before, next] = [code.text(start - 1), code.text(end)];
    const target = /^[({>)]$/.test(next) && start >= 0 ? parseParameter(code, { start, end }) : undefined;
    if (!target) return true;
    if (next === ">" && code.text(start - 2) === "static_cast") {
      this.construct(target, this.only(end + 1));
    } else if (next === ")" && before === "(") {
      const isCall = code.endsOperand(start - 2) && code.text(start - 2) !== ")";
      const isOperand =
        code.tokens[end + 1]?.kind !== "punctuation" || /^([-+*&!~(]|\+\+|--|::)$/.test(code.text(end + 1));
      if (isCall || !isOperand || code.text(start - 2) === "...") return true;
      this.construct(target, [{ start: end + 1, end: unaryEnd(code, end + 1) }]);
    } else if (next === "{") {
      if (!/^(->|struct|class|union|enum)$/.test(before) && code.find(code.inside(end), ";") === code.partner(end))
        this.fill(target, end, 0);
    } else if (next === "(" && !kinds.inner.declaring.has(end)) {
      // `int (&rows)[4]` is a declaration.
      const declares = /^[*&]$/.test(code.text(end + 1)) && /^[[(]$/.test(code.text(code.after(end)));
      if (!declares) this.construct(target, code.split(code.inside(end)));
    }
    return true;
  }

  private call(at: number): void {
    const { code, kinds } = this;
    const open = argumentsOf(code, at);
    if (open < 0 || kinds.inner.declaring.has(open)) return;
    this.saturating(convertibleInCall(kinds, at, open));
    const [callee, ...overloads] = isLibraryName(code.text(at)) ? [] : kinds.callables(code.text(at));
    for (const [position, { start }] of callee && overloads.length === 0
      ? code.split(code.inside(open)).entries()
      : []) {
      const parameter = callee.parameters[position];
      if (parameter && code.text(start) === "{") this.fill(parameter, start, parameter.declarator.extents.length);
    }
  }
}

/** Our own shaders cast wherever a float may be out of range. Looking no further keeps a kernel's start short. */
export function castsIn(program: Program, edits: Edits): (declaration: Declaration) => void {
  const none = new Names(program.code);
  const kinds = new Kinds(program, none, none, [], false);
  return (declaration) => {
    if (declaration.body >= 0)
      new Converter(kinds, edits, declaration).convertCasts(program.code.inside(declaration.body));
  };
}

/** Gives the function that makes the conversions in a function, a constant or a field saturate. */
export function conversionsIn(program: Program, edits: Edits): (declaration: Declaration) => void {
  const { code } = program;
  const outer = outerNames(program);
  const generic = program.declarations.filter(({ kind, template }) => kind === "record" && template >= 0);
  return (declaration) => {
    const { kind, template, parameters, body, head, end, isMember } = declaration;
    const inner = new Names(code);
    const callable = kind === "function" ? callableOf(code, declaration) : undefined;
    for (const parameter of callable?.parameters ?? []) inner.addVariable(parameter);
    if (callable && body >= 0) inner.addBody(body);
    if (kind === "other") inner.addStatement({ start: head, end: end - 1 });
    const records = isMember ? generic.filter((record) => record.start < head && head < record.end) : [];
    const templates = [template, ...records.map((record) => record.template)];
    for (const span of templates.filter((open) => open >= 0).flatMap((open) => code.split(code.inside(open)))) {
      const number = parseParameter(code, { ...span, end: code.find(span, "=") });
      if (number && number.declarator.name >= 0) inner.addVariable(number);
    }
    const kinds = new Kinds(program, outer, inner, templates, isMember || code.text(declaration.name - 1) === "::");
    const start = callable
      ? body < 0
        ? end
        : code.after(parameters)
      : (inner.variables.all[0]?.declarator.initializer ?? end);
    new Converter(kinds, edits, declaration).convert({ start: Math.max(start, head), end }, callable);
    if (callable?.name.startsWith("operator") && body >= 0) overloadForFloats(kinds, edits, declaration, callable);
  };
}
