import { fail } from "../shader-error.js";
import type { SourceFile, Token, TokenKind } from "../token.js";

const kinds: readonly TokenKind[] = ["identifier", "number", "string", "character", "punctuation", "stray"];

const pattern = new RegExp(
  [
    String.raw`([\p{ID_Start}_$][\p{ID_Continue}$]*)`,
    String.raw`(\.?\d(?:[eEpP][+-]|'\w|[\w.])*)`,
    String.raw`("(?:[^"\\\r\n]|\\.)*")`,
    String.raw`('(?:[^'\\\r\n]|\\.)+')`,
    String.raw`(\.\.\.|<<=|>>=|->|\+\+|--|<<|>>|&&|\|\||::|##|[-+*/%&|^<>=!]=?|[~?:;,.#(){}\[\]])`,
    String.raw`([^])`,
  ].join("|"),
  "uy",
);

// Text pasted from a web page often brings no-break spaces, which \s covers.
const blank = /[^\S\r\n]+|\/\/[^\r\n]*/y;

/** Joins continued lines, and maps offsets in the result (asked in rising order) back to the original. */
function spliceLines(original: string): { text: string; originalOffset: (offset: number) => number } {
  const splices: { at: number; removed: number }[] = [];
  let removed = 0;
  const text = original.replace(/\\[ \t]*(?:\r\n?|\n)/g, (match: string, at: number) => {
    splices.push({ at: at - removed, removed: (removed += match.length) });
    return "";
  });
  let passed = 0;
  const originalOffset = (offset: number): number => {
    while (passed < splices.length && splices[passed].at <= offset) passed++;
    return offset + (passed > 0 ? splices[passed - 1].removed : 0);
  };
  return { text, originalOffset };
}

export function lex(file: SourceFile): Token[] {
  const { text, originalOffset } = spliceLines(file.text);
  const tokens: Token[] = [];
  let startsLine = true;
  let tokenEnd = 0;
  for (let at = 0; at < text.length;) {
    blank.lastIndex = at;
    if (text[at] === "\n" || text[at] === "\r") {
      startsLine = true;
      at++;
    } else if (blank.test(text)) {
      at = blank.lastIndex;
    } else if (text.startsWith("/*", at)) {
      const end = text.indexOf("*/", at + 2);
      if (end < 0) fail({ file, offset: originalOffset(at) }, "this comment never ends");
      at = end + 2;
    } else {
      pattern.lastIndex = at;
      const match = pattern.exec(text)!;
      const kind = kinds[match.indexOf(match[0], 1) - 1];
      tokens.push({ kind, text: match[0], file, offset: originalOffset(at), spaced: at > tokenEnd, startsLine });
      startsLine = false;
      tokenEnd = at = pattern.lastIndex;
    }
  }
  return tokens;
}

export function lexText(text: string, name: string): Token[] {
  return lex({ name, text, firstLine: 1, folder: "." });
}
