// Checks on the subscripts of a user's kernel, for the stray accesses that memory protection cannot see: a small
// negative index on the CPU, and a write into a neighbouring buffer on a GPU.
import { parameterSpans } from "../reflect/kernels.js";
import type { Code, Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import { hasAddressTaken, hasLambda, isStoredTo, operandStart, unaryEnd } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { localVariables } from "../syntax/statements.js";
import { hasSpecifier, parseParameter } from "../syntax/variables.js";
import { assignments } from "../syntax/vocabulary.js";
import type { Edits } from "./edits.js";
import { spaceOfExpression } from "./spaces-of-expressions.js";

/** Whether a pointer might be moved at this mention of it. */
function mayMove(code: Code, at: number, takesPointerReferences: boolean): boolean {
  if (code.text(at + 1) === "[" || code.text(at + 1) === "->") return false;
  const standsAlone = /^[(,=]$/.test(code.text(at - 1)) && /^[),;]$/.test(code.text(at + 1));
  return isStoredTo(code, at) || hasAddressTaken(code, at) || (standsAlone && takesPointerReferences);
}

/**
 * Gives the kernel a last parameter, `_mb_guard`, and sends through it the subscripts of pointers that never move.
 * Returns where those pointers are mentioned.
 */
export function guardSubscripts(
  program: Program,
  edits: Edits,
  kernel: Declaration,
  takesPointerReferences: boolean,
): number[] {
  const { code } = program;
  const spans = parameterSpans(code, kernel);
  const isPrimary = kernel.body >= 0 && code.text(kernel.template + 1) !== ">";
  if (spans.length === 0) edits.remove(code.inside(kernel.parameters));
  // The default lets one kernel call another.
  edits.replace(
    code.partner(kernel.parameters),
    `${spans.length > 0 ? "," : ""} _mb::Guard _mb_guard${isPrimary ? " = {}" : ""})`,
  );
  if (kernel.body < 0) return [];

  const body = code.inside(kernel.body);
  if (hasLambda(code, body) || code.where(body, (text) => text === "struct").length > 0) return [];
  const guarded: number[] = [];
  const locals = localVariables(code, program.bodyOf(kernel)).flatMap(({ declarators }) =>
    declarators.map(({ name }) => code.text(name)),
  );
  spans.forEach((span, position) => {
    const parameter = parseParameter(code, span);
    if (
      parameter?.declarator.pointers !== 1 ||
      parameter.declarator.name < 0 ||
      hasSpecifier(code, parameter, "threadgroup")
    )
      return;
    const name = code.text(parameter.declarator.name);
    const mentions = code.where(
      body,
      (text, at) => text === name && !code.isMemberName(at) && code.text(at - 1) !== "::",
    );
    if (locals.includes(name) || mentions.some((at) => mayMove(code, at, takesPointerReferences))) return;
    for (const at of mentions.filter((mention) => code.text(mention + 1) === "[")) {
      const isAtomic =
        code.text(at - 1) === "&" && code.text(at - 2) === "(" && code.text(at - 3).startsWith("atomic_");
      // An address may be past the end, as long as nothing is read there.
      if (hasAddressTaken(code, at) && !isAtomic) continue;
      const access = isAtomic || isStoredTo(code, at) ? "store" : "load";
      edits.replace(at + 1, `[_mb::${access}_index(_mb_guard, ${position}, sizeof(*${name}), (`);
      edits.replace(code.partner(at + 1), "))]");
      guarded.push(at);
    }
  });
  return guarded;
}

/** What the assignment, increment or decrement at `at` changes. */
function targetOf(code: Code, at: number): Span {
  if (!code.endsOperand(at - 1) && !/^(\+\+|--)$/.test(code.text(at - 1)))
    return { start: at + 1, end: unaryEnd(code, at + 1) };
  let start = operandStart(code, /^(\+\+|--)$/.test(code.text(at - 1)) ? at - 2 : at - 1);
  // The operand of a cast such as reinterpret_cast<T>(…) begins with its keyword.
  if (code.text(start - 1) === ">" && code.partner(start - 1) > 0) start = code.partner(start - 1) - 1;
  if (!assignments.has(code.text(at))) return { start, end: at };
  if (code.text(start - 1) === ")" && code.text(start - 2) === "*") start = code.partner(start - 1);
  return { start: code.text(start - 1) === "*" ? start - 1 : start, end: at };
}

/** Has a GPU check the address of every other store into device memory. Says whether there was one. */
export function guardOtherStores(
  program: Program,
  edits: Edits,
  definition: Declaration,
  guarded: ReadonlySet<number>,
): boolean {
  const { code } = program;
  const declared = new Set(
    localVariables(code, program.bodyOf(definition)).flatMap(({ declarators }) =>
      declarators.map(({ initializer }) => initializer),
    ),
  );
  const changes = (text: string, at: number): boolean =>
    (assignments.has(text) || text === "++" || text === "--") && !declared.has(at);
  const isPlace = (span: Span): boolean =>
    code.text(span.start) === "*" || code.outermost(span).some((at) => code.text(at) === "[" || code.text(at) === "->");
  const targets = code
    .where(code.inside(definition.body), changes)
    .map((at) => targetOf(code, at))
    .filter(
      (span) => !guarded.has(span.start) && isPlace(span) && spaceOfExpression(program, definition, span) === "device",
    );
  for (const span of targets) edits.wrap(span, "_MB_STORE(", ")");

  const body = code.inside(definition.body);
  const atomics = code
    .where(
      body,
      (text, at) =>
        /^atomic_(?!load)\w+_explicit$/.test(text) && code.text(at + 1) === "(" && program.named(text).length === 0,
    )
    .flatMap((at) => code.split(code.inside(at + 1)).slice(0, 1))
    .filter((span) => !guarded.has(span.start + 1) && spaceOfExpression(program, definition, span) === "device");
  for (const span of atomics) edits.wrap(span, "&_MB_STORE(*(", "))");
  return targets.length + atomics.length + code.where(body, (text) => text === "simdgroup_store").length > 0;
}
