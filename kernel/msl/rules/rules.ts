// What Apple's compiler refuses and C++ would not, or would only in words that help nobody. docs/msl.md lists the rules.
import { stageOf } from "../reflect/kernels.js";
import { ShaderError, locate } from "../shader-error.js";
import type { Shader } from "../shader.js";
import { type Declaration, isFunctionDefinition } from "../syntax/declarations.js";
import { checkAttributes, checkDefinitions, checkForgottenKernel } from "./functions.js";
import { type Mark, checkLibraryCalls, importsOf } from "./library-calls.js";
import { checkLocals } from "./locals.js";
import { checkForeignNames, checkKeywords } from "./names.js";
import { Operands } from "./operands.js";
import { checkReferences } from "./references.js";
import type { Report } from "./report.js";

const mostMistakes = 10;

function failOn({ program }: Shader, search: (report: Report) => void): void {
  const found = new Map<string, { at: number; message: string }>();
  search((at, message) => {
    // A wrong name is reported once, however often it is used.
    const key = /^(Metal has no|'\w+' is a keyword)/.test(message)
      ? message
      : /needs 'using/.test(message)
        ? "namespace"
        : String(at);
    if (!found.has(key)) found.set(key, { at, message });
  });
  if (found.size === 0) return;
  const first = [...found.values()].sort((a, b) => a.at - b.at).slice(0, mostMistakes);
  throw new ShaderError(
    first.map(({ at, message }) => ({ message: `error: ${message}`, location: locate(program.code.tokens[at]) })),
  );
}

/** Gives the rules that only the compiler can apply. */
export function enforceRules(shader: Shader, declarations: readonly Declaration[]): Mark[] {
  const { program, resolver } = shader;
  const { code } = program;
  const after = (pattern: RegExp): Set<string> =>
    new Set(code.where(code.all, (text) => pattern.test(text)).map((at) => code.text(at + 1)));
  const generic = after(/^(typename|class)$/);
  const imports = importsOf(code);

  // Its source has passed, but the compiler may see only this version.
  if (shader.isInlined) {
    return declarations
      .filter(isFunctionDefinition)
      .flatMap((each) => checkLibraryCalls(new Operands(program, resolver, generic, each), imports, () => {}));
  }
  const marks: Mark[][] = [];
  // A keyword that is used as a name derails the reading of all round it.
  failOn(shader, (report) => {
    for (const each of declarations) if (!each.isMember) checkKeywords(program, each, report);
  });
  failOn(shader, (report) => {
    for (const each of declarations.filter(({ kind }) => kind !== "record")) {
      const operands = isFunctionDefinition(each) ? new Operands(program, resolver, generic, each) : undefined;
      checkForeignNames(program, each, operands, report);
      if (!operands) continue;
      if (stageOf(code, each) === "kernel") checkAttributes(shader, each, report);
      checkLocals(operands, report);
      checkReferences(operands, report);
      marks.push(checkLibraryCalls(operands, imports, report));
    }
    checkDefinitions(program, declarations, report);
  });
  failOn(shader, (report) => checkForgottenKernel(program, report));
  return marks.flat();
}
