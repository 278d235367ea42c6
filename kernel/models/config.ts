// Reads a model's config.json, and notes which fields were read, so that none is ignored without a word.

import type { Untyped } from "../base/untyped.js";
import { suggestion } from "../base/describe.js";
import type { Json } from "../base/json.js";
import { isKeyed, quote } from "../base/validate.js";

/** A config.json, with Hugging Face's names. */
export type ModelConfig = Readonly<Record<string, Untyped>>;

const MOST_LAYERS = 4096;

/**
 * Each reader takes a field's name, and the value for when it is absent or null. With no such value, the field is
 * required. Pass null for a field that is optional.
 */
export class Config {
  readonly #known = new Set<string>();
  readonly #sections = new Map<string, Config>();

  constructor(
    readonly fields: Readonly<Json>,
    /** What errors start with. */
    private readonly context: string,
    private readonly prefix: string = "",
  ) {}

  has(name: string): boolean {
    return Object.hasOwn(this.fields, name) && this.fields[name] !== null && this.fields[name] !== undefined;
  }

  /** `rule` says in words what `isValid` asks. */
  read<T, Usual extends T | null = T>(
    name: string,
    rule: string,
    isValid: (value: unknown) => value is T,
    usual?: Usual,
  ): T | Usual {
    this.#known.add(name);
    if (!this.has(name)) {
      if (usual !== undefined) return usual;
      throw this.fault(name, `is missing. It must be ${rule}`);
    }
    const value = this.fields[name];
    if (isValid(value)) return value;
    throw this.fault(name, `is ${quote(value)}, but must be ${rule}`);
  }

  /** A whole number, at least 1. */
  size<Usual extends number | null = number>(name: string, usual?: Usual): number | Usual {
    return this.read(name, "a whole number, at least 1", isSize, usual);
  }

  /** A number of layers. A larger one is a mistake, and building it would take all memory. */
  depth(name: string, usual?: number): number {
    const isDepth = (value: unknown): value is number => isSize(value) && value <= MOST_LAYERS;
    return this.read(name, `a whole number from 1 to ${MOST_LAYERS}`, isDepth, usual);
  }

  /** A size that null turns off, and that is `usual` only if it is absent. */
  optionalSize(name: string, usual?: number): number | undefined {
    return this.size(name, null) ?? (this.fields[name] === null ? undefined : usual);
  }

  /** Undefined if it is absent. A negative id counts from the end, as in PyTorch. */
  tokenId(name: string, vocabulary: number): number | undefined {
    const isId = (id: unknown): id is number => Number.isInteger(id) && Math.abs((id as number) + 0.5) < vocabulary;
    const id = this.read(name, `an id below ${vocabulary}`, isId, null);
    return id === null ? undefined : (id + vocabulary) % vocabulary;
  }

  positive(name: string, usual?: number): number {
    return this.read(name, "a number above 0", (value): value is number => isNumber(value) && value > 0, usual);
  }

  /** A finite number, at least 0. */
  number<Usual extends number | null = number>(name: string, usual?: Usual): number | Usual {
    return this.read(name, "a number, at least 0", isNumber, usual);
  }

  probability(name: string, usual: number): number {
    return this.read(name, "a number from 0 to 1", (value): value is number => isNumber(value) && value <= 1, usual);
  }

  flag(name: string, usual: boolean): boolean {
    return this.read(name, "true or false", (value) => typeof value === "boolean", usual);
  }

  /** With one value allowed, it reads an option that we support only when it is off. */
  choice<const T>(name: string, allowed: readonly T[], usual?: NoInfer<T>): T {
    const rule = Array.from(new Set(allowed), (each) => quote(each)).join(" or ");
    return this.read(name, rule, (value): value is T => allowed.includes(value as T), usual);
  }

  list<T, Usual extends readonly T[] | null = readonly T[]>(
    name: string,
    rule: string,
    isItem: (value: unknown) => value is T,
    usual?: Usual,
  ): readonly T[] | Usual {
    const isList = (value: unknown): value is readonly T[] => Array.isArray(value) && value.every(isItem);
    return this.read(name, `a list of ${rule}`, isList, usual);
  }

  /** An object within this one, which is empty if it is absent. */
  section(name: string): Config {
    const fields = this.read(name, "an object", isKeyed, {});
    if (!this.#sections.has(name)) this.#sections.set(name, new Config(fields, this.context, `${this.prefix}${name}.`));
    return this.#sections.get(name)!;
  }

  /** For fields that change no result. */
  ignore(...names: readonly (string | RegExp)[]): void {
    for (const field of Object.keys(this.fields)) {
      if (names.some((name) => (typeof name === "string" ? name === field : name.test(field)))) this.#known.add(field);
    }
  }

  fault(name: string, problem: string): Error {
    return new Error(`${this.context}: the config's ${this.prefix}${name} ${problem}.`);
  }

  /** Call once everything has been read. `remedy` says how to go on without a field. */
  refuseUnread(remedy: (name: string) => string = () => ""): void {
    const [name, ...others] = Object.keys(this.fields).filter((each) => this.has(each) && !this.#known.has(each));
    if (name !== undefined) {
      const also = others.length > 0 ? `, as would ${others.join(", ")}` : "";
      const advice = suggestion(name, [...this.#known]) || remedy(name);
      const { message } = this.fault(name, `is ${quote(this.fields[name])}, and would be ignored${also}`);
      throw new Error(message + advice);
    }
    for (const section of this.#sections.values()) section.refuseUnread();
  }
}

export const isSize = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 1;
export const isNumber = (value: unknown): value is number => Number.isFinite(value) && (value as number) >= 0;
export const isString = (value: unknown): value is string => typeof value === "string";
