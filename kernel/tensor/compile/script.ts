// Turns a finished trace into what its replays follow.

import type { Buffer } from "../../device/buffer.js";
import { copyOf, evaluate, stored } from "../../graph/evaluate.js";
import { HELD } from "../../graph/leftovers.js";
import { Plan } from "../../graph/plan.js";
import { scoped } from "../../graph/value.js";
import { losses, origins } from "../parameters/origins.js";
import { Field } from "../parameters/owners.js";
import { Slot } from "../parameters/slot.js";
import { Tensor } from "../tensor.js";
import { isRecord } from "../tree.js";
import type { Place } from "./places.js";
import type { Input, Location, Output, Script } from "./replay.js";
import type { Trace } from "./trace.js";
import { groupBy } from "../../base/group-by.js";

const MAX_DEPTH = 64;

type Rebuild = (tensors: readonly Tensor[]) => unknown;

/** How to make a result of the same structure. Objects that the function did not make stay themselves. */
export function rebuilder(
  item: unknown,
  numberOf: (tensor: Tensor) => number,
  isOutside: (holder: object) => boolean,
  depth: number = 0,
): Rebuild {
  if (item instanceof Tensor) return picker(numberOf(item));
  if (!(Array.isArray(item) || isRecord(item)) || isOutside(item)) return always(item);
  if (depth > MAX_DEPTH) throw new RangeError(`compile: the result nests more than ${MAX_DEPTH} deep.`);
  const parts = Object.values(item).map((part) => rebuilder(part, numberOf, isOutside, depth + 1));
  return assembler(parts, Array.isArray(item) ? undefined : Object.keys(item));
}

// Made apart, so that their closures keep none of the trace's tensors alive.
const picker =
  (number: number): Rebuild =>
  (tensors) =>
    tensors[number];
const always =
  (item: unknown): Rebuild =>
  () =>
    item;
const assembler =
  (parts: readonly Rebuild[], names: readonly string[] | undefined): Rebuild =>
  (tensors) =>
    names
      ? Object.fromEntries(parts.map((part, at) => [names[at], part(tensors)]))
      : parts.map((part) => part(tensors));

const locationOf = ({ slot, argument }: Place): Location => argument ?? slot;

/** The places that hold a tensor which the function put there. */
export function writtenPlaces({ places, ownTensors }: Trace): Place[] {
  return places.all.filter(
    ({ slot: { content }, first }) => content instanceof Tensor && (content !== first || ownTensors.has(content)),
  );
}

export interface Scripted {
  readonly script: Script;
  /** By their numbers in the script. */
  readonly tensors: readonly Tensor[];
}

