// A dispatch as it was queued, to be checked later. It waits for nothing, holds none of the user's values, and is in no
// device's `allocatedSize`, so that a program cannot tell that it was taken.
import type { Backend, Grid, Memory } from "../backend.js";
import type { BufferOffset } from "../buffer-offset.js";
import { countBytes, readGrid } from "../indirect.js";
import { byteOffsetOf, tailOf, wholeOf } from "../memory-tail.js";
import { Texture } from "../texture.js";
import { LOG_BYTES, type Planned, type Subject, subjectOf } from "./observed.js";

export const bytesIn = ({ bindings, source }: Planned): number =>
  [...new Set(bindings.buffers.filter((_, slot) => slot !== source.layout.logSlot).map(wholeOf))].reduce(
    (sum, { byteLength }) => sum + byteLength,
    0,
  );

export class Snapshot {
  readonly byteLength: number;
  readonly #driver: Backend;
  readonly #owned: [Backend, Memory][] = [];
  #subject: Subject;
  #counts: Memory | undefined;

  constructor(planned: Planned) {
    this.byteLength = bytesIn(planned);
    this.#driver = planned.device.driver;
    this.#subject = subjectOf(planned, []);
  }

  /** Queues the copies. An indirect dispatch has `counts`. */
  take({ source: { layout }, values, bindings }: Planned, counts: BufferOffset | undefined): void {
    const driver = this.#driver;
    this.#copyBuffers(driver, bindings.buffers, (whole, slot) => {
      const value = values[layout.placements.findIndex((placement) => placement.slot === slot)];
      const copy = this.#allocate(driver, whole.byteLength, value instanceof Texture ? value.shape : undefined);
      driver.copy(whole, 0, copy, 0, whole.byteLength);
      return copy;
    });
    if (!counts) return;
    this.#counts = this.#allocate(driver, countBytes);
    driver.copy(counts.buffer.use("An indirect grid", false), counts.byteOffset, this.#counts, 0, countBytes);
  }

  /** Waits for the device. */
  readGrid(): Grid {
    const { grid } = this.#subject;
    return this.#counts ? readGrid(this.#driver, this.#counts, 0, grid.threadgroup) : grid;
  }

  /** Waits for the device, and leaves nothing on it. */
  moveTo(cpu: Backend, grid: Grid): Subject {
    const onDevice = this.#owned.length;
    this.#copyBuffers(cpu, this.#subject.bindings.buffers, (whole, slot) => {
      const copy = this.#allocate(cpu, whole.byteLength);
      const view = cpu.view(copy)!;
      if (slot === this.#subject.source.layout.logSlot) new Uint8Array(view).fill(0);
      else this.#driver.read(whole, 0, new Uint8Array(view));
      cpu.closeView(view);
      return copy;
    });
    this.release(onDevice);
    return { ...this.#subject, grid };
  }

  release(count: number = Infinity): void {
    for (const [driver, memory] of this.#owned.splice(0, count)) driver.free(memory);
  }

  /** Slots that hold the same buffer share its copy. */
  #copyBuffers(target: Backend, from: readonly Memory[], copy: (whole: Memory, slot: number) => Memory): void {
    const { bindings, source } = this.#subject;
    const copies = new Map<Memory, Memory>();
    const buffers = Array.from(from, (memory, slot) => {
      if (slot === source.layout.logSlot && target === this.#driver) return this.#allocate(target, LOG_BYTES);
      const whole = wholeOf(memory);
      if (!copies.has(whole)) copies.set(whole, copy(whole, slot));
      return tailOf(target, copies.get(whole)!, byteOffsetOf(memory));
    });
    this.#subject = { ...this.#subject, bindings: { ...bindings, buffers } };
  }

  #allocate(driver: Backend, byteLength: number, shape?: Texture["shape"]): Memory {
    const memory = driver.allocate(byteLength, false, shape);
    if (!memory) throw new RangeError("There is no room for a copy of the arguments.");
    this.#owned.push([driver, memory]);
    return memory;
  }
}
