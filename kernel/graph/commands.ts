// Every allocation and every piece of device work of a tensor passes through here, so that it can be recorded.

import type { Buffer } from "../device/buffer.js";
import type { Device } from "../device/device.js";
import { DynamicVariable } from "../base/dynamic-variable.js";
import { Check, type Explain } from "./checks.js";

/** Device work with everything settled but its buffers. It may be queued any number of times. */
export type Command = (buffers: readonly Buffer[]) => void;

export interface Recorder {
  /** Whether it runs the commands that it notes itself, later. */
  readonly defers?: boolean;
  acquire(device: Device, byteLength: number): Buffer;
  discard(buffer: Buffer): void;
  note(command: Command, buffers: readonly Buffer[]): void;
  /** Takes over a status that each replay writes anew. */
  noteStatus(status: Buffer, explain: Explain): void;
  /** Called before elements are copied to the host. */
  noteRead(): void;
}

export const recorder = new DynamicVariable<Recorder | undefined>(undefined);

export function acquire(device: Device, byteLength: number): Buffer {
  return recorder.current ? recorder.current.acquire(device, byteLength) : device.scratch(byteLength);
}

export function discard(buffer: Buffer): void {
  if (recorder.current) recorder.current.discard(buffer);
  else buffer.dispose();
}

export function issue(command: Command, buffers: readonly Buffer[]): void {
  if (!recorder.current?.defers) command(buffers);
  recorder.current?.note(command, buffers);
}

/** The checks to add to a result, for a status that queued work writes. Takes over the buffer. */
export function checksFrom(status: Buffer, explain: Explain): Check[] {
  recorder.current?.noteStatus(status, explain);
  return recorder.current ? [] : [new Check(status, explain)];
}

export const CLEAR: Command = ([buffer]) => buffer.device.driver.clear(buffer.use("clear", true));
export const COPY: Command = ([from, to]) => from.copyTo(to);
