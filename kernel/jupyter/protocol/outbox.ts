import { weightOf } from "./link.js";
import type { Outgoing } from "./wire.js";

const ERASABLE = new Set(["stream", "display_data", "execute_result", "error"]);

export interface Letter {
  message: Outgoing;
  /** The weight that the main thread is waiting to have released. */
  owed: number;
}

/** The messages that wait to be published, in order, less those that a later one has made pointless. */
export class Outbox {
  /** The weight of what is waiting. */
  weight = 0;
  readonly #letters = new Set<Letter>();
  /** By display id. */
  readonly #updates = new Map<string, Letter>();
  /** A waiting `clear_output` and the outputs that follow it, and the same for the one before. */
  #frame: Letter[] = [];
  #lastFrame: Letter[] = [];
  readonly #release: (owed: number) => void;

  /** `release` is called with the weight of each message that will never be sent. */
  constructor(release: (owed: number) => void) {
    this.#release = release;
  }

  get first(): Letter | undefined {
    return this.#letters.values().next().value;
  }

  has(letter: Letter): boolean {
    return this.#letters.has(letter);
  }

  /** Puts an update in the place of a waiting one for the same display, if there is one. */
  replace({ message, owed }: Letter): boolean {
    const waiting = message.type === "update_display_data" && this.#updates.get(message.displayId!);
    if (!waiting || waiting.message.parent !== message.parent) return false;
    this.weight += weigh(message) - weigh(waiting.message);
    const released = waiting.owed;
    Object.assign(waiting, { message, owed });
    this.#release(released);
    return true;
  }

  add(letter: Letter): void {
    const { type, displayId } = letter.message;
    this.#letters.add(letter);
    this.weight += weigh(letter.message);
    if (type === "update_display_data" && displayId) this.#updates.set(displayId, letter);
    else this.#followFrames(letter);
  }

  remove(letter: Letter): void {
    const { displayId = "" } = letter.message;
    this.#letters.delete(letter);
    this.weight -= weigh(letter.message);
    if (this.#updates.get(displayId) === letter) this.#updates.delete(displayId);
    // Once a frame's clear has been sent, its outputs are not dropped. Otherwise a quick animation would send only
    // clears.
    if (letter === this.#frame[0]) this.#frame = [];
    if (letter === this.#lastFrame[0]) this.#lastFrame = [];
  }

  #followFrames(letter: Letter): void {
    const { type, parent } = letter.message;
    const isSameCell = this.#frame[0]?.message.parent === parent;
    if (type === "clear_output") {
      this.#lastFrame = isSameCell ? this.#frame : [];
      this.#frame = [letter];
    } else if (type.startsWith("comm_")) {
      // An Output widget may have begun or ceased to take the cell's output.
      [this.#frame, this.#lastFrame] = [[], []];
    } else if (isSameCell && ERASABLE.has(type)) {
      // The previous frame is dropped only once this one has an output, since a clear may wait for that.
      this.#frame.push(letter);
      for (const erased of this.#lastFrame.splice(0)) this.#drop(erased);
    }
  }

  #drop(letter: Letter): void {
    this.remove(letter);
    const update = this.#updates.get(letter.message.displayId ?? "");
    if (update) this.#drop(update);
    this.#release(letter.owed);
  }
}

const weigh = ({ type, content, isUnpainted }: Outgoing): number => weightOf(type, content.length, isUnpainted);
