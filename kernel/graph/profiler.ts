// Runs commands between marks on the device's clock.

import type { Mark } from "../device/backend.js";
import type { Buffer } from "../device/buffer.js";
import { capture, type Capture, type UserCommand } from "../device/capture.js";
import type { Device } from "../device/device.js";
import { execute, recorder, type Command, type Recorder } from "./commands.js";

export interface Launch {
  /** Of the shader, routine or copy that ran. */
  readonly name: string;
  /** What the recorder's `operation` was. */
  readonly operation: string | undefined;
  /** Its time on the device, in milliseconds. */
  readonly ms: number;
  /** What was in use on its device, beyond what had been at the start. */
  readonly bytes: number;
}

interface Span extends Omit<Launch, "ms"> {
  readonly device: Device;
  readonly start: Mark;
  readonly end: Mark;
}

function nameOf(command: Command, operation: string | undefined): string {
  if (command.kind === "shader") return command.name ?? operation ?? command.program.name;
  if (command.kind === "kernel") return command.name;
  return operation ?? (command.kind === "routine" ? command.routine.name : command.kind);
}

/** On a CPU, JavaScript may lose its core between a mark and the launch, and the device's wait is not the launch's time. */
function between(start: Mark, end: Mark): number {
  const elapsed = end.time! - start.time!;
  // A new host's clock starts again.
  return end.busyTime === undefined ? elapsed : Math.max(end.busyTime - start.busyTime!, 0);
}

export class Profiler implements Recorder, Capture {
  operation: string | undefined = undefined;
  readonly runsOnce = true;
  readonly #spans: Span[] = [];
  readonly #bytesAtStart = new Map<Device, number>();
  #start: Mark | undefined;

  /** Gives the launches of `work`, in order, once they are done. */
  measure(work: () => void): Launch[] {
    capture.during(this, () => recorder.during(this, work));
    for (const device of this.#bytesAtStart.keys()) device.driver.wait();
    return this.#spans.map(({ name, operation, bytes, start, end }) => ({
      name,
      operation,
      bytes,
      ms: between(start, end),
    }));
  }

  get launchCount(): number {
    return this.#spans.length;
  }

  get devices(): Device[] {
    return [...this.#bytesAtStart.keys()];
  }

  acquire(device: Device, byteLength: number): Buffer {
    this.#noteDevice(device, 0);
    return device.scratch(byteLength);
  }

  discard(buffer: Buffer): void {
    buffer.dispose();
  }

  note(command: Command, buffers: readonly Buffer[]): void {
    const [{ device }] = buffers;
    // Compiling is not the device's time.
    if (command.kind === "shader" || command.kind === "routine") {
      const { pipeline } = command.kind === "shader" ? command.program : command.routine;
      device.driver.prepare(pipeline, { buffers: [], constants: new Uint8Array(), threadgroupBytes: 0 }, command.grid);
    }
    this.queuing(device);
    execute(command, buffers);
    this.#finish(nameOf(command, this.operation), device);
  }

  noteRead(): void {}

  created({ device, byteLength }: Buffer): void {
    this.#noteDevice(device, byteLength);
  }

  queuing(device: Device): void {
    this.#noteDevice(device, 0);
    this.#start = device.driver.mark();
  }

  queued(command: UserCommand, _: readonly Buffer[], device: Device): void {
    this.#finish(nameOf(command, undefined), device);
  }

  reading(): void {}

  #noteDevice(device: Device, newBytes: number): void {
    if (!this.#bytesAtStart.has(device)) this.#bytesAtStart.set(device, device.allocatedSize - newBytes);
  }

  #finish(name: string, device: Device): void {
    const [end, bytes] = [device.driver.mark(), device.allocations.bytes - this.#bytesAtStart.get(device)!];
    this.#spans.push({ name, operation: this.operation, device, start: this.#start!, end, bytes: Math.max(bytes, 0) });
    // JavaScript would take a core from the launch.
    if (device.backend === "cpu") device.driver.wait();
  }
}
