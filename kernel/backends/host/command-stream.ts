// Keeps a host running the ring. When one faults, is killed or is cancelled, the next takes over the same ring: users'
// dispatches that were still queued are dropped, and all other work is done, so no tensor is left half computed.
// A GPU's host outlives a stray access, and takes over from itself.
import type { Mark } from "../../device/backend.js";
import { EncodedDispatch } from "./dispatch-encoding.js";
import { HostEnded, type HostProcess } from "./host-process.js";
import { Command, type Fault, FaultKind, Ring, commandSize } from "./ring.js";

export interface Failure {
  readonly fault: Fault;
  /** The command that was running, if it was a dispatch. */
  readonly dispatch: EncodedDispatch | undefined;
  /** How many of the user's later dispatches will not run. */
  readonly dropped: number;
}

export interface FaultReport {
  readonly fault: Fault;
  /** The command at fault. Later ones may be complete. */
  readonly culprit: number;
}

export interface HostLifecycle {
  readonly spinMicroseconds: number;
  /** A wait for more commands than this sleeps at once. */
  readonly mostCommandsToSpinFor: number;
  spawn(): HostProcess;
  /** Puts the device's memory in place in a new host, which does not read the ring yet. */
  open(host: HostProcess): void;
  /** Learns from a host that does not read the ring yet how far the work came, and why it stopped. */
  findFault(host: HostProcess, ring: Ring): FaultReport;
  load(host: HostProcess, pipeline: number): void;
  start(host: HostProcess, ring: Ring): void;
  explain(failure: Failure): Error;
}

class RingMark implements Mark {
  reachedAt: number | undefined;
  busyTime: number | undefined;

  constructor(
    private readonly stream: CommandStream,
    readonly command: number,
  ) {}

  get time(): number | undefined {
    if (this.reachedAt === undefined) this.stream.poll();
    return this.reachedAt;
  }
}

const markField = { time: 8, busyTime: 16 };
const sleepMicroseconds = 5000;
// Restarting a GPU's host takes long enough that it is worth a moment to see whether the work ends by itself.
const cancelGraceMs = 20;
// A thread that strays ends, and the others of its kernel may be waiting for it for ever.
const strayGraceMs = 1000;

export class CommandStream {
  readonly ring: Ring = new Ring();
  private running: HostProcess | undefined;
  /** The last host that was spawned, which an interrupt may have left half started. */
  private latest: HostProcess | undefined;
  private readonly marks: RingMark[] = [];
  private lastRetried = -1;

  constructor(private readonly lifecycle: HostLifecycle) {}

  get isIdle(): boolean {
    return this.ring.completed === this.ring.submitted;
  }

  get host(): HostProcess {
    if (this.running) return this.running;
    const host = this.reopen();
    this.lifecycle.findFault(host, this.ring);
    this.start(host);
    return host;
  }

  /** Talks to the host, and deals with its death. */
  withHost<T>(work: (host: HostProcess) => T): T {
    try {
      return work(this.host);
    } catch (error) {
      // A GPU's fault also fails the requests that race with it. Waiting finds it, and throws the better error.
      this.waitFor(this.ring.submitted);
      if (!(error instanceof HostEnded)) throw error;
      this.stop();
      return work(this.host);
    }
  }

  /** The byte offset at which to write the next command. */
  reserve(payloadBytes: number): number {
    return this.makeRoom(commandSize(payloadBytes), 1);
  }

  submitAll(bytes: Uint8Array, starts: readonly number[]): void {
    this.ring.submitAll(this.makeRoom(bytes.length, starts.length), bytes, starts);
    if (!this.running) void this.host;
  }

  private makeRoom(size: number, count: number): number {
    for (;;) {
      const { completed, submitted } = this.ring;
      this.collectMarks(completed);
      const start = this.ring.place(size, count, completed);
      if (start >= 0) return start;
      this.waitFor(Math.ceil((completed + submitted) / 2));
    }
  }

  submit(start: number, kind: Command, payloadBytes: number): void {
    this.ring.submit(start, kind, payloadBytes);
    if (!this.running) void this.host;
  }

  mark(): Mark {
    const start = this.reserve(0);
    const mark = new RingMark(this, this.ring.submitted);
    this.ring.view.setFloat64(start + markField.time, 0, true);
    this.ring.view.setFloat64(start + markField.busyTime, -1, true);
    this.submit(start, Command.Mark, 0);
    this.marks.push(mark);
    return mark;
  }

