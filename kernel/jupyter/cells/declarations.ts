// Turns each top-level declaration into a call on the cell's runtime, which is named by MARK.
import type * as Swc from "@swc/core";
import type { Edits, MappedText } from "./edits.js";
import { bindingsIn, namesIn, spanOf, type Analysis } from "./analysis.js";
import type { Range, SyntaxNode } from "./syntax.js";
import { MARK } from "./variables.js";

export interface Declared {
  name: string;
  /** `fixed` is a value that TypeScript will not let code assign to, though the runtime does: a function or class. */
  kind: "let" | "const" | "fixed" | "type";
  /** Whether it is a variable with a written type. */
  annotated?: boolean;
  /** Set when it names only a type or only a value, as a class or an import does not. */
  meaning?: "type" | "value";
}

interface UsingDeclaration extends SyntaxNode {
  type: "UsingDeclaration";
  decls: Swc.VariableDeclarator[];
}

type Item = Swc.ModuleItem | Swc.FunctionExpression | Swc.ClassExpression | UsingDeclaration;

const MEANINGS: Record<string, Declared["meaning"]> = {
  TsInterfaceDeclaration: "type",
  TsTypeAliasDeclaration: "type",
  VariableDeclaration: "value",
  FunctionDeclaration: "value",
};

const quote = JSON.stringify;

function unwrapExport(item: Swc.ModuleItem): Item {
  if (item.type === "ExportDeclaration") return item.declaration;
  return item.type === "ExportDefaultDeclaration" ? item.decl : item;
}

/** What a top-level statement declares, apart from `var`s. */
export function declaredBy(statement: Swc.ModuleItem): Declared[] {
  const item = unwrapExport(statement);
  const as = (kind: Declared["kind"], names: (string | undefined)[]): Declared[] =>
    names
      .filter((name) => name !== undefined)
      .map((name) => ({ name, kind: isAmbient(item) ? "type" : kind, meaning: MEANINGS[item.type] }));
  switch (item.type) {
    case "VariableDeclaration":
      return item.declarations.flatMap(({ id }) =>
        as(item.kind === "const" ? "const" : "let", namesIn(id)).map((declared) => ({
          ...declared,
          annotated: Boolean((id as Swc.BindingIdentifier).typeAnnotation),
        })),
      );
    case "UsingDeclaration":
      return as(
        "const",
        item.decls.flatMap(({ id }) => namesIn(id)),
      );
    case "FunctionDeclaration":
    case "FunctionExpression":
    case "ClassDeclaration":
    case "ClassExpression":
      return as("fixed", [item.identifier?.value]);
    case "TsEnumDeclaration":
    case "TsModuleDeclaration":
    case "TsInterfaceDeclaration":
    case "TsTypeAliasDeclaration":
      return item.id.type === "Identifier" && !("global" in item && item.global) ? as("fixed", [item.id.value]) : [];
    case "TsImportEqualsDeclaration":
      return as("const", [item.id.value]);
    case "ImportDeclaration":
      return item.specifiers.flatMap((specifier) =>
        as("isTypeOnly" in specifier && specifier.isTypeOnly ? "type" : "const", [specifier.local.value]),
      );
    default:
      return [];
  }
}

/** Whether a statement leaves nothing to run. */
function isAmbient(item: Item): boolean {
  if (item.type === "TsInterfaceDeclaration" || item.type === "TsTypeAliasDeclaration") return true;
  if (item.type === "FunctionDeclaration" || item.type === "FunctionExpression") return !item.body;
  if (item.type === "TsModuleDeclaration" && item.body?.type === "TsModuleBlock" && !item.declare) {
    return item.body.body.every((inner) => isAmbient(unwrapExport(inner)));
  }
  const flags = item as { declare?: boolean; typeOnly?: boolean; isTypeOnly?: boolean };
  return Boolean(flags.declare || flags.typeOnly || flags.isTypeOnly);
}

export class DeclarationRewriter {
  /** Spans of identifiers that have been dealt with here, and must not be renamed. */
  readonly settled = new Set<Range>();
  readonly #edits: Edits;
  readonly #functions: { name: string; span: Range }[] = [];
  readonly #imports: { code: string; span: Range }[] = [];
  readonly #vars = new Set<string>();
  /** Names that an enum or a namespace later in this cell would merge with. */
  readonly #mergeable = new Set<string>();

