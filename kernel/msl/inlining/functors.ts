// A call of `operator()` has no name by which to find it. So where threads wait in one, it becomes a plain method.
import type { Span } from "../syntax/code.js";
import { type Declaration, isFunctionDefinition } from "../syntax/declarations.js";
import { Program } from "../syntax/program.js";
import type { Token } from "../token.js";
import { callersOf } from "../translate/lockstep.js";
import { generated } from "./tokens.js";

const method = "__call";

/** The `(` of each call of an object whose type is spelt with one of these names. One that is missed fails to compile. */
function callsOf({ code, declarations }: Program, functors: ReadonlySet<string>): number[] {
  return code
    .where(code.all, (text) => functors.has(text))
    .flatMap((type) => {
      let at = code.opensTemplate(type + 1) ? code.after(type + 1) : type + 1;
      if (/^[({]$/.test(code.text(at))) return code.text(code.after(at)) === "(" ? [code.after(at)] : [];
      while (/^(&|const|thread)$/.test(code.text(at))) at++;
      const home: Span | undefined = declarations.findLast(
        ({ start, end, body }) => body >= 0 && start <= at && at < end,
      );
      if (!home || !code.isIdentifier(at)) return [];
      const isCall = (text: string, each: number): boolean =>
        text === code.text(at) && each !== at && code.text(each + 1) === "(";
      // A field is seen by the methods before it too.
      const isField = declarations.some(
        ({ isMember, kind, start, end }) => isMember && kind === "other" && start <= at && at < end,
      );
      return code.where({ start: isField ? home.start : at, end: home.end }, isCall).map((each) => each + 1);
    });
}

export function withNamedFunctors(program: Program, cooperates: (name: string) => boolean): Program {
  const { code, declarations } = program;
  const isCallOperator = ({ isMember, kind, name }: Declaration): boolean =>
    isMember && kind === "function" && code.text(name) === "operator" && code.text(name + 1) === "(";
  const operators = declarations.filter(isCallOperator);
  if (operators.length === 0) return program;
  const waiting = callersOf(program, cooperates);
  const waits = (each: Declaration): boolean =>
    isFunctionDefinition(each) &&
    [...program.mentionedBy(each)].some((name) => name !== "operator" && waiting.has(name));
  const functors = new Set(operators.filter(waits).map(({ scope }) => scope.at(-1)!));
  if (functors.size === 0) return program;

  const renamed = new Set(operators.filter(({ scope }) => functors.has(scope.at(-1)!)).map(({ name }) => name));
  const calls = new Set(callsOf(program, functors));
  const tokens = code.tokens.flatMap((token, at): Token[] => {
    if (renamed.has(at)) return generated(token)`${method}`;
    if (renamed.has(at - 1) || renamed.has(at - 2)) return [];
    return calls.has(at) ? generated(token)`. ${method} ${token}` : [token];
  });
  // The functors that call these now wait too.
  return withNamedFunctors(new Program(tokens), cooperates);
}
