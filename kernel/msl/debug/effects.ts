// What an expression assigns, and the lambdas in it.
import type { Code, Span } from "../syntax/code.js";
import { assignedBy, isStep, operandStart, unaryEnd } from "../syntax/expressions.js";
import { assignments } from "../syntax/vocabulary.js";

export interface Lambda extends Span {
  /** The `(` of its parameters, or -1; and the `{` of its body. */
  readonly parameters: number;
  readonly body: number;
}

/** The outermost lambdas in a span. */
export function lambdasIn(code: Code, { start, end }: Span): Lambda[] {
  const lambdas: Lambda[] = [];
  for (let at = start; at < end; at++) {
    if (code.text(at) !== "[" || (at > start && code.endsOperand(at - 1)) || code.text(at - 1) === "operator") continue;
    const next = code.after(at);
    if (code.opensAttribute(at) || code.opensAttribute(at - 1) || !/^[({]$/.test(code.text(next))) continue;
    const body = code.find({ start: next, end }, "{");
    if (body === end) continue;
    lambdas.push({ start: at, end: code.after(body), parameters: code.text(next) === "(" ? next : -1, body });
    at = code.partner(body);
  }
  return lambdas;
}

/** Where an expression writes. For an atomic, the span is a pointer; for a texture, it is the colour. */
export interface Target extends Span {
  readonly form: "place" | "pointer" | "colour";
  readonly name: string;
}

/** As the source has it, after macros. */
export function spell(code: Code, { start, end }: Span): string {
  return code.tokens
    .slice(start, end)
    .map(({ text, spaced }, i) => (i > 0 && spaced ? ` ${text}` : text))
    .join("");
}

const atomicUpdate = /^atomic_(store|exchange|fetch_\w+|compare_exchange_weak|min|max)_explicit$/;

function targetAt(code: Code, at: number, limits: Span): Target | undefined {
  const text = code.text(at);
  const place = (span: Span | undefined): Target | undefined =>
    span && span.start >= limits.start ? { ...span, form: "place", name: spell(code, span) } : undefined;
  if (assignments.has(text)) return place(assignedBy(code, at));
  if (isStep(text)) {
    const follows = at > limits.start && code.endsOperand(at - 1);
    return place(
      follows ? { start: operandStart(code, at - 1), end: at } : { start: at + 1, end: unaryEnd(code, at + 1) },
    );
  }
  if (code.text(at + 1) !== "(") return undefined;
  const [first, second] = code.split(code.inside(at + 1));
  if (first && atomicUpdate.test(text)) {
    const name = spell(code, first);
    return {
      ...first,
      form: "pointer",
      name: name.startsWith("&") ? name.slice(1) : /^\w+$/.test(name) ? `*${name}` : `*(${name})`,
    };
  }
  if (second && text === "write" && code.text(at - 1) === "." && code.text(first.start) !== "{")
    return { ...first, form: "colour", name: `${code.text(at - 2)}[${spell(code, second)}]` };
  return undefined;
}

/** `skipped` are the lambdas, which have statements of their own. */
export function targetsIn(code: Code, span: Span, skipped: readonly Span[]): Target[] {
  const targets: Target[] = [];
  for (let at = span.start; at < span.end; at++) {
    const lambda = skipped.find(({ start }) => start === at);
    if (lambda) at = lambda.end - 1;
    else if (/^(sizeof|decltype)$/.test(code.text(at))) at = code.after(at + 1) - 1;
    else {
      const target = targetAt(code, at, span);
      if (target) targets.push(target);
    }
  }
  return targets;
}
