import type { Code, Span } from "./code.js";
import { assignments, builtInType, qualifiers, statementKeywords } from "./vocabulary.js";

export const isStep = (text: string): boolean => text === "++" || text === "--";

/** Whether the `::` at `at` starts a name. */
export function isGlobalScope(code: Code, at: number): boolean {
  const before = code.text(at - 1);
  if (before === ">")
    return code.partner(at - 1) < 0 ? code.tokens[at].spaced : code.text(code.partner(at - 1) - 1) === "template";
  if (before === ")") return code.text(code.partner(at - 1) - 1) !== "decltype";
  return !code.isIdentifier(at - 1) || [qualifiers, statementKeywords].some((keywords) => keywords.has(before));
}

/** Where the chain of members, subscripts and calls that reaches `at` begins. */
export function operandStart(code: Code, at: number): number {
  for (;;) {
    const text = code.text(at);
    if (text === ")" || text === "]") {
      const open = code.partner(at);
      const continues =
        code.endsOperand(open - 1) && !(code.text(open - 1) === ")" && isHeader(code, code.partner(open - 1)));
      if (!continues) return open;
      at = open - 1;
    } else if (code.text(at - 1) === "::" && isGlobalScope(code, at - 1)) {
      return at - 1;
    } else if (code.isMemberName(at) || code.text(at - 1) === "::") {
      at -= 2;
    } else {
      return at;
    }
  }
}

function isHeader(code: Code, open: number): boolean {
  return /^(if|for|while|switch|constexpr)$/.test(code.text(open - 1));
}

/** The index past the members and subscripts that follow `at`. */
export function operandEnd(code: Code, at: number): number {
  let end = at + 1;
  for (;;) {
    if (code.isMemberName(end + 1)) end += 2;
    else if (code.text(end) === "[") end = code.after(end);
    else return end;
  }
}

/** The whole chain around `at`, with any parentheses that hold nothing else. */
export function operandAround(code: Code, at: number): Span {
  let span = { start: operandStart(code, at), end: operandEnd(code, at) };
  while (
    code.text(span.start - 1) === "(" &&
    code.partner(span.start - 1) === span.end &&
    !code.isIdentifier(span.start - 2)
  ) {
    span = { start: span.start - 1, end: operandEnd(code, span.end) };
  }
  return span;
}

/** Whether the chain around `at` is assigned, incremented or decremented. */
export function isStoredTo(code: Code, at: number): boolean {
  const { start, end } = operandAround(code, at);
  return assignments.has(code.text(end)) || isStep(code.text(end)) || isStep(code.text(start - 1));
}

/** Whether a unary `&` stands before the chain that starts at `start`. A cast before it counts too. */
export function hasAddressTaken(code: Code, start: number): boolean {
  if (code.text(start - 1) !== "&") return false;
  return !code.endsOperand(start - 2) || (code.text(start - 2) === ")" && code.text(start - 3) === "*");
}

/** Whether a lambda starts anywhere in the span. */
export function hasLambda(code: Code, span: Span): boolean {
  const opensLambda = (text: string, at: number): boolean =>
    text === "[" && !code.endsOperand(at - 1) && /^[({]$/.test(code.text(code.after(at))) && !code.opensAttribute(at);
  return code.where(span, opensLambda).length > 0;
}

/** Whether the parenthesis at `open` holds a type, which casts what follows. */
export function isCast(code: Code, open: number): boolean {
  if (code.text(open) !== "(") return false;
  const close = code.partner(open);
  if (code.tokens[close + 1]?.kind !== "punctuation") return true;
  return /^[*&]$/.test(code.text(close - 1)) || (close === open + 2 && builtInType.test(code.text(open + 1)));
}

/** The index past the unary expression that starts at `start`: its prefixes and casts, an operand, and its suffixes. */
export function unaryEnd(code: Code, start: number): number {
  let at = start;
  while (/^([-+*&!~]|\+\+|--|::|sizeof)$/.test(code.text(at)) || (isCast(code, at) && code.text(at - 1) !== "sizeof"))
    at = code.after(at);
  for (at = code.after(at); ;) {
    if (/^(\.|->|::)$/.test(code.text(at))) at += code.text(at + 1) === "template" ? 3 : 2;
    else if (/^([([{]|\+\+|--)$/.test(code.text(at)) || code.opensTemplate(at)) at = code.after(at);
    else return Math.min(at, code.tokens.length);
  }
}

/** The end of the value that starts at `start`: the `:` of a conditional round it, a comma, or a closing bracket. */
export function expressionEnd(code: Code, start: number): number {
  let at = start;
  for (let open = 0; at < code.tokens.length; at = code.after(at)) {
    const text = code.text(at);
    if (text === "?") open++;
    if ((text === ":" && open-- === 0) || /^[,;)\]}]$/.test(text) || (text === ">" && code.partner(at) >= 0)) break;
  }
  return at;
}

/** Where the value that reaches `at` starts, short of any assignment. */
function expressionStart(code: Code, at: number): number {
  for (let start = at; ;) {
    const [text, open] = [code.text(start - 1), code.partner(start - 1)];
    if (/^([;{}(,?:[]|else|do|return)?$/.test(text) || assignments.has(text)) return start;
    if (text === ")" && isHeader(code, open)) return start;
    start = open >= 0 && open < start - 1 ? open : start - 1;
  }
}

/** The expressions in a span that have a `?`, `&&` or `||`, each with the part of it that may be skipped. */
export function shortCircuits(code: Code, span: Span): { whole: Span; skipped: Span }[] {
  const byStart = new Map<number, { whole: Span; skipped: Span }>();
  for (const at of code.where(span, (text, each) => /^(\?|&&|\|\|)$/.test(text) && code.endsOperand(each - 1))) {
    const [start, end] = [expressionStart(code, at), expressionEnd(code, at)];
    const isReference = code.text(at) === "&&" && code.text(at + 2) === "=";
    if (!byStart.has(start) && !isReference) byStart.set(start, { whole: { start, end }, skipped: { start: at, end } });
  }
  return [...byStart.values()];
}

/** The left side of the assignment at `at`. Undefined if that is no expression, as in a designator, a capture or `auto [a, b]`. */
export function assignedBy(code: Code, at: number): Span | undefined {
  let start = at;
  for (;;) {
    const [text, open] = [code.text(start - 1), code.partner(start - 1)];
    if (/^([;{}(,?:]|else|do|return)?$/.test(text) || assignments.has(text)) break;
    if (text === ")" && isHeader(code, open)) break;
    if (/^(\[|operator|auto)$/.test(text) || (code.isIdentifier(start - 1) && code.isIdentifier(start)))
      return undefined;
    start = open >= 0 && open < start - 1 ? open : start - 1;
  }
  return start < at && !/^[.[&]$/.test(code.text(start)) ? { start, end: at } : undefined;
}

/** The two arms of each `?:` in a span, from the left. */
export function conditionalArms(code: Code, span: Span): [Span, Span][] {
  return code
    .where(span, (text) => text === "?")
    .flatMap((question): [Span, Span][] => {
      const first = { start: question + 1, end: expressionEnd(code, question + 1) };
      const second = { start: first.end + 1, end: expressionEnd(code, first.end + 1) };
      return code.text(first.end) === ":" ? [[first, second]] : [];
    });
}

/** The `(` of the call of the name at `at`, past any template arguments, or -1 if that is no call. */
export function argumentsOf(code: Code, at: number): number {
  const open = code.opensTemplate(at + 1) ? code.after(at + 1) : at + 1;
  return code.text(open) === "(" ? open : -1;
}
