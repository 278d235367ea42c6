import { fail } from "../shader-error.js";
import type { Code, Span } from "../syntax/code.js";
import { type Declaration, withoutSemicolon } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { attributesIn, parseVariables } from "../syntax/variables.js";
import type { Resolver } from "./resolver.js";
import type { DataType } from "./types.js";

export interface FunctionConstant {
  readonly name: string;
  readonly type: DataType;
  /** Undefined if only the compiler could work it out. */
  readonly index: number | undefined;
  /** The source asks `is_function_constant_defined` of it. */
  readonly optional: boolean;
  readonly declaration: Declaration;
}

/** Each `is_function_constant_defined(name)`. */
export function definedQueries(code: Code): (Span & { name: string })[] {
  return code
    .where(code.all, (text, at) => text === "is_function_constant_defined" && code.text(at + 1) === "(")
    .map((start) => ({ start, end: code.after(start + 1), name: code.text(code.partner(start + 1) - 1) }));
}

export function findFunctionConstants(program: Program, resolver: Resolver): FunctionConstant[] {
  const { code } = program;
  const queried = definedQueries(code).map(({ name }) => name);
  return program.declarations.flatMap((declaration) => {
    if (declaration.kind !== "other" || declaration.isMember) return [];
    const attribute = attributesIn(code, declaration).find(({ name }) => name === "function_constant");
    if (!attribute) return [];
    const context = { scope: declaration.scope, bound: new Map() };
    const variables = parseVariables(code, withoutSemicolon(code, declaration));
    const type = variables && resolver.dataType(variables.type, context);
    if (!variables || (type?.kind !== "scalar" && type?.kind !== "vector")) {
      fail(code.tokens[declaration.start], "a function constant must be a scalar or a vector");
    }
    const name = code.text(variables.declarators[0].name);
    const index = attribute.operand && resolver.integer({ span: attribute.operand, context });
    return [{ name, type, index, optional: queried.includes(name), declaration }];
  });
}
