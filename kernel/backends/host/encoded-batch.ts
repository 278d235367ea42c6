// Commands that are encoded once. Queueing them again takes their buffers' addresses, and one copy into the ring.
import type { BatchCommand, Grid, Pipeline, Region } from "../../device/backend.js";
import type { CommandStream } from "./command-stream.js";
import {
  bufferField,
  constantsField,
  dispatchPayloadBytes,
  encodeDispatch,
  transferField,
} from "./dispatch-encoding.js";
import { findDependencies, findEarlyStarts } from "./dependencies.js";
import type { HostMemory } from "./host-memory.js";
import type { HostPipeline } from "./pipelines.js";
import { Command, CommandBytes, commandSize, headerBytes, slots } from "./ring.js";

// Two messages fit in the ring at once, so that the host need not wait for the next.
const mostCommands = slots / 2 - 1;
const mostBytes = 2 << 20;

interface Message {
  readonly bytes: Uint8Array;
  readonly starts: readonly number[];
}

let nextGraph = 0;

function payloadBytesOf(command: BatchCommand): number {
  return command.kind === "dispatch" ? dispatchPayloadBytes(command) : 0;
}

/** For each command: whether it may start early, how many it waits for, and which. */
function waitsOf(commands: readonly BatchCommand[]): number[] {
  const dependencies = findDependencies(commands);
  const startsEarly = findEarlyStarts(commands, dependencies);
  return dependencies.flatMap((own, index) => [Number(startsEarly[index]), own.length, ...own]);
}

export class EncodedBatch {
  readonly pipelines = new Set<HostPipeline>();
  private readonly encoded: CommandBytes;
  private readonly constants: number[] = [];
  /** Where an address goes, and what it is the address of. */
  private readonly relocations: { readonly at: number; readonly base: number; readonly offset: number }[] = [];
  private readonly messages: Message[] = [];

  constructor(
    commands: readonly BatchCommand[],
    asGraph: boolean,
    private readonly variantOf: (pipeline: Pipeline, grid: Grid) => HostPipeline,
  ) {
    // The first command announces a graph, if there is one.
    const mayBeGraph = asGraph && commands.length < mostCommands;
    const waits = Uint16Array.from(mayBeGraph ? waitsOf(commands) : []);
    const starts = [0, commandSize(waits.byteLength)];
    for (const command of commands) starts.push(starts.at(-1)! + commandSize(payloadBytesOf(command)));
    this.encoded = new CommandBytes(new ArrayBuffer(starts.at(-1)!));
    commands.forEach((command, index) => this.encode(command, starts[index + 1], index));
    const isGraph = mayBeGraph && starts.at(-1)! <= mostBytes;
    if (isGraph) {
      this.encoded.setHeader(0, Command.Graph, waits.byteLength);
      this.encoded.bytes.set(new Uint8Array(waits.buffer), headerBytes);
      this.encoded.words.set([nextGraph++, commands.length], 2);
    }
    for (let first = isGraph ? 0 : 1, end = first; end <= commands.length; first = end) {
      while (end <= commands.length && end - first < mostCommands && starts[end + 1] - starts[first] <= mostBytes)
        end++;
      const bytes = this.encoded.bytes.subarray(starts[first], starts[end]);
      this.messages.push({ bytes, starts: starts.slice(first, end).map((start) => start - starts[first]) });
    }
  }

  constantsOf(command: number): DataView {
    return new DataView(this.encoded.view.buffer, this.constants[command]);
  }

  submit(stream: CommandStream, bases: readonly HostMemory[]): void {
    const { encoded } = this;
    for (const { at, base, offset } of this.relocations) encoded.setLong(at, bases[base].offset + offset);
    for (const { bytes, starts } of this.messages) stream.submitAll(bytes, starts);
  }

  private encode(command: BatchCommand, start: number, index: number): void {
    const { encoded } = this;
    const { buffers } = command;
    const relocate = (field: number, { base, offset }: Region): void =>
      void this.relocations.push({ at: start + field, base, offset });
    if (command.kind === "dispatch") {
      const pipeline = this.variantOf(command.pipeline, command.grid);
      this.pipelines.add(pipeline);
      encoded.setHeader(start, Command.Dispatch, payloadBytesOf(command));
      encodeDispatch(encoded, start, pipeline, { ...command, threadgroupBytes: 0 }, command.grid);
      buffers.forEach((buffer, slot) => relocate(bufferField(slot), buffer));
      this.constants[index] = start + constantsField(buffers.length);
      return;
    }
    const { byteLength } = buffers[0];
    encoded.setHeader(
      start,
      byteLength === 0 ? Command.Skip : command.kind === "copy" ? Command.Copy : Command.Fill,
      0,
    );
    if (command.kind === "copy") relocate(transferField.source, buffers[0]);
    relocate(transferField.destination, buffers.at(-1)!);
    encoded.setLong(start + transferField.length, byteLength);
  }
}
