// Does what a traced function did, with none of its JavaScript: one plan on the device, and then the same changes to
// layers, optimizers and the random stream.

import { uninterrupted } from "../../base/interrupts.js";
import type { Buffer } from "../../device/buffer.js";
import { inheritChecks, NO_CHECKS, type Check, type Explain } from "../../graph/checks.js";
import { checksFrom } from "../../graph/commands.js";
import { evaluate } from "../../graph/evaluate.js";
import { HELD } from "../../graph/leftovers.js";
import type { Plan } from "../../graph/plan.js";
import type { Outline } from "../../graph/primitive.js";
import { sameShape } from "../../graph/shape.js";
import type { HostEvent } from "../../graph/tracing.js";
import { scoped, Value } from "../../graph/value.js";
import { losses, origins, tick, type Origin } from "../parameters/origins.js";
import { write } from "../parameters/owners.js";
import type { Slot, Write } from "../parameters/slot.js";
import { Tensor } from "../tensor.js";
import type { Setting } from "./places.js";
import { finishUserWork } from "../../device/user-work.js";
import { isWithin, type Bounds } from "../../graph/bounds.js";

/** A slot, or the position of one among the arguments'. */
export type Location = Slot | number;

export interface Input extends Outline {
  /** They all hold the same tensor. */
  readonly locations: readonly Location[];
  /** What its elements must be known to lie within. */
  readonly limits: Bounds | undefined;
  /** Among the plan's inputs. */
  readonly buffer: number;
  /** Whether it is a parameter. Two of those that become one have one gradient. */
  readonly isParameter: boolean;
}

/** The plan's outputs are these, then the statuses, and then the flags. */
export interface Output extends Outline {
  readonly statuses: readonly number[];
  readonly source: string | undefined;
  readonly isLoss: boolean;
  /** For a gradient. `of` numbers the tensor that it was taken at, unless a layer holds that. */
  readonly origin: { readonly origin: Origin; readonly of: number | undefined } | undefined;
}

/** Tensors are numbered: the inputs, and then the outputs. */
export interface Script {
  readonly plan: Plan;
  readonly inputs: readonly Input[];
  readonly outputs: readonly Output[];
  /** One that `isAwaited` was looked at by the function, which would have thrown. */
  readonly statuses: readonly { readonly explain: Explain; readonly isAwaited: boolean }[];
  readonly settings: readonly Setting[];
  readonly events: readonly HostEvent[];
  readonly writes: readonly { readonly location: Location; readonly tensor: number; readonly isPrivate: boolean }[];
  /** The inputs that a user's shader wrote to, and the outputs that they then were. */
  readonly overwrites: readonly (readonly [input: number, output: number])[];
  readonly result: (tensors: readonly Tensor[]) => unknown;
}

/** "stale": the function has to be traced again. "rare": this once, it takes another path. Nothing has changed. */
export type Outcome = { readonly result: unknown } | "stale" | "rare";

interface Assignment {
  readonly holder: object;
  readonly key: PropertyKey;
  readonly before: unknown;
  readonly after: unknown;
}

const slotAt = (location: Location, given: readonly Slot[]): Slot =>
  typeof location === "number" ? given[location] : location;

/** Fills in `tensors` and `buffers`, unless an input is no longer of the kind that was traced. */
function findInputs({ inputs, plan }: Script, given: readonly Slot[], tensors: Tensor[], buffers: Buffer[]): boolean {
  const parameters = new Set<Tensor>();
  for (const { locations, dtype, shape, buffer: index, isParameter, limits } of inputs) {
    const tensor = slotAt(locations[0], given).content;
    const value = tensor instanceof Tensor ? tensor[HELD] : undefined;
    if (value?.dtype !== dtype || value.device !== plan.device || !sameShape(value.shape, shape)) return false;
    for (let at = 1; at < locations.length; at++) if (slotAt(locations[at], given).content !== tensor) return false;
    if (limits && !isWithin(value.bounds, limits)) return false;
    if (isParameter && parameters.size === parameters.add(tensor as Tensor).size) return false;
    const buffer = value.form.kind === "stored" ? value.form.buffer : scoped(() => evaluate(value));
    if ((buffers[index] ??= buffer) !== buffer) return false;
    tensors.push(tensor as Tensor);
  }
  return true;
}

