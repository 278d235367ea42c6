// The call that traces a function. It also finds out whether replays would do all that the function does.

import { uninterrupted } from "../../base/interrupts.js";
import { newWatchId } from "../../device/allocations.js";
import { collectGarbage, finishOptimizing } from "../../device/garbage.js";
import { metal } from "../../device/metal.js";
import { copyOf } from "../../graph/evaluate.js";
import { HELD } from "../../graph/leftovers.js";
import { losses, origins } from "../parameters/origins.js";
import { homesOf, searchNewLayers, write } from "../parameters/owners.js";
import type { Slot } from "../parameters/slot.js";
import { Tensor } from "../tensor.js";
import { Arguments } from "./arguments.js";
import { OuterVariables } from "./outer-variables.js";
import type { Script } from "./replay.js";
import { scriptOf, writtenPlaces, type Scripted } from "./script.js";
import { Trace } from "./trace.js";
import type { Bounds } from "../../graph/bounds.js";
import { bounded } from "../../graph/value.js";

export interface FirstCall {
  readonly result: unknown;
  /** Absent if this call is not one to repeat. */
  readonly script?: Script;
  /** Completes "The function …". */
  readonly obstacle?: string;
  /** Whether the program holds a tensor that the function replaced, and so may have used it by that other name. */
  readonly isAmbiguous?: boolean;
}

interface Loan {
  readonly slot: Slot;
  readonly original: Tensor;
  readonly copy: Tensor;
}

function withRoles(copy: Tensor, original: Tensor): Tensor {
  const origin = origins.get(original);
  if (origin) origins.set(copy, origin);
  if (losses.has(original)) losses.add(copy);
  return copy;
}

/** Another object than the original's, by which a trace knows this input's bounds from any other's. */
function ownBounds(original: Tensor): Bounds | undefined {
  const { bounds } = original[HELD]!;
  return bounds && { ...bounds };
}

/** The function may also reach an argument through a variable. Only with a copy can the two uses be told apart. */
function lendCopies({ slots }: Arguments): Loan[] {
  searchNewLayers();
  const loans = slots
    .filter((slot) => slot.isWritable && homesOf(slot.content as Tensor).length === 0)
    .map((slot) => {
      const original = slot.content as Tensor;
      return {
        slot,
        original,
        copy: withRoles(
          Tensor.build(() => bounded(copyOf(original[HELD]!), ownBounds(original))),
          original,
        ),
      };
    });
  for (const { slot, copy } of loans) slot.put(copy);
  return loans;
}

/** What a user's shader wrote to a copy goes to the original. */
function endLoans(loans: readonly Loan[], { inputs }: Trace): void {
  for (const { slot, original, copy } of loans) {
    if (slot.content === copy) slot.put(original);
    if (!copy.disposed && inputs.has(copy) && inputs.get(copy) !== copy[HELD]) Tensor.overwrite(original, copy);
  }
}

/** What is left to learn once the garbage has been collected. */
interface Suspects extends FirstCall {
  /** Watch ids: of what the function made, and of what it replaced. */
  readonly groups?: readonly [made: number, replaced: number];
  /** For each tensor that was swapped for a twin, the slots that have the twin. */
  readonly swapped?: WeakMap<object, Slot[]>;
}

/** Gives the program twins of the tensors that it is meant to get. Any original that then lives on has escaped. */
function swapForTwins(trace: Trace, { script, tensors }: Scripted, loans: readonly Loan[]): Suspects {
  const originals = new Map(loans.map(({ copy, original }) => [copy, original]));
  const twins = new Map(
    tensors.map((tensor) => [
      tensor,
      trace.ownTensors.has(tensor) ? Tensor.of(tensor[HELD]!) : (originals.get(tensor) ?? tensor),
    ]),
  );
  for (const [tensor, twin] of twins) {
    const origin = origins.get(withRoles(twin, tensor));
    if (origin?.tensor && twin !== tensor) origins.set(twin, { ...origin, tensor: twins.get(origin.tensor) });
  }
  const [swapped, written] = [
    new WeakMap<object, Slot[]>(),
    writtenPlaces(trace).filter(({ slot }) => twins.has(slot.content as Tensor)),
  ];
  for (const { slot } of written)
    swapped.set(slot.content as Tensor, [...(swapped.get(slot.content as Tensor) ?? []), slot]);
  uninterrupted(() => write(written.map(({ slot }) => [slot, twins.get(slot.content as Tensor)!])));

  const { watcher } = metal.device.driver;
  const groups = [newWatchId(), newWatchId()] as const;
  const replaced = written.filter(
    ({ first, argument }) =>
      argument === undefined && trace.inputs.has(first as Tensor) && !originals.has(first as Tensor),
  );
  watcher.watchAll(
    groups[0],
    [...trace.ownTensors].filter((tensor) => !tensor.disposed),
  );
  watcher.watchAll(
    groups[1],
    replaced.map(({ first }) => first as Tensor),
  );
  return { result: script.result(tensors.map((tensor) => twins.get(tensor)!)), script, groups, swapped };
}

function runTraced(f: (...args: unknown[]) => unknown, given: Arguments): Suspects {
  const [trace, loans] = [new Trace(), lendCopies(given)];
  given.slots.forEach((slot, at) => trace.places.add(slot, false, at));
  try {
    const [result, scripted] = trace.during(() => {
      const outer = new OuterVariables(trace.places);
      const returned = outer.during(() => f(...given.list));
      if (returned instanceof Promise)
        throw new TypeError("compile: the function is async, but a trace ends at its first await.");
      const changed =
        trace.places.findChange() ?? outer.settle() ?? (keepsItsShape(given) ? undefined : "its arguments");
      if (changed) trace.obstacle ??= `changes ${changed}. Change it outside the function, or keep it in a tensor`;
      return [returned, trace.tookRarePath ? undefined : scriptOf(trace, returned)] as const;
    });
    return scripted ? swapForTwins(trace, scripted, loans) : { result, obstacle: trace.obstacle };
  } finally {
    uninterrupted(() => endLoans(loans, trace));
    for (const value of trace.inputs.values()) value.release();
  }
}

function keepsItsShape(given: Arguments): boolean {
  return (
    given.slots.some(({ content }) => content instanceof Tensor && content.disposed) ||
    new Arguments(given.receiver, given.list).matches(given.key)
  );
}

export function firstCall(f: (...args: unknown[]) => unknown, given: Arguments): FirstCall {
  const { groups, swapped, ...call } = runTraced(f, given);
  if (!groups) return call;
  const { watcher } = metal.device.driver;
  collectGarbage(true);
  if (groups.some((id) => (watcher.alive(id) as Tensor[]).some((tensor) => !tensor.disposed))) {
    finishOptimizing();
    collectGarbage(true);
  }
  const [escaped, held] = groups.map((id) => watcher.alive(id) as Tensor[]);
  for (const id of groups) watcher.unwatchAll(id);
  if (escaped.length === 0) return { ...call, isAmbiguous: held.some((tensor) => !tensor.disposed) };
  uninterrupted(() =>
    write(escaped.flatMap((tensor) => (swapped!.get(tensor) ?? []).map((slot) => [slot, tensor] as const))),
  );
  return {
    result: call.result,
    obstacle: "leaves a tensor in an outer variable. Return it, or keep it in a layer's field",
  };
}
