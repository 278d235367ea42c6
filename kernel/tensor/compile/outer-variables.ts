// Finds which of a notebook's variables a traced function uses, by standing accessors in their place meanwhile. Their
// tensors stay live, and a change to anything else calls for a new trace.

import { cellVariables } from "../../base/cell-variables.js";
import { uninterrupted } from "../../base/interrupts.js";
import { atNextTurn } from "../../base/next-turn.js";
import { Slot } from "../parameters/slot.js";
import { Tensor } from "../tensor.js";
import { isRecord } from "../tree.js";
import { MOST_ENTRIES, type Places, type Setting } from "./places.js";

/** Of all the records and arrays together, since each replay compares them. */
const MOST_FIELDS = 4096;

interface Use extends Setting {
  reads: number;
  /** Whether it was assigned before any read, so that its value made no difference. */
  isOverwritten?: boolean;
}

const dtypeAndShape = (item: unknown): unknown => (item instanceof Tensor ? `${item.dtype} ${item.shape}` : item);

/** A function may use a variable's shape, and not its numbers. */
class VariableShape {
  constructor(private readonly key: string) {}

  get text(): unknown {
    return dtypeAndShape(Reflect.get(globalThis, this.key));
  }
}

const restorers: (() => void)[] = [];

function restoreAll(): void {
  for (const restore of restorers.splice(0)) restore();
}

export class OuterVariables {
  readonly #uses: Use[] = [];
  readonly #searched = new Set<object>();
  #fields = 0;

  constructor(private readonly places: Places) {}

  during<Result>(work: () => Result): Result {
    // An interrupt skips `finally`.
    atNextTurn(restoreAll);
    try {
      for (const key of cellVariables()) this.#watch(globalThis, key);
      return work();
    } finally {
      uninterrupted(restoreAll);
    }
  }

  /** Adds what the function used to the settings. Gives the name of a variable that it both used and changed. */
  settle(): string | undefined {
    for (const { holder, key, value, reads, isOverwritten } of this.#uses) {
      const now: unknown = Reflect.get(holder, key);
      if (value instanceof Tensor && !isOverwritten && holder === globalThis)
        this.places.settings.push({ holder: new VariableShape(key), key: "text", value: dtypeAndShape(value) });
      if (now instanceof Tensor && (value instanceof Tensor || isOverwritten)) continue;
      if (Object.is(now, value)) this.places.settings.push({ holder, key, value });
      // `calls++` alone is an effect like console.log's, and no result depends on it.
      else if (typeof now !== "number" || reads > 1) return key;
    }
    return undefined;
  }

  #watch(holder: object, key: string): void {
    const field = Object.getOwnPropertyDescriptor(holder, key);
    if (!field?.configurable || !("value" in field)) return;
    let use: Use | undefined;
    const get = (): unknown => {
      (use ??= this.#use(holder, key, field.value)).reads++;
      return field.value;
    };
    const set = (value: unknown): void => {
      use ??= Object.assign(this.#use(holder, key, field.value), { isOverwritten: true });
      field.value = value;
    };
    restorers.push(() => {
      if (Object.getOwnPropertyDescriptor(holder, key)?.get === get) Object.defineProperty(holder, key, field);
    });
    Object.defineProperty(holder, key, { get, set: field.writable ? set : undefined });
  }

  #use(holder: object, key: string, value: unknown): Use {
    const use = { holder, key, value, reads: 0 };
    this.#uses.push(use);
    this.places.addPlace({ slot: new Slot(holder, key, key), first: value, isPrivate: false });
    if (Array.isArray(value) || isRecord(value)) this.#search(value);
    return use;
  }

  /** Searches for parameters pass over accessors, so only a plain value gets one. The rest count as read. */
  #search(holder: object): void {
    if (this.#searched.has(holder) || (Array.isArray(holder) && holder.length > MOST_ENTRIES)) return;
    this.#searched.add(holder);
    const keys = Object.keys(holder);
    if (this.#fields + keys.length > MOST_FIELDS) return;
    this.#fields += keys.length;
    for (const key of keys) {
      const field = Object.getOwnPropertyDescriptor(holder, key)!;
      if (field.get) continue;
      if (isRecord(holder) && Object(field.value) !== field.value) this.#watch(holder, key);
      else this.#use(holder, key, field.value).reads++;
    }
  }
}
