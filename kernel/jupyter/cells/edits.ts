import type { Range } from "./syntax.js";

interface Insertion {
  /** The text from `at` to `resume` is replaced with `text`. */
  at: number;
  resume: number;
  text: string;
  /** The range that the edit as a whole belongs to. */
  owner: Range;
  /** The text stands for nothing in the source, so a debugger does not stop in it. */
  unmapped?: boolean;
  /** Orders insertions at one place: closers from the inside out, openers from the outside in, then replacements. */
  order: [phase: number, extent: number, sequence: number];
}

/** A MappedText's mapping, as JSON. */
export interface Mapping {
  readonly text: string;
  readonly pieces: readonly { at: number; origin?: number; copied: boolean }[];
}

/** The index in the source that a character of the text came from. */
export function originOf({ pieces }: Mapping, index: number): number | undefined {
  const piece = pieces.findLast(({ at }) => at <= index);
  return piece?.copied ? piece.origin! + index - piece.at : piece?.origin;
}

/** Text made of pieces of a source and of new text, which can say where each of its characters came from. */
export class MappedText implements Mapping {
  text = "";
  readonly pieces: Mapping["pieces"][number][] = [];

  /** Adds new text, which is attributed to the index `origin` if one is given. */
  write(text: string, origin?: number): this {
    return this.#add(text, origin, false);
  }

  copy(source: string, start: number, end: number): this {
    return this.#add(source.slice(start, end), start, true);
  }

  #add(text: string, origin: number | undefined, copied: boolean): this {
    if (text) this.pieces.push({ at: this.text.length, origin, copied });
    this.text += text;
    return this;
  }
}

/** Changes to a source text. Wrappers nest by their ranges, whatever order they are made in. */
export class Edits {
  readonly source: string;
  #insertions: Insertion[] = [];

  constructor(source: string) {
    this.source = source;
  }

  replace(range: Range, text: string): void {
    this.#insertions.push({ at: range.start, resume: range.end, text, owner: range, order: [2, 0, 0] });
  }

  /** Of two wrappers with the same range, the one made first is outside. */
  wrap(range: Range, opener: string, closer: string, { unmapped = false } = {}): void {
    const { start, end } = range;
    const sequence = this.#insertions.length;
    this.#insertions.push(
      { at: start, resume: start, text: opener, owner: range, unmapped, order: [1, -end, sequence] },
      { at: end, resume: end, text: closer, owner: range, unmapped, order: [0, -start, -sequence] },
    );
  }

  /** Writes a range with its edits to `output`. Edits inside replaced text are dropped. */
  render(output: MappedText, range: Range): void {
    const inside = this.#insertions.filter(({ owner }) => owner.start >= range.start && owner.end <= range.end);
    inside.sort((a, b) => a.at - b.at || a.order[0] - b.order[0] || a.order[1] - b.order[1] || a.order[2] - b.order[2]);
    let cursor = range.start;
    let replaced: Range = { start: -1, end: -1 };
    for (const { at, resume, text, owner, unmapped, order } of inside) {
      const wrapsReplaced = order[0] !== 2 && owner.start === replaced.start && owner.end === replaced.end;
      if (owner.start >= replaced.start && owner.start < replaced.end && owner.end <= replaced.end && !wrapsReplaced)
        continue;
      output.copy(this.source, cursor, at).write(text, unmapped ? undefined : owner.start);
      cursor = resume;
      if (order[0] === 2) replaced = owner;
    }
    output.copy(this.source, cursor, range.end);
  }

  /** Renders a range elsewhere, and leaves an empty statement in its place. */
  move(output: MappedText, range: Range): void {
    this.render(output, range);
    this.remove(range);
  }

  remove(range: Range): void {
    this.#insertions = this.#insertions.filter(({ owner }) => owner.start < range.start || owner.end > range.end);
    this.replace(range, ";");
  }
}
