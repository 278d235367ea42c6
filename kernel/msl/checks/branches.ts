// Reports which way each thread goes at each branch, and in which round of which loops it is.
import type { Code, Span } from "../syntax/code.js";
import { argumentsOf } from "../syntax/expressions.js";
import { type Statement, allStatements } from "../syntax/statements.js";
import { parseVariables } from "../syntax/variables.js";
import type { Context } from "./context.js";

/** Undefined if there is none, or it declares a variable. */
function conditionOf(code: Code, { kind, header }: Statement): Span | undefined {
  const parts = code.split(header!, ";");
  const condition = kind === "for" ? parts[1] : parts.at(-1);
  if (!condition || condition.start === condition.end) return undefined;
  return code.find(condition, "=") < condition.end && parseVariables(code, condition) ? undefined : condition;
}

/** A function that gives one number for all the labels that lead to the same statement. */
function labelNumbers({ base }: Context, { children: [body] }: Statement): string {
  const cases = body.children.flatMap((step, i) => {
    if (step.kind !== "label") return [];
    return body.children[i + 1]?.kind === "label" ? base.text(step) : `${base.text(step)} return ${i + 1};`;
  });
  return `[&](auto _mb_value) { switch (_mb_value) { ${cases.join(" ")} } return 0; }`;
}

export function markBranches(context: Context, body: Statement): void {
  const { program, edits } = context;
  const { code } = program;
  const scope = (span: Span): void => edits.wrap(span, `{ _mb::Scope _mb_branch(${span.start});`, "}");
  const callsHelper = (span: Span): boolean =>
    code.where(span, (text, at) => argumentsOf(code, at) >= 0 && program.named(text).length > 0).length > 0;
  for (const statement of allStatements(body)) {
    const { kind, header, children } = statement;
    if (!header || code.text(header.start - 2) === "constexpr") continue;
    const [condition, keyword] = [conditionOf(code, statement), header.start - 2];
    if (kind === "switch") {
      if (condition) edits.wrap(condition, `_mb::switched(${keyword}, (`, `), ${labelNumbers(context, statement)})`);
      continue;
    }
    if (condition) edits.wrap(condition, `_mb::way(${keyword}, static_cast<bool>(`, "))");
    if (kind === "if") {
      // Lanes that call one helper from two branches are not in it together.
      children.filter(callsHelper).forEach(scope);
    } else {
      edits.wrap(children[0], "{ _mb::Scope::step(0);", "}");
      scope(statement);
    }
  }
}
