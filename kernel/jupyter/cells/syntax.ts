import { createRequire } from "node:module";
import type * as Swc from "@swc/core";
import { findExcessDepth, TOO_DEEP } from "./depth.js";

// `require` spares start-up the scan for a CommonJS module's export names.
const require = createRequire(import.meta.url);
const swc = (): typeof Swc => require("@swc/core") as typeof Swc;

const PARSER = { syntax: "typescript", decorators: true } as const;

export interface Range {
  start: number;
  end: number;
}

export interface SyntaxNode {
  type: string;
  span: Range;
}

/** Zero-based, with the column in UTF-16 units. */
export interface Position {
  line: number;
  column: number;
}

export class ParseError extends SyntaxError {
  constructor(
    message: string,
    readonly position: Position,
    /** Whether more text could make the code valid. */
    readonly unfinished: boolean = false,
  ) {
    super(message);
  }
}

/** Parses swc's error, which is only text: the message, then numbered lines with carets under the place. */
function readReport(report: string, source: string): ParseError {
  const [first] = report.split(/\n(?=\s+x )/);
  const message = /^\s*x (.*)/.exec(first)?.[1] ?? first;
  const lines = source.split("\n");
  const marked = /^ *(\d+) \| .*\n *: ([ |]*)\^/m.exec(first);
  const numbered = /^ *(\d+) \| (?:,->)/m.exec(first);
  const line = Math.min(Number((marked ?? numbered)?.[1] ?? lines.length), lines.length) - 1;
  const tabs = /^\t*/.exec(lines[line])![0].length;
  const column = marked ? marked[2].length - 3 * tabs : numbered ? 0 : lines[line].length;
  const unfinished =
    /(got|token) .<eof>|Unexpected eof|Unterminated (template|block comment)/.test(message) || !(marked ?? numbered);
  return new ParseError(message, { line, column: Math.min(Math.max(column, 0), lines[line].length) }, unfinished);
}

/** Parses a module. Spans in the result are indices into `source`, plus `shift`. */
export function parse(source: string, shift = 0): Swc.ModuleItem[] {
  const excess = findExcessDepth(source);
  if (excess !== undefined) throw new ParseError(TOO_DEEP, positionAt(source, excess));
  let body: Swc.ModuleItem[];
  try {
    // swc drops a byte order mark, which would shift every span.
    ({ body } = swc().parseSync(source.replace(/^\uFEFF/, "\u2003"), { ...PARSER, target: "esnext" }));
  } catch (error) {
    throw readReport((error as Error).message, source);
  }
  const indexOf = indexOfByte(source);
  convertSpans(body, (byte) => indexOf(byte) + shift);
  return body;
}

export function parses(source: string): boolean {
  try {
    return Boolean(parse(source));
  } catch {
    return false;
  }
}

/** Takes only code that `parse` has accepted, or a rewriting of it, since it does not check the depth. */
export function transpile(
  source: string,
  { keepImports = false, commonjs = false }: { keepImports?: boolean; commonjs?: boolean },
): { code: string; map: string } {
  try {
    const { code, map } = swc().transformSync(source, {
      swcrc: false,
      configFile: false,
      // As a script, a decorated class loses its binding.
      isModule: true,
      sourceMaps: true,
      inputSourceMap: false,
      inlineSourcesContent: false,
      module: commonjs ? { type: "commonjs", ignoreDynamic: true, importInterop: "swc" } : { type: "nodenext" },
      jsc: {
        parser: PARSER,
        // Decorators and `using` are lowered even so. An older target turns a regular expression's `v` flag into `u`.
        target: "esnext",
        transform: { decoratorVersion: "2023-11", verbatimModuleSyntax: keepImports, useDefineForClassFields: true },
        experimental: { keepImportAttributes: true },
      },
    } as Swc.Options);
    return { code, map: map! };
  } catch (error) {
    throw readReport((error as Error).message, source);
  }
}

/** Loads the compiler now, so that the first cell does not wait for it. */
export function loadCompiler(): void {
  transpile("0", {});
}

/** swc counts UTF-8 bytes from 1. */
function indexOfByte(source: string): (byte: number) => number {
  const byteLength = Buffer.byteLength(source);
  if (byteLength === source.length) return (byte) => byte - 1;
  const indices = new Uint32Array(byteLength + 2);
  let [byte, index] = [1, 0];
  for (const character of source) {
    byte += Buffer.byteLength(character);
    indices[byte] = index += character.length;
  }
  return (offset) => indices[offset];
}

function convertSpans(root: object, convert: (byte: number) => number): void {
  const declarators: Swc.VariableDeclarator[] = [];
  const pending = [root];
  for (let node; (node = pending.pop());) {
    if ((node as SyntaxNode).type === "VariableDeclarator") declarators.push(node as Swc.VariableDeclarator);
    for (const [key, value] of Object.entries(node)) {
      if (key === "span") Object.assign(value, { start: convert(value.start), end: convert(value.end) });
      else if (typeof value === "object" && value !== null) pending.push(value);
    }
  }
  // The span of `let x: T` stops short of the type.
  for (const { span, id } of declarators) {
    const annotation = (id as Swc.BindingIdentifier).typeAnnotation;
    if (annotation) span.end = Math.max(span.end, annotation.span.end);
  }
}

/** Spaces in place of everything but line breaks, so that what follows keeps its position. */
export function blank(text: string): string {
  return text.replace(/[^\n]/g, " ");
}

export function positionAt(text: string, index: number): Position {
  const lines = text.slice(0, index).split("\n");
  return { line: lines.length - 1, column: lines.at(-1)!.length };
}

export function indexAt(text: string, { line, column }: Position): number {
  let start = 0;
  for (let passed = 0; passed < line; passed++) start = text.indexOf("\n", start) + 1 || text.length;
  return start + column;
}
