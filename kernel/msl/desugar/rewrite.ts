import { lexText } from "../preprocess/lexer.js";
import type { Span } from "../syntax/code.js";
import { Program } from "../syntax/program.js";
import type { Token } from "../token.js";

/** Changes to a program's tokens, from which a new program is read. Errors in added words point at the token beside them. */
export class Rewrite {
  private readonly pieces = new Map<number, readonly Token[]>();

  constructor(private readonly program: Program) {}

  /** What now stands for a span. */
  tokens({ start, end }: Span): Token[] {
    return this.program.code.tokens.slice(start, end).flatMap((token, i) => this.pieces.get(start + i) ?? token);
  }

  replace({ start, end }: Span, ...parts: (string | readonly Token[])[]): void {
    const { file, offset } = this.program.code.tokens[start];
    const added = (text: string): Token[] => lexText(text, "").map((token) => ({ ...token, file, offset }));
    this.pieces.set(
      start,
      parts.flatMap((part) => (typeof part === "string" ? added(part) : part)),
    );
    for (let at = start + 1; at < end; at++) this.pieces.set(at, []);
  }

  surround(at: number, before: string, after: string): void {
    const span = { start: at, end: at + 1 };
    this.replace(span, before, this.tokens(span), after);
  }

  result(): Program {
    return this.pieces.size === 0 ? this.program : new Program(this.tokens(this.program.code.all));
  }
}
