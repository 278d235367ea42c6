import { announceTiming } from "../base/provenance/events.js";
import type { Arguments } from "./arguments.js";
import type { Mark } from "./backend.js";
import { Buffer, type CopyRange } from "./buffer.js";
import { describe } from "../base/describe.js";
import type { Device } from "./device.js";
import { Event, Fence } from "./events.js";
import type { GridOptions } from "./grid.js";
import { refuseHabits } from "./habits.js";
import type { IndirectGrid } from "./indirect.js";
import { Kernel } from "./kernel.js";
import { type QueueStep, type Submission, deadlock } from "./scheduler.js";
import { Texture } from "./texture.js";
import { checkInteger } from "../base/validate.js";

/** Runs its command buffers in the order of their commits. A queue that waits for an event holds up no other. */
export class Queue {
  /** @internal */
  constructor(
    /** Where its commands run. */
    readonly device: Device,
  ) {
    Object.freeze(this);
  }

  /** A new, empty command buffer. */
  commandBuffer(): CommandBuffer {
    return new CommandBuffer(this);
  }
}

/** Commands that run, in order, once `commit()` is called. */
export class CommandBuffer {
  readonly #steps: QueueStep[] = [];
  #submission: Submission | undefined;
  #start: Mark | undefined;
  #end: Mark | undefined;

  /** @internal */
  constructor(
    /** The queue that made it. */
    readonly queue: Queue,
  ) {
    Object.freeze(this);
  }

  /** How far it has got. */
  get status(): "notEnqueued" | "committed" | "completed" | "error" {
    if (!this.#submission) return "notEnqueued";
    if (this.#submission.error !== undefined) return "error";
    return this.#end?.time === undefined ? "committed" : "completed";
  }

  /** Milliseconds from the start of its first command to the end of its last, by the device's clock. Waits for them. */
  get gpuTime(): number {
    announceTiming();
    this.waitUntilCompleted();
    return this.#end!.time! - this.#start!.time!;
  }

  /** As `kernel.dispatch`. Numbers and objects are copied now; buffers and tensors are read when it runs. */
  dispatch(kernel: Kernel, args: Arguments, grid: GridOptions | IndirectGrid): void {
    this.#addWork(this.#accept("dispatch", kernel, Kernel).plan(args, grid, true));
  }

  /** Copies between two buffers, two textures of one size and format, or a texture and a buffer. */
  copy(from: Buffer | Texture, to: Buffer | Texture, range: CopyRange = {}): void {
    if (from instanceof Texture && to instanceof Texture) {
      const differing = (["format", "width", "height", "depth", "arrayLength"] as const).find(
        (key) => from[key] !== to[key],
      );
      if (differing)
        throw new TypeError(
          `commands.copy: the textures differ in ${differing}: ${from[differing]} and ${to[differing]}.`,
        );
    }
    const [source, destination] = [from, to].map((end) =>
      this.#accept("copy", end instanceof Texture ? end.buffer : end, Buffer),
    );
    this.#addWork(source.planCopy("commands.copy", destination, range));
  }

  /** Raises the event to `value` once the commands before this one are done. */
  signal(event: Event, value: number): void {
    this.#accept("signal", event, Event);
    checkInteger("An event", "its value", value);
    this.#steps.push(() => event.signal(value));
  }

  /** Holds the commands after this one until the event reaches `value`. */
  wait(event: Event, value: number): void {
    this.#steps.push({
      event: this.#accept("wait", event, Event),
      value: checkInteger("An event", "its value", value),
      yields: false,
    });
  }

  /** Updates the fence once the commands before this one are done. */
  updateFence(fence: Fence): void {
    this.signal(this.#accept("updateFence", fence, Fence).event, fence.update());
  }

  /** Holds the commands after this one until the fence's last update is done. */
  waitForFence(fence: Fence): void {
    const { event, updates } = this.#accept("waitForFence", fence, Fence);
    this.#steps.push({ event, value: Math.max(updates, 1), yields: updates === 0 });
  }

  /** Queues the commands and returns at once. */
  commit(): void {
    this.#requireUncommitted("commit");
    const { device } = this.queue;
    this.#addWork(() => (this.#end = device.driver.mark()));
    this.#submission = { steps: this.#steps, next: 0 };
    device.scheduler.submit(this.queue, this.#submission);
  }

  /** Waits for its commands, which must have been committed, and throws the error of any that failed. */
  waitUntilCompleted(): void {
    const { device } = this.queue;
    if (!this.#submission) throw new Error("The command buffer has not been committed. Call commit() first.");
    device.scheduler.settle();
    if (this.#submission.error !== undefined) throw this.#submission.error;
    if (!this.#end) throw deadlock(device.scheduler.obstacle(this.queue)!);
    try {
      device.waitFor(this.#end);
    } catch (error) {
      this.#submission.error = error;
      throw error;
    }
  }

  /** The clock starts with the first real work, so that a leading wait is not counted. */
  #addWork(work: () => void): void {
    this.#steps.push(() => {
      this.#start ??= this.queue.device.driver.mark();
      work();
    });
  }

  #requireUncommitted(method: string): void {
    if (this.#submission)
      throw new Error(`commands.${method}: the command buffer has already been committed. Make a new one.`);
  }

  #accept<T extends { readonly device: Device }>(
    method: string,
    value: unknown,
    type: abstract new (...args: never[]) => T,
  ): T {
    this.#requireUncommitted(method);
    if (!(value instanceof type))
      throw new TypeError(
        `commands.${method} needs ${type.name === "Event" ? "an" : "a"} ${type.name}, not ${describe(value)}.`,
      );
    if (value.device !== this.queue.device)
      throw new TypeError(`commands.${method}: the ${type.name} belongs to another device.`);
    return value;
  }
}

refuseHabits(Queue);
refuseHabits(CommandBuffer);
