// The outputs that hold what one cell has recorded.

import { randomUUID } from "node:crypto";
import type { Json } from "../../base/json.js";

export type Send = (content: Json, type?: string) => void;

export class CellRecords {
  readonly #outputs = new Map<string, Json>();
  /** The names of those that the front end has. */
  readonly #shown = new Set<string>();
  /** In a cell that clears its output, records wait for the end. One would set off a `clear({ wait: true })`. */
  #hasCleared = false;

  constructor(private readonly send: Send) {}

  /** A name that comes again replaces its output, so that a loop leaves one and not thousands. */
  keep(name: string, output: Json): void {
    const transient = this.#outputs.get(name)?.transient ?? { display_id: randomUUID() };
    this.#outputs.set(name, { ...output, transient });
    if (this.#shown.has(name)) this.send(this.#outputs.get(name)!, "update_display_data");
    else if (!this.#hasCleared) this.#show(name);
  }

  #show(name: string): void {
    this.#shown.add(name);
    this.send(this.#outputs.get(name)!);
  }

  hearClear(): void {
    this.#shown.clear();
    this.#hasCleared = true;
  }

  /** Puts back those that `display.clear` took. */
  finish(): void {
    this.#hasCleared = false;
    for (const name of this.#outputs.keys()) if (!this.#shown.has(name)) this.#show(name);
  }
}
