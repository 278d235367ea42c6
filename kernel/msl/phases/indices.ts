// `a[row * n + x]` is contiguous across threads, but a compiler must allow for 32-bit arithmetic that wraps round, and
// gathers. Written as the index of the row's first thread plus the thread's distance from it, it vectorizes.
import type { Code, Span } from "../syntax/code.js";
import type { Edits } from "../translate/edits.js";
import { type Local, type Locals, initializerOf } from "./locals.js";
import { neverChanges } from "./recomputing.js";
import type { Uniformity } from "./uniformity.js";

const wordType = /^(u?int|unsigned|u?int32_t)$/;
const longestCopy = 1000;
const countsThreads = /^thread_(position_in_(grid|threadgroup)|index_in_threadgroup)$/;
const binds = /^([*/%.([]|->|::|template)$/;

/** A term that grows by one from each thread of a row to the next, and its value in the first of them. */
interface Term extends Span {
  readonly local: Local;
}

export class Indices {
  /** The variables that grow by one, each with the term of its initializer that makes it so. */
  private readonly counters = new Map<Local, Term | undefined>();

  constructor(
    private readonly code: Code,
    private readonly locals: Locals,
    private readonly uniformity: Uniformity,
    isKept: (local: Local) => boolean,
  ) {
    for (const local of locals.all.filter((each) => neverChanges(each) && !isKept(each))) {
      const { declarator, type, attribute, statement, owner } = local;
      if (countsThreads.test(attribute ?? "")) {
        if (/^uint[23]?$/.test(code.text(type.start))) this.counters.set(local, undefined);
        continue;
      }
      const value = { start: declarator.initializer + 1, end: declarator.end };
      const isInteger = wordType.test(code.text(type.start)) && !/char|short|long/.test(code.text(type.end - 1));
      const isValue = declarator.pointers === 0 && !declarator.reference && code.text(declarator.initializer) === "=";
      // The initializer will be evaluated twice.
      const repeats =
        uniformity.isPure(value) &&
        locals.mentionedIn(value).every((input) => !input.writes.some((at) => at >= value.start && at < value.end));
      const term =
        isInteger && isValue && statement?.kind === "simple" && owner.kind === "block" && repeats
          ? this.termOf(value)
          : undefined;
      if (term) this.counters.set(local, term);
    }
  }

  /** Rewrites the subscripts in a span, and says whether any was more than a bare position in the grid. */
  split(edits: Edits, span: Span): boolean {
    const { code } = this;
    let helped = false;
    for (const open of code.where(span, (text, at) => text === "[" && code.endsOperand(at - 1)).reverse()) {
      const index = code.inside(open);
      const term = this.uniformity.isPure(index) && this.termOf(index);
      const whole = term ? edits.text(index) : "";
      if (!term || whole.length > longestCopy) continue;
      helped ||= term.local.attribute !== "thread_position_in_grid" || term.end - term.start < index.end - index.start;
      edits.collapse(term, firstOf(term.local));
      // Only 32-bit arithmetic is sure to give the same index in two parts, and only that needs the help.
      edits.wrap(index, `sizeof(${whole}) > 4 ? _mb::unsplit(${whole}) : _mb::along(_mb_lane, (`, "))");
    }
    return helped;
  }

  isCounter(local: Local): boolean {
    return this.counters.has(local);
  }

  /** What must follow a variable's declaration. */
  companionOf(edits: Edits, local: Local): string {
    if (!this.counters.has(local)) return "";
    const term = this.counters.get(local);
    if (!term) return `const uint ${firstOf(local)} = _mb_lane.first.${local.attribute}().x;`;
    const { start, end } = initializerOf(local);
    const copy = edits.fork();
    // A value that is converted from a float does not grow by one, and must fail the test in `whole`.
    copy.unwrap({ start: start + 1, end });
    copy.collapse(term, firstOf(term.local));
    return `const uint ${firstOf(local)} = _mb::whole(${copy.text({ start: start + 1, end })});`;
  }

  /** Looks through a sum, parentheses and integer casts. */
  private termOf(span: Span): Term | undefined {
    const { code } = this;
    const outermost = code.outermost(span);
    const isSign = (at: number): boolean => /^[-+]$/.test(code.text(at));
    if (outermost.some((at) => code.tokens[at].kind === "punctuation" && !isSign(at) && !binds.test(code.text(at))))
      return undefined;
    const cuts = [
      span.start - 1,
      ...outermost.filter((at) => isSign(at) && at > span.start && code.endsOperand(at - 1)),
      span.end,
    ];
    for (let i = cuts.length - 2; i >= 0; i--) {
      const term =
        i > 0 && code.text(cuts[i]) === "-" ? undefined : this.single({ start: cuts[i] + 1, end: cuts[i + 1] });
      if (term) return term;
    }
    return undefined;
  }

  private single({ start, end }: Span): Term | undefined {
    const { code } = this;
    if (code.text(start) === "(" && code.after(start) === end) return this.termOf(code.inside(start));
    const isCast = code.text(start) === "(" && wordType.test(code.text(start + 1)) && code.text(start + 2) === ")";
    const isConversion =
      wordType.test(code.text(start)) && code.text(start + 1) === "(" && code.after(start + 1) === end;
    // Only a bare variable is sure not to be rounded by a cast.
    if (isCast) return this.variable({ start: start + 3, end });
    return this.variable(isConversion ? code.inside(start + 1) : { start, end });
  }

  private variable(span: Span): Term | undefined {
    const local = this.locals.at(span.start);
    if (!local || !this.counters.has(local)) return undefined;
    const suffix = this.code.words({ start: span.start + 1, end: span.end }).join("");
    return suffix === (/^uint[23]$/.test(this.code.text(local.type.start)) ? ".x" : "")
      ? { ...span, local }
      : undefined;
  }
}

export const firstOf = ({ id }: Local): string => `_mb_first${id}`;
