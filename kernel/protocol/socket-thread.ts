import { writeSync } from "node:fs";
import { MessageChannel, receiveMessageOnPort, Worker } from "node:worker_threads";
import type { Connection } from "./connection.js";
import { type Command, type Json, type LinkSetup, type Note, type Origin, Slot, type StreamName } from "./link.js";
import { serialize } from "./serialize.js";
import { stdio } from "./stdio-addon.js";

/** How much output, in characters, may be on its way before writers wait. */
const WINDOW = 1 << 22;
/** What a note costs apart from its text, so that a flood of tiny ones is bounded too. */
const NOTE_WEIGHT = 64;
/** Long text goes in pieces, so that it can be paced and interrupted. */
const PIECE = 1 << 20;
const WAIT_MILLISECONDS = 20;

export interface Commands {
  /** Must lead to exactly one `succeed` or `fail`, at the latest on the next interrupt. */
  call(method: string, parameters: unknown, origin: Origin): void;
  interrupt(): void;
  exit(): void;
}

/**
 * The socket thread, as the main thread sees it. An interrupt may end any of these methods between two statements, so
 * none holds a lock or leaves state half-changed.
 */
export class SocketThread {
  readonly #slots = new Int32Array(new SharedArrayBuffer(4 * Slot.count));
  readonly #channel = new MessageChannel();
  readonly #inputChannel = new MessageChannel();
  readonly #logDescriptor = stdio.duplicate(2);
  readonly worker: Worker;
  #stdout = -1;
  #stderr = -1;
  #total = 0;
  #syncs = 0;

  /** Starts `entry` on a new thread, with `{ link, extra }` as its `workerData`. */
  constructor(entry: URL, connection: Connection, extra: unknown) {
    const link: LinkSetup = {
      connection,
      slots: this.#slots,
      port: this.#channel.port2,
      inputPort: this.#inputChannel.port2,
      sigintDescriptor: stdio.catchSigint(),
      logDescriptor: this.#logDescriptor,
    };
    this.worker = new Worker(entry, {
      workerData: { link, extra },
      transferList: [link.port, link.inputPort],
      stdout: true,
      stderr: true,
      trackUnmanagedFds: false,
      resourceLimits: { maxYoungGenerationSizeMb: 8 },
    });
    // Node takes SIGINT back whenever a listener for it comes or goes.
    const keepSigint = (event: string | symbol): void => void (event === "SIGINT" && stdio.catchSigint());
    process.on("newListener", keepSigint).on("removeListener", keepSigint);
  }

  obey(commands: Commands): void {
    this.#channel.port1.on("message", (command: Command) => {
      if (command.kind === "call") return commands.call(command.method, command.parameters, command.origin);
      if (command.kind === "exit") return commands.exit();
      try {
        commands.interrupt();
      } finally {
        Atomics.store(this.#slots, Slot.interruptsHandled, command.count);
      }
    });
  }

  /** Points descriptors 1 and 2 at new pipes. Children that hold the old ones keep writing to `ownerOfOld`. */
  captureDescriptors(ownerOfOld?: Origin): void {
    this.#syncDescriptors();
    this.#stdout = stdio.redirect(1);
    this.#stderr = stdio.redirect(2);
    this.#channel.port1.postMessage({
      kind: "pipes",
      stdout: this.#stdout,
      stderr: this.#stderr,
      ownerOfOld,
    } satisfies Note);
  }

  stream(origin: Origin, name: StreamName, text: string): void {
    if (origin.silent) return;
    for (let start = 0; start < text.length;) {
      let end = Math.min(start + PIECE, text.length);
      if (text.codePointAt(end - 1)! > 0xffff) end++;
      const total = this.#awaitRoom(end - start);
      this.#post({ kind: "stream", name, text: text.slice(start, end), parent: origin.header, total });
      this.#total = total;
      start = end;
    }
  }

  publish(origin: Origin, type: string, content: Json, metadata: Json = {}, buffers: Uint8Array[] = []): void {
    const message = {
      type,
      parent: origin.header,
      content: serialize(content),
      metadata: JSON.stringify(metadata),
      buffers,
    };
    const size = buffers.reduce((sum, buffer) => sum + buffer.byteLength, message.content.length);
    const total = this.#awaitRoom(size);
    this.#post(
      { kind: "publish", message, total },
      typeof message.content === "string" ? [] : [message.content.buffer],
    );
    this.#total = total;
  }

  /** Asks the client for a line, and blocks until it comes. */
  input(prompt: string, password: boolean): string {
    const { port1 } = this.#inputChannel;
    while (receiveMessageOnPort(port1)); // Answers to prompts that were interrupted.
    this.#post({ kind: "input", prompt, password });
    for (;;) {
      const seen = Atomics.load(this.#slots, Slot.inputs);
      const answer = receiveMessageOnPort(port1)?.message as { value?: string; failure?: string } | undefined;
      if (answer?.failure) throw new Error(answer.failure);
      if (answer) return answer.value!;
      Atomics.wait(this.#slots, Slot.inputs, seen, WAIT_MILLISECONDS);
    }
  }

  emit(event: unknown): void {
    this.#post({ kind: "event", event });
  }

  succeed(value: unknown): void {
    this.#post({ kind: "result", value });
  }

  fail(reason: string): void {
    this.#post({ kind: "failure", reason });
  }

  /** Asks the thread to shut the kernel down. */
  close(): void {
    this.#post({ kind: "close" });
  }

  log(line: string): void {
    writeSync(this.#logDescriptor, `[metalbook] ${line}\n`);
  }

  #post(note: Note, transferred?: ArrayBuffer[]): void {
    this.#syncDescriptors();
    this.#channel.port1.postMessage(note, transferred);
  }

  /** Lets native writes that came first go out first. */
  #syncDescriptors(): void {
    if (this.#stdout < 0 || !stdio.anyReadable(this.#stdout, this.#stderr)) return;
    const count = ++this.#syncs;
    this.#channel.port1.postMessage({ kind: "sync", count } satisfies Note);
    this.#waitUntil(Slot.synced, (synced) => synced >= count);
  }

  /** Returns the new total, which counts only once its note is posted: weight never sent would never be released. */
  #awaitRoom(size: number): number {
    this.#waitUntil(Slot.released, (released) => ((this.#total - released) | 0) < WINDOW);
    // Past the window, more weight changes nothing. The cap keeps the wrapping total comparable.
    return (this.#total + Math.min(size, WINDOW) + NOTE_WEIGHT) | 0;
  }

  /** Gives up when an interrupt is waiting, so that a client that has stopped reading cannot make one hang. */
  #waitUntil(slot: number, done: (value: number) => boolean): void {
    const slots = this.#slots;
    for (let value; !done((value = Atomics.load(slots, slot)));) {
      if (Atomics.load(slots, Slot.interruptsRequested) > Atomics.load(slots, Slot.interruptsHandled)) return;
      Atomics.wait(slots, slot, value, WAIT_MILLISECONDS);
    }
  }
}
