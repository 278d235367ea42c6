// How state on the host stays live inside `tensor.compile`, whose replays run none of the JavaScript. Outside a trace
// each of these just does its work. In a replay, the functions that they were given run again, in the same order.

import { DynamicVariable } from "../base/dynamic-variable.js";
import { capture } from "../device/capture.js";
import { recorder } from "./commands.js";
import { download, stored } from "./evaluate.js";
import { LiveScalar, type ScalarArgument } from "./live-scalar.js";
import type { Value } from "./value.js";
import type { Bounds } from "./bounds.js";

export type HostEvent =
  | { readonly kind: "scalar"; readonly scalar: LiveScalar; readonly compute: () => number | bigint }
  | {
      readonly kind: "assign";
      readonly holder: object;
      readonly key: PropertyKey;
      readonly before: unknown;
      readonly compute: () => unknown;
    }
  | { readonly kind: "guard"; readonly expected: unknown; readonly compute: () => unknown };

export interface Tracer {
  note(event: HostEvent): void;
  /** `flag` is a stored bool, which was read, and has this value. */
  noteFlag(flag: Value, isTrue: boolean): void;
  noteUnrepeatable(reason: string): void;
  /** Whether it will see to it that elements with these bounds are from 0 up to `length` in every replay too. */
  holdsWithin?(bounds: Bounds, length: number): boolean;
}

export const tracer = new DynamicVariable<Tracer | undefined>(undefined);

/** A number for `constant` or `shader.scalar` that each replay computes anew. */
export function live(compute: () => number | bigint): ScalarArgument {
  if (!tracer.current) return compute();
  const scalar = new LiveScalar(compute());
  tracer.current.note({ kind: "scalar", scalar, compute });
  return scalar;
}

/** Sets a field that holds no tensor, such as a count of steps. A replay that does not finish leaves it as it was. */
export function assign<Holder extends object, Key extends keyof Holder>(
  holder: Holder,
  key: Key,
  compute: () => Holder[Key],
): void {
  const before = holder[key];
  holder[key] = compute();
  tracer.current?.note({ kind: "assign", holder, key, before, compute });
}

/** Reads a setting that decides which work is done. If it differs at a later call, the function is traced again. */
export function guarded<Setting>(compute: () => Setting): Setting {
  const expected = compute();
  tracer.current?.note({ kind: "guard", expected, compute });
  return expected;
}

/**
 * Waits for a single bool that is nearly always true. A replay assumes that it is, and looks before it changes
 * anything; if it is not, the plain function runs in the replay's place.
 */
export function readLikelyFlag(flag: Value): boolean {
  if (!tracer.current) return download(flag)[0] !== 0;
  const value = stored(flag);
  const isTrue = recorder.during(undefined, () => capture.during(undefined, () => download(flag)[0] !== 0));
  tracer.current.noteFlag(value, isTrue);
  return isTrue;
}

/** Runs work that is no part of the function, such as making state that every later call will find. */
export function untraced<Result>(work: () => Result): Result {
  return tracer.during(undefined, () => recorder.during(undefined, () => capture.during(undefined, work)));
}

/** For an effect that no replay could repeat. `reason` completes "The function …", and says what to write. */
export function unrepeatable(reason: string): void {
  tracer.current?.noteUnrepeatable(reason);
}

/** For work that must read elements to know what to do next. `reason` ends with what to write. */
export function checkNotTracing(operation: string, reason: string): void {
  if (tracer.current) throw new Error(`${operation} cannot run inside tensor.compile, because ${reason}.`);
}
