// C's `(float2){1, 2}` is an extension in C++, which Clang has and NVRTC lacks. It means `float2{1, 2}`.
import type { Program } from "../syntax/program.js";
import { parseParameter } from "../syntax/variables.js";
import { integerWords } from "../syntax/vocabulary.js";
import { Rewrite } from "./rewrite.js";

export function spellCompoundLiterals(program: Program): Program {
  const { code } = program;
  const rewrite = new Rewrite(program);
  for (const close of code.where(code.all, (text, at) => text === ")" && code.text(at + 1) === "{")) {
    const open = code.partner(close);
    // Otherwise these are the parameters of a function, or the condition of a statement.
    const followsName = code.endsOperand(open - 1) || (code.partner(open - 1) >= 0 && code.text(open - 1) === ">");
    const literal =
      followsName || code.text(open - 2) === "operator" ? undefined : parseParameter(code, code.inside(open));
    if (!literal || literal.declarator.name >= 0) continue;
    const { type, declarator } = literal;
    const isOneName =
      declarator.start === declarator.end && !(integerWords.has(code.text(type.start)) && type.end > type.start + 1);
    const whole = { start: open, end: close + 1 };
    if (isOneName) rewrite.replace(whole, rewrite.tokens(type));
    else rewrite.replace(whole, "::metal::remove_const_t<", rewrite.tokens(code.inside(open)), ">");
  }
  return rewrite.result();
}
