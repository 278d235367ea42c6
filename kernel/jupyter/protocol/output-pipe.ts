import { closeSync, readSync } from "node:fs";
import { Socket } from "node:net";
import { StringDecoder } from "node:string_decoder";
import { stdio } from "./stdio-addon.js";

/** As much as a pipe holds on Linux with 64 KiB pages, so that one read empties any pipe. */
const chunk = Buffer.allocUnsafeSlow(1 << 20);

/** The reading end of a pipe that stands in for descriptor 1 or 2. It is read only when its owner chooses. */
export class OutputPipe {
  readonly #descriptor: number;
  readonly #decoder = new StringDecoder("utf8");
  readonly #bell: Socket;
  #rang = false;
  ended = false;

  constructor(descriptor: number, onReadable: () => void) {
    this.#descriptor = descriptor;
    this.#bell = new Socket({ fd: stdio.doorbell(descriptor) }).unref();
    this.#bell.on("data", () => {
      this.#rang = true;
      onReadable();
    });
  }

  get rang(): boolean {
    return this.#rang;
  }

  get readable(): boolean {
    return !this.ended && stdio.anyReadable(this.#descriptor);
  }

  read(): string {
    if (!this.readable) return "";
    const length = readSync(this.#descriptor, chunk);
    if (length > 0) return this.#decoder.write(chunk.subarray(0, length));
    this.ended = true;
    return this.#decoder.end();
  }

  /** Asks to be notified of more data, or closes the pipe if all its writers have gone. */
  rearm(): void {
    this.#rang = false;
    if (!this.ended) return void this.#bell.write("\0");
    this.#bell.destroy();
    closeSync(this.#descriptor);
  }
}
