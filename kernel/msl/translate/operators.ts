// Operators whose meaning in Metal is not the one that C++ compilers give them.
import type { Span } from "../syntax/code.js";
import { conditionalArms } from "../syntax/expressions.js";
import { parseBlock } from "../syntax/statements.js";
import type { Edits } from "./edits.js";

/**
 * Metal uses only the low bits of a shift count. A marker between the operands, with the same precedence as the shift,
 * hands both to our own operator without a parse of either.
 */
export function maskShiftCounts(edits: Edits): void {
  const { code } = edits;
  for (const at of code.where(code.all, (text) => /^(<<|>>)=?$/.test(text))) {
    const operator = code.text(at);
    const isSmallLiteral = Number(code.text(at + 1).replace(/u$/i, "")) < 32 && !/^[-+*/%]$/.test(code.text(at + 2));
    if (isSmallLiteral || /^(operator|\.\.\.)$/.test(code.text(at - 1)) || code.text(at + 1) === "...") continue;
    // A `>>` that no operand follows closes two templates that we did not recognise.
    if (/^([;,)>={]|::)$/.test(code.text(at + 1))) continue;
    edits.replace(at, `${operator} _mb::Shift() ${operator.length === 3 ? "=" : operator}`);
  }
}

// Each arm is copied once, so a long chain of conditionals would double in size with every link.
const longestCopiedArm = 4000;

/** Our `half` is a class, for which `c ? aHalf : 0` is ambiguous. Each arm is converted in the light of the other. */
export function unifyConditionalArms(edits: Edits, body: Span): void {
  // From the right, so that inner conditionals are rewritten before they are copied.
  for (const [first, second] of conditionalArms(edits.code, body).reverse()) {
    if (second.end - first.start > longestCopiedArm / 4) continue;
    const [firstText, secondText] = [edits.text(first), edits.text(second)];
    if (firstText.length + secondText.length > longestCopiedArm) continue;
    edits.wrap(first, `_mb::arm<decltype(${secondText})>(`, ")");
    edits.wrap(second, `_mb::arm<decltype(${firstText})>(`, ")");
  }
}

/** NVRTC lacks `({ a; b; })`, whose value is `b`. A lambda does the same, unless something jumps out of it. */
export function callStatementExpressions(edits: Edits, body: Span): void {
  const { code } = edits;
  const isBlock = (text: string, at: number): boolean =>
    text === "{" && code.text(at - 1) === "(" && code.text(code.partner(at) - 1) === ";";
  for (const open of code.where(body, isBlock)) {
    const last = parseBlock(code, open).children.at(-1);
    const jumps = code.where(code.inside(open), (text) => /^(return|break|continue)$/.test(text));
    if (last?.kind !== "simple" || jumps.length > 0) continue;
    edits.wrap(last, "_MB_ON_GPU(return)", "");
    edits.wrap({ start: open, end: code.after(open) }, "_MB_ON_GPU([&])", "_MB_ON_GPU(())");
  }
}
