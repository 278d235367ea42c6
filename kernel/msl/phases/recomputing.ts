// A compiler vectorizes `a[i]` only if it can see how `i` follows the thread. Indices and the like are therefore
// computed afresh in each phase, and not kept in memory between them.
import type { Code } from "../syntax/code.js";
import { builtInType } from "../syntax/vocabulary.js";
import { type Local, type Locals, initializerOf, mayChangeUnseen } from "./locals.js";
import { type Uniformity, contains, isThreadAttribute } from "./uniformity.js";

const cheapOperator = /^([-+*&|^~!?:(){},.=<>]|<<|>>|[<>=!]=|&&|\|\||::)$/;
const cheapFunction = /^(min|max|clamp|static_cast|metal|device|constant|threadgroup|const)$/;

export const neverChanges = (local: Local): boolean => local.writes.length === 0 && (local.isConst || !local.exposed);

export function recomputedLocals(code: Code, locals: Locals, uniformity: Uniformity): Set<Local> {
  const recomputed = new Set<Local>();
  const localNames = new Set(locals.all.map(({ name }) => name));

  function staysPut(input: Local, user: Local): boolean {
    const lifetime = { start: user.declarator.name, end: user.owner.end };
    if (!uniformity.isUniformLocal(input)) return recomputed.has(input);
    return !mayChangeUnseen(code, input) && !input.writes.some((at) => contains(lifetime, at));
  }

  function isCheap(at: number, user: Local): boolean {
    const { kind, text } = code.tokens[at];
    const input = locals.at(at);
    if (input) return staysPut(input, user);
    if (kind === "identifier")
      return code.text(at + 1) === "("
        ? builtInType.test(text) || cheapFunction.test(text)
        : code.isMemberName(at) || !localNames.has(text);
    if (text === "/" || text === "%") return code.tokens[at + 1].kind === "number";
    return (
      kind === "number" ||
      (cheapOperator.test(text) && (text !== "*" || (code.endsOperand(at - 1) && code.text(at - 2) !== "*")))
    );
  }

  for (const local of locals.all) {
    if (!uniformity.isOuter(local) || uniformity.isUniformLocal(local) || !neverChanges(local) || local.exposed)
      continue;
    const initializer = initializerOf(local);
    const isPlain = !local.isAlias && local.declarator.extents.length === 0 && initializer.start < initializer.end;
    if (isThreadAttribute(local) || (isPlain && code.where(initializer, (_, at) => !isCheap(at, local)).length === 0))
      recomputed.add(local);
  }
  return recomputed;
}
