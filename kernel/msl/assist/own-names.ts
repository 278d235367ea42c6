// The names that a draft declares, and which of them can be seen from where.
import type { Span } from "../syntax/code.js";
import { type Declaration, recordName, withoutSemicolon } from "../syntax/declarations.js";
import { type Statement, declaredBy, parseBlock } from "../syntax/statements.js";
import { type Declarator, type Variables, parseParameter, parseVariables } from "../syntax/variables.js";
import type { Draft } from "./draft.js";
import type { Entry } from "./entry.js";

export interface OwnEntry extends Entry {
  /** A variable's type, a function's result, or what an alias stands for. */
  readonly typed?: { readonly type: Span; readonly declarator: Declarator };
}

const covers = ({ start, end }: Span, at: number): boolean => start <= at && at < end;

export class OwnNames {
  constructor(private readonly draft: Draft) {}

  /** Those of a namespace, a struct or an enum, by its own name. "" is the top level. */
  within(scope: string): OwnEntry[] {
    const { program } = this.draft;
    const { code, declarations } = program;
    const namespaces = declarations.flatMap(({ scope: path, isMember }) => {
      const inner = path[path.indexOf(scope) + 1];
      return inner && !isMember && (scope === "" || path.includes(scope)) ? [inner] : [];
    });
    return [
      ...declarations.filter((each) => (each.scope.at(-1) ?? "") === scope).flatMap((each) => this.declaredBy(each)),
      ...declarations
        .filter((each) => each.kind === "enum" && recordName(code, each) === scope)
        .flatMap((each) => this.enumerators(each)),
      ...[...new Set(namespaces)].map((name): OwnEntry => ({
        name,
        kind: "module",
        signature: `namespace ${name}`,
        summary: "",
      })),
    ];
  }

  /** A struct's fields and methods, and those that it inherits. */
  membersOf(name: string): OwnEntry[] {
    const { code } = this.draft.program;
    const lineage = new Set([name]);
    for (const each of lineage) {
      const record = this.recordNamed(each);
      const bases = record && { start: code.find(record, ":") + 1, end: record.body };
      for (const at of bases ? code.outermost(bases) : []) if (code.isIdentifier(at)) lineage.add(code.text(at));
    }
    return [...lineage]
      .flatMap((each) => this.within(each))
      .filter(({ kind }) => kind === "property" || kind === "method");
  }

  templateParametersOf(name: string): string[] {
    const open = this.recordNamed(name)?.template ?? -1;
    return open < 0 ? [] : this.parameters(open).map((each) => each.name);
  }

  private recordNamed(name: string): Declaration | undefined {
    return this.draft.program.named(name).find(({ kind }) => kind === "record");
  }

  /** In the gap after a token, the innermost first. */
  visibleAfter(at: number): OwnEntry[] {
    const { code, declarations } = this.draft.program;
    const around = declarations.filter((each) => covers(each, at)).reverse();
    const inner = around.flatMap((each) => [
      ...(each.kind !== "function"
        ? []
        : [
            ...(each.body < 0 ? [] : this.locals(parseBlock(code, each.body), at)),
            ...this.parameters(each.parameters),
          ]),
      ...(each.template < 0 ? [] : this.parameters(each.template)),
    ]);
    const qualifiers = around.flatMap(({ kind, name }) =>
      kind === "function" && code.text(name - 1) === "::" ? [code.text(name - 2)] : [],
    );
    const used = declarations
      .filter(({ head }) => code.text(head + 1) === "namespace")
      .map(({ head }) => code.text(head + 2));
    const scopes = [...qualifiers, ...(around[0]?.scope ?? []).toReversed(), "", ...used];
    return [...inner, ...scopes.flatMap((scope) => this.within(scope)), ...this.macros()];
  }

