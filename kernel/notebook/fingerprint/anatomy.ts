// Takes an object apart for its fingerprint. No getter is called.

import { inspect, types } from "node:util";
import { BOOKKEEPING } from "../../base/symbols.js";
import { type Elements, Numbers } from "./numbers.js";
import { dataEntries } from "../../display/core/records.js";

export type Child = readonly [key: string | number | symbol, value: unknown];

/** An object with none of these is described by its own text. */
export interface Anatomy {
  /** Its class, and whatever else is not among its contents. */
  readonly kind?: string;
  readonly numbers?: Numbers;
  /** The items of a collection. */
  readonly items?: Iterable<Child>;
  readonly fields?: readonly Child[];
  /** Its text does not show its fields. */
  readonly hidesFields?: boolean;
  /** Which of the engine's slots or its private fields count. */
  readonly internals?: "shown" | "hidden" | "tensors";
}

interface Lineage {
  readonly name: string;
  readonly internals?: Anatomy["internals"];
}

const HOLE = Symbol("empty item");
const PLAIN: unknown[] = [Object.prototype, Array.prototype];
/** Listing the keys of a longer array costs more than asking Node if it has any but its indices. */
const MOST_LISTED = 200;
const BUILT_IN = new Set(Object.getOwnPropertyNames(globalThis));
/** By prototype. */
const lineages = new WeakMap<object, Lineage>();

export function numbersIn(value: object): Numbers | undefined {
  if (types.isAnyArrayBuffer(value)) return numbersIn(new Uint8Array(value));
  if (types.isDataView(value)) return numbersIn(new Uint8Array(value.buffer, value.byteOffset, value.byteLength));
  if (types.isTypedArray(value) && value.length > 0)
    return new Numbers(value[Symbol.toStringTag], [value.length], () => value as Elements);
  const isNumeric =
    Array.isArray(value) && value.length > 0 && Array.prototype.findIndex.call(value, (x) => typeof x !== "number") < 0;
  return isNumeric ? new Numbers("array", [value.length], () => new Float64Array(value)) : undefined;
}

function itemsOf(value: object): Iterable<Child> | undefined {
  if (types.isMap(value)) return Array.from(value, (entry, index) => [index, entry]);
  return types.isSet(value) || Array.isArray(value) ? (Array.isArray(value) ? value : [...value]).entries() : undefined;
}

function* withHoles(list: unknown[]): Generator<Child> {
  for (let at = 0; at < list.length; at++) yield [at, at in list ? list[at] : HOLE];
}

/** The anatomy that format 1 of the notes used, for checking older notebooks. */
export function firstAnatomyOf(value: object): Anatomy {
  if (typeof value === "function" || types.isProxy(value)) return {};
  const numbers = numbersIn(value);
  if (numbers || inspect.custom in value || types.isNativeError(value) || types.isBoxedPrimitive(value))
    return { numbers };
  const items = itemsOf(value);
  return items ? { items } : { fields: dataEntries(value) };
}

function keysOf(value: object): (string | symbol)[] {
  const isList = Array.isArray(value) || types.isTypedArray(value) || types.isStringObject(value);
  const isLong = isList && (value as unknown[]).length > MOST_LISTED;
  const brief = { depth: 0, maxArrayLength: 0, maxStringLength: 0, customInspect: false, breakLength: Infinity };
  const hasNone = isLong && /more (?:items \]|characters\])$/.test(inspect(value, brief));
  const names = hasNone ? [] : Object.keys(value).filter((key) => !isList || !/^\d+$/.test(key));
  const symbols = Object.getOwnPropertySymbols(value).filter(
    (key) => Object.prototype.propertyIsEnumerable.call(value, key) && !BOOKKEEPING.test(key.description ?? ""),
  );
  return [...names, ...symbols];
}

function fieldsOf(value: object, keys: (string | symbol)[] = keysOf(value)): Child[] {
  return keys.map((key) => {
    const { value: field, get, set } = Object.getOwnPropertyDescriptor(value, key)!;
    return [key, get || set ? `[${[get && "Getter", set && "Setter"].filter(Boolean).join("/")}]` : field];
  });
}

