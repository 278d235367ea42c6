// Whether a type or an expression is an integer or a float, as far as declarations tell. What is sure to need no
// conversion is left as it is written, and costs the compiler nothing.
import { simdFunctions } from "../standard-library.js";
import type { Code, Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import { isCast, unaryEnd } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { parseParameter } from "../syntax/variables.js";
import { assignments, builtInType, integerWords, swizzle, textureType } from "../syntax/vocabulary.js";
import { type Callable, type Names, type Typed, typeParameters } from "./names.js";

/** Of the scalars at the end of any pointers, arrays and vectors. */
export type Kind = "integer" | "float" | "record" | "unknown";

const givesInteger = /^([<>=!]=|&&|\|\||[<>%^|&]|<<|>>)$/;
const keepsType = /^(min|max|min3|max3|median3|clamp|abs|select|mul(24|hi)|mad(24|hi))$/;
const integerResult = /^(true|false|nullptr|clz|ctz|popcount|any|all|isnan|isinf|get_\w+)$/;
const mostAliases = 16;

const agreed = (kinds: readonly Kind[]): Kind =>
  kinds.length > 0 && kinds.every((kind) => kind === kinds[0]) ? kinds[0] : "unknown";

/** The view from inside one declaration. */
export class Kinds {
  readonly code: Code;
  private readonly generic: ReadonlySet<string | undefined>;

  /** `templates` are the `<` of its own template parameters, and of its records'. */
  constructor(
    readonly program: Program,
    private readonly outer: Names,
    readonly inner: Names,
    templates: readonly number[],
    private readonly isMember: boolean,
  ) {
    this.code = program.code;
    this.generic = new Set(templates.flatMap((template) => typeParameters(this.code, template)));
  }

  variables(name: string): Typed[] {
    return [...this.inner.variables.named(name), ...this.outer.variables.named(name)];
  }

  /** Those that the name at `at` might mean. */
  variablesAt(at: number): Typed[] {
    const name = this.code.text(at);
    const own = this.code.isMemberName(at) ? this.inner.variables.named(name) : this.inner.visibleAt(at);
    const isHidden =
      own.length > 0 &&
      !this.code.isMemberName(at) &&
      this.program.named(name).every(({ isMember }) => isMember && !this.isMember);
    return isHidden ? [...own] : [...own, ...this.outer.variables.named(name)];
  }

  callables(name: string): Callable[] {
    return [...this.inner.callables.named(name), ...this.outer.callables.named(name)];
  }

  /** Whether the name is surely that of an alias or of a template's type. */
  namesType(name: string): boolean {
    if (this.generic.has(name)) return true;
    return this.aliases(name).length > 0 && this.variables(name).length + this.callables(name).length === 0;
  }

  /** The one struct that a type names. */
  recordOf(type: Span, depth = 0): Declaration | undefined {
    const name = this.lastName(type);
    if (this.generic.has(name) || depth > mostAliases) return undefined;
    const [records, aliases] = [this.program.named(name).filter(({ kind }) => kind === "record"), this.aliases(name)];
    if (records.length + aliases.length !== 1) return undefined;
    return records[0] ?? this.recordOf(aliases[0].type, depth + 1);
  }

  /** `array` in `metal::array<int, 4>`. */
  lastName(type: Span): string {
    return this.code.text(this.code.outermost(type).findLast((at) => this.code.isIdentifier(at)) ?? -1);
  }

  ofType(type: Span, depth = 0): Kind {
    const name = this.lastName(type);
    if (integerWords.has(name)) return "integer";
    // Not every float may become one.
    if (name === "bfloat") return "unknown";
    if (builtInType.test(name)) return /half|float|double/.test(name) ? "float" : "integer";
    // A template's parameter of another declaration may have any name, and so may a member of one.
    const isAlias = !this.generic.has(name) && depth < mostAliases && !this.code.words(type).includes("::");
    if (isAlias && this.aliases(name).length > 0)
      return agreed(this.aliases(name).map((alias) => this.ofType(alias.type, depth + 1)));
    const isClass =
      /^(void|sampler|array|(packed_)?vec|matrix|atomic|simdgroup_\w+)$/.test(name) || textureType.test(name);
    return isClass || this.recordOf(type) ? "record" : "unknown";
  }

  mayBeFloat(span: Span): boolean {
    const { code } = this;
    const last = code.split(span).at(-1);
    if (!last || code.text(last.start) === "{") return false;
    const outermost = code.outermost(last);
    if (outermost.some((at) => assignments.has(code.text(at)))) return true;
    const cuts = [last.start - 1, ...outermost.filter((at) => /^[?:]$/.test(code.text(at))), last.end];
    return cuts
      .slice(1)
      .some(
        (end, i) => (end === last.end || code.text(end) !== "?") && this.sumMayBeFloat({ start: cuts[i] + 1, end }),
      );
  }

  /** Of a unary expression. */
  ofOperand({ start, end }: Span): Kind {
    const { code } = this;
    let at = start;
    while (/^([-+*]|\+\+|--|::)$/.test(code.text(at))) at++;
    if (/^([!~&]|sizeof)$/.test(code.text(at))) return "integer";
    if (code.after(at) < end && isCast(code, at)) return this.ofCast(at);
    while (code.text(at + 1) === "::" || (code.opensTemplate(at + 1) && code.text(code.after(at + 1)) === "::"))
      at = (code.text(at + 1) === "::" ? at + 1 : code.after(at + 1)) + 1;
    let kind = this.ofPrimary(at, code.text(at - 1) === "::");
    for (at = code.after(at); at < end; at = code.after(at)) {
      if (code.isMemberName(at)) kind = this.ofMember(at, kind);
      else if (kind === "record" && /^[[(]$/.test(code.text(at))) kind = "unknown";
    }
    return kind;
  }

  private aliases(name: string): Typed[] {
    return [...this.inner.aliases.named(name), ...this.outer.aliases.named(name)];
  }

  private sumMayBeFloat(span: Span): boolean {
    const { code } = this;
    const operands: Span[] = [];
    for (let start = span.start; start < span.end; start = operands.at(-1)!.end + 1) {
      const end = Math.min(unaryEnd(code, start), span.end);
      if (end < span.end && givesInteger.test(code.text(end))) return false;
      operands.push({ start, end });
    }
    return operands.some((operand) => this.ofOperand(operand) !== "integer");
  }

  private ofCast(open: number): Kind {
    const cast = parseParameter(this.code, this.code.inside(open));
    return cast ? this.ofType(cast.type) : "unknown";
  }

  private ofPrimary(at: number, isQualified: boolean): Kind {
    const { code } = this;
    const { kind, text } = code.tokens[at] ?? {};
    if (kind === "number") return (/^0x/i.test(text) ? /p/i : /[.ehf]/i).test(text) ? "float" : "integer";
    if (text === "(") return this.mayBeFloat(code.inside(at)) ? "unknown" : "integer";
    if (kind !== "identifier") return kind === "character" || text === "[" ? "integer" : "unknown";
    if (/_cast$|^as_type$/.test(text) && code.opensTemplate(at + 1)) return this.ofCast(at + 1);
    if (builtInType.test(text) || this.namesType(text)) return this.ofType({ start: at, end: at + 1 });
    const declared = this.program.named(text);
    const isCalled = code.text(at + 1) === "(" || code.opensTemplate(at + 1);
    if ((keepsType.test(text) || simdFunctions.has(text)) && code.text(at + 1) === "(") {
      const operands = code.split(code.inside(at + 1));
      const isPlain = declared.length === 0 && operands.length > 0;
      return isPlain && !operands.some((operand) => this.mayBeFloat(operand)) ? "integer" : "unknown";
    }
    const own = this.inner.visibleAt(at);
    // The name of a function or an enumerator is no float.
    const isLabel =
      own.length === 0 &&
      declared.length > 0 &&
      declared.every((each) => each.kind === "enum" || (each.kind === "function" && !isCalled));
    if (isLabel || (declared.length + own.length === 0 && integerResult.test(text))) return "integer";
    return isCalled
      ? "unknown"
      : agreed((isQualified ? this.variables(text) : this.variablesAt(at)).map(({ type }) => this.ofType(type)));
  }

  private ofMember(at: number, ofObject: Kind): Kind {
    const name = this.code.text(at);
    if (swizzle.test(name) && (ofObject === "integer" || ofObject === "float")) return ofObject;
    if (this.program.named(name).length === 0 && integerResult.test(name)) return "integer";
    if (swizzle.test(name) || this.code.text(at + 1) === "(") return "unknown";
    return this.program.named(name).length > 0
      ? agreed(this.variables(name).map(({ type }) => this.ofType(type)))
      : "unknown";
  }
}
