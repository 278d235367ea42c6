// Threads that wait at one barrier of the source may still have come by different branches, or in different rounds of a
// loop. The checker learns that from scopes round such code, which are empty in any other build.
import type { Declaration } from "../syntax/declarations.js";
import type { Span } from "../syntax/code.js";
import { argumentsOf, conditionalArms, hasLambda } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { allStatements, declaredBy } from "../syntax/statements.js";
import type { Edits } from "./edits.js";

/** `waiting` are the names of threadgroup_barrier and of the functions that reach it. */
export function markPaths(program: Program, edits: Edits, definition: Declaration, waiting: ReadonlySet<string>): void {
  const { code } = program;
  const body = program.bodyOf(definition);
  const mentions = (span: Span): boolean =>
    code.where(span, (text, at) => waiting.has(text) && argumentsOf(code, at) >= 0).length > 0;
  // A lambda or an operator is called by a name that says nothing.
  const isHidden = waiting.has("operator") || (mentions(body) && hasLambda(code, body));
  const mayWait = (span: Span): boolean => mentions(span) || (isHidden && code.words(span).includes("("));
  if (!mayWait(body) || code.words({ start: definition.head, end: definition.name }).includes("constexpr")) return;
  const scope = (span: Span): void => edits.wrap(span, "{ _mb::Path _mb_path;", "}");
  for (const statement of allStatements(body).filter((each) => each.header && mayWait(each))) {
    const { kind, children } = statement;
    if (kind === "if") {
      children.filter(mayWait).forEach(scope);
    } else if (kind === "switch") {
      children[0].children.filter((child) => mayWait(child) && !declaredBy(code, child)).forEach(scope);
    } else {
      edits.wrap(children[0], "{ _mb::next_round();", "}");
      scope(statement);
    }
  }
  for (const arm of conditionalArms(code, body).flat().filter(mentions)) edits.wrap(arm, "(_mb::Path(),", ")");
}