  constructor(edits: Edits) {
    this.#edits = edits;
  }

  rewrite(statement: Swc.ModuleItem, found: Analysis): void {
    const item = unwrapExport(statement);
    const whole = withDecorators(statement.span, item);
    if (isAmbient(item) || /^(ExportNamedDeclaration|ExportAllDeclaration|TsExportAssignment)$/.test(item.type)) {
      if ("source" in item && item.source && !isAmbient(item)) this.#import(item.source, whole, {});
      return this.#drop(whole, found);
    }
    const keywords = /^export\b(\s*default\b)?/.exec(
      this.#edits.source.slice(statement.span.start, statement.span.end),
    );
    if (keywords) {
      const { start } = statement.span;
      this.#edits.replace({ start, end: start + keywords[0].length }, "");
      const isAnonymous = item !== statement && declaredBy(statement).length === 0 && keywords[1];
      if (isAnonymous) this.#edits.wrap(whole, "void (", ");");
      if (item.type === "ExportDefaultExpression") this.#edits.wrap(spanOf(item.expression), "void (", ")");
    }
    for (const hoisted of found.hoistedVars) this.#rewriteVar(hoisted);

    const name = declaredBy(statement)[0]?.name;
    switch (item.type) {
      case "VariableDeclaration":
        if (item.kind !== "var") this.#rewriteLexical(item);
        return;
      case "UsingDeclaration":
        return item.decls.forEach((declarator) => this.#rewriteUsing(declarator));
      case "FunctionDeclaration":
      case "FunctionExpression":
        return item.identifier && this.#hoistFunction(item.identifier, whole, found);
      case "ClassDeclaration":
      case "ClassExpression":
        return item.identifier && this.#publish(name, whole, found, "{", name, "}");
      case "TsEnumDeclaration": {
        const merged = this.#mergeable.has(name) ? `${MARK}.merge(${quote(name)}, ${name})` : name;
        return this.#publish(name, whole, found, "{", merged, "}");
      }
      case "TsModuleDeclaration": {
        // A namespace becomes a `var`, which only a function confines.
        const earlier = this.#mergeable.has(name) ? `${MARK}.get(${quote(name)})` : "void 0";
        return this.#publish(name, whole, found, `;(() => { var ${name} = ${earlier};`, name, "})();");
      }
      case "TsImportEqualsDeclaration":
        return this.#rewriteAlias(item);
      case "ImportDeclaration":
        this.#import(item.source, whole, importedNames(item), (item as { with?: object }).with);
        return this.#drop(whole, found);
    }
  }

  /** Writes what runs before the cell's first statement. Call it once every other edit has been made. */
  writePrologue(output: MappedText): void {
    for (const name of this.#vars) output.write(`${MARK}.hoist(${quote(name)});`);
    for (const { name, span } of this.#functions) {
      output.write(`${MARK}.declareLet({[${quote(name)}]:`);
      this.#edits.move(output, span);
      output.write("});");
    }
    for (const { code, span } of this.#imports) output.write(code, span.start);
  }

  #drop(span: Range, found: Analysis): void {
    this.#edits.remove(span);
    for (const reference of found.references) this.settled.add(reference.span);
  }

  #import(source: Swc.StringLiteral, span: Range, names: Record<string, string | null>, attributes?: object): void {
    const options = attributes ? `, {with: ${this.#text(spanOf(attributes))}}` : "";
    const specifier = quote(source.value);
    const code = `${MARK}.bind(await ${MARK}.import(${specifier}${options}), ${specifier}, ${quote(names)});`;
    this.#imports.push({ code, span });
  }

  #rewriteAlias({ id, moduleRef, span }: Swc.TsImportEqualsDeclaration): void {
    this.settled.add(id.span);
    this.#edits.replace({ start: span.start, end: spanOf(moduleRef).start }, "");
    this.#edits.wrap(spanOf(moduleRef), `${MARK}.declareConst({[${quote(id.value)}]:`, "});");
  }

