import { readFileSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { NotConstant, evaluateInteger } from "../integer-expression.js";
import { fail } from "../shader-error.js";
import type { SourceFile, Token } from "../token.js";
import { lex, lexText } from "./lexer.js";
import { Macros, spell } from "./macros.js";
import { predefinedMacros } from "./predefined.js";

export interface PreprocessOptions {
  readonly defines?: Readonly<Record<string, string | number | boolean>>;
  readonly includePaths?: readonly string[];
}

/** An `#include` of one of the user's files. */
export interface Inclusion {
  /** The file that has the directive, and the directive's place in it. */
  readonly from: SourceFile;
  readonly start: number;
  readonly end: number;
  /** Absent if it had been read, and is read only once. Each inclusion of a file has an object of its own. */
  readonly file: SourceFile | undefined;
}

interface Conditional {
  readonly opening: Token;
  active: boolean;
  /** No later branch may be taken. */
  settled: boolean;
  sawElse: boolean;
}

const maxIncludeDepth = 100;
const maxSourceLength = 16 << 20;
const standardHeader = /^(metal_\w+|simd\/\w+\.h|TargetConditionals\.h)$/;
const unsupportedHeader = /^(metal_tensor|metal_cooperative_tensor|MetalPerformancePrimitives\/.*)$/;
const foreignHeader = /^((math|std[a-z]+|string|float|limits|assert|cuda\w*)\.h|[a-z_]+)$/;
const featureTest = /^__has_(include|feature|extension|builtin|attribute|cpp_attribute)$/;

let predefinedLines: Token[][] | undefined;

function definitionLine(name: string, value: string | number | boolean): Token[] {
  return lexText(`${name} ${typeof value === "boolean" ? Number(value) : value}`, "defines");
}

class Preprocessor {
  private readonly macros = new Macros();
  private readonly output: Token[] = [];
  private readonly readOnce = new Set<string>();
  // Expansion waits for the next change of macros, so that a macro call may span an #if.
  private unexpanded: Token[] = [];
  private sourceLength = 0;

  constructor(
    private readonly options: PreprocessOptions,
    private readonly inclusions: Inclusion[],
    private readonly headers: Set<string>,
  ) {
    predefinedLines ??= Object.entries(predefinedMacros).map(([name, value]) => definitionLine(name, value));
    for (const [name, ...rest] of predefinedLines) this.macros.define(name, rest);
    for (const [name, value] of Object.entries(options.defines ?? {})) {
      if (!/^[A-Za-z_]\w*$/.test(name)) throw new TypeError(`defines: ${JSON.stringify(name)} is not a macro name.`);
      if (!["string", "number", "boolean"].includes(typeof value)) {
        throw new TypeError(`defines: ${name} must be a string, a number or a boolean.`);
      }
      const [first, ...rest] = definitionLine(name, value);
      this.macros.define(first, rest);
    }
  }

  run(file: SourceFile): Token[] {
    this.read(file, 0);
    this.flush();
    return attachPragmas(this.output);
  }

  private flush(): void {
    for (const token of this.macros.expand(this.unexpanded)) this.output.push(token);
    this.unexpanded = [];
  }

  private read(file: SourceFile, depth: number): void {
    if ((this.sourceLength += file.text.length + 100) > maxSourceLength) {
      fail({ file, offset: 0 }, `the source with its includes is longer than ${maxSourceLength >> 20} MiB`);
    }
    const tokens = lex(file);
    const conditionals: Conditional[] = [];
    for (let at = 0; at < tokens.length;) {
      const active = conditionals.at(-1)?.active ?? true;
      const first = tokens[at++];
      if (first.text !== "#" || !first.startsLine) {
        if (active) this.unexpanded.push(first);
        continue;
      }
      const start = at;
      while (at < tokens.length && !tokens[at].startsLine) at++;
      const [name, ...rest] = tokens.slice(start, at);
      if (name && !this.conditional(name, rest, conditionals) && active) this.directive(first, name, rest, depth);
    }
    if (conditionals.length > 0) fail(conditionals.at(-1)!.opening, "this #if has no #endif");
  }

  private conditional(name: Token, rest: Token[], stack: Conditional[]): boolean {
    if (!/^((el)?if(n?def)?|else|endif)$/.test(name.text)) return false;
    if (name.text.startsWith("if")) {
      stack.push({ opening: name, active: false, settled: stack.at(-1)?.active === false, sawElse: false });
    }
    const top = stack.at(-1) ?? fail(name, `#${name.text} without #if`);
    if (name.text === "endif") return stack.pop() !== undefined;
    if (top.sawElse) fail(name, `#${name.text} after #else`);
    top.sawElse = name.text === "else";
    top.active = !top.settled && this.holds(name, rest);
    top.settled ||= top.active;
    return true;
  }

  private holds(name: Token, rest: Token[]): boolean {
    if (name.text === "else") return true;
    if (name.text.endsWith("def")) return this.isDefined(macroName(name, rest).text) !== name.text.endsWith("ndef");
    const tokens = this.macros.expand(this.resolveQueries(rest));
    try {
      const words = tokens.map((token) => token.text);
      return evaluateInteger(words, () => 0n) !== 0n;
    } catch (error) {
      if (error instanceof NotConstant) fail(tokens[error.at] ?? name, `${error.message} in #${name.text}`);
      throw error;
    }
  }

  private isDefined(name: string): boolean {
    return this.macros.has(name) || featureTest.test(name);
  }

  /** Answers `defined` and the `__has_` tests, whose operands must not be expanded. */
  private resolveQueries(tokens: Token[]): Token[] {
    const result: Token[] = [];
    for (let at = 0; at < tokens.length; at++) {
      const query = tokens[at];
      if (query.text !== "defined" && !featureTest.test(query.text)) {
        result.push(query);
        continue;
      }
      const bracketed = tokens[at + 1]?.text === "(";
      const start = at + (bracketed ? 2 : 1);
      for (at = start; bracketed && tokens[at]?.text !== ")"; at++) if (!tokens[at]) fail(query, "expected ')'");
      const operand = tokens.slice(start, bracketed ? at : at + 1);
      const header = query.text === "__has_include" ? headerName(query, operand) : undefined;
      const answer =
        header === undefined
          ? query.text === "defined" && this.isDefined(macroName(query, operand).text)
          : !unsupportedHeader.test(header) && (standardHeader.test(header) || !!this.find(header, query.file));
      result.push({ ...query, kind: "number", text: answer ? "1" : "0" });
    }
    return result;
  }

  private directive(hash: Token, name: Token, rest: Token[], depth: number): void {
    switch (name.text) {
      case "define":
        this.flush();
        return this.macros.define(macroName(name, rest), rest.slice(1));
      case "undef":
        this.flush();
        return this.macros.undefine(macroName(name, rest).text);
      case "include":
      case "import":
        return this.include(hash, name, rest, depth);
      case "pragma":
        if (rest[0]?.text === "once") this.readOnce.add(name.file.name);
        else this.unexpanded.push(...pragmaOperator(name, spell(this.macros.expand(rest))));
        return;
      case "error":
        return fail(name, `#error ${spell(rest)}`);
      // Messages name the lines that the user can see, whatever #line says.
      case "line":
      case "warning":
        return;
      default:
        if (name.kind !== "number") fail(name, `unknown directive #${name.text}`);
    }
  }

  private find(header: string, from: SourceFile): string | undefined {
    return [from.folder, ...(this.options.includePaths ?? [])]
      .map((folder) => resolve(folder, header))
      .find((path) => isFile(path));
  }

  private include(hash: Token, name: Token, rest: Token[], depth: number): void {
    const header = headerName(name, rest[0]?.kind === "identifier" ? this.macros.expand(rest) : rest);
    if (unsupportedHeader.test(header)) fail(rest[0], `<${header}>: Metal 4 tensors are not supported`);
    const path = rest[0].text === "<" && standardHeader.test(header) ? undefined : this.find(header, name.file);
    if (!path && standardHeader.test(header)) return void this.headers.add(header);
    if (!path && rest[0].text === "<" && foreignHeader.test(header))
      fail(rest[0], `Metal has no <${header}>: <metal_stdlib> holds all of its library`);
    if (!path) fail(rest[0], `'${header}' was not found in ${resolve(name.file.folder)} or in includePaths`);
    const directive = { from: name.file, start: hash.offset, end: rest.at(-1)!.offset + rest.at(-1)!.text.length };
    if (this.readOnce.has(path)) return void this.inclusions.push({ ...directive, file: undefined });
    if (name.text === "import") this.readOnce.add(path);
    if (depth >= maxIncludeDepth) fail(name, `#include nests more than ${maxIncludeDepth} deep`);
    if (statSync(path).size > maxSourceLength) fail(rest[0], `'${header}' is longer than ${maxSourceLength >> 20} MiB`);
    const file = { name: path, text: readFileSync(path, "utf8"), firstLine: 1, folder: dirname(path) };
    this.inclusions.push({ ...directive, file });
    this.read(file, depth + 1);
  }
}

function isFile(path: string): boolean {
  try {
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

function macroName(directive: Token, rest: readonly Token[]): Token {
  return rest[0]?.kind === "identifier" ? rest[0] : fail(rest[0] ?? directive, "expected a macro name");
}

function headerName(directive: Token, rest: readonly Token[]): string {
  const match = /^"(.+)"$|^<(.+)>$/.exec(spell(rest)) ?? fail(directive, 'expected "file" or <file>');
  return match[1] ?? match[2];
}

function pragmaOperator(at: Token, text: string): Token[] {
  return lexText(`_Pragma(${JSON.stringify(text)})`, "").map((token) => ({
    ...token,
    file: at.file,
    offset: at.offset,
  }));
}

function attachPragmas(tokens: readonly Token[]): Token[] {
  const result: Token[] = [];
  let pragma: string | undefined;
  for (let at = 0; at < tokens.length; at++) {
    if (tokens[at].text === "_Pragma" && tokens[at + 2]?.kind === "string" && tokens[at + 3]?.text === ")") {
      pragma = tokens[at + 2].text.slice(1, -1);
      at += 3;
    } else {
      result.push(pragma === undefined ? tokens[at] : { ...tokens[at], pragma });
      pragma = undefined;
    }
  }
  return result;
}

/** Adds to `inclusions`, and to the standard `headers`, as it reads. */
export function preprocess(
  file: SourceFile,
  options: PreprocessOptions = {},
  inclusions: Inclusion[] = [],
  headers = new Set<string>(),
): Token[] {
  return new Preprocessor(options, inclusions, headers).run(file);
}