/** Call while the trace is still on, since results that are lazy are computed here. */
export function scriptOf(trace: Trace, result: unknown): Scripted | undefined {
  const written = writtenPlaces(trace);
  const isOutside = (holder: object): boolean => trace.places.has(holder);
  const left = new Set<Tensor>(written.map(({ slot }) => slot.content as Tensor));
  rebuilder(result, (tensor) => left.add(tensor).size, isOutside);
  for (const tensor of left) if (!tensor.disposed) trace.used(tensor);
  const overwritten = [...trace.inputs]
    .filter(([tensor, value]) => !tensor.disposed && tensor[HELD] !== value)
    .map(([tensor]) => tensor);
  const made = [...[...left].filter((tensor) => trace.ownTensors.has(tensor)), ...overwritten];
  if ([...left].some((tensor) => tensor.disposed))
    trace.obstacle ??= "returns or keeps a tensor that it has disposed of";
  if (trace.obstacle) return undefined;

  const inputBuffers = [...new Set([...trace.inputs.values()].map(evaluate))];
  const outputBuffers = new Set<Buffer>();
  for (const tensor of made) {
    scoped(() => {
      const buffer = evaluate(tensor[HELD]!);
      // Each output gets a buffer of its own.
      outputBuffers.add(
        trace.ownBuffers.has(buffer) && !outputBuffers.has(buffer) ? buffer : evaluate(copyOf(tensor[HELD]!)),
      );
    });
  }
  const devices = new Set(
    [...trace.commands.map(({ buffers }) => buffers[0]), ...inputBuffers, ...outputBuffers].flatMap(
      (buffer) => buffer?.device ?? [],
    ),
  );
  if (devices.size > 1) trace.obstacle = "works on several devices. Compile the part for each";
  const changesBuffers = trace.commands.some(
    ({ command: { kind }, buffers }) =>
      kind !== "shader" &&
      kind !== "routine" &&
      buffers.some(
        (buffer) => buffer.byteLength > 0 && !trace.ownBuffers.has(buffer) && !inputBuffers.includes(buffer),
      ),
  );
  // After a wrong guess the plain function runs, and would change them a second time.
  if (changesBuffers && trace.flags.length > 0)
    trace.obstacle = "uses both a GradScaler and a Buffer from outside. Use a tensor in place of the Buffer";
  if (trace.obstacle || devices.size === 0) return undefined;

  const tensors = [...trace.inputs.keys(), ...made];
  const numbers = new Map(tensors.map((tensor, number) => [tensor, number] as const).reverse());
  const placesOf = groupBy(trace.places.all, ({ first }) => first);
  const bufferNumbers = new Map(inputBuffers.map((buffer, number) => [buffer, number]));
  const inputs = Array.from(trace.inputs, ([tensor, value]): Input => {
    const places = placesOf.get(tensor) ?? [];
    return {
      dtype: value.dtype,
      shape: value.shape,
      locations: places.length > 0 ? places.map(locationOf) : [new Slot([tensor], "0", "")],
      limits: trace.limits.get(value),
      buffer: bufferNumbers.get(evaluate(value))!,
      isParameter: places.some(({ slot }) => slot instanceof Field && slot.isParameter),
    };
  });
  const checks = trace.checks.filter(
    (check) => check.passed || made.some((tensor) => tensor[HELD]!.checks.includes(check)),
  );
  const outputs = made.map((tensor): Output => {
    const [value, origin] = [tensor[HELD]!, origins.get(tensor)];
    return {
      dtype: value.dtype,
      shape: value.shape,
      statuses: checks.flatMap((check, at) => (!check.passed && value.checks.includes(check) ? [at] : [])),
      source: stored(value).source,
      isLoss: losses.has(tensor),
      origin: origin && { origin: { ...origin, tensor: undefined }, of: origin.tensor && numbers.get(origin.tensor) },
    };
  });

  const moves = (tensor: Tensor): boolean =>
    overwritten.includes(tensor) ||
    (placesOf.get(tensor) ?? []).some((place) => place.argument !== undefined || place.slot.content !== tensor);
  const { ownBuffers } = trace;
  const plan = new Plan([...devices][0], trace.commands, {
    inputs: inputBuffers,
    outputs: [...outputBuffers, ...checks.map(({ status }) => status), ...trace.flags],
    scalars: trace.events.flatMap((event) => (event.kind === "scalar" ? [event.scalar] : [])),
    isOwn: (buffer) => ownBuffers.has(buffer),
    moving: new Set([...trace.inputs].filter(([tensor]) => moves(tensor)).map(([, value]) => evaluate(value))),
  });
  const script: Script = {
    plan,
    inputs,
    outputs,
    statuses: checks.map(({ explain, passed }) => ({ explain, isAwaited: passed })),
    settings: trace.places.settings,
    events: trace.events,
    writes: written.map((place) => ({
      location: locationOf(place),
      tensor: numbers.get(place.slot.content as Tensor)!,
      isPrivate: place.isPrivate,
    })),
    overwrites: overwritten.map((tensor, at) => [numbers.get(tensor)!, tensors.length - overwritten.length + at]),
    result: rebuilder(result, (tensor) => numbers.get(tensor)!, isOutside),
  };
  return { script, tensors };
}
