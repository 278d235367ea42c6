// What the source round a finding says of the mistake.
import { arrayBefore } from "../../msl/checks/expressions.js";
import { locate } from "../../msl/shader-error.js";
import { type Declaration, isFunctionDefinition } from "../../msl/syntax/declarations.js";
import type { Program } from "../../msl/syntax/program.js";
import { type Statement, allStatements, declaredBy } from "../../msl/syntax/statements.js";
import type { Token } from "../../msl/token.js";

function definitionRound({ declarations }: Program, at: number): Declaration | undefined {
  return declarations.find((each) => isFunctionDefinition(each) && each.body <= at && at < each.end);
}

/** The name of the function that a token closes, or undefined for a lambda. */
export function functionEndingAt(program: Program, token: Token): string | undefined {
  const at = program.code.tokens.indexOf(token);
  const definition = definitionRound(program, at);
  return definition?.end === at + 1 ? program.code.text(definition.name) : undefined;
}

/** The line of a `for` loop round a token that is like `for (k = 0; k <= n; k++)`. */
export function inclusiveLoopRound(program: Program, token: Token | undefined): number | undefined {
  const { code } = program;
  const at = token ? code.tokens.indexOf(token) : -1;
  const definition = definitionRound(program, at);
  const loop = (definition ? allStatements(program.bodyOf(definition)) : []).findLast((statement) => {
    const [counter] = (statement.kind === "for" && declaredBy(code, statement)?.declarators) || [];
    if (!counter || at < statement.start || at >= statement.end) return false;
    const test = code.words(code.split(statement.header!, ";")[1] ?? counter);
    const startsAtZero = /^=0u?$/i.test(code.words({ start: counter.initializer, end: counter.end }).join(""));
    return startsAtZero && test[0] === code.text(counter.name) && test[1] === "<=" && !test.includes("-");
  });
  return loop && locate(code.tokens[loop.start]).line;
}

function loopRound(program: Program, first: number, last: number): Statement | undefined {
  const definition = definitionRound(program, first);
  return (definition ? allStatements(program.bodyOf(definition)) : []).findLast(
    ({ start, end }) => /^(for|while|do)$/.test(program.code.text(start)) && start < first && last < end,
  );
}

/** The lines of a loop that has no barrier, and of an `if` in it that has two tokens in one branch. */
export function branchInBareLoop(
  program: Program,
  ...tokens: (Token | undefined)[]
): { loop: number; branch: number } | undefined {
  const { code } = program;
  const [first, last] = tokens.map((token) => code.tokens.indexOf(token!)).sort((a, b) => a - b);
  const loop = loopRound(program, first, last);
  if (!loop || code.words(loop).includes("threadgroup_barrier")) return undefined;
  const branch = allStatements(loop).find(
    ({ kind, children }) => kind === "if" && children.some(({ start, end }) => start <= first && last < end),
  );
  return branch && { loop: locate(code.tokens[loop.start]).line, branch: locate(code.tokens[branch.start]).line };
}

/** The line of a loop round two tokens, in each round of which a barrier comes after one and before the other. */
export function loopWithBarrierBetween(program: Program, ...tokens: (Token | undefined)[]): number | undefined {
  const { code } = program;
  const [first, last] = tokens.map((token) => code.tokens.indexOf(token!)).sort((a, b) => a - b);
  const loop = loopRound(program, first, last);
  const waitsBetween = ({ kind, start, children }: Statement): boolean =>
    kind === "block"
      ? children.some(waitsBetween)
      : code.text(start) === "threadgroup_barrier" && first < start && start < last;
  return loop?.children.some(waitsBetween) ? locate(code.tokens[loop.start]).line : undefined;
}

/** The array that a bracket subscripts, as it is spelt, and its last name. */
export function arrayAt({ code }: Program, bracket: Token): { text: string; name: string } {
  const span = arrayBefore(code, code.tokens.indexOf(bracket))!;
  const name = code.text(code.outermost(span).findLast((at) => code.isIdentifier(at))!);
  const tokens = code.tokens.slice(span.start, span.end);
  return { text: tokens.map(({ text, spaced }, i) => (i > 0 && spaced ? ` ${text}` : text)).join(""), name };
}
