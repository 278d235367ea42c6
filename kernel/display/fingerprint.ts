// Records all of a value beside the picture that shows some of it, for `metalbook run --check`.

import { createHash, type Hash } from "node:crypto";
import { inspect, types } from "node:util";
import { type Fingerprint, hashOf, type OutputNotes, type Part, TIMING_NAME } from "../provenance/fingerprint.js";
import { type Elements, Numbers } from "../provenance/numbers.js";
import { type Artist, drawsItself } from "./bundle.js";
import { dataEntries } from "./records.js";

type Essence = Artist["essence"];

export const INCIDENTAL: { metalbook: OutputNotes } = { metalbook: { incidental: true } };

/** Past these, parts go under one hash and one array. What an output does not show must not be saved as text either. */
const MOST_NAMED = 100;
const MOST_NAMED_DEPTH = 5;
const MOST_CHARACTERS = 2000;
const MOST_ARRAYS = 1000;
/** Past these, a fingerprint says that it is partial. */
const MOST_VISITS = 500_000;
const MOST_DEPTH = 200;
/** How many elements all the arrays of one value may keep between them, and the least and most for one. */
const [ROOM, LEAST_ROOM, MOST_ROOM] = [8192, 16, 2048];
/** Node prints no more of an array. */
const MOST_PRINTED = 100;

const IS_TIMING = new RegExp(`(?:${TIMING_NAME})$`);

function textOf(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value);
  // Far quicker than `inspect`, which tells -0 from 0.
  return typeof value === "number" && value !== 0 ? String(value) : inspect(value, { maxStringLength: null });
}

