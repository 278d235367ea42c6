// Gathers commands into batches, each of which becomes one command buffer. JavaScript may be interrupted between any
// two lines here, so every step can be taken again.
import type { Mark } from "../../device/backend.js";
import { type Addon, type Command, type DeviceHandle, type Handle, waitSliceMs } from "./addon.js";
import { explain } from "./failures.js";
import type { MetalMemory } from "./memory.js";

export interface Work {
  readonly command: Command;
  readonly reads: readonly MetalMemory[];
  readonly writes: readonly MetalMemory[];
  /** It sets every byte of what it writes. */
  readonly replaces?: boolean;
  /** The name of the user's kernel, if it is one. */
  readonly kernel?: string;
  readonly logs?: boolean;
}

/** Users' dispatches share no batch with our own work, so that their faults and interrupts cost no tensor. */
interface Batch {
  readonly serial: number;
  readonly isUsers: boolean;
  works: Work[];
  /** Of the memory that its works use, counted at each use. */
  bytes: number;
  state: "open" | "closed" | "committed";
  /** Nobody waits for it any more, since an interrupt. */
  isAbandoned: boolean;
  error?: string;
  errorCode?: number;
  /** When it ended, in milliseconds that the GPU has been busy. */
  time?: number;
}

// Metal cannot take back what has been committed, so little is.
const batchCommands = { users: 16, own: 64 };
// The watchdog of macOS ends a command buffer that runs for too long. MLX cuts its own after 40 × 2^20 elements, so this
// is no later for any type.
const batchBytes = 40 * 2 ** 20;
const mostCommandsInFlight = 256;
const mostBatchesInFlight = 32;

function spreadLoss({ reads, writes, replaces }: Work, hasFailed: boolean): void {
  const isLost = hasFailed || reads.some((memory) => memory.isLost);
  for (const memory of writes) memory.isLost = isLost || (memory.isLost && !replaces);
}

export class Stream {
  private queue: Handle<"queue">;
  private hasQueueFailed = false;
  /** Those that have not been seen to end. Only the last may be uncommitted. */
  private readonly batches: Batch[] = [];
  private nextSerial = 1;
  private clock = { serial: 0, busyMs: 0, endSeconds: 0 };
  private failure: Error | undefined;

  constructor(
    private readonly addon: Addon,
    private readonly device: DeviceHandle,
  ) {
    this.queue = addon.newQueue({ device });
  }

  add(work: Work): void {
    const batch = this.batchFor(work.kernel !== undefined);
    for (const { block, byteLength } of [...work.reads, ...work.writes]) {
      block.lastUse = batch.serial;
      batch.bytes += byteLength;
    }
    spreadLoss(work, false);
    batch.works.push(work);
    if (batch.works.length >= batchCommands[batch.isUsers ? "users" : "own"] || batch.bytes > batchBytes) this.flush();
  }

  flush(): void {
    const batch = this.batches.at(-1);
    if (!batch || batch.state === "committed") return;
    const { serial, works } = batch;
    batch.state = "closed";
    const commands = works.map(({ command }) => command);
    batch.error ??= this.addon.commit({ queue: this.queue, serial, commands, logs: works.some(({ logs }) => logs) });
    batch.state = "committed";
  }

  hasRun(serial: number): boolean {
    while (this.isPending(serial) && this.retire(0)) continue;
    return !this.isPending(serial);
  }

  mark(): Mark & { readonly serial: number } {
    this.flush();
    const { busyMs } = this.clock;
    const batch = this.batches.at(-1) ?? { serial: 0, time: busyMs };
    const hasRun = (): boolean => this.hasRun(batch.serial);
    return {
      serial: batch.serial,
      get time(): number | undefined {
        return hasRun() ? batch.time : undefined;
      },
    };
  }

  /** Waits for the batches up to `serial`; by default for all, but those that an interrupt left running. */
  wait(serial: number = this.batches.findLast(({ isAbandoned }) => !isAbandoned)?.serial ?? 0): void {
    this.flush();
    while (this.isPending(serial)) this.retire(waitSliceMs);
    this.printLog();
    const { failure } = this;
    this.failure = undefined;
    if (failure) throw failure;
  }

  cancel(): void {
    const last = this.batches.at(-1);
    if (last?.isUsers && last.state === "open") last.works = [];
    for (const batch of this.batches) batch.isAbandoned = batch.isUsers;
    this.flush();
  }

  private printLog(): void {
    for (const message of this.addon.takeLog({ queue: this.queue }))
      process.stdout.write(message.endsWith("\n") ? message : `${message}\n`);
  }

  /** After a fault or two, macOS ignores a queue for good. Two queues keep no order, so the old one must be idle. */
  private replaceFailedQueue(): void {
    if (!this.hasQueueFailed || this.batches.length > 0) return;
    this.printLog();
    this.queue = this.addon.newQueue({ device: this.device });
    this.hasQueueFailed = false;
  }

  private isPending(serial: number): boolean {
    return this.batches.length > 0 && this.batches[0].serial <= serial;
  }

  private batchFor(isUsers: boolean): Batch {
    const { batches } = this;
    const last = batches.at(-1);
    if (last?.state === "open" && last.isUsers === isUsers) return last;
    this.flush();
    const inFlight = (): number => batches.reduce((sum, { works }) => sum + works.length, 0);
    while (batches.length >= mostBatchesInFlight || inFlight() >= mostCommandsInFlight) this.retire(waitSliceMs);
    this.replaceFailedQueue();
    batches.push({ serial: this.nextSerial++, isUsers, works: [], bytes: 0, state: "open", isAbandoned: false });
    return batches.at(-1)!;
  }

  /** Whether the oldest batch ended in time. */
  private retire(timeoutMs: number): boolean {
    const { batches, clock } = this;
    const [batch] = batches;
    const { serial } = batch;
    const outcome = batch.state === "committed" && this.addon.outcome({ queue: this.queue, serial, timeoutMs });
    if (!outcome) return false;
    if (clock.serial < serial) {
      // Counting only busy time keeps the host's pauses out of the time between two marks.
      const busy = outcome.startSeconds && outcome.endSeconds - Math.max(outcome.startSeconds, clock.endSeconds);
      const endSeconds = Math.max(outcome.endSeconds, clock.endSeconds);
      this.clock = { serial, busyMs: clock.busyMs + 1000 * Math.max(busy, 0), endSeconds };
    }
    batch.time = this.clock.busyMs;
    if (batch.error === undefined) Object.assign(batch, { error: outcome.error, errorCode: outcome.errorCode });
    if (batch.error !== undefined) this.fail(batch, batch.error);
    batches.shift();
    return true;
  }

  private fail(failed: Batch, error: string): void {
    this.hasQueueFailed = true;
    const kernels = failed.works.flatMap(({ kernel }) => kernel ?? []);
    if (!failed.isAbandoned) this.failure ??= explain({ error, errorCode: failed.errorCode }, kernels);
    if (failed.isUsers) return;
    for (const batch of this.batches) for (const work of batch.works) spreadLoss(work, batch === failed);
  }
}
