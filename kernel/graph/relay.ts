import type { Buffer } from "../device/buffer.js";
import { capture, type Capture } from "../device/capture.js";
import type { Device } from "../device/device.js";
import { Check, type Explain } from "./checks.js";
import { execute, recorder, type Command, type Recorder } from "./commands.js";
import { tracer } from "./tracing.js";

/** Passes everything on to the recorder that was current when it was made, or else to the device. */
export class Relay implements Recorder {
  readonly #outer = recorder.current;
  operation: string | undefined = this.#outer?.operation;

  acquire(device: Device, byteLength: number): Buffer {
    return this.#outer ? this.#outer.acquire(device, byteLength) : device.scratch(byteLength);
  }

  discard(buffer: Buffer): void {
    if (this.#outer) this.#outer.discard(buffer);
    else buffer.dispose();
  }

  note(command: Command, buffers: readonly Buffer[]): void {
    const outer = this.#outer;
    if (!outer) return execute(command, buffers);
    const { operation } = outer;
    outer.operation = operation ?? this.operation;
    outer.note(command, buffers);
    outer.operation = operation;
  }

  noteStatus(status: Buffer, explain: Explain): Check[] {
    return this.#outer?.noteStatus?.(status, explain) ?? [new Check(status, explain)];
  }

  noteRead(): void {
    this.#outer?.noteRead();
  }
}

/**
 * Runs a library's work that may read elements, which the program that calls it cannot avoid. In a trace, a read is
 * then `unrepeatable`, and no error.
 */
export function allowingReads<Result>(reason: string, work: () => Result): Result {
  const trace = tracer.current;
  if (!trace) return work();
  const [relay, outer] = [new Relay(), capture.current];
  const reading = (): void => trace.noteUnrepeatable(reason);
  relay.noteRead = reading;
  const lenient: Capture | undefined = outer && {
    created: outer.created.bind(outer),
    queuing: outer.queuing?.bind(outer),
    queued: outer.queued.bind(outer),
    reading,
  };
  return recorder.during(relay, () => capture.during(lenient, work));
}