function numbersIn(value: object): Numbers | undefined {
  if (types.isAnyArrayBuffer(value)) return numbersIn(new Uint8Array(value));
  if (types.isDataView(value)) return numbersIn(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
  if (types.isTypedArray(value) && value.length > 0)
    return new Numbers(value[Symbol.toStringTag], [value.length], () => value as Elements);
  const isNumeric = Array.isArray(value) && value.length > 0 && value.findIndex((x) => typeof x !== "number") < 0;
  return isNumeric ? new Numbers("array", [value.length], () => new Float64Array(value)) : undefined;
}

/** Undefined for an object that only its own text describes. No getter is called. */
function childrenOf(value: object): Iterable<[string | number, unknown]> | undefined {
  if (inspect.custom in value || types.isNativeError(value) || types.isBoxedPrimitive(value)) return undefined;
  if (types.isMap(value)) return Array.from(value, (entry, index) => [index, entry]);
  if (types.isSet(value) || Array.isArray(value)) return (Array.isArray(value) ? value : [...value]).entries();
  const entries = dataEntries(value);
  return entries.length > 0 ? entries : undefined;
}

function contentsOf(value: unknown): Numbers | ReturnType<typeof childrenOf> {
  if (value instanceof Numbers) return value;
  if (typeof value !== "object") return undefined;
  try {
    return numbersIn(value!) ?? childrenOf(value!);
  } catch {
    // A detached buffer, or a module that is still loading: its text says so.
    return undefined;
  }
}

/** Parts that are too many to name: fractions in one array, and all else under one hash. */
class Remainder {
  readonly #floats: number[] = [];
  #text?: Hash;

  add(path: string, text: string, value?: unknown): void {
    const isFloat = typeof value === "number" && !Number.isInteger(value);
    if (isFloat) this.#floats.push(value);
    (this.#text ??= createHash("sha256")).update(`${path}\0${isFloat ? "float" : text}\0`);
  }

  finish(): Part[] {
    const parts: Part[] = [];
    const floats = numbersIn(this.#floats);
    if (this.#text) parts.push({ path: " (the rest)", value: `#${this.#text.digest("hex").slice(0, 32)}` });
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
  #isPartial = false;

  /** With `onlyUnprinted`, it leaves out what `console.log` prints in full. */
  constructor(
    private readonly essence: Essence,
    private readonly onlyUnprinted: boolean = false,
  ) {}

  add(value: unknown): this {
    const first = this.#parts.length;
    this.#visit(value, "", false, false);
    // Read now, since a later line may change or dispose them.
    const share = Math.floor(ROOM / this.#arrays / (this.onlyUnprinted ? 4 : 1));
    const room = Math.min(Math.max(share, LEAST_ROOM), MOST_ROOM);
    for (const part of this.#parts.slice(first))
      if (part.value instanceof Numbers) part.value = part.value.record(room);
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
    if (++this.#visits > MOST_VISITS || this.#above.size > MOST_DEPTH) return void (this.#isPartial = true);
    const isObject = typeof given === "object" && given !== null && !types.isProxy(given);
    if (!isObject) return this.#addLeaf(given, path, isTiming, isHidden);
    if (this.#above.has(given)) return this.#addLeaf("[Circular]", path, isTiming, isHidden);
    const value = this.essence(given) ?? given;
    const contents = contentsOf(value);
    if (contents instanceof Numbers) {
      const isPrinted = !isHidden && contents.size <= (value === given ? MOST_PRINTED : 1);
      return this.onlyUnprinted && isPrinted ? undefined : this.#addNumbers(contents, path, isTiming);
    }
    if (!contents) return this.#addLeaf(value, path, isTiming, isHidden);

    this.#above.add(given);
    // console.log goes less deep than a result does.
    const isDeep = this.#above.size > (this.onlyUnprinted ? 3 : MOST_NAMED_DEPTH);
    let isEmpty = true;
    for (const [key, child] of contents) {
      if (this.#visits > MOST_VISITS) break;
      const isIndex = typeof key === "number";
      const step = isIndex ? `[${key}]` : `.${key}`;
      const isPast = isIndex && key >= MOST_PRINTED;
      this.#visit(child, path + step, isTiming || (!isIndex && IS_TIMING.test(key)), isHidden || isDeep || isPast);
      isEmpty = false;
    }
    this.#isPartial ||= this.#visits > MOST_VISITS;
    this.#above.delete(given);
    if (isEmpty) this.#addLeaf(value, path, isTiming, isHidden);
  }

  #addLeaf(value: unknown, path: string, isTiming: boolean, isHidden: boolean): void {
    if (this.onlyUnprinted && !isHidden && !(typeof value === "string" && value.length > MOST_CHARACTERS)) return;
    const text = textOf(value);
    if (!isHidden && this.#named++ < MOST_NAMED) {
      const kept = text.length <= MOST_CHARACTERS ? text : `#${hashOf(text)}`;
      this.#parts.push({ path, value: kept, isTiming: isTiming || undefined });
    } else {
      this.#remainder(isTiming).add(path, text, value);
    }
  }

  #addNumbers(numbers: Numbers, path: string, isTiming: boolean): void {
    const isSmall = numbers.size <= LEAST_ROOM;
    if (this.#arrays < (isSmall ? MOST_NAMED : MOST_ARRAYS)) {
      this.#arrays++;
      this.#parts.push({ path, value: numbers, isTiming: isTiming || undefined });
    } else if (isSmall) {
      Array.from(numbers.read(), (x) => this.#addLeaf(x, `${path} ${numbers.dtype} ${numbers.shape}`, isTiming, true));
    } else {
      this.#remainder(isTiming).add(path, `${numbers.dtype} ${numbers.shape} ${numbers.sketch(1).hash}`);
    }
  }

  #remainder(isTiming: boolean): Remainder {
    return isTiming ? this.#otherTimings : this.#rest;
  }
}

/** The metadata for an output that shows `value`. None is needed where the output says all there is. */
export function metadataFor(value: unknown, essence: Essence = () => undefined): { metalbook?: OutputNotes } {
  const isAbridged = typeof value === "string" ? value.length > 100_000 : typeof value === "object" && value !== null;
  if (!isAbridged || drawsItself(value)) return {};
  return { metalbook: { fingerprint: new Fingerprinter(essence).add(value).finish() } };
}
