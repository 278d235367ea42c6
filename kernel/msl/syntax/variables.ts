import type { Code, Span } from "./code.js";
import { integerWords, qualifiers, statementKeywords } from "./vocabulary.js";

/** One name of a declaration, with the `*`, `&` and `[]` that are its alone. */
export interface Declarator extends Span {
  /** -1 for an unnamed parameter. */
  readonly name: number;
  readonly pointers: number;
  readonly reference: boolean;
  /** The opening bracket of each array extent. */
  readonly extents: readonly number[];
  /** Where the `=`, `(` or `{` of its initializer stands; its end if it has none. */
  readonly initializer: number;
}

/** A declaration of variables, fields, typedefs or a parameter. */
export interface Variables {
  /** The type with its qualifiers. */
  readonly specifiers: Span;
  readonly type: Span;
  readonly declarators: readonly Declarator[];
}

function skipQualifiers(code: Code, at: number): number {
  for (at = code.skipAttributes(at); qualifiers.has(code.text(at)); at = code.skipAttributes(at + 1)) {
    if (code.text(at) === "coherent" && code.text(at + 1) === "(") at = code.partner(at + 1);
  }
  return at;
}

/** The end of the type name that starts at `at`; `at` itself if none does. */
function skipTypeName(code: Code, at: number): number {
  if (integerWords.has(code.text(at))) {
    while (integerWords.has(code.text(at))) at++;
    return at;
  }
  let end = at;
  for (let next = code.text(at) === "::" ? at + 1 : at; ; next = end + 1) {
    if (code.text(next) === "template" && next > at) next++;
    if (!code.isIdentifier(next) || statementKeywords.has(code.text(next))) return end;
    const takesBrackets = code.text(next) === "decltype" || code.opensTemplate(next + 1);
    end = takesBrackets ? code.after(next + 1) : next + 1;
    if (code.text(end) !== "::") return end;
  }
}

function parseDeclarator(code: Code, span: Span): Declarator | undefined {
  let at = span.start;
  let pointers = 0;
  let reference = false;
  for (; at < span.end && /^(\*|&|&&|\.\.\.)$/.test(code.text(at)); at = skipQualifiers(code, at + 1)) {
    if (code.text(at) === "*") pointers++;
    else reference ||= code.text(at) !== "...";
  }
  let name = -1;
  // As in `device float (&rows)[4]`.
  if (code.text(at) === "(" && /^[*&]$/.test(code.text(at + 1)) && code.text(code.after(at)) === "[") {
    if (code.text(at + 1) === "*") pointers++;
    else reference = true;
    if (code.isIdentifier(code.partner(at) - 1)) name = code.partner(at) - 1;
    at = code.after(at);
  } else if (at < span.end && code.isIdentifier(at) && !statementKeywords.has(code.text(at))) {
    name = at++;
  }
  const extents: number[] = [];
  for (at = code.skipAttributes(at); at < span.end && code.text(at) === "["; at = code.skipAttributes(code.after(at))) {
    extents.push(at);
  }
  if (at < span.end && !/^[=({:]$/.test(code.text(at))) return undefined;
  return { ...span, name, pointers, reference, extents, initializer: Math.min(at, span.end) };
}

function parse(code: Code, span: Span): Variables | undefined {
  const start = skipQualifiers(code, span.start);
  const end = skipTypeName(code, start);
  if (end === start || end > span.end) return undefined;
  const rest = { start: Math.min(skipQualifiers(code, end), span.end), end: span.end };
  const declarators = (rest.start < rest.end ? code.split(rest) : [rest]).map((part) => parseDeclarator(code, part));
  if (!declarators.every((declarator) => declarator !== undefined)) return undefined;
  return { specifiers: { start: span.start, end: rest.start }, type: { start, end }, declarators };
}

/** Reads a span, less its `;`, if it declares named variables. */
export function parseVariables(code: Code, span: Span): Variables | undefined {
  const variables = parse(code, span);
  return variables?.declarators.every(({ name }) => name >= 0) ? variables : undefined;
}

export interface Parameter extends Span {
  readonly specifiers: Span;
  readonly type: Span;
  readonly declarator: Declarator;
}

/** Reads one parameter, or a type with no name. */
export function parseParameter(code: Code, span: Span): Parameter | undefined {
  const variables = parse(code, span);
  return (
    variables && {
      ...span,
      specifiers: variables.specifiers,
      type: variables.type,
      declarator: variables.declarators[0],
    }
  );
}

export function hasSpecifier(code: Code, { specifiers }: { readonly specifiers: Span }, word: string): boolean {
  return code.find(specifiers, word) < specifiers.end;
}

export interface Attribute {
  readonly name: string;
  readonly at: number;
  readonly operand: Span | undefined;
}

/** The `[[attributes]]` at the outermost depth of a span. */
export function attributesIn(code: Code, span: Span): Attribute[] {
  return code
    .outermost(span)
    .filter((at) => code.opensAttribute(at))
    .flatMap((at) => code.split(code.inside(at + 1)))
    .map(({ start }) => ({
      name: code.text(start),
      at: start,
      operand: code.text(start + 1) === "(" ? code.inside(start + 1) : undefined,
    }));
}
