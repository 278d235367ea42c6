import { isTrait } from "../standard-library.js";
import type { Token } from "../token.js";
import { Code, type Span } from "./code.js";
import { type Declaration, readDeclarations, recordName, withoutSemicolon } from "./declarations.js";
import { rejectLongChains, rejectLongFunctions } from "./limits.js";
import { type Statement, parseBlock } from "./statements.js";
import { parseVariables } from "./variables.js";

/** A preprocessed source, as declarations that can be found by name. */
export class Program {
  readonly code: Code;
  readonly declarations: readonly Declaration[];
  private readonly byName = new Map<string, Declaration[]>();
  private readonly bodies = new Map<Declaration, Statement>();
  private readonly mentions = new Map<Declaration, ReadonlySet<string>>();

  constructor(tokens: readonly Token[]) {
    this.code = new Code(tokens);
    rejectLongChains(this.code);
    this.declarations = readDeclarations(this.code);
    rejectLongFunctions(this.code, this.declarations);
    for (const declaration of this.declarations) {
      for (const name of this.namesOf(declaration)) {
        const known = this.byName.get(name);
        if (known) known.push(declaration);
        else this.byName.set(name, [declaration]);
      }
    }
  }

  named(name: string): readonly Declaration[] {
    return this.byName.get(name) ?? [];
  }

  namesOf(declaration: Declaration): string[] {
    const { code } = this;
    const { kind, name, head, body } = declaration;
    if (this.isInstantiation(declaration)) return [];
    // Our library may use a specialization of its templates, though the source never names it.
    if (kind === "record" && code.text(name + 1) === "<" && isTrait(code.text(name))) return [];
    if (kind === "function") return [code.text(name)];
    if (kind === "other" && code.text(head) === "using")
      return code.text(head + 2) === "=" ? [code.text(head + 1)] : [];
    if (kind === "other") {
      const declarators = parseVariables(code, withoutSemicolon(code, declaration))?.declarators ?? [];
      return declarators.map((declarator) => code.text(declarator.name));
    }
    const trailing = code
      .outermost({ start: code.after(body), end: declaration.end })
      .filter((at) => code.isIdentifier(at));
    const enumerators = kind === "enum" ? code.split(code.inside(body)).map(({ start }) => start) : [];
    return [...new Set([recordName(code, declaration), ...[...trailing, ...enumerators].map((at) => code.text(at))])];
  }

  /** `template` with no parameter list. */
  isInstantiation({ head }: Declaration): boolean {
    return this.code.text(head) === "template";
  }

  membersOf(record: Declaration): Declaration[] {
    const depth = record.scope.length + 1;
    return this.declarations.filter(
      ({ start, scope }) => start > record.body && start < record.end && scope.length === depth,
    );
  }

  bodyOf(declaration: Declaration): Statement {
    if (!this.bodies.has(declaration)) this.bodies.set(declaration, parseBlock(this.code, declaration.body));
    return this.bodies.get(declaration)!;
  }

  identifiersIn(span: Span): Set<string> {
    return new Set(this.code.where(span, (_, at) => this.code.isIdentifier(at)).map((at) => this.code.text(at)));
  }

  mentionedBy(declaration: Declaration): ReadonlySet<string> {
    if (!this.mentions.has(declaration)) this.mentions.set(declaration, this.identifiersIn(declaration));
    return this.mentions.get(declaration)!;
  }

  /** Every name that the roots might use, through any chain of declarations. Overloads are not told apart. */
  namesReachedFrom(roots: readonly Span[]): Set<string> {
    const reached = new Set(["operator", ...roots.flatMap((root) => [...this.identifiersIn(root)])]);
    for (const name of reached) {
      for (const declaration of this.named(name)) {
        // A member is reached with its record.
        if (!declaration.isMember) for (const mentioned of this.mentionedBy(declaration)) reached.add(mentioned);
      }
    }
    return reached;
  }
}
