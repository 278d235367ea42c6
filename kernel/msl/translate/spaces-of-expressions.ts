// Which address space an expression lies in, as far as declarations tell.
import { groupBy } from "../../base/group-by.js";
import { fail } from "../shader-error.js";
import type { Code, Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { localVariables } from "../syntax/statements.js";
import { type Declarator, parseParameter } from "../syntax/variables.js";
import { addressSpaces } from "../syntax/vocabulary.js";

const longestChain = 1000;

export const isSpace = (word: string): boolean => addressSpaces.has(word);

export function spaceIn(code: Code, span: Span): string | undefined {
  return code
    .outermost(span)
    .map((at) => code.text(at))
    .find(isSpace);
}

interface Variable {
  readonly specifiers: Span;
  readonly declarator: Declarator;
}

const variables = new WeakMap<Declaration, Map<string, Variable[]>>();

function variablesOf(program: Program, definition: Declaration): Map<string, Variable[]> {
  const { code } = program;
  if (!variables.has(definition)) {
    const all: Variable[] = [
      ...code.split(code.inside(definition.parameters)).flatMap((part) => parseParameter(code, part) ?? []),
      ...localVariables(code, program.bodyOf(definition)).flatMap(({ specifiers, declarators }) =>
        declarators.map((declarator) => ({ specifiers, declarator })),
      ),
    ];
    variables.set(
      definition,
      groupBy(all, ({ declarator }) => code.text(declarator.name)),
    );
  }
  return variables.get(definition)!;
}

/** The parameters and local variables that the name at `at` might mean, the likeliest last. */
export function variablesNamed(program: Program, definition: Declaration, at: number): Variable[] {
  const named = variablesOf(program, definition).get(program.code.text(at)) ?? [];
  return named.filter(({ declarator }) => declarator.end <= at);
}

/** The address space of what an expression points to or names: that of its cast, or else of its first variable. */
export function spaceOfExpression(program: Program, caller: Declaration, span: Span, depth = 0): string | undefined {
  const { code } = program;
  if (depth > longestChain)
    fail(code.tokens[span.start], `more than ${longestChain} 'auto' variables take their types from one another`);
  const [first] = code.where(span, (text, at) => code.isIdentifier(at) && !/^(const|volatile|\w+_cast)$/.test(text));
  if (first === undefined || isSpace(code.text(first))) return code.tokens[first]?.text;

  const variable = variablesNamed(program, caller, first).at(-1);
  if (!variable) {
    const outer = program.named(code.text(first)).filter(({ kind }) => kind === "other");
    return outer.length === 1 ? spaceIn(code, outer[0]) : undefined;
  }
  const { specifiers, declarator } = variable;
  const declared = spaceIn(code, specifiers);
  if (declared) return declared;
  const initializer = { start: declarator.initializer + 1, end: declarator.end };
  if (code.find(specifiers, "auto") < specifiers.end) return spaceOfExpression(program, caller, initializer, depth + 1);
  // A member of a local struct, or a parameter of a template's type, may point anywhere.
  const mayPointElsewhere = code.isMemberName(first + 2) && code.text(first + 3) !== "(" && first + 2 < span.end;
  const isGeneric =
    caller.template >= 0 && code.words(code.inside(caller.template)).includes(code.text(specifiers.end - 1));
  return mayPointElsewhere || (isGeneric && declarator.extents.length === 0) ? undefined : "thread";
}

/** Where a method's qualifiers stand. */
export function trailer(code: Code, { parameters }: Declaration): Span {
  const start = code.after(parameters);
  let end = start;
  while (code.isIdentifier(end)) end++;
  return { start, end };
}
