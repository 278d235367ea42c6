import type { Mark } from "./backend.js";
import type { Device } from "./device.js";
import { refuseHabits } from "./habits.js";
import { checkInteger } from "../base/validate.js";

/** A number that command buffers raise and wait for, to order work between queues. */
export class Event {
  #promised = 0;

  /** @internal */
  constructor(
    /** The device that made it. */
    readonly device: Device,
  ) {
    if (new.target === Event) Object.freeze(this);
  }

  /** @internal The highest value that work already handed to the device will signal. */
  get promised(): number {
    return this.#promised;
  }

  /** @internal */
  signal(value: number): void {
    this.#promised = Math.max(this.#promised, value);
  }
}

/** An event that JavaScript can read and signal too. */
export class SharedEvent extends Event {
  #reached = 0;
  #signals: { value: number; mark: Mark }[] = [];

  /** @internal */
  constructor(device: Device) {
    super(device);
    Object.freeze(this);
  }

  /** The highest value signalled so far. Setting it releases the command buffers that wait for it. */
  get signaledValue(): number {
    while (this.#signals[0]?.mark.time !== undefined)
      this.#reached = Math.max(this.#reached, this.#signals.shift()!.value);
    return this.#reached;
  }

  set signaledValue(value: number) {
    // Not against signals that are still on their way, which would make the error a matter of timing.
    if (checkInteger("An event", "signaledValue", value) < this.#reached)
      throw new RangeError(
        `signaledValue only rises: it is ${this.#reached}, and cannot be set to ${value}. Make a new event.`,
      );
    this.#reached = value;
    super.signal(value);
    this.device.scheduler.advance();
  }

  /** Blocks until the event reaches `value`. Throws if no committed work will signal it. */
  wait(value: number): void {
    if (checkInteger("An event", "its value", value) <= this.signaledValue) return;
    this.device.scheduler.settle();
    const signal = this.#signals.find((candidate) => candidate.value >= value);
    if (!signal)
      throw new Error(`Nothing that can run will signal ${value}: the event will reach only ${this.promised}.`);
    this.device.waitFor(signal.mark);
  }

  /** @internal */
  override signal(value: number): void {
    if (value > this.signaledValue) this.#signals.push({ value, mark: this.device.driver.mark() });
    super.signal(value);
  }
}

/** Makes work wait for the last update that was encoded before the wait. */
export class Fence {
  /** @internal */
  readonly event: Event;
  #updates = 0;

  /** @internal */
  constructor(
    /** The device that made it. */
    readonly device: Device,
  ) {
    this.event = new Event(device);
    Object.freeze(this);
  }

  /** @internal */
  get updates(): number {
    return this.#updates;
  }

  /** @internal Gives the value that this update will signal. */
  update(): number {
    return ++this.#updates;
  }
}

refuseHabits(Event);
refuseHabits(Fence);
