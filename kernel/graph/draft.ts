// Records code that may do more than a primitive can: take random numbers, or need elements before it can go on.
// Drafting has no effect, so an error in the middle of it changes nothing.

import type { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import type { Check, Explain } from "./checks.js";
import { recorder, type Command } from "./commands.js";
import { evaluate, fill } from "./evaluate.js";
import { Placeholder, Recording } from "./recording.js";
import { tracer, type HostEvent, type Tracer } from "./tracing.js";
import type { Value } from "./value.js";

/** A loop that makes this many commands is better run as it goes. */
const MAX_COMMANDS = 100_000;

export interface Status {
  readonly status: Buffer;
  readonly explain: Explain;
}

export class Draft extends Recording {
  readonly outputs: Buffer[] = [];
  readonly statuses: Status[] = [];
  readonly events: HostEvent[] = [];
  /** How many commands there were at each `cut`. */
  readonly cuts: number[] = [];
  /** Its own buffers that are to be other ones. */
  readonly renamed = new Map<Buffer, Buffer>();
  /** The buffers that it made, and that have no other role yet. */
  readonly #unclaimed = new Set<Buffer>();
  #isAbandoned = false;

  readonly #tracer: Tracer = {
    note: (event) => void this.events.push(event),
    noteFlag: () => this.abandon(),
    noteUnrepeatable: () => this.abandon(),
  };

  /** Whether the work turned out to need the device, and so has to run as it goes. */
  get isAbandoned(): boolean {
    return this.#isAbandoned;
  }

  /** Records `work`. Gives undefined if the draft is abandoned. */
  attempt<Result>(work: () => Result): Result | undefined {
    try {
      return tracer.during(this.#tracer, () => recorder.during(this, work));
    } catch (error) {
      if (this.#isAbandoned) return undefined;
      throw error;
    } finally {
      for (const event of this.events.toReversed()) {
        if (event.kind === "assign") Reflect.set(event.holder, event.key, event.before);
      }
    }
  }

  abandon(): never {
    this.#isAbandoned = true;
    throw new Error("The work cannot be planned.");
  }

  override acquire(device: Device, byteLength: number): Buffer {
    const buffer = new Placeholder(device, byteLength);
    this.#unclaimed.add(buffer);
    return buffer;
  }

  override note(command: Command, buffers: readonly Buffer[]): void {
    if (this.commands.length === MAX_COMMANDS) this.abandon();
    super.note(command, buffers);
  }

  override noteStatus(status: Buffer, explain: Explain): Check[] {
    this.statuses.push({ status, explain });
    return [];
  }

  override noteRead(): never {
    this.abandon();
  }

  cut(): void {
    this.cuts.push(this.commands.length);
  }

  /** Takes one of its buffers for some role. False if it is another's, or has one. */
  claim(buffer: Buffer): boolean {
    return this.#unclaimed.delete(buffer);
  }

  /** Has the value's elements in `target`, with no copy if they can be computed there. */
  deliver(value: Value, target: Buffer): void {
    const buffer = evaluate(value);
    if (this.claim(buffer)) this.renamed.set(buffer, target);
    else fill(target, value);
  }

  /** Makes the value's elements an output, in a buffer that nothing else has. */
  addOutput(value: Value): void {
    let buffer = evaluate(value);
    if (!this.claim(buffer)) fill((buffer = new Placeholder(value.device, value.byteLength)), value);
    this.outputs.push(buffer);
  }
}
