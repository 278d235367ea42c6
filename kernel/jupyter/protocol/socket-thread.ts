import { writeSync } from "node:fs";
import { MessageChannel, receiveMessageOnPort, type Worker } from "node:worker_threads";
import type { Connection } from "./connection.js";
import type { Json } from "../../base/json.js";
import { awaitsPicture } from "../../base/views.js";
import {
  type Command,
  type LinkSetup,
  type Note,
  type Origin,
  piecesOf,
  Slot,
  type StreamName,
  weightOf,
  WINDOW,
} from "./link.js";
import { serialize } from "./serialize.js";
import { stdio } from "./stdio-addon.js";

/** Long text goes in pieces, so that it can be paced and interrupted. */
const PIECE = 1 << 17;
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
  #stdout = -1;
  #stderr = -1;
  #total = 0;
  #syncs = 0;
  #lastStream?: { origin: Origin; name: StreamName };

  /** The worker must wait for one message, which is `{ link, extra }`. */
  constructor(worker: Worker, connection: Connection, extra: unknown) {
    const link: LinkSetup = {
      connection,
      slots: this.#slots,
      port: this.#channel.port2,
      inputPort: this.#inputChannel.port2,
      sigintDescriptor: stdio.catchSigint(),
      logDescriptor: this.#logDescriptor,
    };
    worker.postMessage({ link, extra }, [link.port, link.inputPort]);
    // Node reinstalls its own SIGINT handler whenever a listener is added or removed, so ours is installed again.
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
    for (const piece of piecesOf(text, PIECE)) {
      const continues = this.#lastStream?.origin === origin && this.#lastStream.name === name;
      if (!continues) this.#lastStream = { origin, name };
      const total = this.#awaitRoom(weightOf(continues ? "text" : "stream", piece.length));
      this.#post({ kind: "stream", name, text: piece, parent: origin.header, total });
      this.#total = total;
    }
  }

  publish(origin: Origin, type: string, content: Json, metadata: Json = {}, buffers: Uint8Array[] = []): void {
    const message = {
      type,
      parent: origin.header,
      content: serialize(content),
      metadata: JSON.stringify(metadata),
      buffers,
      displayId: (content.transient as { display_id?: string } | undefined)?.display_id,
      isUnpainted: !type.startsWith("comm_") && awaitsPicture(content.data as Json | undefined),
    };
    const size = buffers.reduce((sum, buffer) => sum + buffer.byteLength, message.content.length);
    const total = this.#awaitRoom(weightOf(type, size, message.isUnpainted));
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

  /** Waits until earlier native writes have been read, so that output stays in order. */
  #syncDescriptors(): void {
    if (this.#stdout < 0 || !stdio.anyReadable(this.#stdout, this.#stderr)) return;
    const count = ++this.#syncs;
    this.#channel.port1.postMessage({ kind: "sync", count } satisfies Note);
    this.#waitUntil(Slot.synced, (synced) => synced >= count);
  }

  /** Returns the new total, which counts only once its note is posted: weight never sent would never be released. */
  #awaitRoom(weight: number): number {
    this.#waitUntil(Slot.released, (released) => ((this.#total - released) | 0) < WINDOW);
    return (this.#total + weight) | 0;
  }

  /**
   * Gives up when an interrupt is waiting, so that a client that has stopped reading cannot make one hang. It still waits
   * once, or a loop would queue minutes of output before the interrupt landed.
   */
  #waitUntil(slot: number, done: (value: number) => boolean): void {
    const slots = this.#slots;
    for (let value; !done((value = Atomics.load(slots, slot)));) {
      Atomics.wait(slots, slot, value, WAIT_MILLISECONDS);
      if (Atomics.load(slots, Slot.interruptsRequested) > Atomics.load(slots, Slot.interruptsHandled)) return;
    }
  }
}
