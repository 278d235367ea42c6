// Adds to a build for the checker what a compiler's instrumentation of loads and stores cannot see.
// native/metal_stdlib/runtime/checks.h has the functions that it calls.
import { Names, callableOf } from "../conversions/names.js";
import { type Declaration, isFunctionDefinition } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { parseBlock } from "../syntax/statements.js";
import type { Edits } from "../translate/edits.js";
import { markBranches } from "./branches.js";
import { castsPointers, checkAlignment, checkDivisions, checkSubscripts } from "./expressions.js";
import { watchLocals } from "./locals.js";
import { checkReturn } from "./returns.js";

/** The edits, with checks in these declarations. */
export function withChecks(program: Program, base: Edits, declarations: readonly Declaration[]): Edits {
  const { code } = program;
  const edits = base.fork();
  const definitions = declarations.filter(isFunctionDefinition);
  const mayMisalign = definitions.some((definition) => castsPointers(code, code.inside(definition.body)));
  for (const definition of definitions) {
    const names = new Names(code);
    names.addBody(definition.body);
    const context = { program, base, edits, definition, names };
    checkSubscripts(context);
    if (mayMisalign) checkAlignment(context);
    checkDivisions(context);
    // With its lambdas, and the methods of its own structs.
    for (const callable of [callableOf(code, definition), ...names.callables.all]) {
      const body = callable.body === definition.body ? program.bodyOf(definition) : parseBlock(code, callable.body);
      markBranches(context, body);
      watchLocals(context, body);
      checkReturn(context, callable, body);
    }
  }
  return edits;
}
