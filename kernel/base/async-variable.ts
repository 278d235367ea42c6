import { AsyncLocalStorage } from "node:async_hooks";
import { types } from "node:util";
import { interruptSignal } from "./interrupts.js";
import { atNextTurn } from "./next-turn.js";

interface Binding<T> {
  /** Absent once the work is over, although what the work scheduled may still lead here. */
  setting: T | undefined;
  readonly outer: Binding<T> | undefined;
}

/**
 * A setting that holds for a call and for all that it awaits, but not for other work that runs meanwhile. It ends when
 * the call returns, when its promise settles, or when it is interrupted.
 */
export class AsyncVariable<T> {
  readonly #storage = new AsyncLocalStorage<Binding<T>>();
  readonly #open = new Set<Binding<T>>();

  get current(): T | undefined {
    if (this.#open.size === 0) return undefined;
    let binding = this.#storage.getStore();
    while (binding && binding.setting === undefined) binding = binding.outer;
    return binding?.setting;
  }

  during<Result>(setting: T, work: () => Result): Result {
    const binding: Binding<T> = { setting, outer: this.#storage.getStore() };
    const { end, endWith } = this.#begin(binding);
    try {
      const result = this.#storage.run(binding, work);
      if (types.isPromise(result)) endWith(result);
      else end();
      return result;
    } catch (error) {
      end();
      throw error;
    }
  }

  /** Apart from `during`, so that these closures keep neither the setting nor the result alive. */
  #begin(binding: Binding<T>): { end(): void; endWith(promise: Promise<unknown>): void } {
    const signal = interruptSignal();
    let isWaiting = false;
    const end = (): void => {
      binding.setting = undefined;
      signal?.removeEventListener("abort", end);
      this.#open.delete(binding);
      // While it is enabled, every promise in the process is slower.
      if (this.#open.size === 0) this.#storage.disable();
    };
    atNextTurn(() => isWaiting || end());
    this.#open.add(binding);
    const endWith = (promise: Promise<unknown>): void => {
      signal?.addEventListener("abort", end);
      promise.then(end, end);
      isWaiting = true;
    };
    return { end, endWith };
  }
}
