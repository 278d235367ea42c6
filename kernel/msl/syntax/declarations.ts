import type { Code, Span } from "./code.js";
import { words } from "./vocabulary.js";

/** A declaration in a namespace or a class. */
export interface Declaration extends Span {
  readonly kind: "function" | "record" | "enum" | "other";
  /** The enclosing namespaces and classes, outermost first. */
  readonly scope: readonly string[];
  readonly isMember: boolean;
  /** The `<` of its template parameters, or -1. */
  readonly template: number;
  /** Where the declaration proper starts, past `template <...>`. */
  readonly head: number;
  /** A function's, record's or enum's name (`operator` for an operator), or -1. */
  readonly name: number;
  /** The `(` of a function's parameters, or -1. */
  readonly parameters: number;
  /** The `{` of its body, or -1. */
  readonly body: number;
}

const notFunctionNames = words("decltype __attribute__ alignas static_assert sizeof noexcept coherent");
const recordKeywords = words("struct class union enum");

function nameBefore(code: Code, open: number): number {
  const at = code.text(open - 1) === ">" && code.partner(open - 1) >= 0 ? code.partner(open - 1) - 1 : open - 1;
  const attributed = code.text(at) === "]" && code.opensAttribute(code.partner(at));
  const name = attributed ? code.partner(at) - 1 : at;
  return code.isIdentifier(name) && !notFunctionNames.has(code.text(name)) ? name : -1;
}

function readDeclaration(code: Code, start: number, limit: number, scope: string[], isMember: boolean): Declaration {
  let head = start;
  let template = -1;
  while (code.text(head) === "template" && code.opensTemplate(head + 1)) {
    template = head + 1;
    head = code.after(template);
  }
  let kind: Declaration["kind"] = "other";
  let [name, parameters, body, keyword] = [-1, -1, -1, -1];
  let assigned = false;
  let initializers = false;
  let at = head;
  for (; at < limit && code.text(at) !== ";"; at = code.after(at)) {
    const text = code.text(at);
    const undecided = kind === "other" && !assigned;
    if (text === "operator" && undecided) {
      name = at;
      at = code.find({ start: code.text(at + 1) === "(" ? at + 3 : at + 1, end: limit }, "(");
      if (at < limit) [kind, parameters] = ["function", at];
    } else if (text === "(" && undecided && nameBefore(code, at) >= head && !/^[*&]$/.test(code.text(at + 1))) {
      [kind, name, parameters] = ["function", nameBefore(code, at), at];
    } else if (text === "=") {
      assigned = true;
    } else if (text === ":") {
      initializers = kind === "function";
    } else if (recordKeywords.has(text) && keyword < 0) {
      keyword = at;
    } else if (text === "{" && kind === "function") {
      if (initializers && nameBefore(code, at) >= 0) continue;
      return { start, end: code.after(at), kind, scope, isMember, template, head, name, parameters, body: at };
    } else if (text === "{" && undecided && keyword >= 0) {
      const first = code.skipAttributes(keyword + (recordKeywords.has(code.text(keyword + 1)) ? 2 : 1));
      [kind, name, body] = [
        code.text(keyword) === "enum" ? "enum" : "record",
        code.isIdentifier(first) ? first : -1,
        at,
      ];
    }
  }
  return { start, end: Math.min(at + 1, limit), kind, scope, isMember, template, head, name, parameters, body };
}

/** Every declaration outside function bodies, in order, with members after their record. */
export function readDeclarations(code: Code): Declaration[] {
  const declarations: Declaration[] = [];

  function readScope({ start, end }: Span, scope: string[], isMember: boolean): void {
    for (let at = start; at < end;) {
      const text = code.text(at);
      if (text === ";" || (text === "inline" && code.text(at + 1) === "namespace")) {
        at++;
        continue;
      }
      if (/^(public|private|protected)$/.test(text) && code.text(at + 1) === ":") {
        at += 2;
        continue;
      }
      let open = at + 1;
      while (text === "namespace" && (code.isIdentifier(open) || code.text(open) === "::")) open++;
      if (text === "namespace" && code.text(open) === "{") {
        const path = code.words({ start: at + 1, end: open }).filter((word) => word !== "::");
        readScope(code.inside(open), [...scope, ...path], false);
        at = code.after(open);
        continue;
      }
      const declaration = readDeclaration(code, at, end, scope, isMember);
      declarations.push(declaration);
      if (declaration.kind === "record") {
        readScope(code.inside(declaration.body), [...scope, recordName(code, declaration)], true);
      }
      at = declaration.end;
    }
  }

  readScope(code.all, [], false);
  return declarations;
}

/** The name of a record, or the one that `typedef struct {...} Name` gives it. */
export function recordName(code: Code, record: Declaration): string {
  return code.text(record.name >= 0 ? record.name : code.skipAttributes(code.after(record.body)));
}

export function isFunctionDefinition({ kind, body }: Declaration): boolean {
  return kind === "function" && body >= 0;
}

/** The declaration less its template head and its `;`. */
export function withoutSemicolon(code: Code, { head, end }: Declaration): Span {
  return { start: head, end: code.text(end - 1) === ";" ? end - 1 : end };
}
