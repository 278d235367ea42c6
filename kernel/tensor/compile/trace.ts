// Runs a function in earnest, and notes all that a replay needs: its commands, its tensors, and what it did on the host.

import type { Buffer } from "../../device/buffer.js";
import { capture, type Capture, type UserCommand } from "../../device/capture.js";
import type { Device } from "../../device/device.js";
import { Check, type Explain } from "../../graph/checks.js";
import { execute, recorder, type Command, type Recorder } from "../../graph/commands.js";
import { evaluate } from "../../graph/evaluate.js";
import { HELD } from "../../graph/leftovers.js";
import type { Recorded } from "../../graph/recording.js";
import { tracer, type HostEvent, type Tracer } from "../../graph/tracing.js";
import { openGraph, scoped, type Value } from "../../graph/value.js";
import { homesOf, looseHomesOf, searchNewLayers, type Trainable } from "../parameters/owners.js";
import { Slot } from "../parameters/slot.js";
import type { Tensor } from "../tensor.js";
import { listener, type Listener } from "./listener.js";
import { Places } from "./places.js";
import type { Bounds } from "../../graph/bounds.js";

function readError(what: string): Error {
  return new Error(
    `compile: the function reads ${what}, which a replay could not do. Return it, and read it after the call. ` +
      "To choose by a tensor's numbers, use tensor.where.",
  );
}

export class Trace implements Listener {
  readonly commands: Recorded[] = [];
  readonly events: HostEvent[] = [];
  readonly places = new Places();
  readonly ownBuffers = new Set<Buffer>();
  readonly ownTensors = new Set<Tensor>();
  /** The tensors from outside, with the values that they had. */
  readonly inputs = new Map<Tensor, Value>();
  /** What an input's elements must be known to lie within, where a check of indices was left out. */
  readonly limits = new Map<Value, Bounds>();
  readonly checks: Check[] = [];
  /** The buffers of the flags that a replay assumes to be true. */
  readonly flags: Buffer[] = [];
  /** Whether the function took a path that it seldom does, which is not the one to replay. */
  tookRarePath = false;
  /** Why no replay could do what the function did. */
  obstacle: string | undefined;

  readonly #recorder: Recorder = {
    operation: undefined,
    acquire: (device: Device, byteLength: number) => this.#own(device.scratch(byteLength)),
    discard: (buffer: Buffer) => buffer.dispose(),
    note: (command: Command, buffers: readonly Buffer[]) => {
      execute(command, buffers);
      this.commands.push({ command, buffers: [...buffers], operation: this.#recorder.operation });
    },
    noteStatus: (status: Buffer, explain: Explain) => [this.checks[this.checks.push(new Check(status, explain)) - 1]],
    noteRead: () => {
      throw readError("a tensor's numbers");
    },
  };

  readonly #capture: Capture = {
    created: (buffer: Buffer) => void this.#own(buffer),
    queued: (command: UserCommand, buffers: readonly Buffer[]) =>
      void this.commands.push({ command, buffers, operation: undefined }),
    reading: (operation: string) => {
      throw readError(`a buffer's numbers, with ${operation}`);
    },
  };

  readonly #tracer: Tracer = {
    note: (event) => void this.events.push(event),
    noteFlag: (flag, isTrue) => {
      this.flags.push(evaluate(flag));
      this.tookRarePath ||= !isTrue;
    },
    noteUnrepeatable: (reason) => void (this.obstacle ??= reason),
    holdsWithin: (bounds, length) => this.#limit(bounds, length),
  };

  during<Result>(work: () => Result): Result {
    searchNewLayers();
    return listener.during(this, () =>
      tracer.during(this.#tracer, () => capture.during(this.#capture, () => recorder.during(this.#recorder, work))),
    );
  }

  made(tensor: Tensor): void {
    this.ownTensors.add(tensor);
  }

  used(tensor: Tensor): void {
    if (this.ownTensors.has(tensor) || this.inputs.has(tensor)) return;
    const value = tensor[HELD]!;
    // What it was waiting on is no part of the function. The reference makes a user's shader write to a copy.
    recorder.during(undefined, () => openGraph.during(undefined, () => scoped(() => evaluate(value))));
    this.inputs.set(tensor, value.retain());
    for (const { layer } of homesOf(tensor)) this.places.addLayer(layer);
    for (const slot of looseHomesOf(tensor)) this.places.add(slot);
  }

  noteLayer(layer: Trainable): void {
    this.places.addLayer(layer);
  }

  notePlace(holder: object, key: unknown, isPrivate: boolean): void {
    this.places.add(new Slot(holder, key, String(key)), isPrivate);
  }

  /** Views, casts and lookups share their source's bounds. Any others may have been worked out from any input's. */
  #limit(bounds: Bounds, length: number): boolean {
    const bounded = [...this.inputs].filter(([, value]) => value.bounds);
    const sources = bounded.filter(([, value]) => value.bounds === bounds);
    // An argument would soon stray from bounds as narrow as those that it happens to have now.
    const isArgument = ([tensor]: [Tensor, Value]): boolean =>
      this.places.all.some(({ first, argument }) => first === tensor && argument !== undefined);
    if (sources.length === 0 && bounded.some(isArgument)) return false;
    for (const [, value] of sources.length > 0 ? sources : bounded) {
      const { least, most } = sources.length > 0 ? { least: 0, most: length - 1 } : value.bounds!;
      const earlier = this.limits.get(value) ?? { least, most };
      this.limits.set(value, { least: Math.max(least, earlier.least), most: Math.min(most, earlier.most) });
    }
    return true;
  }

  #own(buffer: Buffer): Buffer {
    this.ownBuffers.add(buffer);
    return buffer;
  }
}
