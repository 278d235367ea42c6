// Checks on subscripts, on the alignment of accesses, and on divisors.
import { placesIn } from "../bounds/places.js";
import type { Code, Span } from "../syntax/code.js";
import {
  assignedBy,
  expressionEnd,
  hasAddressTaken,
  isCast,
  isStep,
  isStoredTo,
  operandStart,
  unaryEnd,
} from "../syntax/expressions.js";
import { type Context, isGone } from "./context.js";

// An operand's text is copied to learn its type, so a chain of them would grow with the square of its length.
const longestCopy = 200;

/** The tokens of a function's body that pass, but for those in declarators, in types and in calls of `skipped`. */
function evaluated(context: Context, test: (text: string) => boolean, skipped: string = ""): number[] {
  const { program, definition, names } = context;
  const { code } = program;
  const declarators = new Map(
    [...names.variables.all, ...names.aliases.all].map(({ declarator }) => [declarator.start, declarator.initializer]),
  );
  const found: number[] = [];
  for (let at = definition.body + 1; at < definition.end; at++) {
    const text = code.text(at);
    if (declarators.get(at)! > at) at = declarators.get(at)! - 1;
    else if (code.opensTemplate(at) || code.opensAttribute(at)) at = code.partner(at);
    else if (code.text(at + 1) === "(" && (/^(sizeof|decltype|alignof)$/.test(text) || text === skipped))
      at = code.partner(at + 1);
    else if (test(text) && code.text(at - 1) !== "operator" && !isGone(context, at)) found.push(at);
  }
  return found;
}

/** The array before the bracket at `open`, if it is a plain chain of names, members and subscripts. */
export function arrayBefore(code: Code, open: number): Span | undefined {
  if (!code.endsOperand(open - 1)) return undefined;
  const start = operandStart(code, open - 1);
  const followsType = code.isIdentifier(start - 1) && !/^(return|else|do)$/.test(code.text(start - 1));
  const isPlain = code.isIdentifier(start) && !followsType && !/^(\.|->|::)$/.test(code.text(start - 1));
  return isPlain && open - start <= longestCopy ? { start, end: open } : undefined;
}

/** Holds each index to the length that its array's type states. */
export function checkSubscripts(context: Context): void {
  const { program, definition, base, edits } = context;
  const { code } = program;
  const shared = new Set(placesIn(program, definition).flatMap(({ id, isGeneric }) => (isGeneric ? [] : id)));
  for (const at of evaluated(context, (text) => text === "[")) {
    const [array, index] = [arrayBefore(code, at), code.inside(at)];
    if (!array || index.start === index.end || code.text(index.start) === "{") continue;
    // The address just past the end is a valid one.
    if (hasAddressTaken(code, array.start) && code.text(code.after(at)) !== "[") continue;
    // The checker knows the bounds of shared memory, but not those of its rows. `tile[0][k]` is meant to run through all.
    const isInRow = code.text(at - 1) === "]" && code.words(code.inside(code.partner(at - 1))).join("") !== "0";
    if (shared.has(at) && !isInRow) continue;
    const writes = isStoredTo(code, index.end);
    edits.wrap(index, `_mb::subscript<decltype(${base.text(array)})>(${at}, ${writes}, (`, "))");
  }
}

/** The `(` or `<` of each cast to a pointer or a reference. */
function pointerCasts(code: Code, span: Span): number[] {
  return code.where(span, (text, at) => {
    const isBracket = text === "(" || (code.opensTemplate(at) && code.text(at - 1) === "reinterpret_cast");
    const last = code.partner(at) - (code.text(code.partner(at) - 1) === "const" ? 2 : 1);
    return isBracket && (text === "<" || /^[*&]$/.test(code.text(last)));
  });
}

/** Without such a cast, every access is as well aligned as its buffer. */
export const castsPointers = (code: Code, span: Span): boolean => pointerCasts(code, span).length > 0;

export function checkAlignment(context: Context): void {
  const { program, definition, edits } = context;
  const { code } = program;
  for (const place of placesIn(program, definition)) {
    const { id, form, isStore } = place;
    if (!isGone(context, id) && !code.text(id).startsWith("atomic_"))
      edits.wrap(place, `_mb::${form === "element" ? "aligned" : "aligned_pointer"}(${id}, ${isStore}, `, ")");
  }
  for (const open of pointerCasts(code, code.inside(definition.body))) {
    if (code.text(code.partner(open) - 1) !== "&" || isGone(context, open)) continue;
    if (code.text(open) === "(" && code.endsOperand(open - 1)) continue;
    const start = code.text(open) === "(" ? open : open - 1;
    const end = start === open ? unaryEnd(code, open) : code.after(code.after(open));
    edits.wrap({ start, end }, `_mb::aligned(${start}, ${code.text(end) === "="}, `, ")");
  }
}

/** The product that ends before the operator at `at`. */
function dividendOf(code: Code, at: number): Span | undefined {
  let start = at;
  while (at - start <= longestCopy) {
    const [before, text, open] = [start - 1, code.text(start - 1), code.partner(start - 1)];
    const isHeader = text === ")" && /^(if|for|while|constexpr)$/.test(code.text(open - 1));
    const closesOperand = text === "}" ? /^[*/%.]$/.test(code.text(start)) : open >= 0 && open < before && !isHeader;
    const followsCast = code.text(before - 1) === ")" && isCast(code, code.partner(before - 1));
    const isUnary =
      /^[-+&]$/.test(text) && !isStep(code.text(before - 1)) && (!code.endsOperand(before - 1) || followsCast);
    const isWord = code.tokens[before].kind !== "punctuation" && !/^(return|else|do|case)$/.test(text);
    if (closesOperand) start = open;
    else if (isWord || isUnary || isStep(text) || /^([*/%.!~]|->|::)$/.test(text)) start--;
    else return start < at ? { start, end: at } : undefined;
  }
  return undefined;
}

export function checkDivisions(context: Context): void {
  const { program, base, edits } = context;
  const { code } = program;
  // `select(0, a / n, n > 0)` divides by zero, and drops the quotient.
  for (const at of evaluated(context, (text) => /^[/%]=?$/.test(text), "select")) {
    const assigns = code.text(at).endsWith("=");
    const dividend = assigns ? assignedBy(code, at) : dividendOf(code, at);
    const divisor = { start: at + 1, end: (assigns ? expressionEnd : unaryEnd)(code, at + 1) };
    const { kind, text } = code.tokens[divisor.start];
    const isHarmless = divisor.end === at + 2 && kind === "number" && !/^0+[ul]*$/i.test(text);
    if (!dividend || isHarmless || text === "sizeof" || text === "...") continue;
    // A swizzle has the type of a vector only where it is read.
    edits.wrap(divisor, `_mb::divisor<decltype(${base.text(dividend).replace("_mb_place", "_mb_read")})>(${at}, `, ")");
  }
}
