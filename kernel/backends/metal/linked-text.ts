// A linked program as source again. Each token keeps its line, and its column unless a macro has moved it.
import { locate } from "../../msl/shader-error.js";
import type { Shader } from "../../msl/shader.js";
import { attributesIn } from "../../msl/syntax/variables.js";
import type { SourceFile, Token } from "../../msl/token.js";

const libraryMacros: Readonly<Record<string, string>> = { infinity: "INFINITY", not_a_number: "NAN" };

const isAsWritten = ({ file, text, offset }: Token): boolean => file.text.startsWith(text, offset);

/** What to write in place of tokens. */
function respellings({ program }: NonNullable<Shader["linked"]>): Map<number, string> {
  const { code } = program;
  const changes = new Map<number, string>();
  for (const at of code.where(code.all, (text) => text === "_mb"))
    changes
      .set(at, libraryMacros[code.text(at + 2)])
      .set(at + 1, "")
      .set(at + 2, "");
  // Each source numbers its function constants for itself. Metal is given their values by name.
  program.declarations
    .filter(({ kind }) => kind === "other")
    .flatMap((declaration) => attributesIn(code, declaration))
    .flatMap(({ name, operand }) => (name === "function_constant" && operand ? [operand] : []))
    .forEach(({ start, end }, index) => {
      for (let at = start; at < end; at++) changes.set(at, at === start ? String(index) : "");
    });
  return changes;
}

export function linkedText(linked: NonNullable<Shader["linked"]>, markerOf: (file: SourceFile) => string): string {
  const changes = respellings(linked);
  const lines = [...linked.headers].map((header) => `#include <${header}>`);
  const { tokens } = linked.program.code;
  tokens.forEach((token, at) => {
    const { file, offset, pragma } = token;
    const previous = tokens[at - 1];
    const text = changes.get(at) ?? token.text;
    const gap = previous?.file === file && previous.offset <= offset && file.text.slice(previous.offset, offset);
    if (gap === false || pragma !== undefined || /[\r\n]/.test(gap)) {
      const { line, column, source } = locate(token);
      if (pragma !== undefined) lines.push(`#pragma ${pragma.replace(/\\(["\\])/g, "$1")}`);
      // The compiler's columns count bytes.
      const indent = Buffer.byteLength(
        Array.from(source)
          .slice(0, column - 1)
          .join(""),
      );
      return void lines.push(`#line ${line} ${markerOf(file)}`, " ".repeat(indent) + text);
    }
    const isExact = isAsWritten(previous) && isAsWritten(token) && !changes.has(at - 1) && gap !== "";
    lines[lines.length - 1] += " ".repeat(isExact ? Buffer.byteLength(gap.slice(previous.text.length)) : 1) + text;
  });
  return `${lines.join("\n")}\n`;
}
