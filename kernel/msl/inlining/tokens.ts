import type { Token } from "../token.js";

/** What must run before an expression. The lists are one, unless that part of it may be skipped. */
export interface Prelude {
  readonly declarations: Token[];
  readonly statements: Token[];
}

// A longer kernel would take many seconds to compile.
export const mostTokens = 60_000;

export const into = (statements: Token[]): Prelude => ({ declarations: statements, statements });

type Part = string | number | Token | readonly Token[];

/** A template tag for code. Its words stand apart by spaces, and messages place them at `origin`. */
export function generated({ file, offset }: Token): (words: TemplateStringsArray, ...parts: Part[]) => Token[] {
  const tokensOf = (part: Part = ""): Token | readonly Token[] =>
    typeof part === "object"
      ? part
      : (String(part).match(/\S+/g) ?? []).map((text) => {
          const kind = /^\d/.test(text) ? "number" : /^\w/.test(text) ? "identifier" : "punctuation";
          return { file, offset, text, kind, spaced: true, startsLine: false };
        });
  return (words, ...parts) => words.flatMap((text, at) => [tokensOf(text), tokensOf(parts[at])].flat());
}

export function joined(origin: Token, lists: readonly (readonly Token[])[]): Token[] {
  return lists.flatMap((list, at) => generated(origin)`${at > 0 ? "," : ""} ${list}`);
}

export function append(list: Token[], tokens: readonly Token[]): void {
  for (const token of tokens) list.push(token);
}