/** Goes through the host's events, and then takes back what they assigned. False if a setting has changed. */
function rehearse(events: readonly HostEvent[], scalars: (number | bigint)[], assignments: Assignment[]): boolean {
  try {
    for (const event of events) {
      const value = event.compute();
      if (event.kind === "scalar") scalars.push(value as number);
      else if (event.kind === "assign") {
        const { holder, key } = event;
        assignments.push({ holder, key, before: Reflect.get(holder, key), after: value });
        Reflect.set(holder, key, value);
      } else if (!Object.is(value, event.expected)) return false;
    }
    return true;
  } finally {
    for (const { holder, key, before } of assignments.toReversed()) Reflect.set(holder, key, before);
  }
}

function toTensors(
  script: Script,
  buffers: readonly Buffer[],
  checks: readonly Check[][],
  inherited: readonly Check[],
  tensors: Tensor[],
): void {
  const { outputs, plan } = script;
  scoped(() =>
    outputs.forEach(({ dtype, shape, statuses, source }, at) => {
      const own = statuses.length > 0 ? [...inherited, ...statuses.flatMap((status) => checks[status])] : inherited;
      const value = new Value(plan.device, dtype, shape, { kind: "stored", buffer: buffers[at] }, own);
      value.source = source;
      tensors.push(Tensor.of(value));
    }),
  );
  const first = tensors.length - outputs.length;
  outputs.forEach(({ isLoss, origin }, at) => {
    if (isLoss) losses.add(tensors[first + at]);
    if (!origin) return;
    const tensor = origin.of === undefined ? undefined : tensors[origin.of];
    origins.set(tensors[first + at], { ...origin.origin, tensor, time: tick() });
  });
}

export function replay(script: Script, given: readonly Slot[]): Outcome {
  const { plan, outputs, statuses, writes } = script;
  for (const { holder, key, value } of script.settings)
    if (!Object.is(holder[key as keyof object], value)) return "stale";
  const [tensors, inputs]: [Tensor[], Buffer[]] = [[], []];
  if (!plan.canRun || !findInputs(script, given, tensors, inputs)) return "stale";
  const [scalars, assignments]: [(number | bigint)[], Assignment[]] = [[], []];
  if (script.events.length > 0 && !uninterrupted(() => rehearse(script.events, scalars, assignments))) return "stale";

  const buffers = plan.run(inputs, scalars);
  if (writes.length > 0) finishUserWork();
  const checks = statuses.map(({ explain }, at) => checksFrom(buffers[outputs.length + at], explain));
  let inherited = inheritChecks(tensors.map((tensor) => tensor[HELD]!));
  // A bad label must reach no weight.
  const awaited = [...(writes.length > 0 ? inherited : []), ...checks.filter((_, at) => statuses[at].isAwaited).flat()];
  const flags = buffers.slice(outputs.length + statuses.length);
  const holds =
    awaited.every((check) => check.fault() === undefined) && flags.every((flag) => flag.read(Uint8Array)[0]);
  for (const buffer of holds ? flags : buffers.slice(0, outputs.length)) buffer.dispose();
  if (!holds) return "rare";
  if (writes.length > 0) inherited = NO_CHECKS;

  toTensors(script, buffers, checks, inherited, tensors);
  const changes = writes.map(({ location, tensor }): Write => [slotAt(location, given), tensors[tensor]]);
  const outdated = changes.filter((_, at) => writes[at].isPrivate).map(([slot]) => slot.content as Tensor | undefined);
  uninterrupted(() => {
    write(changes);
    for (const { holder, key, after } of assignments) Reflect.set(holder, key, after);
    for (const [input, output] of script.overwrites) Tensor.overwrite(tensors[input], tensors[output]);
  });
  for (const tensor of outdated) tensor?.dispose();
  return { result: script.result(tensors) };
}
