// The shapes, axes, dtypes and layouts of one row. They depend only on the seed and the row's name.
import { createHash } from "node:crypto";
import type { DType } from "metalbook";

export const LAYOUTS = ["dense", "transposed", "sliced", "stepped"] as const;
export type Layout = (typeof LAYOUTS)[number];

/** The peer makes the same tensor from this. */
export interface Input {
  readonly shape: readonly number[];
  readonly dtype: DType;
  /** Uniform numbers from the first up to the second, cut to whole ones for integers. Otherwise they are normal. */
  readonly range?: readonly [number, number];
  /** Dense by default. */
  readonly layout?: Layout;
  /** Takes no gradient, though it holds floats. */
  readonly isConstant?: boolean;
}

export class Dice {
  #thrown = 0;

  constructor(private readonly key: string) {}

  /** From 0 up to 1. */
  share(): number {
    return createHash("sha256").update(`${this.key} ${this.#thrown++}`).digest().readUInt32LE() / 2 ** 32;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[Math.floor(this.share() * items.length)];
  }

  shuffled<Item>(items: readonly Item[]): Item[] {
    const keys = items.map(() => this.share());
    return [...keys.keys()].sort((a, b) => keys[a] - keys[b]).map((at) => items[at]);
  }

  /** A whole number, as likely to be in one octave as in another. */
  between(least: number, most: number): number {
    return Math.max(Math.round(least * (Math.max(most, least) / least) ** this.share()), 1);
  }
}

export interface Variant {
  /** About how many elements the work's largest tensor should have. */
  readonly size: number;
  readonly dtype: DType;
  readonly layout: Layout;
  /** 0, 1 or 2: the first axis, a middle one, or the last. */
  readonly place: number;
}

export class Draw extends Dice {
  readonly size: number;
  readonly dtype: DType;
  /** Half of the rows have the round lengths of networks, and the others any lengths. */
  readonly #isRound = this.share() < 0.5;

  constructor(
    key: string,
    private readonly variant: Variant,
  ) {
    super(key);
    ({ size: this.size, dtype: this.dtype } = variant);
  }

  length(least: number, most: number): number {
    const length = this.between(least, most);
    const step = this.#isRound ? 2 ** Math.max(Math.floor(Math.log2(length)) - 1, 0) : 1;
    return Math.max(length - (length % step), Math.ceil(least));
  }

  /** Lengths of at least 2, whose product is about `size`. */
  shape(rank: number = this.pick([1, 2, 2, 3, 3, 4]), size: number = this.size): number[] {
    const weights = Array.from({ length: rank }, () => 0.15 + this.share());
    const whole = weights.reduce((sum, weight) => sum + weight);
    return weights
      .map((weight) => Math.max(size ** (weight / whole), 2))
      .map((length) => this.length(length * 0.9, length * 1.1));
  }

  /** A shape, with an axis to work along. */
  along(size: number = this.size): [shape: number[], axis: number] {
    const { place } = this.variant;
    const shape = this.shape(
      this.pick(
        [
          [1, 2, 2, 3],
          [3, 3, 4],
          [2, 2, 3, 4],
        ][place],
      ),
      size,
    );
    return [shape, place === 2 ? shape.length - 1 : place];
  }

  /** An input in the row's dtype and layout. */
  main(shape: readonly number[], range?: Input["range"]): Input {
    return { shape, dtype: this.dtype, layout: this.variant.layout, range };
  }

  /** A dense one, as weights are. */
  dense(shape: readonly number[], range?: Input["range"]): Input {
    return { shape, dtype: this.dtype, range };
  }

  indices(shape: readonly number[], length: number): Input {
    return { shape, dtype: "int64", range: [0, length] };
  }

  mask(shape: readonly number[]): Input {
    return { shape, dtype: "bool", range: [0, 2] };
  }
}
