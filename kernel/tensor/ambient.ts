import { setImmediate } from "node:timers";

/**
 * A setting that holds for the length of a synchronous call. An interrupt skips `finally` blocks, so the setting is
 * also put back at the next turn of the event loop, when no such call can be running.
 */
export class Ambient<T> {
  current: T;
  readonly #usual: T;
  #watched = false;

  constructor(usual: T) {
    this.current = this.#usual = usual;
  }

  during<Result>(setting: T, work: () => Result): Result {
    if (!this.#watched) this.#watch();
    const previous = this.current;
    this.current = setting;
    try {
      return work();
    } finally {
      this.current = previous;
    }
  }

  #watch(): void {
    setImmediate(() => {
      this.current = this.#usual;
      this.#watched = false;
    }).unref();
    this.#watched = true;
  }
}
