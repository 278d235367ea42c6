// Decides when JavaScript's numbers, which are float64, may become float32 without anyone having asked.

/**
 * Whether a number is meant to its last digit, as an id, a date or a count is. Past 2^53 every number is whole, so that
 * says nothing; and a large one of up to three digits and then zeros, such as 1e12 or -2.5e14, is a magnitude.
 */
export function isMeantExactly(x: number): boolean {
  return Number.isSafeInteger(x) && (Math.abs(x) < 1e4 || Number(x.toPrecision(3)) !== x);
}

/** Looks through numbers, a run at a time, for whole ones that float32 would change. */
export class NumberScan {
  #changed: number | undefined;
  #isReal = false;
  #hasGaps = false;
  #reach = 0;

  add(numbers: ArrayLike<number>): this {
    for (let index = 0; index < numbers.length && !this.#isReal; index++) {
      const x = numbers[index];
      if (Number.isSafeInteger(x)) {
        if (Math.abs(x) > this.#reach) this.#reach = Math.abs(x);
        if (this.#changed === undefined && Math.fround(x) !== x && isMeantExactly(x)) this.#changed = x;
      } else if (Number.isFinite(x)) this.#isReal = true;
      else this.#hasGaps = true;
    }
    return this;
  }

  /** Whether every number is whole, and within 2^53. */
  get isWhole(): boolean {
    return !this.#isReal && !this.#hasGaps;
  }

  /**
   * Undefined if the numbers may become float32. Otherwise a clause for an error, and the dtype that keeps them all:
   * none does if NaN or an infinity is among them. One fraction makes all of them measurements, which may round.
   */
  get loss(): { readonly problem: string; readonly keptBy: "int32" | "int64" | undefined } | undefined {
    if (this.#changed === undefined || this.#isReal) return undefined;
    return {
      problem: `float32 would change the whole number ${this.#changed} to ${Math.fround(this.#changed)}`,
      keptBy: this.#hasGaps ? undefined : this.#reach < 2 ** 31 ? "int32" : "int64",
    };
  }
}