  wait(mark?: Mark): void {
    this.waitFor(mark ? (mark as RingMark).command + 1 : this.ring.submitted);
  }

  /** Notes finished marks, and throws if the host has faulted. */
  poll(): void {
    if (!this.isIdle && (this.ring.hasFault || this.host.hasEnded)) throw this.recover();
    this.collectMarks(this.ring.completed);
  }

  cancel(): void {
    const { ring } = this;
    ring.wakeHost();
    const hasUserWork = (): boolean => this.pendingDispatches().some(({ dispatch }) => dispatch.guarded);
    for (const end = performance.now() + cancelGraceMs; hasUserWork() && performance.now() < end;)
      ring.pause(ring.submitted, 0, 1000);
    if (!hasUserWork() && !ring.hasFault) return;
    this.stop();
    this.dropUserDispatches();
  }

  /** Ends the host. The next command starts another. */
  stop(): void {
    this.running = undefined;
    this.latest?.stop();
  }

  private waitFor(count: number): void {
    const { ring } = this;
    const { spinMicroseconds, mostCommandsToSpinFor } = this.lifecycle;
    for (let completed; (completed = ring.completed) < count;) {
      void this.host;
      ring.pause(count, count - completed <= mostCommandsToSpinFor ? spinMicroseconds : 0, sleepMicroseconds);
      if (ring.completed === completed) this.poll();
    }
  }

  private collectMarks(completed: number): void {
    for (; this.marks.length > 0 && this.marks[0].command < completed; this.marks.shift()) {
      const [[mark], { view }] = [this.marks, this.ring];
      const start = this.ring.startOf(mark.command);
      const busyTime = view.getFloat64(start + markField.busyTime, true);
      mark.busyTime = busyTime < 0 ? undefined : busyTime;
      mark.reachedAt = view.getFloat64(start + markField.time, true);
    }
  }

  private pendingDispatches(from: number = this.ring.completed): { command: number; dispatch: EncodedDispatch }[] {
    const { ring } = this;
    const pending = [];
    for (let command = from; command < ring.submitted; command++) {
      const start = ring.startOf(command);
      if (ring.words[start / 4] !== Command.Dispatch) continue;
      pending.push({ command, dispatch: EncodedDispatch.inRing(ring, start, ring.words[start / 4 + 1]) });
    }
    return pending;
  }

  private skip(command: number): void {
    this.ring.words[this.ring.startOf(command) / 4] = Command.Skip;
  }

  private dropUserDispatches(from?: number): number {
    const dropped = this.pendingDispatches(from).filter(({ dispatch }) => dispatch.guarded);
    for (const { command } of dropped) this.skip(command);
    return dropped.length;
  }

  private reopen(): HostProcess {
    this.stop();
    const host = (this.latest = this.lifecycle.spawn());
    this.lifecycle.open(host);
    return host;
  }

  /** The running host, if it pauses after a stray access. Until it is started again, an interrupt replaces it. */
  private takeSurvivor(): HostProcess | undefined {
    const { ring, running: host } = this;
    const isLiveAnd = (kind: FaultKind): boolean => ring.faultKind === kind && host?.hasEnded === false;
    this.running = undefined;
    for (const end = performance.now() + strayGraceMs; isLiveAnd(FaultKind.Strayed) && performance.now() < end;)
      ring.sleep(sleepMicroseconds);
    return isLiveAnd(FaultKind.Paused) ? host : undefined;
  }

  private start(host: HostProcess): void {
    this.ring.reset();
    for (const pipeline of new Set(this.pendingDispatches().map(({ dispatch }) => dispatch.pipeline)))
      this.lifecycle.load(host, pipeline);
    this.lifecycle.start(host, this.ring);
    this.running = host;
  }

  private recover(): Error {
    const { ring } = this;
    const host = this.takeSurvivor() ?? this.reopen();
    const { fault, culprit } = this.lifecycle.findFault(host, ring);
    const faulted = fault.kind !== FaultKind.None;
    const [first] = this.pendingDispatches(culprit);
    const dispatch = first?.command === culprit ? first.dispatch.copy() : undefined;
    // Work that a killed host left gets one more chance, since it may itself be what exhausts the machine.
    if (culprit < ring.submitted && (faulted || culprit === this.lastRetried)) this.skip(culprit);
    this.lastRetried = culprit;
    const dropped = this.dropUserDispatches(culprit);
    this.start(host);
    return this.lifecycle.explain({ fault, dispatch, dropped });
  }
}
