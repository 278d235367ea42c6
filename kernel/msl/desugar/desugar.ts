import type { Program } from "../syntax/program.js";
import { spellCompoundLiterals } from "./compound-literals.js";
import { orderDesignators } from "./designators.js";
import { passProgramScopeInputs } from "./program-scope.js";
import { spellVectorTypes } from "./vector-attributes.js";

/** The same program in plainer Metal, so that no later pass need know the rarer forms. */
export function desugar(program: Program): Program {
  return passProgramScopeInputs(orderDesignators(spellCompoundLiterals(spellVectorTypes(program))));
}
