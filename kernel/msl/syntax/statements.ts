import { fail } from "../shader-error.js";
import type { Code, Span } from "./code.js";
import { type Variables, parseVariables } from "./variables.js";

export interface Statement extends Span {
  readonly kind: "block" | "if" | "for" | "while" | "do" | "switch" | "label" | "simple";
  /** What stands in the parentheses of a control statement. */
  readonly header?: Span;
  /** A block's statements, a loop's body, or the branches of an `if`. */
  readonly children: readonly Statement[];
}

const maxDepth = 1000;

function parseStatement(code: Code, start: number, limit: number, depth: number): Statement {
  if (depth > maxDepth) fail(code.tokens[start], `statements nest more than ${maxDepth} deep`);
  const at = code.opensAttribute(start) ? code.after(start) : start;
  const keyword = at < limit ? code.text(at) : "";
  const child = (from: number): Statement => parseStatement(code, from, limit, depth + 1);
  const throughSemicolon = (from: number): number => Math.min(code.find({ start: from, end: limit }, ";") + 1, limit);

  if (keyword === "{") return parseBlock(code, at, depth + 1);
  const open = keyword === "if" && code.text(at + 1) === "constexpr" ? at + 2 : at + 1;
  if (
    (keyword === "if" || keyword === "for" || keyword === "while" || keyword === "switch") &&
    code.text(open) === "("
  ) {
    const children = [child(code.after(open))];
    if (keyword === "if" && code.text(children[0].end) === "else") children.push(child(children[0].end + 1));
    return { kind: keyword, start, end: children.at(-1)!.end, header: code.inside(open), children };
  }
  if (keyword === "do") {
    const body = child(at + 1);
    if (code.text(body.end) === "while" && code.text(body.end + 1) === "(") {
      return {
        kind: "do",
        start,
        end: throughSemicolon(body.end),
        header: code.inside(body.end + 1),
        children: [body],
      };
    }
    fail(code.tokens[at], "this 'do' has no 'while'");
  }
  if (keyword === "case" || keyword === "default") {
    return { kind: "label", start, end: Math.min(code.find({ start, end: limit }, ":") + 1, limit), children: [] };
  }
  return { kind: "simple", start, end: throughSemicolon(start), children: [] };
}

export function parseBlock(code: Code, open: number, depth = 0): Statement {
  const { start, end } = code.inside(open);
  const children: Statement[] = [];
  for (let at = start; at < end; at = children.at(-1)!.end) children.push(parseStatement(code, at, end, depth));
  return { kind: "block", start: open, end: end + 1, children };
}

/** A statement and all those inside it, parents first. */
export function allStatements(root: Statement, into: Statement[] = []): Statement[] {
  into.push(root);
  for (const child of root.children) allStatements(child, into);
  return into;
}

/** The variables that a statement declares, a `for` loop's own included. */
export function declaredBy(code: Code, statement: Statement): Variables | undefined {
  if (statement.kind === "simple") return parseVariables(code, { start: statement.start, end: statement.end - 1 });
  if (statement.kind !== "for") return undefined;
  return parseVariables(code, { start: statement.header!.start, end: code.find(statement.header!, ";") });
}

export function localVariables(code: Code, body: Statement): Variables[] {
  return allStatements(body).flatMap((statement) => declaredBy(code, statement) ?? []);
}
