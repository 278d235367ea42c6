// Node's side of native/host/ring.h.
import { alignUp } from "../../msl/reflect/types.js";
import { type SharedMemory, addon } from "./addon.js";

export const enum Command {
  Skip,
  Dispatch,
  Copy,
  Fill,
  Upload,
  Download,
  Mark,
  Graph,
}

export const enum FaultKind {
  None,
  Index,
  Offset,
  Address,
  Stack,
  Threadgroup,
  Instruction,
  Driver,
  LocalArray,
  Strayed,
  Paused,
}

export interface Violation {
  readonly slot: number;
  readonly site: number;
  readonly thread: readonly number[] | undefined;
  readonly index: bigint;
}

export interface Fault extends Violation {
  readonly kind: FaultKind;
  readonly instruction: bigint;
  readonly firstGroup: number;
  readonly endGroup: number;
  readonly message: string;
}

export const headerBytes = 64;
export const slots = 4096;
const commandBytes = 8 << 20;
const offsets = { submitted: 0, completed: 64, fault: 128, starts: 640, awaited: 17024, commands: 20480 };

const ringBytes = offsets.commands + commandBytes;

export function readViolation(view: DataView, at: number, hasThread: boolean): Violation {
  return {
    slot: view.getInt32(at + 4, true),
    site: view.getUint32(at + 8, true),
    thread: hasThread ? [12, 16, 20].map((field) => view.getUint32(at + field, true)) : undefined,
    index: view.getBigInt64(at + 24, true),
  };
}

export function readFault(bytes: Uint8Array): Fault {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  return {
    kind: view.getUint32(0, true),
    ...readViolation(view, 8, view.getUint32(4, true) !== 0),
    instruction: view.getBigUint64(40, true),
    firstGroup: Number(view.getBigUint64(48, true)),
    endGroup: Number(view.getBigUint64(56, true)),
    message: new TextDecoder().decode(bytes.subarray(64)).split("\0")[0],
  };
}

/** Memory that commands are encoded in. */
export class CommandBytes {
  readonly words: Uint32Array;
  readonly bytes: Uint8Array;
  readonly view: DataView;

  constructor(buffer: ArrayBuffer) {
    this.words = new Uint32Array(buffer);
    this.bytes = new Uint8Array(buffer);
    this.view = new DataView(buffer);
  }

  setHeader(start: number, kind: Command, payloadBytes: number): void {
    this.words[start / 4] = kind;
    this.words[start / 4 + 1] = payloadBytes;
  }

  setLong(at: number, value: number): void {
    this.words[at / 4] = value;
    this.words[at / 4 + 1] = Math.floor(value / 2 ** 32);
  }
}

/** The room that a command takes. */
export const commandSize = (payloadBytes: number): number => headerBytes + alignUp(payloadBytes, 64);

/** Commands are numbered from zero for ever; the shared counters hold the low 32 bits. */
export class Ring extends CommandBytes {
  /** Some recent count of commands, which lends the shared one its high bits. */
  private recent = 0;
  private head = offsets.commands;

  constructor(readonly memory: SharedMemory = addon().createSharedMemory(ringBytes)) {
    super(addon().view(memory.address, ringBytes));
  }

  /** Read from the word that the host reads, since an interrupt can come between any two updates. */
  get submitted(): number {
    return this.recent + ((this.words[offsets.submitted / 4] - this.recent) >>> 0);
  }

  get completed(): number {
    const { submitted } = this;
    return submitted - ((submitted - Atomics.load(this.words, offsets.completed / 4)) >>> 0);
  }

  /** Only while no host runs. */
  set completed(count: number) {
    Atomics.store(this.words, offsets.completed / 4, count);
  }

  /** The byte offset of a command that has not been overwritten yet. */
  startOf(command: number): number {
    return offsets.commands + this.words[offsets.starts / 4 + (command % slots)];
  }

  /** Where the next `count` commands, of `size` bytes in all, can go, or -1 while the ring is too full. */
  place(size: number, count: number, completed: number): number {
    if (completed === this.submitted) return offsets.commands;
    if (this.submitted - completed + count > slots) return -1;
    const tail = this.startOf(completed);
    if (this.head > tail && this.head + size <= this.bytes.length) return this.head;
    const start = this.head > tail ? offsets.commands : this.head;
    return start + size < tail ? start : -1;
  }

  submit(start: number, kind: Command, payloadBytes: number): void {
    const { submitted } = this;
    this.setHeader(start, kind, payloadBytes);
    this.words[offsets.starts / 4 + (submitted % slots)] = start - offsets.commands;
    this.publish(submitted, 1, start + commandSize(payloadBytes));
  }

  /** Takes whole commands, which begin at `starts` within `bytes`. */
  submitAll(start: number, bytes: Uint8Array, starts: readonly number[]): void {
    const { words, submitted } = this;
    this.bytes.set(bytes, start);
    const first = submitted % slots;
    for (let at = 0; at < starts.length; at++) {
      words[offsets.starts / 4 + ((first + at) % slots)] = start + starts[at] - offsets.commands;
    }
    this.publish(submitted, starts.length, start + bytes.length);
  }

  private publish(submitted: number, count: number, end: number): void {
    const { words } = this;
    this.head = end;
    this.recent = submitted;
    // Until here, an interrupt has only wasted some room.
    Atomics.store(words, offsets.submitted / 4, submitted + count);
    if (Atomics.load(words, offsets.submitted / 4 + 1) !== 0) this.wakeHost();
  }

  wakeHost(): void {
    addon().wake(this.memory.address + offsets.submitted);
  }

  /** Returns when `count` commands are complete, or sooner. */
  pause(count: number, spinMicroseconds: number, sleepMicroseconds: number): void {
    Atomics.store(this.words, offsets.awaited / 4, count);
    const { completed } = this;
    if (completed < count && !this.hasFault)
      addon().waitWhile(this.memory.address + offsets.completed, completed, spinMicroseconds, sleepMicroseconds);
  }

  /** Returns sooner if the host announces a fault, or completes a command. */
  sleep(microseconds: number): void {
    addon().waitWhile(this.memory.address + offsets.completed, this.completed, 0, microseconds);
  }

  get faultKind(): FaultKind {
    return Atomics.load(this.words, offsets.fault / 4);
  }

  get hasFault(): boolean {
    return this.faultKind !== FaultKind.None;
  }

  get fault(): Fault {
    return readFault(this.bytes.subarray(offsets.fault, offsets.starts));
  }

  /** Forgets the last fault, and that its host may have died asleep. */
  reset(): void {
    this.bytes.fill(0, offsets.fault, offsets.starts);
    this.words[offsets.submitted / 4 + 1] = 0;
  }
}
