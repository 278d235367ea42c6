// Records the device work of a function once, so that it can be queued again with none of the function's JavaScript.
// A model whose shapes stay the same then costs little more than its launches.

import type { Buffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";
import { formatShape, sameShape } from "../shape.js";
import { Check, inheritChecks, type Explain } from "./checks.js";
import { recorder, type Command, type Recorder } from "./commands.js";
import { copyOf, evaluate, fill } from "./evaluate.js";
import { untaped } from "./tape.js";
import { scoped, type Value } from "./value.js";

/** Keeps every buffer that the work touches. Those that it frees are used again, so the memory is about its peak. */
class Log implements Recorder {
  readonly steps: { readonly command: Command; readonly buffers: readonly Buffer[] }[] = [];
  readonly statuses: { readonly status: Buffer; readonly explain: Explain }[] = [];
  readonly owned = new Set<Buffer>();
  /** Freed by the work, but not made by it, so a replay may still read them. */
  readonly adopted: Buffer[] = [];
  readonly #spare: Buffer[] = [];

  acquire(device: Device, byteLength: number): Buffer {
    const index = this.#spare.findIndex((buffer) => buffer.device === device && buffer.byteLength === byteLength);
    const buffer = index < 0 ? device.scratch(byteLength) : this.#spare.splice(index, 1)[0];
    this.owned.add(buffer);
    return buffer;
  }

  discard(buffer: Buffer): void {
    (this.owned.has(buffer) ? this.#spare : this.adopted).push(buffer);
  }

  note(command: Command, buffers: readonly Buffer[]): void {
    this.steps.push({ command, buffers });
  }

  noteStatus(status: Buffer, explain: Explain): void {
    this.statuses.push({ status, explain });
    this.adopted.push(status);
  }

  noteRead(): void {
    throw new Error("Work that reads a tensor's elements cannot be recorded.");
  }

  /** What is still in use belongs to values, which free it themselves. */
  dispose(): void {
    for (const buffer of [...this.#spare, ...this.adopted]) buffer.dispose();
  }
}

/**
 * The work may use other values, such as weights, and `overwrite` some, such as a model's state. Evaluate those first,
 * and keep them: a replay uses the same buffers. Scalars and random seeds are replayed as they were.
 */
export class Recording {
  readonly #log = new Log();
  readonly #inputs: readonly Value[];
  readonly #outputs: readonly Value[];

  /** Runs `work` on copies of `inputs`. */
  constructor(inputs: readonly Value[], work: (inputs: readonly Value[]) => readonly Value[]) {
    this.#inputs = scoped(() => inputs.map((input) => copyOf(input).retain()));
    const run = (): Value[] =>
      work(this.#inputs).map((output) => {
        evaluate(output);
        return output.retain();
      });
    this.#outputs = untaped(() => recorder.during(this.#log, () => scoped(run)));
    this.#inputs.forEach((input, index) => (input.checks = inputs[index].checks));
  }

  /** Copies of the latest run's results. */
  results(): Value[] {
    const own = this.#log.statuses.map(({ status, explain }) => {
      const copy = status.device.scratch(status.byteLength);
      status.copyTo(copy);
      return new Check(copy, explain);
    });
    const checks = [...inheritChecks(this.#inputs), ...own];
    return this.#outputs.map((output) => copyOf(output, checks));
  }

  replay(inputs: readonly Value[]): Value[] {
    this.#inputs.forEach((own, index) => {
      const { device, dtype, shape } = inputs[index];
      if (device !== own.device || dtype !== own.dtype || !sameShape(shape, own.shape)) {
        throw new RangeError(
          `The work was recorded for ${own.dtype} ${formatShape(own.shape)}, not ${dtype} ${formatShape(shape)}.`,
        );
      }
    });
    this.#inputs.forEach((own, index) => {
      fill(evaluate(own), inputs[index]);
      own.checks = inputs[index].checks;
    });
    for (const { command, buffers } of this.#log.steps) command(buffers);
    return this.results();
  }

  dispose(): void {
    for (const value of [...this.#inputs, ...this.#outputs]) value.release();
    this.#log.dispose();
  }
}
