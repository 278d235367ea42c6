// Since Metal 3.1, `uint here [[thread_position_in_grid]];` may stand outside any function. It becomes a parameter of
// each kernel that needs it, and of every function on the way to its uses.
import { Names, callableOf } from "../conversions/names.js";
import { parameterSpans, stageOf } from "../reflect/kernels.js";
import { builtInAttributes, inheritedAttribute } from "../reflect/parameters.js";
import { fail } from "../shader-error.js";
import { type Declaration, isFunctionDefinition, withoutSemicolon } from "../syntax/declarations.js";
import { argumentsOf } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { attributesIn, parseVariables } from "../syntax/variables.js";
import { Rewrite } from "./rewrite.js";

interface Input {
  readonly declaration: Declaration;
  readonly name: string;
  readonly type: string;
  readonly attribute: string;
}

function inputsOf({ code, declarations }: Program): Input[] {
  return declarations.flatMap((declaration) => {
    if (declaration.kind !== "other" || declaration.isMember) return [];
    const attribute = attributesIn(code, declaration).find(({ name }) => builtInAttributes.has(name))?.name;
    const variables = attribute && parseVariables(code, withoutSemicolon(code, declaration));
    if (!variables) return [];
    const name = code.text(variables.declarators[0].name);
    return [{ declaration, name, type: code.words(variables.type).join(" "), attribute }];
  });
}

function passDown(program: Program, { declaration, name, type, attribute }: Input): Program {
  const { code } = program;
  const rewrite = new Rewrite(program);
  const functions = program.declarations.filter(({ kind }) => kind === "function");
  const definitions = functions.filter(isFunctionDefinition);
  const isKernel = (each: Declaration): boolean => stageOf(code, each) === "kernel";
  /** What it is called in each function, where a variable may have taken its name. */
  const spelling = new Map<Declaration, string>();
  const needing = new Set<string>();

  for (const definition of definitions.filter((each) => program.mentionedBy(each).has(name))) {
    const own = new Names(code);
    for (const parameter of callableOf(code, definition).parameters) own.addVariable(parameter);
    own.addBody(definition.body);
    const isField = definition.isMember && program.named(name).some(({ isMember }) => isMember);
    const isHidden = (at: number): boolean => code.text(at - 1) !== "::" && (isField || own.visibleAt(at).length > 0);
    const uses = code.where(definition, (text, at) => text === name && !code.isMemberName(at) && !isHidden(at));
    spelling.set(definition, isField || own.variables.named(name).length > 0 ? `__${name}` : name);
    for (const at of uses) {
      let start = at;
      while (code.text(start - 1) === "::") start -= declaration.scope.includes(code.text(start - 2)) ? 2 : 1;
      rewrite.replace({ start, end: at + 1 }, spelling.get(definition)!);
    }
    if (uses.length > 0) needing.add(code.text(definition.name));
  }

  for (const callee of needing) {
    const overloads = program.named(callee).filter(({ kind }) => kind === "function");
    const unnamed = overloads.find((each) => callee === "operator" || callee === each.scope.at(-1));
    if (unnamed)
      fail(code.tokens[unnamed.name], `an operator or a constructor that needs '${name}' is not supported: pass it in`);
    if (overloads.every(isKernel)) continue;
    for (const caller of definitions.filter((each) => program.mentionedBy(each).has(callee))) {
      for (const at of code.where(code.inside(caller.body), (text) => text === callee)) {
        const open = argumentsOf(code, at);
        if (open < 0) continue;
        rewrite.surround(open, "", (spelling.get(caller) ?? name) + (code.text(open + 1) === ")" ? "" : ","));
        needing.add(code.text(caller.name));
      }
    }
  }

  for (const each of functions.filter((candidate) => needing.has(code.text(candidate.name)))) {
    const parameter = `const ${type} ${spelling.get(each) ?? name}`;
    const comma = parameterSpans(code, each).length > 0 ? "," : "";
    if (!comma && code.text(each.parameters + 1) === "void") rewrite.replace(code.inside(each.parameters));
    // A helper's last parameters may have defaults.
    if (!isKernel(each)) rewrite.surround(each.parameters, "", parameter + comma);
    else
      rewrite.surround(
        code.partner(each.parameters),
        `${comma} ${parameter} [[${attribute}, ${inheritedAttribute}]]`,
        "",
      );
  }
  rewrite.replace(declaration);
  return rewrite.result();
}

export function passProgramScopeInputs(program: Program): Program {
  for (let input; ([input] = inputsOf(program)), input;) program = passDown(program, input);
  return program;
}
