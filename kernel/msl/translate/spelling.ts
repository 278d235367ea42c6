// Tokens that mean the same in C++ once they are spelt differently.
import { isTrait } from "../standard-library.js";
import { isGlobalScope } from "../syntax/expressions.js";
import type { Program } from "../syntax/program.js";
import { parseParameter } from "../syntax/variables.js";
import { words } from "../syntax/vocabulary.js";
import type { Edits } from "./edits.js";

// Keywords of the C++ that we generate, which Metal's older C++ leaves free as names.
const newerKeywords = words("concept requires consteval constinit char8_t co_await co_return co_yield typeof");
const floatLiteral = /^((?:\d[\d']*\.?[\d']*|\.\d+)(?:e[+-]?\d+)?|0x[\da-f]*\.?[\da-f]*p[+-]?\d+)(f|h|bf)?$/i;

function respellNumber(text: string, hasDoubles: boolean): string {
  // Our own shaders write a double as 0.5L.
  if (hasDoubles && /\..*L$/.test(text)) return text.slice(0, -1);
  const match = floatLiteral.exec(text);
  if (!match || !/[.ep]/i.test(match[1])) return text.replace(/^(\d+)h$/i, "_mb::Half($1)");
  // Metal has no double, so an unsuffixed literal is a float.
  const float = `${match[1]}f`;
  return { h: `_mb::Half(${float})`, bf: `_mb::Bfloat(${float})` }[match[2]?.toLowerCase() as string] ?? float;
}

export function respell(edits: Edits, hasDoubles: boolean): void {
  const { code } = edits;
  code.tokens.forEach(({ kind, text }, at) => {
    if (kind === "number") edits.replace(at, respellNumber(text, hasDoubles));
    else if (newerKeywords.has(text)) edits.replace(at, `_mb_name_${text}`);
    else if (/^__builtin_(clz|ctz|popcount)$/.test(text)) edits.replace(at, text.replace("__", "_mb::"));
    else if (text === "kernel") edits.replace(at, "");
    else if (text === "coherent")
      edits.remove({ start: at, end: code.text(at + 1) === "(" ? code.after(at + 1) : at + 1 });
    else if (text === "::" && isGlobalScope(code, at)) edits.replace(at, "::msl::");
  });
  for (const at of code.where(code.all, (_, index) => code.opensAttribute(index)))
    edits.remove({ start: at, end: code.after(at) });
}

/** Libraries add to `metal` the traits that some versions of Metal lack, and that we may have. Theirs are used. */
export function renameRedefinedTraits(program: Program, edits: Edits): void {
  const { code } = program;
  const definitions = program.declarations.filter(
    ({ kind, scope, name }) => scope.join() === "metal" && kind !== "function" && code.text(name + 1) !== "<",
  );
  const names = new Set(definitions.flatMap((each) => program.namesOf(each)).filter(isTrait));
  for (const at of code.where(code.all, (text) => names.has(text))) edits.replace(at, `_mb_name_${code.text(at)}`);
  // Clang alone lets a specialization find its template through `using namespace`.
  for (const { kind, scope, name } of program.declarations) {
    const text = code.text(name);
    const isOurs =
      kind === "record" && isTrait(text) && program.named(text).every((each) => code.text(each.name + 1) === "<");
    if (isOurs && scope.length === 0) edits.replace(name, `metal::${text}`);
  }
}

/** Clang deduces a vector's length as an integer of any type, as in `template <uint N> f(vec<bool, N>)`. Ours is an int. */
export function deduceVectorLengths(program: Program, edits: Edits): void {
  const { code } = program;
  for (const { template, head, body, end } of program.declarations.filter((each) => each.template >= 0)) {
    const isVector = (text: string, at: number): boolean => /^(packed_)?vec$/.test(text) && code.opensTemplate(at + 1);
    const lengths = code
      .where({ start: head, end: body < 0 ? end : body }, isVector)
      .map((at) => code.partner(at + 1) - 1)
      .filter((at) => code.text(at - 1) === ",");
    for (const span of lengths.length > 0 ? code.split(code.inside(template)) : []) {
      const { type, declarator } = parseParameter(code, span) ?? {};
      if (type && lengths.some((at) => code.text(at) === code.text(declarator!.name))) edits.collapse(type, "int");
    }
  }
}
