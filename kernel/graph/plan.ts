// Recorded commands, ready to run again on other buffers. The plan knows how long each intermediate result is needed,
// so their memory is shared and returned with no collection.

import type { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import { BatchedRun } from "./batched-run.js";
import { acquire, discard, execute, issue, recorder, type Command } from "./commands.js";
import { withoutNeedlessCopies } from "./copies.js";
import { LiveScalar, type ScalarArgument } from "./live-scalar.js";
import type { Recorded } from "./recording.js";
import { shareBySize, type Schedule, type ScheduledCommand, type Sharing } from "./schedule.js";

/** What differs from run to run. */
export interface Signature {
  readonly inputs: readonly Buffer[];
  readonly outputs: readonly Buffer[];
  readonly scalars: readonly LiveScalar[];
  /** Whether a buffer was made for these commands. Any other stays as it is, and the plan holds on to it. */
  isOwn(buffer: Buffer): boolean;
  /** Asks for a graph of the device's own, if it has such. These inputs are other buffers in every run. */
  readonly moving?: ReadonlySet<Buffer>;
  /** A run takes all of its memory first, and calls back after so many commands, so that other work can go there. */
  readonly pauses?: readonly number[];
}

/** Own buffers that only the host writes, such as a list of labels, are written once and kept. */
function keepUploads(recorded: readonly Recorded[], { isOwn, outputs }: Signature): Map<Buffer, Buffer> {
  const changed = new Set(outputs);
  for (const { command, buffers } of recorded) {
    if (command.kind === "kernel" || command.kind === "clear") for (const buffer of buffers) changed.add(buffer);
    if (command.kind === "copy") changed.add(buffers[1]);
  }
  const [kept, read] = [new Map<Buffer, Buffer>(), new Set<Buffer>()];
  for (const { command, buffers } of recorded) {
    if (command.kind !== "write") for (const buffer of buffers) read.add(buffer);
    else if (read.has(buffers[0])) changed.add(buffers[0]);
  }
  for (const { command, buffers } of recorded) {
    const [buffer] = buffers;
    if (command.kind !== "write" || !isOwn(buffer) || changed.has(buffer)) continue;
    if (!kept.has(buffer)) kept.set(buffer, buffer.device.scratch(buffer.byteLength));
    execute(command, [kept.get(buffer)!]);
  }
  return kept;
}

function scheduleOf(given: readonly Recorded[], signature: Signature): Schedule {
  const { inputs, outputs, isOwn, moving, pauses = [] } = signature;
  const [inputSet, outputSet] = [new Set(inputs), new Set(outputs)];
  const isTemporary = (buffer: Buffer): boolean => isOwn(buffer) && !inputSet.has(buffer) && !outputSet.has(buffer);
  // A pause is known by its place among the commands.
  const recorded =
    pauses.length > 0 ? given : withoutNeedlessCopies(given, isTemporary, (buffer) => outputSet.has(buffer));
  const uploads = keepUploads(recorded, signature);
  const used = new Set(recorded.flatMap(({ buffers }) => buffers));
  for (const buffer of [...inputs, ...outputs]) used.delete(buffer);
  const held = [...used].filter((buffer) => !isOwn(buffer) || uploads.has(buffer));
  const temporaries = [...used].filter((buffer) => isOwn(buffer) && !uploads.has(buffer));
  const all = [...inputs, ...held, ...outputs, ...temporaries];
  const slots = new Map(all.map((buffer, slot) => [buffer, slot]));
  const scalars = new Map(signature.scalars.map((scalar, index) => [scalar, index]));
  const isQueued = ({ command, buffers }: Recorded): boolean => command.kind !== "write" || !uploads.has(buffers[0]);
  const commands = recorded.filter(isQueued).map(({ command, buffers, operation }): ScheduledCommand => {
    const live = (command.kind === "shader" ? command.scalars : []).flatMap((scalar, field) =>
      scalar instanceof LiveScalar && scalars.has(scalar) ? [{ field, scalar: scalars.get(scalar)! }] : [],
    );
    return { command, slots: buffers.map((buffer) => slots.get(buffer)!), operation, live };
  });
  return {
    commands,
    byteLengths: all.map(({ byteLength }) => byteLength),
    held: held.map((buffer) => uploads.get(buffer) ?? buffer),
    firstOutput: inputs.length + held.length,
    firstTemporary: all.length - temporaries.length,
    moving: moving && inputs.flatMap((buffer, slot) => (moving.has(buffer) ? [slot] : [])),
    pauses: pauses.map((count) => recorded.slice(0, count).filter(isQueued).length),
  };
}

export class Plan {
  readonly #schedule: Schedule;
  /** For each slot, the last command that uses it. */
  readonly #lastUses: number[] = [];
  #batched: BatchedRun | undefined;
  #sharing: Sharing<number> | undefined;

  constructor(
    readonly device: Device,
    recorded: readonly Recorded[],
    signature: Signature,
  ) {
    device.driver.finishCompiles?.();
    this.#schedule = scheduleOf(recorded, signature);
    this.#schedule.commands.forEach(({ slots }, index) => slots.forEach((slot) => (this.#lastUses[slot] = index)));
  }

  /** False once a buffer that it holds has been disposed. */
  get canRun(): boolean {
    return this.#schedule.held.every((buffer) => !buffer.disposed);
  }

  /** Queues the commands, and gives the outputs. */
  run(inputs: readonly Buffer[], scalars: readonly ScalarArgument[], atPause?: () => void): Buffer[] {
    const { device } = this;
    const { held, byteLengths, firstOutput, firstTemporary } = this.#schedule;
    const buffers = inputs.concat(held);
    device.allocations.together(() => {
      if (recorder.current || !device.driver.batch) return this.#runOneByOne(buffers, scalars, atPause);
      for (let slot = firstOutput; slot < firstTemporary; slot++) buffers.push(device.scratch(byteLengths[slot]));
      (this.#batched ??= new BatchedRun(device, this.#schedule)).run(buffers, scalars, atPause);
    });
    return buffers.slice(firstOutput, firstTemporary);
  }

  #runOneByOne(buffers: Buffer[], scalars: readonly ScalarArgument[], atPause?: () => void): void {
    const { commands, byteLengths, firstOutput, firstTemporary, pauses } = this.#schedule;
    const bufferAt = (slot: number): Buffer => (buffers[slot] ??= acquire(this.device, byteLengths[slot]));
    const listener = recorder.current;
    const outer = listener?.operation;
    const upFront = pauses.length > 0 ? this.#acquireAll(buffers) : undefined;
    let pause = 0;
    commands.forEach(({ command, slots, operation, live }, index) => {
      for (; pauses[pause] === index; pause++) atPause!();
      if (listener) listener.operation = outer ?? operation;
      issue(withScalars(command, live, scalars), slots.map(bufferAt));
      for (const slot of upFront ? [] : new Set(slots)) {
        if (slot >= firstTemporary && this.#lastUses[slot] === index) discard(buffers[slot]);
      }
    });
    for (; pause < pauses.length; pause++) atPause!();
    upFront?.forEach(discard);
    if (listener) listener.operation = outer;
    // An empty output is in no command.
    for (let slot = firstOutput; slot < firstTemporary; slot++) bufferAt(slot);
  }

  /** Fills in the outputs and the temporaries. Gives the buffers of the temporaries. */
  #acquireAll(buffers: Buffer[]): Buffer[] {
    const { commands, byteLengths, firstOutput, firstTemporary } = this.#schedule;
    for (let slot = firstOutput; slot < firstTemporary; slot++) buffers[slot] = acquire(this.device, byteLengths[slot]);
    this.#sharing ??= shareBySize(
      commands.map(({ slots }) => slots.filter((slot) => slot >= firstTemporary)),
      (slot) => byteLengths[slot],
    );
    const own = this.#sharing.byteLengths.map((byteLength) => acquire(this.device, byteLength));
    for (const [slot, place] of this.#sharing.places) buffers[slot] = own[place];
    return own;
  }
}

function withScalars(command: Command, live: ScheduledCommand["live"], given: readonly ScalarArgument[]): Command {
  if (command.kind !== "shader" || live.length === 0) return command;
  const scalars = [...command.scalars];
  for (const { field, scalar } of live) scalars[field] = given[scalar];
  return { ...command, scalars };
}
