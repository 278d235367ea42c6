// Tokens that mean the same in C++ once they are spelt differently.
import { words } from "../syntax/vocabulary.js";
import type { Edits } from "./edits.js";

// Keywords of the C++ that we generate, which Metal's older C++ leaves free as names.
const newerKeywords = words("concept requires consteval constinit char8_t co_await co_return co_yield typeof");
const floatLiteral = /^((?:\d[\d']*\.?[\d']*|\.\d+)(?:e[+-]?\d+)?|0x[\da-f]*\.?[\da-f]*p[+-]?\d+)(f|h|bf)?$/i;

function respellNumber(text: string): string {
  const match = floatLiteral.exec(text);
  if (!match || !/[.ep]/i.test(match[1])) return text.replace(/^(\d+)h$/i, "_mb::Half($1)");
  // Metal has no double, so an unsuffixed literal is a float.
  const float = `${match[1]}f`;
  return { h: `_mb::Half(${float})`, bf: `_mb::Bfloat(${float})` }[match[2]?.toLowerCase() as string] ?? float;
}

export function respell(edits: Edits): void {
  const { code } = edits;
  code.tokens.forEach(({ kind, text }, at) => {
    if (kind === "number") edits.replace(at, respellNumber(text));
    else if (newerKeywords.has(text)) edits.replace(at, `_mb_name_${text}`);
    else if (text === "kernel") edits.replace(at, "");
    else if (text === "coherent")
      edits.remove({ start: at, end: code.text(at + 1) === "(" ? code.after(at + 1) : at + 1 });
    else if (text === "::" && startsName(edits, at)) edits.replace(at, "::msl::");
  });
  for (const at of code.where(code.all, (_, index) => code.opensAttribute(index)))
    edits.remove({ start: at, end: code.after(at) });
}

function startsName({ code }: Edits, at: number): boolean {
  const before = code.text(at - 1);
  if (before === ">") return code.partner(at - 1) < 0;
  if (before === ")") return code.text(code.partner(at - 1) - 1) !== "decltype";
  return (
    !code.isIdentifier(at - 1) || /^(return|else|using|const|device|thread|threadgroup|constant|typename)$/.test(before)
  );
}
