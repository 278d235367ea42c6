// A guess at the type of what stands before a dot, good enough to list its members.
import { builtInDataType } from "../reflect/types.js";
import type { Code, Span } from "../syntax/code.js";
import { libraryFunctions } from "./functions.js";
import { libraryMembers } from "./members.js";
import type { OwnEntry, OwnNames } from "./own-names.js";

interface Type {
  readonly name: string;
  /** The last word of each. */
  readonly templateArguments: readonly string[];
  /** How many pointers and arrays lie between the value and `name`. */
  readonly depth: number;
}

const plain = (name: string): Type => ({ name, templateArguments: [], depth: 0 });
// Aliases and `auto` may go round in a draft.
const mostSteps = 1000;

export class ExpressionTypes {
  private steps = 0;

  constructor(
    private readonly code: Code,
    private readonly own: OwnNames,
    private readonly visible: readonly OwnEntry[],
  ) {}

  /** Of the expression that ends at a token. */
  membersOf(last: number, typed: string): OwnEntry[] {
    return this.membersIn(this.endingAt(last), last, typed);
  }

  private membersIn(type: Type | undefined, last: number, typed: string): OwnEntry[] {
    if (!type || type.depth > Number(this.code.text(last + 1) === "->")) return [];
    const own = this.own.membersOf(type.name);
    return own.length > 0 ? own : libraryMembers(type.name, type.templateArguments, typed);
  }

  private endingAt(last: number): Type | undefined {
    const { code } = this;
    const [text, open] = [code.text(last), code.partner(last)];
    if (++this.steps > mostSteps) return undefined;
    if (text === "]") return this.elementOf(this.endingAt(open - 1));
    if (text === ")" || text === "}")
      return code.isIdentifier(open - 1) || code.partner(open - 1) >= 0
        ? this.called(open)
        : this.widest(code.inside(open));
    if (!code.isIdentifier(last)) return undefined;
    if (text === "os_log_default") return plain("os_log");
    const owner = code.isMemberName(last) ? this.endingAt(last - 2) : undefined;
    const candidates = code.isMemberName(last)
      ? this.membersIn(owner, last - 2, text)
      : code.text(last - 1) === "::"
        ? this.own.within(code.text(last - 2))
        : this.visible;
    const entry = candidates.find(({ name }) => name === text);
    // A signature of the library's starts with its type.
    if (!entry?.typed) return entry && plain(entry.kind === "class" ? text : entry.signature.split(" ")[0]);
    const type = this.declared(entry.typed);
    const given = type && owner?.templateArguments[this.own.templateParametersOf(owner.name).indexOf(type.name)];
    return given ? { ...type, name: given } : type;
  }

  private called(open: number): Type | undefined {
    const { code } = this;
    const hasTemplate = code.text(open - 1) === ">";
    const callee = hasTemplate ? code.partner(open - 1) - 1 : open - 1;
    const name = code.text(callee);
    if (/^(as_type|static_cast)$/.test(name) && hasTemplate) return this.named(code.inside(callee + 1));
    const own = this.endingAt(callee);
    if (own) return own;
    const result = libraryFunctions.find((entry) => entry.name === name)?.signature.split(" ")[0];
    if (result === undefined) return this.named({ start: callee, end: open });
    return /^(T|floatN)$/.test(result) ? this.widest(code.inside(open)) : plain(result);
  }

  /** Of operands or arguments, the first that is not a scalar. */
  private widest(span: Span): Type | undefined {
    const { code } = this;
    const starts = code.outermost(span);
    for (const [i, at] of starts.entries()) {
      const continues = i + 1 < starts.length && /^([[(.{]|->|::)$/.test(code.text(starts[i + 1]));
      const type = continues ? undefined : this.endingAt(code.after(at) - 1);
      if (!type || (type.depth === 0 && builtInDataType(type.name)?.kind === "scalar")) continue;
      const element = code.text(span.start) === "*" && type.depth > 0 ? this.elementOf(type) : type;
      // A matrix times a vector is a vector.
      return builtInDataType(type.name)?.kind === "matrix"
        ? (this.widest({ ...span, start: code.after(at) }) ?? type)
        : element;
    }
    return undefined;
  }

  private elementOf(type: Type | undefined): Type | undefined {
    if (!type || type.depth > 0) return type && { ...type, depth: type.depth - 1 };
    if (type.name === "array") return this.unaliased(plain(type.templateArguments[0]));
    const data = builtInDataType(type.name);
    return data && "element" in data ? plain(data.element.name) : undefined;
  }

  private declared({ type, declarator }: NonNullable<OwnEntry["typed"]>): Type | undefined {
    const { pointers, extents, initializer, end } = declarator;
    if (this.code.text(type.start) === "auto") return this.widest({ start: initializer, end });
    const base = this.named(type);
    return base && { ...base, depth: base.depth + pointers + extents.length };
  }

  private named(type: Span): Type | undefined {
    const { code } = this;
    const at = code.outermost(type).findLast((each) => code.isIdentifier(each)) ?? -1;
    const given = code.opensTemplate(at + 1) ? code.split(code.inside(at + 1)) : [];
    return this.unaliased({ ...plain(code.text(at)), templateArguments: given.map(({ end }) => code.text(end - 1)) });
  }

  private unaliased(type: Type): Type | undefined {
    const alias = this.visible.find(({ name, kind }) => name === type.name && kind === "class")?.typed;
    if (!alias) return type.name ? type : undefined;
    return ++this.steps > mostSteps ? undefined : this.declared(alias);
  }
}
