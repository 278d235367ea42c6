import type { Code, Span } from "../syntax/code.js";
import type { Token } from "../token.js";

/**
 * A line of generated code. Each holds one token of the source, so that a line number from any compiler or debugger
 * leads back to the user's line and column.
 */
export interface Line {
  readonly text: string;
  readonly token: Token | undefined;
}

interface Wrap extends Span {
  readonly open: string;
  readonly close: string;
}

/** A map whose changes do not reach the one beneath it. */
class Layer<T> {
  private readonly own = new Map<number, T>();

  constructor(private readonly beneath?: Layer<T>) {}

  get(key: number): T | undefined {
    return this.own.get(key) ?? this.beneath?.get(key);
  }

  set(key: number, value: T): void {
    this.own.set(key, value);
  }
}

function append<T>(lists: Layer<T[]>, key: number, item: T): void {
  lists.set(key, [...(lists.get(key) ?? []), item]);
}

/** Changes to the source, kept beside its tokens so that each pass sees the original. */
export class Edits {
  private readonly replacements: Layer<string>;
  private readonly opening: Layer<Wrap[]>;
  private readonly closing: Layer<Wrap[]>;

  constructor(
    readonly code: Code,
    base?: Edits,
  ) {
    this.replacements = new Layer(base?.replacements);
    this.opening = new Layer(base?.opening);
    this.closing = new Layer(base?.closing);
  }

  /** Edits that start from these, and leave them as they are. */
  fork(): Edits {
    return new Edits(this.code, this);
  }

  /** Replaces a span and the wraps inside it. One round exactly this span stays. */
  collapse(span: Span, text: string): void {
    const stays = ({ start, end }: Wrap): boolean => start <= span.start && end >= span.end;
    for (let at = span.start; at < span.end; at++) {
      this.replace(at, at === span.start ? text : "");
      for (const wraps of [this.opening, this.closing]) wraps.set(at, wraps.get(at)?.filter(stays) ?? []);
    }
  }

  replace(at: number, text: string): void {
    this.replacements.set(at, text);
  }

  remove({ start, end }: Span): void {
    for (let at = start; at < end; at++) this.replace(at, "");
  }

  /** Of two wraps round the same span, the later one goes outside. */
  wrap(span: Span, open: string, close: string): void {
    if (span.start >= span.end) return;
    const wrap = { start: span.start, end: span.end, open, close };
    append(this.opening, span.start, wrap);
    append(this.closing, span.end - 1, wrap);
  }

  /** Takes away the wraps round exactly this span. */
  unwrap(span: Span): void {
    const stays = ({ start, end }: Wrap): boolean => start !== span.start || end !== span.end;
    this.opening.set(span.start, this.opening.get(span.start)?.filter(stays) ?? []);
    this.closing.set(span.end - 1, this.closing.get(span.end - 1)?.filter(stays) ?? []);
  }

  /** `override` may give other lines for the span that starts at an index. */
  render(span: Span, override?: (at: number) => { end: number; lines: readonly Line[] } | undefined): Line[] {
    const lines: Line[] = [];
    const innermostFirst = (wraps: Wrap[] | undefined): Wrap[] =>
      (wraps ?? [])
        .filter(({ start, end }) => start >= span.start && end <= span.end)
        .sort((a, b) => a.end - a.start - (b.end - b.start));
    for (let at = span.start; at < span.end; at++) {
      const other = override?.(at);
      if (other) {
        for (const line of other.lines) lines.push(line);
        at = other.end - 1;
        continue;
      }
      const token = this.code.tokens[at];
      let text = this.replacements.get(at) ?? token.text;
      if (token.pragma !== undefined) text = `${loopHint(token)} ${text}`;
      for (const { open } of innermostFirst(this.opening.get(at))) text = `${open} ${text}`;
      for (const { close } of innermostFirst(this.closing.get(at))) text = `${text} ${close}`;
      if (text !== "") lines.push({ text, token });
    }
    return lines;
  }

  text(span: Span): string {
    return this.render(span)
      .map(({ text }) => text)
      .join(" ");
  }
}

function loopHint({ text, pragma }: Token): string {
  if (text !== "for") return "";
  if (/^clang loop vectorize ?\( ?assume_safety ?\)$/.test(pragma!)) return "_MB_INDEPENDENT";
  return /^(unroll|clang loop unroll ?\( ?(full|enable) ?\))$/.test(pragma!) ? "_MB_UNROLL" : "";
}