function lineageOf(prototype: object | null): Lineage {
  if (!prototype) return { name: "null prototype" };
  if (lineages.has(prototype)) return lineages.get(prototype)!;
  const classes: Function[] = [];
  for (let at = prototype; at && !types.isProxy(at); at = Object.getPrototypeOf(at)) {
    const found: unknown = Object.getOwnPropertyDescriptor(at, "constructor")?.value;
    if (typeof found === "function") classes.push(found);
  }
  const secretive = classes.filter((each) => /\.#\w|[{;}\n]\s*#\w/.test(Function.prototype.toString.call(each)));
  // A package's private fields may be anything, such as ids and caches. Those of a cell's own class are its value.
  const isDeclared = (each: Function): boolean =>
    !BUILT_IN.has(each.name) && Object.getOwnPropertyDescriptor(globalThis, each.name)?.value === each;
  const internals = secretive.length === 0 ? undefined : secretive.every(isDeclared) ? "hidden" : "tensors";
  lineages.set(prototype, { name: String(classes[0]?.name), internals });
  return lineages.get(prototype)!;
}

/** What a date, a pattern or a boxed value holds. */
function coreOf(value: object): string | undefined {
  if (types.isDate(value)) return inspect(new Date(Date.prototype.getTime.call(value)));
  if (types.isRegExp(value)) return RegExp.prototype.toString.call(value);
  return types.isBoxedPrimitive(value) ? inspect(value.valueOf(), { maxStringLength: null }) : undefined;
}

function errorAnatomyOf(error: Error, name: string, internals: Anatomy["internals"]): Anatomy {
  const unlisted = ["cause", "errors", "error", "suppressed"].filter((key) => Object.hasOwn(error, key));
  const keys = [...new Set([...keysOf(error), ...unlisted])].filter((key) => key !== "stack");
  const { name: given, message } = error;
  return { kind: `${name} (${String(given)})`, fields: [["message", message], ...fieldsOf(error, keys)], internals };
}

export function anatomyOf(value: object): Anatomy {
  if (typeof value === "function") return { kind: inspect(value, { depth: -1 }) + value.name, fields: fieldsOf(value) };
  const numbers = numbersIn(value);
  const isCustom = inspect.custom in value && !types.isPromise(value) && !numbers;
  const contents = { numbers, items: numbers ? undefined : Array.isArray(value) ? withHoles(value) : itemsOf(value) };
  if (!isCustom && PLAIN.includes(Object.getPrototypeOf(value))) return { ...contents, fields: fieldsOf(value) };

  const { name, internals } = lineageOf(Object.getPrototypeOf(value));
  // A cell that ends by setting a timer shows it, with the time at which it was set.
  if (name === "Timeout" && Object.hasOwn(value, "_idleStart")) return { kind: name };
  if (isCustom) {
    // Node's own classes keep internal state under symbols, which is left out.
    const fields = fieldsOf(value).filter(([key]) => typeof key === "string");
    const text = inspect(value, { depth: 6, maxArrayLength: null, maxStringLength: null });
    return { ...contents, kind: `${name}: ${text}`, fields, hidesFields: true, internals };
  }
  if (types.isNativeError(value) || value instanceof Error) return errorAnatomyOf(value, name, internals);

  const tag = (value as Record<symbol, unknown>)[Symbol.toStringTag];
  const kind = `${name}${typeof tag === "string" && tag !== name ? ` [${tag}]` : ""} ${coreOf(value) ?? "{…}"}`;
  const hasSlots =
    types.isPromise(value) || types.isMapIterator(value) || types.isSetIterator(value) || value instanceof WeakRef;
  // The record of a typed array names its class already.
  const isNamed = numbers?.dtype === name;
  return {
    ...contents,
    kind: isNamed ? undefined : kind,
    fields: fieldsOf(value),
    internals: hasSlots ? "shown" : internals,
  };
}
