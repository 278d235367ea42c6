// A buffer that can hand its memory on to a newer version, which then changes a part of it. The older one keeps a way
// to undo that, and gets memory of its own again only if it is ever used.

import type { Memory } from "../device/backend.js";
import { Buffer } from "../device/buffer.js";
import { capture } from "../device/capture.js";
import { copying, execute, recorder } from "./commands.js";
import { unrecorded } from "./graph.js";
import { Relay } from "./relay.js";
import { scoped, type Value } from "./value.js";
import { mayOverlap, samePart, type Part } from "./windows.js";

export interface Undo {
  /** The stored values that `run` reads. */
  readonly saved: readonly Value[];
  /** Where the first of them lay, if that is a window. */
  readonly part: Part | undefined;
  /** Turns a copy of the newer version into the older. */
  run(copy: Buffer): void;
}

interface Superseded {
  readonly newer: Version;
  readonly undo: Undo;
}

/** A version further back than this restores others on its way, so that reading all in turn is not quadratic. */
const MOST_UNDOS = 8;
/** What an undo costs at the least, in bytes. */
const OVERHEAD = 256;

/** Runs `work` on the device, unseen by whatever is under way. Under a recorder, it disturbs no key that eager.ts is spelling. */
function aside(work: () => void): void {
  const direct = recorder.during(undefined, () => new Relay());
  capture.during(undefined, () => recorder.during(direct, () => unrecorded(() => scoped(work))));
}

export class Version extends Buffer {
  /** Always changed by one assignment, so that an interrupt leaves it whole. */
  #state: Buffer | Superseded;
  /** Itself until it is disposed, and the version before it while that needs it. */
  #holders = 1;
  /** Bytes of undos that may yet follow. Then a copy is due, which bounds what an old version keeps alive. */
  #allowance: number;

  /** Takes over `buffer`. */
  constructor(buffer: Buffer) {
    const { device, byteLength } = buffer;
    super(device, { byteLength, footprint: 0 }, "private", device.emptyBuffer);
    this.#state = buffer;
    this.#allowance = byteLength;
  }

  get canHandOn(): boolean {
    return this.#state instanceof Buffer && this.#allowance > 0;
  }

  /** Gives the next version, which the caller is to change as `undo` expects. */
  handOn(undo: Undo): Version {
    const newer = new Version(this.#state as Buffer);
    newer.#holders++;
    newer.#allowance = undo.saved.reduce((left, value) => left - value.retain().byteLength, this.#allowance - OVERHEAD);
    this.#state = { newer, undo };
    return newer;
  }

  /** Where a part of a recently superseded version still is, as a swap needs: saved whole, or untouched in a newer one. */
  find(part: Part): Value | Version | undefined {
    let state = this.#state;
    for (let count = 0; count < MOST_UNDOS && !(state instanceof Buffer); count++) {
      const { newer, undo } = state;
      if (undo.part && samePart(undo.part, part)) return undo.saved[0];
      if (!undo.part || mayOverlap(undo.part, part)) break;
      if ((state = newer.#state) instanceof Buffer) return newer;
    }
    return undefined;
  }

  /** Has it keep its memory from now on. */
  pin(): void {
    this.#allowance = 0;
    if (!(this.#state instanceof Buffer)) aside(() => this.#restore());
  }

  override use(what: string, writes: boolean): Memory {
    // One that is disposed may still be read for an older one.
    if (this.#holders === 0) super.use(what, writes);
    if (!(this.#state instanceof Buffer)) this.pin();
    return (this.#state as Buffer).use(what, writes);
  }

  override dispose(): void {
    if (this.disposed) return;
    super.dispose();
    if (--this.#holders === 0) aside(() => Version.#free(this.#state));
  }

  #restore(): void {
    const path: Version[] = [this];
    for (let state = this.#state; !(state instanceof Buffer); state = state.newer.#state) path.push(state.newer);
    for (let from = path.length - 1; from > 0;) {
      const to = from > MOST_UNDOS ? from >> 1 : 0;
      const [copy, previous] = [this.device.scratch(this.byteLength), path[to].#state];
      execute(copying(this.byteLength), [path[from].#state as Buffer, copy]);
      for (let at = from - 1; at >= to; at--) scoped(() => (path[at].#state as Superseded).undo.run(copy));
      path[to].#state = copy;
      Version.#free(previous);
      from = to;
    }
  }

  /** With no recursion, since a chain may be deeper than the stack. */
  static #free(first: Buffer | Superseded): void {
    let state = first;
    for (; !(state instanceof Buffer); state = state.newer.#state) {
      for (const value of state.undo.saved) value.release();
      if (--state.newer.#holders > 0) return;
    }
    state.dispose();
  }
}
