import type { KernelSignature } from "../shader.js";
import type { Span } from "../syntax/code.js";
import { type Declaration, isFunctionDefinition } from "../syntax/declarations.js";
import { argumentsOf } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";

export interface Call {
  readonly caller: Declaration;
  readonly at: number;
  readonly arguments: readonly Span[];
}

/**
 * The calls that a kernel may make of a helper function or of its overloads. Undefined if they cannot all be seen, as
 * for a method or a function that is a template's argument.
 */
export function callsOf(program: Program, kernel: KernelSignature, helper: Declaration): Call[] | undefined {
  const { code } = program;
  const name = code.text(helper.name);
  const isVariadic = (open: number): boolean => code.words(code.inside(open)).includes("...");
  if (helper.isMember || name === "operator" || isVariadic(helper.parameters)) return undefined;
  const declared = new Set(program.named(name).map((each) => each.name));
  const calls: Call[] = [];
  for (const at of code.where(code.all, (text, at) => text === name && !declared.has(at))) {
    const caller = program.declarations.find((each) => isFunctionDefinition(each) && each.body < at && at < each.end);
    if (caller && !caller.isMember && !kernel.uses.has(code.text(caller.name))) continue;
    const open = argumentsOf(code, at);
    if (!caller || open < 0 || isVariadic(open)) return undefined;
    calls.push({ caller, at, arguments: code.split(code.inside(open)) });
  }
  return calls;
}
