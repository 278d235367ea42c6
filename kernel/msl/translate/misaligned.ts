// ggml, which ships for Macs, reads words at misaligned addresses. A CPU allows that, and an NVIDIA GPU faults.
import type { Span } from "../syntax/code.js";
import { isCast, unaryEnd } from "../syntax/expressions.js";
import type { Edits } from "./edits.js";

const word = /^(u?int(32_t|64_t)?|u?long|float)$/;

/** Where a word is read straight through a cast, as in `*(const device uint*)block->bytes`, it may lie anywhere. */
export function allowMisalignedWords(edits: Edits, body: Span): void {
  const { code } = edits;
  for (const star of code.where(body, (text, at) => text === "*" && !code.endsOperand(at - 1))) {
    let open = star + 1;
    while (code.text(open) === "(" && /^(\(|reinterpret_cast)$/.test(code.text(open + 1))) open++;
    if (code.text(open) === "reinterpret_cast") open++;
    else if (!isCast(code, open)) continue;
    const type = code.words(code.inside(open));
    const isWord =
      type.includes("const") &&
      !type.includes("volatile") &&
      type.some((each) => word.test(each)) &&
      type.indexOf("*") === type.length - 1;
    // Elsewhere a reference might be bound to it.
    const isRead =
      code.text(star - 1) === "=" ? code.text(star - 3) !== "&" : /^([-+*/%|^]?=?|<<|>>)$/.test(code.text(star - 1));
    if (isWord && isRead) edits.wrap({ start: star, end: unaryEnd(code, star) }, "_mb::read_anywhere(&(", "))");
  }
}
