// Visits all of a value, and makes a short record by which a later one can be compared with it.

import { createHash, type Hash } from "node:crypto";
import { inspect, types } from "node:util";
import { internalsOf } from "../../base/internals.js";
import { type Fingerprint, hashOf, type Part, recording, TIMING_NAME } from "./format.js";
import { foreignDataOf } from "./foreign-data.js";
import { Numbers, TensorNumbers } from "./numbers.js";
import { withoutPlaces } from "./portable-text.js";
import { type Anatomy, anatomyOf, type Child, firstAnatomyOf, numbersIn } from "./anatomy.js";
import { entriesUpTo } from "../../display/core/records.js";

/** Gives the plain data that stands for one of the library's values, and undefined for any other value. */
export type PlainDataOf = (value: object) => unknown;

/**
 * Past these limits, parts are merged into one hash and one array, so that text which an output does not show is not
 * saved.
 */
const MOST_NAMED = 100;
const MOST_NAMED_DEPTH = 5;
const MOST_CHARACTERS = 2000;
const MOST_ARRAYS = 1000;
/** Past these, a fingerprint says that it is partial. */
const MOST_VISITS = 500_000;
const MOST_DEPTH = 200;
const HASHED_AT_ONCE = 1 << 14;
const MOST_OPENED = 500;
/** How far a search for tensors goes into a package's private fields. */
const MOST_SEARCHED = 2000;
/** How many elements all the arrays of one value may keep between them, and the least and most for one. */
const [ROOM, LEAST_ROOM, MOST_ROOM] = [8192, 16, 2048];
/** Node prints no more of an array. */
const MOST_PRINTED = 100;
const PRINTED_DEPTH = 3;
const MOST_PRINTED_IN_TENSOR = 20;

const IS_TIMING = new RegExp(`(?:${TIMING_NAME})$`);

function textOf(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value);
  // `String` is far quicker than `inspect`, but writes -0 as 0, so zeros still use `inspect`.
  return typeof value === "number" && value !== 0 ? String(value) : inspect(value, { maxStringLength: null });
}

