// A cell's variables are properties of the global object. V8 reads those as fast as locals, any can be defined again,
// and a closure looks them up by name, so it sees the newest.
import { shadowFor } from "./shadows.js";

/** Starts every generated name. It is a letter, so it is legal in one, and nobody types it. */
export const MARK = "ǂ";

/** Names that Node lacks, but that packages look for to decide where they are running. */
const PROBED_NAMES = new Set(
  `window document self navigator location history localStorage sessionStorage indexedDB chrome browser importScripts
   postMessage XMLHttpRequest Worker Window Element HTMLElement Node Image ImageData OffscreenCanvas WebSocket define
   module exports Module Deno Bun EdgeRuntime jest read print load quit scriptArgs DEBUG`.split(/\s+/),
);

/** A sentinel that arithmetic is very unlikely to produce. In `numbers` it means that the value is in `others`. */
const NOT_A_NUMBER = -1.2345678987654321e-307;
export const MAX_HELD = 32;
const numbers = new Float64Array(MAX_HELD);
const others: unknown[] = Array.from({ length: MAX_HELD });

/** Records a held variable's new value, without allocating, and passes on the assignment's result. */
export function keep<Result>(result: Result, slot: number, value: unknown): Result {
  if (typeof value === "number") {
    numbers[slot] = value;
  } else {
    others[slot] = value;
    numbers[slot] = NOT_A_NUMBER;
  }
  return result;
}

const globals = globalThis as Record<string, unknown>;

export class Variables {
  /** Names that some function mentions. */
  readonly captured = new Set<string>();
  /** From each name to the global property that holds it. */
  readonly #keys = new Map<string, string>();
  readonly #preloaded = new Set<string>();
  /** For names that would be marked but are not declared yet, the scripts whose functions mention them. */
  readonly #awaitedBy = new Map<string, Set<string>>();
  #held: string[] = [];
  #loan?: unknown[];

  /** The names that cells have declared. */
  get names(): string[] {
    return [...this.#keys.keys()];
  }

  get capturedKeys(): string[] {
    return [...this.captured].flatMap((name) => this.#keys.get(name) ?? []);
  }

  /** Where a variable of this name would be kept. One that packages would see or use goes under a marked name. */
  keyForDeclaring(name: string): string {
    const isTaken = (name in globalThis && !this.#preloaded.has(name)) || PROBED_NAMES.has(name);
    return this.#keys.get(name) ?? (isTaken ? name + MARK : name);
  }

  /** The global property that the name means now. */
  keyOf(name: string): string {
    return this.#keys.get(name) ?? name;
  }

  isDeclared(name: string): boolean {
    return this.#keys.has(name);
  }

  isBuiltIn(name: string): boolean {
    return name in globalThis && !this.#keys.has(name) && !this.#preloaded.has(name);
  }

  isDefined(name: string): boolean {
    return this.keyOf(name) in globalThis;
  }

  isMutable(name: string): boolean {
    return this.isDeclared(name) && Object.getOwnPropertyDescriptor(globalThis, this.keyOf(name))?.writable === true;
  }

  get(name: string): unknown {
    return globals[this.keyOf(name)];
  }

  /** Notes the global properties that a script's functions use, so that they see a later declaration of any. */
  noteUses(url: string, keys: string[]): void {
    for (const key of keys) {
      if (this.isDeclared(key) || key.endsWith(MARK) || this.keyForDeclaring(key) === key) continue;
      this.#awaitedBy.set(key, (this.#awaitedBy.get(key) ?? new Set<string>()).add(url));
    }
  }

  /** Provides a global that is made on first use, and that a cell may replace. */
  preload(name: string, make: () => unknown): void {
    this.#preloaded.add(name);
    const settle = (value: unknown): unknown =>
      Object.defineProperty(globals, name, { value, writable: true, configurable: true })[name];
    Object.defineProperty(globalThis, name, { get: () => settle(make()), set: settle, configurable: true });
  }

  declare(name: string, value: unknown, writable: boolean): void {
    this.#define(name, { value, writable });
  }

  /** Declares an import, which follows the exporting module's variable. */
  bind(name: string, get: () => unknown): void {
    this.#define(name, { get, set: undefined });
  }

  /** Declares a `var`, which keeps any value that the name has. */
  hoist(name: string): void {
    this.declare(name, this.isDeclared(name) ? this.get(name) : undefined, true);
  }

  /** Lends variables to a loop as locals. It reports each change through `keep`, so that an interrupt loses none. */
  hold(names: string[]): unknown[] {
    const values = names.map((name, slot) => keep(this.get(name), slot, this.get(name)));
    this.#held = names;
    return (this.#loan = values);
  }

  /**
   * Takes the loan as an argument, because an interrupted loop may end much later, when the current loan is another
   * loop's.
   */
  release(loan = this.#loan): void {
    if (loan !== this.#loan) return;
    for (const [slot, name] of this.#held.entries()) {
      globals[this.keyOf(name)] = numbers[slot] === NOT_A_NUMBER ? others[slot] : numbers[slot];
    }
    this.#held = [];
    this.#loan = undefined;
    others.fill(undefined);
  }

  #define(name: string, descriptor: PropertyDescriptor): void {
    const key = this.keyForDeclaring(name);
    Object.defineProperty(globalThis, key, { ...descriptor, configurable: true, enumerable: false });
    this.#keys.set(name, key);
    const urls = this.#awaitedBy.get(name);
    if (urls) shadowFor(urls, name, key);
    this.#awaitedBy.delete(name);
  }
}
