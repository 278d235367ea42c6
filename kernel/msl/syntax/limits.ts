// Sizes past which our passes, or a C++ compiler, would take minutes. Brackets and statements limit their own nesting.
import { fail } from "../shader-error.js";
import type { Code } from "./code.js";
import { type Declaration, isFunctionDefinition } from "./declarations.js";
import { assignments } from "./vocabulary.js";

const mostOperators = 10_000;
const mostLinks = 1000;
const mostStatements = 50_000;

export function rejectLongChains(code: Code): void {
  const levels = [{ operators: 0, links: 0 }];
  code.tokens.forEach((token, at) => {
    const { text, kind } = token;
    if (kind !== "punctuation") return;
    const partner = code.partner(at);
    if (partner >= 0 && partner < at) return void levels.pop();
    const level = levels.at(-1)!;
    if (/^[;,{]$/.test(text)) [level.operators, level.links] = [0, 0];
    if (++level.operators > mostOperators) fail(token, `an expression has more than ${mostOperators} operators`);
    const isLink = text === "?" || assignments.has(text) || (text === "(" && code.text(at - 1) === ")");
    if (isLink && ++level.links > mostLinks)
      fail(token, `an expression has a chain of more than ${mostLinks} assignments, conditionals or casts`);
    if (partner > at) levels.push({ operators: 0, links: 0 });
  });
}

export function rejectLongFunctions(code: Code, declarations: readonly Declaration[]): void {
  for (const definition of declarations.filter(
    (each) => isFunctionDefinition(each) && each.end - each.start > mostStatements,
  )) {
    if (code.where(definition, (text) => text === ";").length > mostStatements)
      fail(code.tokens[definition.name], `a function has more than ${mostStatements} statements`);
  }
}
