// Recognises a variable that is used as if it were in threadgroup memory, though each thread has its own.
import { parameterSpans } from "../reflect/kernels.js";
import type { Span } from "../syntax/code.js";
import { isFunctionDefinition } from "../syntax/declarations.js";
import { operandEnd } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { localVariables } from "../syntax/statements.js";
import { attributesIn, parseParameter } from "../syntax/variables.js";

/**
 * Whether threads each store to their own element of the variable declared at `name`, or store to it before a barrier
 * and use it after. With `needsBoth`, only the two together count.
 */
export function isMeantToBeShared(program: Program, name: number, needsBoth: boolean = false): boolean {
  const { code } = program;
  const definition = program.declarations.find(
    (each) => isFunctionDefinition(each) && each.body < name && name < each.end,
  );
  if (!definition) return false;
  const rest = { start: name + 1, end: definition.end };
  const mentions = code.where(rest, (text, at) => text === code.text(name) && !code.isMemberName(at));
  const stores = mentions.filter((at) => code.text(operandEnd(code, at)) === "=");
  const barriers = code.where(rest, (text) => text === "threadgroup_barrier");

  const positions = new Set(
    parameterSpans(code, definition)
      .filter((span) => attributesIn(code, span).some((each) => /^thread_(position|index)_in/.test(each.name)))
      .map((span) => code.text(parseParameter(code, span)?.declarator.name ?? -1)),
  );
  const followsPosition = (span: Span): boolean =>
    code.words(span).some((word) => positions.has(word)) && !code.words(span).includes("[");
  for (const { declarators } of localVariables(code, program.bodyOf(definition))) {
    for (const { name: at, initializer, end } of declarators)
      if (followsPosition({ start: initializer, end })) positions.add(code.text(at));
  }
  const isByPosition = stores.some((at) => code.text(at + 1) === "[" && followsPosition(code.inside(at + 1)));
  const crossesBarrier = barriers.some((at) => stores[0] < at && mentions.at(-1)! > at);
  return needsBoth ? isByPosition && crossesBarrier : isByPosition || crossesBarrier;
}
