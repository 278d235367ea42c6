// Runs a plan on a back end that takes a list of commands as one message.

import type { Batch, BatchCommand, Region } from "../device/backend.js";
import type { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import { submit } from "./commands.js";
import { numberOf, type ScalarArgument } from "./live-scalar.js";
import { layOutArena, type Schedule, type ScheduledCommand } from "./schedule.js";
import type { ScalarField } from "./shaders/program.js";
import { stagedForGraph } from "./staging.js";

interface Patch extends ScalarField {
  readonly constants: DataView;
  readonly scalar: number;
}

/** A graph's node that uses memory which moves has to be given its address again for each launch. */
const WORTH_A_PATCH = 4 << 20;
/** In a graph, a command that reused a temporary's memory at once would wait for its last reader, and not run beside it. */
const REST = { commands: 10, mostBytes: 64 << 20, mostShare: 1 / 1024 };

/** A user's kernel is checked as it is queued, and a write may be larger than any message. */
const runsAlone = ({ command }: ScheduledCommand): boolean => command.kind === "kernel" || command.kind === "write";

function toBatchCommand({ command }: ScheduledCommand, buffers: readonly Region[]): BatchCommand {
  switch (command.kind) {
    case "shader": {
      const { program, scalars, grid } = command;
      const [{ pipeline, isInput }, constants] = [program, program.pack(scalars).slice()];
      return { kind: "dispatch", pipeline, isRoutine: false, buffers, isInput, constants, grid };
    }
    case "routine": {
      const isInput = buffers.map((_, at) => at < command.inputs);
      return { ...command, kind: "dispatch", pipeline: command.routine.pipeline, isRoutine: true, buffers, isInput };
    }
    case "copy": {
      const { sourceOffset, destinationOffset, byteLength } = command;
      const part = ({ base, offset }: Region, start: number): Region => ({ base, offset: offset + start, byteLength });
      return { kind: "copy", buffers: [part(buffers[0], sourceOffset), part(buffers[1], destinationOffset)] };
    }
    default:
      return { kind: "clear", buffers };
  }
}

export class BatchedRun {
  readonly #parts: (Batch | ScheduledCommand | "pause")[] = [];
  readonly #patches: Patch[] = [];
  /** The sizes of the memory that a run borrows: the arena, then each temporary that cannot be part of it. */
  readonly #borrowed: number[];
  /** For each slot, its place among the given buffers and the borrowed ones. */
  readonly #regions: Region[];

  constructor(
    private readonly device: Device,
    plain: Schedule,
  ) {
    const isOneBatch = plain.pauses.length === 0 && !plain.commands.some(runsAlone);
    const forGraph = plain.moving && isOneBatch ? stagedForGraph(device, plain) : undefined;
    const schedule = forGraph ?? plain;
    const { commands, byteLengths, firstTemporary, pauses } = schedule;
    // A stray access shows only at the ends of an allocation.
    const apart = new Set(commands.filter(runsAlone).flatMap(({ slots }) => slots));
    // Outputs move from run to run, which in a graph only our shaders can follow. A pause's work may look at them.
    const fixed = new Set(forGraph?.commands.flatMap(({ command, slots }) => (command.kind === "shader" ? [] : slots)));
    const mayMove = (slot: number): boolean =>
      pauses.length === 0 && !fixed.has(slot) && (!forGraph || byteLengths[slot] >= WORTH_A_PATCH);
    const mostResting = Math.min(
      REST.mostBytes,
      device.driver.capabilities.recommendedMaxWorkingSetSize * REST.mostShare,
    );
    const restOf = (slot: number): number => (forGraph && byteLengths[slot] <= mostResting ? REST.commands : 0);
    const arena = layOutArena(schedule, (slot) => slot >= firstTemporary && !apart.has(slot), mayMove, restOf);
    this.#borrowed = [arena.byteLength];
    this.#regions = byteLengths.map((byteLength, slot) => {
      if (slot < firstTemporary) return { base: slot, offset: 0, byteLength };
      const place = arena.places.get(slot);
      if (place) return { base: place.base, offset: place.offset, byteLength };
      return { base: firstTemporary + this.#borrowed.push(byteLength) - 1, offset: 0, byteLength };
    });
    for (let start = 0, end = 0, pause = 0; end <= commands.length; end++) {
      const isAlone = end < commands.length && runsAlone(commands[end]);
      if (end < commands.length && !isAlone && pauses[pause] !== end) continue;
      if (end > start) this.#addBatch(commands.slice(start, end), forGraph !== undefined);
      for (; pauses[pause] === end; pause++) this.#parts.push("pause");
      if (isAlone) this.#parts.push(commands[end]);
      start = isAlone ? end + 1 : end;
    }
  }

  /** `buffers` are all but the temporaries. */
  run(buffers: readonly Buffer[], scalars: readonly ScalarArgument[], atPause?: () => void): void {
    const { device } = this;
    for (const { write, constants, offset, scalar } of this.#patches)
      write(constants, offset, numberOf(scalars[scalar]));
    const borrowed = this.#borrowed.map((byteLength) => device.scratch(byteLength));
    const memories = buffers.concat(borrowed).map((buffer) => buffer.use("A tensor operation", true));
    for (const part of this.#parts) {
      if (part === "pause") atPause!();
      else if ("submit" in part) part.submit(memories);
      else {
        const own = part.slots.map((slot) => memories[this.#regions[slot].base]);
        submit(device, part.command, own);
      }
    }
    // Work runs in order, so whatever takes this memory next comes after.
    for (const buffer of borrowed) buffer.dispose();
  }

  #addBatch(commands: readonly ScheduledCommand[], asGraph: boolean): void {
    const regionsOf = ({ slots }: ScheduledCommand): Region[] => slots.map((slot) => this.#regions[slot]);
    const batch = this.device.driver.batch!(
      commands.map((each) => toBatchCommand(each, regionsOf(each))),
      asGraph,
    );
    commands.forEach(({ command, live }, index) => {
      if (command.kind !== "shader" || live.length === 0) return;
      const constants = batch.constantsOf(index);
      for (const { field, scalar } of live) this.#patches.push({ ...command.program.fields[field], constants, scalar });
    });
    this.#parts.push(batch);
  }
}
