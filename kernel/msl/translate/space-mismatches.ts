// A pointer never converts from one address space to another. C++ has only one, and would not notice.
import { fail } from "../shader-error.js";
import type { Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { localVariables } from "../syntax/statements.js";
import { parseParameter } from "../syntax/variables.js";
import { spaceIn, variablesNamed } from "./spaces-of-expressions.js";

/** The space of `p`, `p + …` or `&p[…]`, if the declaration of `p` spells it. Anything else is not judged. */
function evidentSpace(program: Program, definition: Declaration, { start, end }: Span): string | undefined {
  const { code } = program;
  const name = start + Number(code.text(start) === "&");
  const rest = name > start && code.text(name + 1) === "[" ? code.after(name + 1) : name + 1;
  const [variable, ...others] =
    rest === end || code.text(rest) === "+" ? variablesNamed(program, definition, name) : [];
  if (!variable || others.length > 0 || variable.declarator.pointers + variable.declarator.extents.length !== 1)
    return undefined;
  return name > start && rest === name + 1 ? undefined : spaceIn(code, variable.specifiers);
}

export function rejectSpaceMismatches(program: Program, definition: Declaration): void {
  const { code } = program;
  const compare = (target: Span, value: Span): void => {
    const [wanted, given] = [spaceIn(code, target), evidentSpace(program, definition, value)];
    if (wanted && given && wanted !== given)
      fail(code.tokens[value.start], `this points to ${given} memory, and cannot become a ${wanted} pointer`);
  };
  for (const { specifiers, declarators } of localVariables(code, program.bodyOf(definition))) {
    for (const { pointers, initializer, end } of declarators) {
      if (pointers === 1 && code.text(initializer) === "=") compare(specifiers, { start: initializer + 1, end });
    }
  }
  const isCall = (text: string, at: number): boolean =>
    code.text(at + 1) === "(" && !code.isMemberName(at) && program.named(text).length === 1;
  for (const at of code.where(code.inside(definition.body), isCall)) {
    const [callee] = program.named(code.text(at));
    if (callee.kind !== "function" || callee.isMember) continue;
    const parameters = code.split(code.inside(callee.parameters)).map((span) => parseParameter(code, span));
    code.split(code.inside(at + 1)).forEach((value, i) => {
      if (parameters[i]?.declarator.pointers === 1) compare(parameters[i].specifiers, value);
    });
  }
}
