// Keeps saves to one file in the order of their calls. None waits for another, so none can be held up by one that an
// interrupt has cut short: a save that a later one has overtaken is dropped, as it would have been overwritten.

import { uninterrupted } from "../base/interrupts.js";
import { realPath } from "./location.js";

/** Oldest first. */
let underway: SaveTurn[] = [];

export class SaveTurn {
  readonly path: string;
  readonly ended: Promise<void>;
  isOvertaken = false;
  #announceEnd!: () => void;

  constructor(path: string, signal: AbortSignal) {
    this.path = realPath(path);
    this.ended = new Promise((resolve) => (this.#announceEnd = resolve));
    signal.addEventListener("abort", () => this.end());
    underway.push(this);
  }

  /** Calls `commit` unless a later save has landed. */
  land(commit: () => void): void {
    uninterrupted(() => {
      if (this.isOvertaken) return;
      commit();
      for (const earlier of underway.slice(0, underway.indexOf(this))) {
        if (earlier.path !== this.path) continue;
        earlier.isOvertaken = true;
        earlier.end();
      }
    });
  }

  end(): void {
    this.#announceEnd();
    underway = underway.filter((turn) => turn !== this);
  }
}

/** Waits for the saves to a file that have been called so far. */
export async function savesTo(path: string): Promise<void> {
  if (underway.length === 0) return;
  const real = realPath(path);
  await Promise.all(underway.filter((turn) => turn.path === real).map((turn) => turn.ended));
}

/** Waits for every save that has been called so far. */
export async function allSaves(): Promise<void> {
  await Promise.all(underway.map((turn) => turn.ended));
}
