import { createRequire } from "node:module";
import type * as Zlib from "node:zlib";

/** zlib is loaded on first use, since most sessions never fill a page. */
const zlib = (): typeof Zlib => createRequire(import.meta.url)("node:zlib");

const PAGE_LENGTH = 256;

/** A growing list of JSON values that are seldom read. Full pages are compressed, and neighbours are much alike. */
export class Archive<Value> {
  readonly #pages: string[] = [];
  #open: Value[] = [];

  get length(): number {
    return this.#pages.length * PAGE_LENGTH + this.#open.length;
  }

  push(value: Value): void {
    if (this.#open.push(value) < PAGE_LENGTH) return;
    // Stored as a string, since the buffer is a view that would keep a larger one alive.
    this.#pages.push(zlib().deflateRawSync(JSON.stringify(this.#open)).toString("latin1"));
    this.#open = [];
  }

  at(index: number): Value | undefined {
    const number = Math.floor(index / PAGE_LENGTH);
    if (number >= this.#pages.length) return this.#open[index - this.#pages.length * PAGE_LENGTH];
    const page: Value[] = JSON.parse(zlib().inflateRawSync(Buffer.from(this.#pages[number], "latin1")).toString());
    return page[index % PAGE_LENGTH];
  }
}
