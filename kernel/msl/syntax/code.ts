import type { Token } from "../token.js";
import { pairBrackets } from "./brackets.js";

/** Token indices; `end` is not included. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** Preprocessed tokens, with their brackets paired. */
export class Code {
  readonly tokens: readonly Token[];
  private readonly partners: readonly number[];

  constructor(tokens: readonly Token[]) {
    ({ tokens: this.tokens, partners: this.partners } = pairBrackets(tokens));
  }

  get all(): Span {
    return { start: 0, end: this.tokens.length };
  }

  /** Empty outside the code. */
  text(at: number): string {
    return this.tokens[at]?.text ?? "";
  }

  isIdentifier(at: number): boolean {
    return this.tokens[at]?.kind === "identifier";
  }

  /** The index of the matching bracket, or -1. `<` and `>` have one only around template arguments. */
  partner(at: number): number {
    return this.partners[at] ?? -1;
  }

  opensTemplate(at: number): boolean {
    return this.text(at) === "<" && this.partner(at) > at;
  }

  opensAttribute(at: number): boolean {
    return this.text(at) === "[" && this.text(at + 1) === "[" && this.partner(at) === this.partner(at + 1) + 1;
  }

  /** The next index at the same depth. */
  after(at: number): number {
    return Math.max(at, this.partner(at)) + 1;
  }

  inside(open: number): Span {
    return { start: open + 1, end: this.partner(open) };
  }

  /** The indices of a span, less all that is inside brackets and their closing halves. */
  outermost({ start, end }: Span): number[] {
    const indices: number[] = [];
    for (let at = start; at < end; at = this.after(at)) indices.push(at);
    return indices;
  }

  /** The first outermost `text`, or the span's end. */
  find({ start, end }: Span, text: string): number {
    let at = start;
    while (at < end && this.text(at) !== text) at = this.after(at);
    return Math.min(at, end);
  }

  split(span: Span, separator = ","): Span[] {
    if (span.start >= span.end) return [];
    const parts: Span[] = [];
    for (let start = span.start; start <= span.end; start = parts.at(-1)!.end + 1) {
      parts.push({ start, end: this.find({ start, end: span.end }, separator) });
    }
    return parts;
  }

  words({ start, end }: Span): string[] {
    return this.tokens.slice(start, end).map((token) => token.text);
  }

  /** Every index in the span, at any depth, whose token passes. */
  where({ start, end }: Span, test: (text: string, at: number) => boolean): number[] {
    const indices: number[] = [];
    for (let at = start; at < end; at++) if (test(this.tokens[at].text, at)) indices.push(at);
    return indices;
  }

  isMemberName(at: number): boolean {
    return this.text(at - 1) === "." || this.text(at - 1) === "->";
  }

  /** Whether an operator that follows this token would be a binary one. */
  endsOperand(at: number): boolean {
    const kind = this.tokens[at]?.kind;
    if (kind === "identifier") return this.text(at) !== "return" && this.text(at) !== "else";
    return kind !== undefined && (kind !== "punctuation" || this.text(at) === ")" || this.text(at) === "]");
  }

  /** Past any attributes, `alignas` and `__attribute__` that start at `at`. */
  skipAttributes(at: number): number {
    for (;;) {
      if (this.opensAttribute(at)) at = this.after(at);
      else if (/^(alignas|__attribute__)$/.test(this.text(at)) && this.text(at + 1) === "(") at = this.after(at + 1);
      else return at;
    }
  }
}
