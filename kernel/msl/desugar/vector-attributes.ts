// Clang's own way to make a vector, `typedef float float8 __attribute__((ext_vector_type(8)))`, is a `metal::vec`.
import { fail } from "../shader-error.js";
import type { Program } from "../syntax/program.js";
import { parseParameter } from "../syntax/variables.js";
import { Rewrite } from "./rewrite.js";

const attribute = /^(?:__)?(ext_vector_type|packed_vector_type|vector_size)(?:__)?$/;

export function spellVectorTypes(program: Program): Program {
  const { code } = program;
  const rewrite = new Rewrite(program);
  const isAttribute = (text: string, at: number): boolean =>
    text === "__attribute__" && attribute.test(code.text(at + 3)) && code.text(at + 4) === "(";
  for (const at of code.where(code.all, isAttribute)) {
    let start = at;
    while (!/^([;{}=]|typedef)?$/.test(code.text(start - 1))) start--;
    const whole = { start: at, end: code.after(at + 1) };
    const type = parseParameter(code, { start, end: code.find({ start, end: code.tokens.length }, ";") })?.type;
    if (!type || (code.text(start - 1) !== "typedef" && code.text(start - 3) !== "using"))
      fail(code.tokens[at + 3], `'${code.text(at + 3)}' belongs in a typedef`);
    const [, kind] = attribute.exec(code.text(at + 3))!;
    const [element, size] = [rewrite.tokens(type), rewrite.tokens({ start: at + 4, end: code.after(at + 4) })];
    const bytes = kind === "vector_size" ? ["/ sizeof(", element, ")"] : [];
    rewrite.replace(
      type,
      `metal::${kind.startsWith("packed") ? "packed_" : ""}vec<`,
      element,
      ",",
      size,
      ...bytes,
      ">",
    );
    rewrite.replace(whole);
  }
  return rewrite.result();
}