  #hoistFunction(identifier: Swc.Identifier, span: Range, found: Analysis): void {
    const name = identifier.value;
    this.settled.add(identifier.span);
    // The name is removed so that a recursive call reaches the latest definition. The property key restores the
    // function's `name`.
    const isRecursive = found.references.some((other) => other.name === name && other.span !== identifier.span);
    if (isRecursive) this.#edits.replace(identifier.span, "");
    this.#functions.push({ name, span });
    this.#mergeable.add(name);
  }

  /** Leaves a declaration as it is, in a scope of its own, and copies the result out. */
  #publish(name: string, span: Range, found: Analysis, opener: string, value: string, closer: string): void {
    for (const reference of found.references) if (reference.name === name) this.settled.add(reference.span);
    this.#edits.wrap(span, opener, `;${MARK}.declareLet({[${quote(name)}]: ${value}});${closer}`);
    this.#mergeable.add(name);
  }

  #rewriteLexical(declaration: Swc.VariableDeclaration): void {
    const kind = declaration.kind === "const" ? "Const" : "Let";
    this.#dropKeyword(declaration, true);
    for (const declarator of declaration.declarations) {
      const { id, init, span } = declarator;
      if (id.type === "Identifier") {
        this.settled.add(id.span);
        this.#edits.wrap(span, `${MARK}.declare${kind}({[${quote(id.value)}]:`, "})");
        this.#edits.replace({ start: span.start, end: init ? spanOf(init).start : span.end }, init ? "" : "void 0");
        continue;
      }
      this.#edits.wrap(span, "void (", ")");
      this.#dropAnnotation(declarator);
      for (const binding of bindingsIn(id)) {
        this.settled.add(binding.span);
        const key = binding.shorthand ? `${binding.name}: ` : "";
        this.#edits.replace(binding.span, `${key}${MARK}.new${kind}.${binding.name}`);
      }
    }
  }

  /** The resource is disposed when the cell ends, as at the end of a module. */
  #rewriteUsing({ id, init, span }: Swc.VariableDeclarator): void {
    this.settled.add(spanOf(id));
    this.#edits.replace({ start: span.start, end: spanOf(init!).start }, `${MARK}resource${span.start} = `);
    this.#edits.wrap(spanOf(init!), `${MARK}.declareConst({[${quote(namesIn(id)[0])}]:`, "})");
  }

  #rewriteVar({ declaration, place }: Analysis["hoistedVars"][number]): void {
    this.#dropKeyword(declaration, place === "statement");
    for (const declarator of declaration.declarations) {
      for (const name of namesIn(declarator.id)) this.#vars.add(name);
      if (place !== "iterated") this.#edits.wrap(declarator.span, "void (", ")");
      this.#dropAnnotation(declarator);
    }
  }

  #dropKeyword({ span, declarations }: Swc.VariableDeclaration, isStatement: boolean): void {
    this.#edits.replace({ start: span.start, end: declarations[0].span.start }, " ");
    // Needs a semicolon: the next line could continue the rewritten expression, though it could not continue the
    // declaration.
    if (isStatement && this.#edits.source[span.end - 1] !== ";") this.#edits.wrap(span, "", ";");
  }

  #dropAnnotation({ id }: Swc.VariableDeclarator): void {
    const annotation = (id as Swc.BindingIdentifier).typeAnnotation;
    if (annotation)
      this.#edits.replace({ start: Math.min(spanOf(id).end, annotation.span.start), end: annotation.span.end }, "");
  }

  #text({ start, end }: Range): string {
    return this.#edits.source.slice(start, end);
  }
}

/** From each local name to the export that it stands for, or to null for the whole module. */
function importedNames({ specifiers }: Swc.ImportDeclaration): Record<string, string | null> {
  const entries = specifiers.flatMap((specifier): [string, string | null][] => {
    const local = specifier.local.value;
    if (specifier.type === "ImportNamespaceSpecifier") return [[local, null]];
    if (specifier.type === "ImportDefaultSpecifier") return [[local, "default"]];
    return specifier.isTypeOnly ? [] : [[local, specifier.imported?.value ?? local]];
  });
  return Object.fromEntries(entries);
}

/** A class's span leaves out its decorators. */
function withDecorators(span: Range, item: Item): Range {
  const first = "decorators" in item ? item.decorators?.[0] : undefined;
  return first ? { start: Math.min(first.span.start, span.start), end: span.end } : span;
}
