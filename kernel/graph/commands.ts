// Every allocation and every piece of device work of a tensor passes through here, so that it can be recorded.

import { DynamicVariable } from "../base/dynamic-variable.js";
import type { Grid, Memory } from "../device/backend.js";
import type { Buffer } from "../device/buffer.js";
import type { UserCommand } from "../device/capture.js";
import type { Device } from "../device/device.js";
import { queueKernel } from "../device/kernel-command.js";
import type { Routine } from "../device/routine.js";
import { Check, type Explain } from "./checks.js";
import type { ScalarArgument } from "./live-scalar.js";
import type { Program } from "./shaders/program.js";

/** Device work with everything settled but its buffers. It may be queued any number of times. */
export type Command =
  | {
      readonly kind: "shader";
      readonly program: Program;
      /** What a profile calls it, if not by its primitive. */
      readonly name?: string;
      readonly scalars: readonly ScalarArgument[];
      readonly grid: Grid;
    }
  | {
      readonly kind: "routine";
      readonly routine: Routine;
      /** How many of its buffers, from the first, are only read. */
      readonly inputs: number;
      readonly constants: Uint8Array;
      readonly grid: Grid;
    }
  | UserCommand;

export interface Recorder {
  /** The name of the primitive whose commands are being noted. */
  operation?: string;
  /** Whether the commands are only watched as they run, and never repeated. */
  readonly runsOnce?: boolean;
  acquire(device: Device, byteLength: number): Buffer;
  discard(buffer: Buffer): void;
  /** Takes the command in place of the device. It may `execute` it, now or later. */
  note(command: Command, buffers: readonly Buffer[]): void;
  /** Stands in for `checksFrom`. */
  noteStatus?(status: Buffer, explain: Explain): Check[];
  /** Called before elements are copied to the host. */
  noteRead(): void;
}

export const recorder = new DynamicVariable<Recorder | undefined>(undefined);

export const CLEAR: Command = { kind: "clear" };

export function copying(byteLength: number): Command {
  return { kind: "copy", sourceOffset: 0, destinationOffset: 0, byteLength };
}

export function acquire(device: Device, byteLength: number): Buffer {
  return recorder.current ? recorder.current.acquire(device, byteLength) : device.scratch(byteLength);
}

export function discard(buffer: Buffer): void {
  if (recorder.current) recorder.current.discard(buffer);
  else buffer.dispose();
}

export function issue(command: Command, buffers: readonly Buffer[]): void {
  if (recorder.current) recorder.current.note(command, buffers);
  else execute(command, buffers);
}

/** Queues a command on the device, whatever is recording. */
export function execute(command: Command, buffers: readonly Buffer[]): void {
  // Only a user's buffer has a mirror on the host to keep up to date, and only a user's command can reach one.
  const mayBeMirrored = command.kind !== "shader" && command.kind !== "routine";
  const memories = buffers.map((buffer) => buffer.use("A tensor operation", mayBeMirrored));
  submit(buffers[0].device, command, memories);
}

export function submit(device: Device, command: Command, buffers: Memory[]): void {
  const { driver } = device;
  switch (command.kind) {
    case "shader": {
      const { program, scalars, grid } = command;
      return driver.dispatch(
        program.pipeline,
        { buffers, constants: program.pack(scalars), threadgroupBytes: 0 },
        grid,
      );
    }
    case "routine": {
      const { routine, constants, grid } = command;
      return driver.dispatch(routine.pipeline, { buffers, constants, threadgroupBytes: 0 }, grid);
    }
    case "kernel":
      return queueKernel(device, command, buffers);
    case "copy":
      return driver.copy(buffers[0], command.sourceOffset, buffers[1], command.destinationOffset, command.byteLength);
    case "clear":
      return driver.clear(buffers[0]);
    case "write":
      return driver.write(buffers[0], command.byteOffset, command.bytes);
  }
}

/** A zeroed word, in which a shader reports a fault. */
export function newStatus(device: Device): Buffer {
  const status = acquire(device, 4);
  issue(CLEAR, [status]);
  return status;
}

/** The checks to add to a result, for a status that queued work writes. Takes over the buffer. */
export function checksFrom(status: Buffer, explain: Explain): Check[] {
  return recorder.current?.noteStatus?.(status, explain) ?? [new Check(status, explain)];
}