function stepTo(key: Child[0]): string {
  if (typeof key === "number") return `[${key}]`;
  if (typeof key === "symbol") return `[${String(key)}]`;
  // Such a key is quoted, or { "a.b": 1 } would have the same path as { a: { b: 1 } }.
  return recording.format > 1 && /\.|\[\d/.test(key) ? `[${JSON.stringify(key)}]` : `.${key}`;
}

function anatomyFor(value: unknown): Anatomy {
  if (value instanceof Numbers) return { numbers: value };
  if (Object(value) !== value) return {};
  try {
    return (recording.format > 1 ? anatomyOf : firstAnatomyOf)(value as object);
  } catch {
    // A detached buffer, or a module that is still loading: its text says so.
    return {};
  }
}

/** Parts that are too many to name: fractions in one array, and all else under one hash. */
class Remainder {
  /** By their paths, less the indices. One fraction shows that its column is of floats, even those that are whole. */
  readonly #columns = new Map<string, number[]>();
  #hash?: Hash;
  /** Hashed in batches, since each call costs more than a short text does. */
  #pending = "";

  add(path: string, text: string, value?: unknown): void {
    const isFirstFormat = recording.format === 1;
    const isSetAside = typeof value === "number" && !(isFirstFormat && Number.isInteger(value));
    if (isSetAside) {
      const name = isFirstFormat ? "" : path.replace(/\[\d+\]/g, "");
      const column = this.#columns.get(name);
      if (column) column.push(value);
      else this.#columns.set(name, [value]);
    }
    this.#pending += `${path}\0${isSetAside ? "float" : text}\0`;
    if (this.#pending.length > HASHED_AT_ONCE) this.#flush();
  }

  #flush(): Hash {
    (this.#hash ??= createHash("sha256")).update(this.#pending);
    this.#pending = "";
    return this.#hash;
  }

  finish(): Part[] {
    if (!this.#hash && !this.#pending) return [];
    const hash = this.#flush();
    const fractions: number[][] = [];
    for (const column of this.#columns.values()) {
      if (column.every(Number.isInteger)) hash.update(new Float64Array(column));
      else fractions.push(column);
    }
    const parts: Part[] = [{ path: " (the rest)", value: `#${hash.digest("hex").slice(0, 32)}` }];
    const floats = numbersIn(fractions.flat());
    if (floats) parts.push({ path: " (the other numbers)", value: floats.record(MOST_ROOM / 2) });
    return parts;
  }
}

/** Visits values, and makes one fingerprint of them all. */
export class Fingerprinter {
  readonly #parts: (Omit<Part, "value"> & { value: Part["value"] | Numbers })[] = [];
  readonly #rest = new Remainder();
  readonly #otherTimings = new Remainder();
  readonly #above = new Set<object>();
  #named = 0;
  #arrays = 0;
  #visits = 0;
  #opened = 0;
  #isPartial = false;
  /** Whether it holds more than a printed value's text does. */
  hasUnprinted = false;
  /** What it has cost so far, counted in parts visited. */
  work = 0;

  /** With `onlyUnprinted`, it leaves out what `console.log` prints in full. */
  constructor(
    private readonly plainData: PlainDataOf,
    private readonly onlyUnprinted: boolean = false,
  ) {}

  add(value: unknown): this {
    const first = this.#parts.length;
    try {
      this.#visit(value, "", false, false);
      // The arrays are read now, since a later line may change or dispose them.
      const room = this.onlyUnprinted ? ROOM / 4 : ROOM;
      const share = Math.min(Math.max(Math.floor(room / this.#arrays), LEAST_ROOM), MOST_ROOM);
      for (const part of this.#parts.slice(first))
        if (part.value instanceof Numbers) part.value = part.value.record(share);
    } catch (error) {
      // A tensor can fail as it is read, and the cell may go on printing.
      this.#parts.length = first;
      this.#above.clear();
      throw error;
    }
    return this;
  }

  /** Undefined if there was nothing to record. */
  finish(): string | undefined {
    const parts = [...(this.#parts as Part[]), ...this.#rest.finish()];
    const timings = this.#otherTimings.finish();
    const otherTimings = timings.length > 0 ? timings : undefined;
    if (parts.length === 0 && !otherTimings && !this.#isPartial) return undefined;
    return JSON.stringify({ parts, otherTimings, isPartial: this.#isPartial || undefined } satisfies Fingerprint);
  }

  #visit(given: unknown, path: string, isTiming: boolean, isHidden: boolean): void {
    this.work++;
    if (++this.#visits > MOST_VISITS || this.#above.size > MOST_DEPTH) return void (this.#isPartial = true);
    if (Object(given) !== given) return this.#addLeaf(given, path, isTiming, isHidden);
    const object = given as object;
    if (types.isProxy(object) && recording.format > 1)
      return this.#visit(this.#open(object)[0]?.[1], path, isTiming, isHidden);
    if (this.#above.has(object)) return this.#addLeaf("[Circular]", path, isTiming, isHidden);
    const value = this.#plainDataOf(object) ?? this.#foreignDataOf(object) ?? object;
    const { kind, numbers, items, fields = [], hidesFields = false, internals } = anatomyFor(value);
    if (kind !== undefined) this.#addText(kind, path, isTiming, isHidden);
    if (numbers) {
      const isUnprinted = isHidden || numbers.size > this.#mostPrinted(object, value !== object);
      if (!this.onlyUnprinted || isUnprinted) this.#addNumbers(numbers, path, isTiming);
      const isShortTensor = value !== object && this.#above.size === 0 && numbers.size <= MOST_PRINTED_IN_TENSOR;
      this.hasUnprinted ||= isUnprinted && !isShortTensor && numbers.size > 1;
    }

    this.#above.add(object);
    // console.log goes less deep than a result does.
    const isDeep = isHidden || this.#above.size > (this.onlyUnprinted ? PRINTED_DEPTH : MOST_NAMED_DEPTH);
    const visitsBefore = this.#visits;
    const visitAll = (children: Iterable<Child>, arePrivate: boolean): void => {
      for (const [key, child] of children) {
        if (this.#visits > MOST_VISITS) break;
        const isPast = typeof key === "number" && key >= MOST_PRINTED;
        // Any private field other than an array of numbers may be a time, as a stopwatch's start is.
        const mayBeTime = arePrivate
          ? !(this.#plainDataOf(Object(child)) instanceof Numbers)
          : typeof key === "string" && IS_TIMING.test(key);
        this.#visit(child, path + stepTo(key), isTiming || mayBeTime, isDeep || arePrivate || isPast);
      }
    };
    if (items) visitAll(items, hidesFields);
    visitAll(fields, hidesFields);
    if (internals === "tensors") visitAll(this.#tensorsIn(this.#open(object)), true);
    else if (internals) visitAll(this.#open(object), internals === "hidden");
    this.#isPartial ||= this.#visits > MOST_VISITS;
    this.#above.delete(object);
    if (this.#visits === visitsBefore && !numbers && kind === undefined) this.#addLeaf(value, path, isTiming, isHidden);
  }

  /** How many numbers `console.log` shows exactly. It rounds a tensor's. */
  #mostPrinted(object: object, isOurs: boolean): number {
    if (recording.format === 1) return isOurs ? 1 : MOST_PRINTED;
    if (isOurs || this.#above.size >= PRINTED_DEPTH) return 0;
    return Buffer.isBuffer(object) ? MOST_PRINTED / 2 : MOST_PRINTED;
  }

  #plainDataOf(object: object): unknown {
    // Proxies are skipped, since `instanceof` would run their traps.
    return types.isProxy(object) ? undefined : this.plainData(object);
  }

  #foreignDataOf(object: object): object | undefined {
    const found = recording.format > 1 && !Array.isArray(object) ? foreignDataOf(object) : undefined;
    this.#isPartial ||= found?.isPartial === true;
    return found?.data;
  }

  #open(object: object): Child[] {
    if (++this.#opened <= MOST_OPENED) return internalsOf(object);
    this.#isPartial = true;
    return [["", inspect(object)]];
  }

  /** Finds the tensors among the children, and inside their plain data. */
  #tensorsIn(children: Child[]): Child[] {
    const found: Child[] = [];
    for (let at = 0; at < children.length && at < MOST_SEARCHED; at++) {
      const [key, child] = children[at];
      if (typeof child !== "object" || child === null) continue;
      const plainData = this.#plainDataOf(child);
      const inner = plainData === undefined ? entriesUpTo(MOST_SEARCHED, child) : undefined;
      if (plainData instanceof TensorNumbers) found.push([key, child]);
      else if (inner) children.push(...inner.map(([, item]): Child => [key, item]));
    }
    return found;
  }

  #addLeaf(value: unknown, path: string, isTiming: boolean, isHidden: boolean): void {
    const isLong = typeof value === "string" && value.length > MOST_CHARACTERS;
    if (this.onlyUnprinted && !isHidden && !isLong) return;
    this.#record(textOf(value), path, isTiming, isHidden, value);
  }

  #addText(text: string, path: string, isTiming: boolean, isHidden: boolean): void {
    if (!this.onlyUnprinted || isHidden) this.#record(text, path, isTiming, isHidden);
  }

  #record(given: string, path: string, isTiming: boolean, isHidden: boolean, value?: unknown): void {
    const text = recording.format > 1 && typeof value !== "number" ? withoutPlaces(given) : given;
    this.hasUnprinted = true;
    if (!isHidden && this.#named++ < MOST_NAMED) {
      const kept = text.length <= MOST_CHARACTERS ? text : `#${hashOf(text)}`;
      this.#parts.push({ path, value: kept, isTiming: isTiming || undefined });
    } else {
      this.#remainder(isTiming).add(path, text, value);
    }
  }

  #addNumbers(numbers: Numbers, path: string, isTiming: boolean): void {
    this.work += 10 + numbers.size / (numbers instanceof TensorNumbers ? 5000 : 200);
    const isSmall = numbers.size <= LEAST_ROOM;
    if (this.#arrays < (isSmall ? MOST_NAMED : MOST_ARRAYS)) {
      this.#arrays++;
      this.#parts.push({ path, value: numbers, isTiming: isTiming || undefined });
    } else if (isSmall) {
      const name = `${path} ${numbers.dtype} ${numbers.shape}`;
      // Each position is a column of its own, as in a list of [id, score].
      Array.from(numbers.read(), (x, at) =>
        this.#addLeaf(x, recording.format > 1 ? `${name} ${at}` : name, isTiming, true),
      );
    } else {
      this.#remainder(isTiming).add(path, `${numbers.dtype} ${numbers.shape} ${numbers.sketch(1).hash}`);
    }
  }

  #remainder(isTiming: boolean): Remainder {
    return isTiming ? this.#otherTimings : this.#rest;
  }
}