  private macros(): OwnEntry[] {
    return Array.from(
      this.draft.text.matchAll(/^[ \t]*(#[ \t]*define[ \t]+(\w+).*)/gm),
      ({ 1: line, 2: name, index }) => ({
        name,
        kind: "constant",
        signature: line.replace(/\/\/.*/, "").trim(),
        summary: this.draft.commentAt(index),
      }),
    );
  }

  private locals(statement: Statement, at: number): OwnEntry[] {
    const { code } = this.draft.program;
    if (!covers(statement, at)) return [];
    const earlier =
      statement.kind === "block"
        ? statement.children.filter(({ kind, end }) => kind === "simple" && end <= at + 1)
        : [];
    const lambda =
      statement.kind === "simple"
        ? code.where(statement, (text, open) => text === "{" && covers({ start: open, end: code.partner(open) }, at))[0]
        : undefined;
    const lambdaParameters =
      lambda === undefined
        ? undefined
        : code
            .where({ start: statement.start, end: lambda }, (text, open) => text === "(" && code.text(open - 1) === "]")
            .at(-1);
    return [
      ...(lambdaParameters === undefined
        ? []
        : [...this.locals(parseBlock(code, lambda!), at), ...this.parameters(lambdaParameters)]),
      ...statement.children.flatMap((child) => this.locals(child, at)),
      ...[statement, ...earlier.reverse()]
        .flatMap((each) => this.variables(declaredBy(code, each), "variable"))
        .filter(({ typed }) => typed!.declarator.name <= at),
    ];
  }

  private parameters(open: number): OwnEntry[] {
    const { code } = this.draft.program;
    return code.split(code.inside(open)).flatMap((span): OwnEntry[] => {
      if (!/^(typename|class)$/.test(code.text(span.start)))
        return this.variables(parseVariables(code, span), "variable");
      return [this.entry(code.text(span.start + 1), "class", span)];
    });
  }

  private variables(variables: Variables | undefined, kind: Entry["kind"]): OwnEntry[] {
    if (!variables) return [];
    const { draft } = this;
    const { specifiers, type, declarators } = variables;
    const words = draft.program.code.words(specifiers);
    return declarators.map((declarator) => {
      const showsValue = words.includes("constant") || words.includes("constexpr");
      const rest = draft.spelling(declarator.start, showsValue ? declarator.end : declarator.initializer);
      const { name, summary } = this.entry(draft.program.code.text(declarator.name), kind, specifiers);
      const signature = `${draft.spelling(specifiers.start, specifiers.end)}${/^[*&] /.test(rest) ? "" : " "}${rest}`;
      return {
        name,
        kind: words.includes("typedef") ? "class" : kind,
        signature,
        summary,
        typed: { type, declarator },
      };
    });
  }

  private enumerators({ body }: Declaration): OwnEntry[] {
    const { code } = this.draft.program;
    return code
      .split(code.inside(body))
      .filter(({ start }) => code.isIdentifier(start))
      .map((span) => this.entry(code.text(span.start), "constant", span));
  }

  private declaredBy(declaration: Declaration): OwnEntry[] {
    const { program } = this.draft;
    const { code } = program;
    const { kind, start, head, name, parameters, isMember } = declaration;
    if (program.isInstantiation(declaration) || code.text(name) === "operator") return [];
    if (kind === "function") {
      const entry = this.entry(code.text(name), isMember ? "method" : "function", {
        start,
        end: code.after(parameters),
      });
      const typed = parseParameter(code, { start: head, end: name });
      return code.text(name - 1) === "::" || (isMember && entry.name === declaration.scope.at(-1))
        ? []
        : [{ ...entry, typed }];
    }
    const span = withoutSemicolon(code, declaration);
    if (code.text(head) === "using") {
      const typed = parseParameter(code, { start: head + 3, end: span.end });
      return code.text(head + 2) === "=" ? [{ ...this.entry(code.text(head + 1), "class", span), typed }] : [];
    }
    if (kind === "other") return this.variables(parseVariables(code, span), isMember ? "property" : "constant");
    const fields = program
      .membersOf(declaration)
      .filter((each) => each.kind === "other")
      .map((each) => this.draft.spelling(each.start, each.end));
    const entry = this.entry(recordName(code, declaration), "class", {
      start,
      end: kind === "enum" ? span.end : declaration.body,
    });
    const isOpen = kind === "enum" && !/^(class|struct)$/.test(code.text(head + 1));
    return [
      kind === "enum"
        ? entry
        : { ...entry, signature: `${entry.signature} {\n${fields.map((field) => `  ${field}\n`).join("")}}` },
      ...(isOpen ? this.enumerators(declaration) : []),
    ].filter((each) => /^\w/.test(each.name));
  }

  private entry(name: string, kind: Entry["kind"], { start, end }: Span): OwnEntry {
    const { draft } = this;
    return {
      name,
      kind,
      signature: draft.spelling(start, end),
      summary: draft.commentAt(draft.program.code.tokens[start].offset),
    };
  }
}
