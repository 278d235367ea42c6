// What must be known as the shader is compiled, and what need not be.
import { simdFunctions } from "../standard-library.js";
import { type Declaration, isFunctionDefinition, withoutSemicolon } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { hasSpecifier, parseVariables } from "../syntax/variables.js";
import type { Edits } from "./edits.js";

/** CUDA runs no code to initialize a variable, so one that another is computed from must be constexpr there. */
export function foldSharedConstants(program: Program, edits: Edits): void {
  const { code } = program;
  const variables = program.declarations.filter(({ kind, isMember }) => kind === "other" && !isMember);
  const used = new Set<string>();
  for (const declaration of variables.toReversed()) {
    const parsed = parseVariables(code, withoutSemicolon(code, declaration));
    if (!parsed || !hasSpecifier(code, parsed, "constant") || hasSpecifier(code, parsed, "typedef")) continue;
    const { declarators, specifiers } = parsed;
    const canFold =
      !hasSpecifier(code, parsed, "constexpr") && declarators.every((each) => each.initializer < each.end);
    let isNeeded = false;
    for (const { name, initializer, end } of declarators.toReversed()) {
      isNeeded ||= used.has(code.text(name));
      for (const word of program.identifiersIn({ start: initializer, end })) used.add(word);
    }
    if (canFold && isNeeded) edits.wrap(specifiers, "_MB_ON_GPU(constexpr)", "");
  }
}

/** Apple's compiler lets a constexpr function call one that is not, where GCC and NVRTC object. It is then merely inline. */
export function relaxConstexpr(program: Program, edits: Edits): void {
  const { code } = program;
  const keywordOf = ({ head, name }: Declaration): number => code.find({ start: head, end: name }, "constexpr");
  const isConstexpr = (each: Declaration): boolean => each.kind === "function" && keywordOf(each) < each.name;
  const relaxed = new Set<Declaration>();
  const runsLate = (name: string, at: number): boolean => {
    if (code.text(at + 1) !== "(") return false;
    const declared = program.named(name);
    if (declared.length === 0) return simdFunctions.has(name) || /^(atomic_\w+_explicit|\w+_barrier)$/.test(name);
    return declared.every((each) => each.kind === "function" && (!isConstexpr(each) || relaxed.has(each)));
  };
  for (const each of program.declarations.filter((one) => isFunctionDefinition(one) && isConstexpr(one))) {
    const hasPrototype = program.named(code.text(each.name)).some(({ body }) => body < 0);
    if (hasPrototype || each.template >= 0 || code.where(code.inside(each.body), runsLate).length === 0) continue;
    relaxed.add(each);
    edits.replace(keywordOf(each), code.words({ start: each.head, end: each.name }).includes("inline") ? "" : "inline");
  }
}
