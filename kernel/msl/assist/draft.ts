// A source that is being typed. Its brackets are mended, so that the translator's readers can be used on it.
import { lexText } from "../preprocess/lexer.js";
import { Program } from "../syntax/program.js";
import type { Token } from "../token.js";

const closers: Readonly<Record<string, string>> = { "(": ")", "[": "]", "{": "}" };

function withoutDirectives(tokens: readonly Token[]): Token[] {
  let isDirective = false;
  return tokens.filter(({ startsLine, text, kind }) => {
    if (startsLine) isDirective = text === "#";
    return !isDirective && kind !== "stray";
  });
}

/** An added bracket has the offset of the token after it. */
function mended(tokens: readonly Token[]): Token[] {
  const result: Token[] = [];
  const open: { closer: string; holdsStatements: boolean }[] = [];
  const closeDownTo = (depth: number, next: Token): void => {
    while (open.length > depth) result.push({ ...next, kind: "punctuation", text: open.pop()!.closer });
  };
  for (const token of tokens) {
    const { text } = token;
    if (/^[)\]}]$/.test(text)) {
      const depth = open.findLastIndex(({ closer }) => closer === text || closer === "}");
      if (open[depth]?.closer !== text) continue;
      closeDownTo(depth + 1, token);
      open.pop();
    } else if (text === ";") {
      closeDownTo(open.findLastIndex(({ holdsStatements }) => holdsStatements) + 1, token);
    } else if (Object.hasOwn(closers, text)) {
      open.push({ closer: closers[text], holdsStatements: text === "{" || result.at(-1)?.text === "for" });
    }
    result.push(token);
  }
  if (tokens.length > 0) closeDownTo(0, { ...tokens[0], offset: Infinity });
  return result;
}

export class Draft {
  readonly program: Program;

  constructor(readonly text: string) {
    this.program = new Program(mended(withoutDirectives(lexText(`${text}\n// */`, "draft"))));
  }

  /** The index of the last token that starts before an offset, or -1. */
  tokenBefore(offset: number): number {
    return this.program.code.tokens.findLastIndex((token) => token.offset < offset);
  }

  /** The opening brackets round the gap after a token, the innermost first. */
  bracketsAfter(at: number): number[] {
    const { code } = this.program;
    return code.where({ start: 0, end: at + 1 }, (_, open) => code.partner(open) > at).reverse();
  }

  /** The source of some tokens, on one line. */
  spelling(start: number, end: number): string {
    const tokens = this.program.code.tokens.slice(start, end);
    return tokens
      .map(({ text, spaced }, i) => (spaced && i > 0 ? ` ${text}` : text))
      .join("")
      .replaceAll("( ", "(");
  }

  /** The comment on the lines just above an offset, or else at the end of its line. */
  commentAt(offset: number): string {
    const { text } = this;
    const lines = text.slice(0, offset).split("\n");
    const isFirstOnLine = lines.pop()!.trim() === "";
    const above = lines.slice(lines.findLastIndex((line) => !/^\s*(\/\/|\/\*|\*(\s|\/|$))/.test(line)) + 1);
    const comment = isFirstOnLine && above.length > 0 ? above : [/^.*?(\/\/.*)/.exec(text.slice(offset))?.[1] ?? ""];
    return comment
      .map((line) =>
        line
          .replace(/\*\/\s*$/, "")
          .replace(/^\s*(\/\/+|\/?\*+)/, "")
          .trim(),
      )
      .join(" ")
      .trim();
  }
}
