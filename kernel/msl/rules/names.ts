// Names that Metal keeps for itself, and names that it lacks.
import { isLibraryName } from "../standard-library.js";
import type { Code, Span } from "../syntax/code.js";
import type { Declaration } from "../syntax/declarations.js";
import type { Program } from "../syntax/program.js";
import { addressSpaces, builtInType, statementKeywords, words } from "../syntax/vocabulary.js";
import { foreignName } from "./habits.js";
import type { Operands } from "./operands.js";
import type { Report } from "./report.js";

const stages = words("kernel vertex fragment");
const isTypeWord = (text: string): boolean => builtInType.test(text) || text === "auto";

/** Whether the keyword at `at` stands where only a name can. */
function isUsedAsName(code: Code, at: number): boolean {
  const [text, before] = [code.text(at), code.text(at - 1)];
  const next = code.skipAttributes(at + 1);
  if (stages.has(text)) return !code.isIdentifier(next) && code.text(next) !== "::";
  if (text === "half") return isTypeWord(before) || (/^[*&,]$/.test(before) && /^[=;]$/.test(code.text(next)));
  if (!addressSpaces.has(text)) return false;
  if (isTypeWord(before)) return /^[=;,)[]$/.test(code.text(next));
  return /^[*&]$/.test(before) && (next > at + 1 || /^[=;[]$/.test(code.text(next)));
}

/** Calls `visit` with each name in the span, but for those in attributes. */
function eachName(code: Code, { start, end }: Span, visit: (text: string, at: number) => void): void {
  for (let at = start; at < end; at++) {
    if (code.opensAttribute(at) || code.text(at - 1) === "__attribute__")
      at = code.partner(at) < 0 ? at : code.partner(at);
    else if (code.isIdentifier(at)) visit(code.text(at), at);
  }
}

export function checkKeywords({ code }: Program, declaration: Declaration, report: Report): void {
  eachName(code, declaration, (text, at) => {
    if (text === "restrict" && code.text(at - 1) === "*" && code.isIdentifier(at + 1))
      report(at, "Metal has no 'restrict': write __restrict, or leave it out");
    else if (text === "shared" && isTypeWord(code.text(at + 1)))
      report(at, "Metal has no 'shared': write 'threadgroup'");
    else if (isUsedAsName(code, at))
      report(at, `'${text}' is a keyword in Metal, and cannot be a name: choose another, such as '${text}_'`);
  });
  if (declaration.kind === "function" && declaration.scope.length === 0 && code.text(declaration.name) === "main")
    report(declaration.name, "a function cannot be called 'main' in Metal: choose another name");
}

/** `operands` is the view from inside, if the declaration is a function with a body. */
export function checkForeignNames(
  program: Program,
  declaration: Declaration,
  operands: Operands | undefined,
  report: Report,
): void {
  const { code } = program;
  // As after a type, `struct` or `typename`, or before `=`.
  const mayBeDeclared = (text: string): boolean =>
    code.where(
      declaration,
      (word, at) =>
        word === text &&
        !word.startsWith("__") &&
        ((code.isIdentifier(at - 1) && !statementKeywords.has(code.text(at - 1))) || code.text(at + 1) === "="),
    ).length > 0;
  const isOwn = (text: string): boolean =>
    program.named(text).length > 0 ||
    program.declarations.some(({ scope }) => scope.includes(text)) ||
    (operands?.names.variables.named(text).length ?? 0) > 0 ||
    mayBeDeclared(text);
  eachName(code, declaration, (text, at) => {
    const isQualified = code.isMemberName(at) || (code.text(at - 1) === "::" && code.text(at - 2) !== "metal");
    const message = !isQualified && foreignName(text);
    // A prototype's parameter may have any name, and so may an enumerator in a function.
    const isUse = text.startsWith("__") || operands || /^(\(|::)$/.test(code.text(at + 1)) || text.startsWith("M_");
    if (message && isUse && !isLibraryName(text) && !isOwn(text)) report(at, message);
  });
}
