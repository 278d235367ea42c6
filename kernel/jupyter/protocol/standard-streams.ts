import { Console } from "node:console";
import { Writable } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import type { StreamName } from "./link.js";

type Callback = (error?: Error | null) => void;

/** Stands in for `process.stdout` or `process.stderr`. */
class OutputStream extends Writable {
  readonly fd: number;
  readonly isTTY = false;
  readonly #decoder = new StringDecoder("utf8");
  readonly #send: (text: string) => void;

  constructor(fd: number, send: (text: string) => void) {
    super({ autoDestroy: false });
    this.fd = fd;
    this.#send = send;
  }

  // Writable's own `write` marks the stream busy, and an interrupt there would leave it so for good.
  override write(chunk: unknown, encoding?: BufferEncoding | Callback, callback?: Callback): boolean {
    if (typeof encoding === "function") return this.write(chunk, undefined, encoding);
    if (typeof chunk !== "string") this.#send(this.#decoder.write(chunk as Buffer));
    else this.#send(encoding ? this.#decoder.write(Buffer.from(chunk, encoding)) : chunk);
    if (callback) process.nextTick(callback, null);
    return true;
  }

  // Later cells still print, so ending only tells the caller that its text is out.
  override end(...parameters: unknown[]): this {
    const callback = typeof parameters.at(-1) === "function" ? (parameters.pop() as Callback) : undefined;
    this.write(parameters[0] ?? "", parameters[1] as BufferEncoding | undefined, callback);
    process.nextTick(() => this.emit("finish"));
    return this;
  }

  override destroy(): this {
    return this;
  }
}

/** Sends everything written to `process.stdout`, `process.stderr` and `console` to `send`. */
export function replaceStandardStreams(send: (name: StreamName, text: string) => void): void {
  const stdout = new OutputStream(1, (text) => send("stdout", text));
  const stderr = new OutputStream(2, (text) => send("stderr", text));
  Object.defineProperties(process, {
    stdout: { value: stdout, configurable: true, enumerable: true },
    stderr: { value: stderr, configurable: true, enumerable: true },
  });
  // The default console guards each write with an error listener, which is slow, and which an interrupt would leak.
  Object.assign(console, new Console({ stdout, stderr, ignoreErrors: false, colorMode: false }));
}
