// Operators whose meaning in Metal is not the one that C++ compilers give them.
import type { Code, Span } from "../syntax/code.js";
import { unaryEnd } from "../syntax/expressions.js";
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

const integerType = /^(u?(char|short|int|long)|u?int(8|16|32|64)_t|size_t)$/;

/** What the cast whose type stands at `at` converts, if it is one. */
function castOperand(code: Code, at: number): Span | undefined {
  const [before, next] = [code.text(at - 1), code.text(at + 1)];
  if (next === ">") return code.text(at - 2) === "static_cast" ? code.inside(at + 2) : undefined;
  if (next === ")") {
    const isCall = code.endsOperand(at - 2) && code.text(at - 2) !== ")";
    return before === "(" && !isCall ? { start: at + 2, end: unaryEnd(code, at + 2) } : undefined;
  }
  // `int (&rows)[4]` is a declaration.
  const declares = /^[*&]$/.test(code.text(at + 2)) && /^[[(]$/.test(code.text(code.after(at + 1)));
  return next === "(" && !declares ? code.inside(at + 1) : undefined;
}

/** A GPU clamps a float that an integer type cannot hold. In C++ the result is undefined. */
export function saturateCasts(edits: Edits, body: Span): void {
  const { code } = edits;
  for (const at of code.where(body, (text) => integerType.test(text))) {
    const operand = castOperand(code, at);
    if (!operand || operand.end > body.end || code.split(operand).length !== 1) continue;
    if (!/^\d+u?$/.test(code.words(operand).join(" "))) edits.wrap(operand, `_mb::toward<${code.text(at)}>(`, ")");
  }
}

// Each arm is copied once, so a long chain of conditionals would double in size with every link.
const longestCopiedArm = 4000;

/** The end of the arm that starts at `start`: its `:`, or whatever ends the expression. */
function armEnd(code: Code, start: number): number {
  let at = start;
  for (let open = 0; at < code.tokens.length; at = code.after(at)) {
    const text = code.text(at);
    if (text === "?") open++;
    if ((text === ":" && open-- === 0) || /^[,;)\]}]$/.test(text) || (text === ">" && code.partner(at) >= 0)) break;
  }
  return at;
}

/** Our `half` is a class, for which `c ? aHalf : 0` is ambiguous. Each arm is converted in the light of the other. */
export function unifyConditionalArms(edits: Edits, body: Span): void {
  const { code } = edits;
  // From the right, so that inner conditionals are rewritten before they are copied.
  for (const question of code.where(body, (text) => text === "?").reverse()) {
    const first = { start: question + 1, end: armEnd(code, question + 1) };
    const second = { start: first.end + 1, end: armEnd(code, first.end + 1) };
    if (code.text(first.end) !== ":" || second.end - first.start > longestCopiedArm / 4) continue;
    const [firstText, secondText] = [edits.text(first), edits.text(second)];
    if (firstText.length + secondText.length > longestCopiedArm) continue;
    edits.wrap(first, `_mb::arm<decltype(${secondText})>(`, ")");
    edits.wrap(second, `_mb::arm<decltype(${firstText})>(`, ")");
  }
}
