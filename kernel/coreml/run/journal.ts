// Collects a run's device work, and queues none of it until all is known to be valid. An error then changes no state.

import type { Buffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";
import { Check, type Explain } from "../../graph/checks.js";
import { copying, execute, recorder, type Command, type Recorder } from "../../graph/commands.js";
import { writesState, type Node } from "./graph.js";

export interface Entry {
  readonly command: Command;
  readonly buffers: readonly Buffer[];
  /** The node that was running. */
  readonly node: Node | undefined;
}

/** A loop that makes this many commands is run as it goes. */
const MAX_HELD = 100_000;

/** Buffers that are used again, once freed, by later work of the same size. */
export class Pool {
  readonly statuses: { readonly status: Buffer; readonly explain: Explain }[] = [];
  readonly #owned = new Set<Buffer>();
  readonly #used = new Set<Buffer>();
  readonly #spare = new Map<number, Buffer[]>();

  acquire(device: Device, byteLength: number): Buffer {
    const buffer = this.#spare.get(byteLength)?.pop() ?? device.scratch(byteLength);
    this.#owned.add(buffer);
    this.#used.add(buffer);
    return buffer;
  }

  /** False if the buffer is not its own. */
  takeBack(buffer: Buffer): boolean {
    if (!this.#owned.has(buffer)) return false;
    if (!this.#spare.get(buffer.byteLength)?.push(buffer)) this.#spare.set(buffer.byteLength, [buffer]);
    return true;
  }

  /** Frees the buffer with the pool. */
  adopt(buffer: Buffer): void {
    this.#owned.add(buffer);
  }

  /** Makes everything spare for the next run, but frees what this run had no use for. */
  recycle(): void {
    this.statuses.length = 0;
    this.#spare.clear();
    for (const buffer of this.#owned) {
      if (this.#used.has(buffer)) this.takeBack(buffer);
      else if (this.#owned.delete(buffer)) buffer.dispose();
    }
    this.#used.clear();
  }

  dispose(): void {
    for (const buffer of this.#owned) buffer.dispose();
  }
}

/** Queues the entries, as it likes: a profiler puts marks between them. */
export type Submit = (entries: readonly Entry[]) => void;

const submitPlainly: Submit = (entries) => {
  for (const { command, buffers } of entries) execute(command, buffers);
};

export class Journal implements Recorder {
  /** False once the work depends on more than shapes and known numbers. */
  repeatable = true;
  node: Node | undefined = undefined;
  /** While set, commands also go here, and their buffers come from the lasting pool. */
  recording: Entry[] | undefined = undefined;
  #held: Entry[] = [];
  #flushes = false;

  constructor(
    private readonly lasting: Pool,
    /** For the work that is planned anew in each run. */
    private readonly passing: Pool,
    private readonly submit: Submit = submitPlainly,
    /** Told if a write of state has to be queued before the run is known to be valid. */
    private beforeEarlyWrite?: () => void,
  ) {}

  acquire(device: Device, byteLength: number): Buffer {
    return this.#pool.acquire(device, byteLength);
  }

  discard(buffer: Buffer): void {
    if (!this.passing.takeBack(buffer) && !this.lasting.takeBack(buffer)) this.#pool.adopt(buffer);
  }

  note(command: Command, buffers: readonly Buffer[]): void {
    const entry = { command, buffers, node: this.node };
    if (this.repeatable) this.recording?.push(entry);
    this.#held.push(entry);
    if (this.#flushes || this.#held.length > MAX_HELD) this.noteRead();
  }

  repeat(entries: readonly Entry[]): void {
    for (const entry of entries) this.#held.push(entry);
  }

  noteStatus(status: Buffer, explain: Explain): Check[] {
    this.#pool.adopt(status);
    this.#pool.statuses.push({ status, explain });
    return [];
  }

  noteRead(): void {
    this.repeatable = false;
    this.#flushes = true;
    if (this.beforeEarlyWrite && this.#held.some(({ node }) => node && writesState(node))) {
      this.beforeEarlyWrite();
      this.beforeEarlyWrite = undefined;
    }
    this.flush();
  }

  /** The faults that this run may turn out to have. Call it last. */
  checks(advice: string): Check[] {
    return [...this.lasting.statuses, ...this.passing.statuses].map(({ status, explain }) => {
      const copy = status.device.scratch(status.byteLength);
      this.note(copying(status.byteLength), [status, copy]);
      return new Check(copy, (buffer) => explain(buffer)?.concat(advice));
    });
  }

  flush(): void {
    this.submit(this.#held.splice(0));
  }

  get #pool(): Pool {
    return this.recording ? this.lasting : this.passing;
  }
}

/** For work that must be planned anew each time, such as drawing random numbers. */
export function neverReplay(): void {
  if (recorder.current instanceof Journal) recorder.current.repeatable = false;
}
