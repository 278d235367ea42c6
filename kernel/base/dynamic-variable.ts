import { atNextTurn } from "./next-turn.js";

/** A setting that holds for the length of a synchronous call, even of one that an interrupt cuts short. */
export class DynamicVariable<T> {
  current: T;
  readonly #reset: () => void;

  constructor(usual: T) {
    this.current = usual;
    this.#reset = () => void (this.current = usual);
  }

  during<Result>(setting: T, work: () => Result): Result {
    atNextTurn(this.#reset);
    const previous = this.current;
    this.current = setting;
    try {
      return work();
    } finally {
      this.current = previous;
    }
  }
}
