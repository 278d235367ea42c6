// The loads and stores in a piece of a function, as far as its declarations show them.
import type { Code, Span } from "../syntax/code.js";
import { hasAddressTaken, isCast, isStep, operandEnd } from "../syntax/expressions.js";
import { assignments } from "../syntax/vocabulary.js";
import type { Memory, Scope, Sum, Variable } from "./memory.js";

/** Code that one lane runs for its SIMD group, such as the branch of `if (lane == 0)`. Only its identity matters. */
export type Election = object;

export interface Access extends Span {
  readonly memory: Memory;
  readonly stores: boolean;
  /** The place as it is spelt. Undefined for one that a helper chooses. */
  readonly place: string | undefined;
  /** For an element of an array that all lanes share, its index, with the array's name in the base. */
  readonly index: Sum | undefined;
  /** Each lane seems to have a place of its own. */
  readonly isPerLane: boolean;
  readonly isVolatile: boolean;
  readonly election: Election | undefined;
}

/** What the functions of a name do to the memory that they get as one of their arguments. */
export type Effects = (name: string, position: number) => readonly Access[];

export class Accesses {
  /** For each token of the body, the bracket that it lies in. */
  private readonly brackets = new Map<number, number>();

  constructor(
    private readonly code: Code,
    private readonly scope: Scope,
    body: number,
    private readonly effects: Effects,
  ) {
    const open = [body];
    for (let at = body + 1; at < code.partner(body); at++) {
      if (at === code.partner(open.at(-1)!)) open.pop();
      this.brackets.set(at, open.at(-1)!);
      if (code.partner(at) > at) open.push(at);
    }
  }

  in(span: Span, election: Election | undefined): Access[] {
    return this.code
      .where(span, (_, at) => this.scope.variableAt(at) !== undefined)
      .flatMap((at) => this.through(at, this.scope.variableAt(at)!, election));
  }

  private through(at: number, { memory, isAddress, isVolatile }: Variable, election: Election | undefined): Access[] {
    const { code } = this;
    if (/^(sizeof|decltype)$/.test(code.text(this.brackets.get(at)! - 1))) return [];
    const { span, isElement } = this.placeAround(at, isAddress);
    const place = code.words(span).join(" ");
    const isSubscript = span.start === at && code.text(at + 1) === "[" && code.after(at + 1) === span.end;
    const sum =
      isSubscript && !this.scope.differsByLane({ start: at, end: at + 1 })
        ? this.scope.sumOf(code.inside(at + 1))
        : undefined;
    const index = sum && { ...sum, base: `${code.text(at)} ${sum.base}` };
    const load = {
      ...span,
      memory,
      stores: false,
      place,
      index,
      isPerLane: this.scope.differsByLane(span),
      isVolatile,
      election,
    };
    const store = { ...load, stores: true };
    const isValue = isElement && !hasAddressTaken(code, span.start);
    const next = code.text(span.end);
    if (isValue && next === "=") return [store];
    if (isValue && (assignments.has(next) || isStep(next) || isStep(code.text(span.start - 1)))) return [load, store];

    const open = this.brackets.get(span.start)!;
    if (code.text(open) !== "(") return isValue ? [load] : [];
    const callee = code.text((code.text(open - 1) === ">" ? code.partner(open - 1) : open) - 1);
    if (!isValue && /^atomic_(?!compare)\w+_explicit$/.test(callee)) {
      // Updates by all lanes are right in any order.
      return callee.includes("_load_") ? [load] : callee.includes("_store_") || election ? [store] : [];
    }
    const position = code
      .outermost({ start: open + 1, end: span.start })
      .filter((each) => code.text(each) === ",").length;
    const effects = this.effects(callee, position).map((effect) => ({
      ...(effect.stores ? store : load),
      place: isValue ? place : undefined,
      index: isValue ? index : undefined,
      election: election ?? (effect.election && {}),
    }));
    return effects.length === 0 && isValue ? [load] : effects;
  }

  /** Widens a name through casts, sums and parentheses, to the element that it reaches or else to the whole address. */
  private placeAround(at: number, isAddress: boolean): { span: Span; isElement: boolean } {
    const { code } = this;
    const first = { start: at, end: operandEnd(code, at) };
    if (!isAddress || first.end > at + 1) {
      const isParenthesized =
        code.text(at - 1) === "(" && code.partner(at - 1) === first.end && !code.endsOperand(at - 2);
      const span = isParenthesized ? { start: at - 1, end: operandEnd(code, first.end) } : first;
      if (!hasAddressTaken(code, span.start)) return { span, isElement: true };
    }
    for (let span = first; ;) {
      let start = span.start - Number(hasAddressTaken(code, span.start));
      while (code.text(start - 1) === ")" && code.text(start - 2) === "*" && isCast(code, code.partner(start - 1)))
        start = code.partner(start - 1);
      const before = code.text(start - 2) === ")" ? code.text(code.partner(start - 2) - 1) : "";
      if (code.text(start - 1) === "*" && (!code.endsOperand(start - 2) || /^(if|for|while)$/.test(before)))
        return { span: { start: start - 1, end: span.end + Number(isStep(code.text(span.end))) }, isElement: true };
      const open = this.brackets.get(start)!;
      const keyword = code.text(open - 1) === ">" ? code.partner(open - 1) - 1 : -1;
      const isNamedCast = code.text(keyword).endsWith("_cast");
      if (
        code.text(open) !== "(" ||
        (!isNamedCast &&
          (code.isIdentifier(keyword) || code.isIdentifier(open - 1)) &&
          code.text(open - 1) !== "return")
      )
        return { span: first, isElement: first.end > at + 1 || !isAddress };
      span = { start: isNamedCast ? keyword : open, end: operandEnd(code, code.partner(open)) };
      if (span.end > code.after(open)) return { span, isElement: true };
    }
  }
}
