// What there is to say about a name: its description, the ways to call it, their options, and its members.
import * as ast from "typescript/ast";
import { type Checker, type Signature, type Symbol, SymbolFlags, type Type, TypeFormatFlags } from "typescript/async";
import type { Semantics } from "../language-server.js";
import { alternativesOf, isBuiltIn, isHidden, publicProperties } from "../symbols.js";
import { tidy } from "../tidy.js";
import { Defaults } from "./defaults.js";

/** An argument, or a field of one. */
export interface Field {
  name: string;
  type: string;
  isOptional: boolean;
  default?: string;
  description: string;
}

export interface Form {
  isConstructor: boolean;
  parameters: (Field & { fields: Field[] })[];
  returns: string;
}

export interface Entry {
  description: string;
  isClass: boolean;
  forms: Form[];
  /** Those of a namespace, or of a class's instances. */
  members: string[];
}

const MAX_CHOICES = 24;
const MAX_SPELLED = 44;
const MAX_FIELDS = 50;
const FORMAT = TypeFormatFlags.NoTruncation | TypeFormatFlags.UseAliasDefinedOutsideCurrentScope;

export class Entries {
  readonly #checker: Checker;
  readonly #defaults: Defaults;

  constructor({ api, checker }: Semantics) {
    this.#checker = checker;
    this.#defaults = new Defaults(api);
  }

  async of(symbol: Symbol | undefined, given: Type): Promise<Entry> {
    const type = await given.getNonNullableType();
    const constructors = await type.getConstructSignatures();
    const signatures = constructors.length > 0 ? constructors : await type.getCallSignatures();
    const forms = (await Promise.all(signatures.map((signature) => this.#form(signature)))).filter((form) => !!form);
    const typeSymbol = await type.getSymbol();
    const target = symbol && symbol.flags & SymbolFlags.Alias ? await this.#checker.getAliasedSymbol(symbol) : symbol;
    // In `{ load }`, the comment is on the function and not on the property.
    const description =
      (await this.#commentOn(target)) || (signatures.length > 0 ? await this.#commentOn(typeSymbol) : "");
    const isPackaged = !!target && target.flags & SymbolFlags.Variable && target.declarations[0].path.endsWith(".d.ts");
    const isNamespace = isPackaged && !((typeSymbol?.flags ?? 0) & SymbolFlags.Class);
    const holders = constructors.length > 0 ? [type, await constructors[0].getReturnType()] : isNamespace ? [type] : [];
    const members = (await Promise.all(holders.map(publicProperties))).flat().map(({ name }) => name);
    return {
      description,
      isClass: constructors.length > 0,
      forms,
      members: members.sort((a, b) => a.localeCompare(b)),
    };
  }

  /** The comment on the class or interface of a value, unless that is one of JavaScript's own. */
  async aboutInstance(type: Type): Promise<string> {
    const symbol = await (await type.getNonNullableType()).getSymbol();
    const isNamed = symbol && symbol.flags & (SymbolFlags.Class | SymbolFlags.Interface) && !isBuiltIn(symbol);
    return isNamed ? this.#commentOn(symbol) : "";
  }

  async #commentOn(symbol: Symbol | undefined): Promise<string> {
    if (!symbol) return "";
    const [comment, tags] = await Promise.all([
      symbol.getDocumentationComment(this.#checker),
      symbol.getJsDocTags(this.#checker),
    ]);
    const notes = tags.filter(({ name }) => /^(deprecated|returns?|throws|default(Value)?|example)$/.test(name));
    return [comment, ...notes.map(({ name, text }) => `*${name}* ${text ?? ""}`)].join("\n\n").trim();
  }

  /** Undefined for a constructor that is not for cells to call. */
  async #form(signature: Signature): Promise<Form | undefined> {
    const declaration = await signature.declaration?.resolve();
    if (signature.isConstruct && (signature.isAbstract || !declaration || isHidden(declaration))) return undefined;
    const defaults = declaration ? await this.#defaults.of(declaration) : [];
    const symbols = await signature.getParameters();
    const parameters = await Promise.all(
      symbols.map(async (symbol, at) => {
        const node = await symbol.valueDeclaration?.resolve();
        const declared = node && ast.isParameterDeclaration(node) ? node : undefined;
        const isRest = signature.hasRestParameter && at === symbols.length - 1;
        const isOptional = !!declared && !isRest && (await this.#checker.isOptionalParameter(declared));
        const type = await this.#checker.getTypeOfSymbol(symbol);
        const field = await this.#field(symbol, type, isOptional, defaults[at]?.value);
        const name = declared && !ast.isIdentifier(declared.name) ? "options" : symbol.name;
        return {
          ...field,
          name: isRest ? `...${name}` : name,
          fields: await this.#fieldsOf(type, defaults[at]?.fields),
        };
      }),
    );
    return {
      isConstructor: signature.isConstruct,
      parameters,
      returns: await this.#text(await signature.getReturnType()),
    };
  }

  /** The fields of an argument that is written as an object literal. */
  async #fieldsOf(type: Type, defaults?: Map<string, string>): Promise<Field[]> {
    const shapes: Symbol[][] = [];
    for (const each of await alternativesOf(type)) {
      if (!each.isObjectType() && !each.isIntersectionType()) continue;
      const isInstance = ((await each.getSymbol())?.flags ?? 0) & (SymbolFlags.Class | SymbolFlags.Variable);
      if (isInstance || (await each.getProperties()).some(({ name }) => name.startsWith("__@"))) continue;
      const properties = await publicProperties(each);
      // One with only methods, such as another library's table, is passed and not written.
      if (properties.some(({ flags }) => !(flags & SymbolFlags.Method))) shapes.push(properties.slice(0, MAX_FIELDS));
    }
    const fields = await Promise.all(
      shapes.flat().map(async (symbol) => {
        const isNeeded = (shape: Symbol[]): boolean =>
          shape.some(({ name, flags }) => name === symbol.name && !(flags & SymbolFlags.Optional));
        const type = await this.#checker.getTypeOfSymbol(symbol);
        return this.#field(symbol, type, !shapes.every(isNeeded), defaults?.get(symbol.name));
      }),
    );
    // One shape forbids a field of another by making it undefined.
    return fields.filter(({ type }) => type !== "undefined" && type !== "never");
  }

  async #field(symbol: Symbol, type: Type, isOptional: boolean, value: string | undefined): Promise<Field> {
    const [text, description] = await Promise.all([this.#text(type), this.#commentOn(symbol)]);
    const shown = isOptional ? text.replace(/ \| undefined$/, "").replace(/^\((\(.* => .*)\)$/, "$1") : text;
    return { name: symbol.name, type: shown, isOptional, default: isOptional ? value : undefined, description };
  }

  /** A choice of strings, or a short union, is spelled out, since its name would not say what to write. */
  async #text(type: Type): Promise<string> {
    const named = tidy(await this.#checker.typeToString(type, undefined, FORMAT));
    if (!type.isUnionType()) return named;
    const parts = await Promise.all(
      (await type.getTypes()).map((each) => this.#checker.typeToString(each, undefined, FORMAT)),
    );
    const words = parts.filter((word) => !/^(null|undefined)$/.test(word));
    const spelled = tidy(words.join(" | ").replace("false | true", "boolean"));
    const isChoice = words.length <= MAX_CHOICES && words.every((word) => word.startsWith('"'));
    if (words.length === 0 || spelled.includes("=>") || !(isChoice || spelled.length <= MAX_SPELLED)) return named;
    return [spelled, ...["null", "undefined"].filter((word) => parts.includes(word))].join(" | ");
  }
}
