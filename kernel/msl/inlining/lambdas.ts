import type { Code, Span } from "../syntax/code.js";

export interface Lambda extends Span {
  readonly captures: readonly Span[];
  readonly parameters: readonly Span[];
  /** What stands between its parameters and its body. */
  readonly trailer: Span;
  readonly body: number;
}

/** The lambda that starts at `start`, if one does. */
export function lambdaAt(code: Code, start: number): Lambda | undefined {
  if (code.text(start) !== "[" || code.endsOperand(start - 1) || code.opensAttribute(start)) return undefined;
  const open = code.after(start);
  if (!/^[({]$/.test(code.text(open))) return undefined;
  const hasParameters = code.text(open) === "(";
  const body = code.find({ start: open, end: code.tokens.length }, "{");
  return {
    start,
    end: code.after(body),
    captures: code.split(code.inside(start)),
    parameters: hasParameters ? code.split(code.inside(open)) : [],
    trailer: { start: hasParameters ? code.after(open) : open, end: body },
    body,
  };
}
