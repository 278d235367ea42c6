import { setTimeout as sleep } from "node:timers/promises";
import type { XPublisher } from "zeromq";
import type { Json, StreamName } from "./link.js";
import type { Codec, Outgoing } from "./wire.js";

const BATCH_MILLISECONDS = 25;
const BATCH_CHARACTERS = 1 << 18;
const BACKLOG_CHARACTERS = 1 << 22;
const FIRST_SUBSCRIBER_MILLISECONDS = 1000;

interface Batch {
  name: StreamName;
  parent: string;
  text: string;
  total?: number;
}

/** The IOPub channel. It keeps order, joins runs of printed text, and waits for a slow subscriber. */
export class Publisher {
  /** Hears the `total` that came with a message, or undefined, once the message has left. */
  onSent: (total: number | undefined) => void = () => {};
  readonly #socket: XPublisher;
  readonly #codec: Codec;
  readonly #closed: AbortSignal;
  #queue: { message: Outgoing; topic?: Buffer; total?: number }[] = [];
  #backlog = 0;
  #batch?: Batch;
  #batchTimer?: NodeJS.Timeout;
  #sending?: Promise<void>;
  // A client's IOPub socket often connects after its shell socket, and would miss the first cell's output.
  #awaitingSubscriber = true;

  constructor(socket: XPublisher, codec: Codec, closed: AbortSignal) {
    this.#socket = socket;
    this.#codec = codec;
    this.#closed = closed;
    setTimeout(() => this.#open(), FIRST_SUBSCRIBER_MILLISECONDS).unref();
  }

  get congested(): boolean {
    return this.#backlog > BACKLOG_CHARACTERS;
  }

  publish(type: string, parent: string, content: Json): void {
    this.forward({ type, parent, content: JSON.stringify(content) });
  }

  forward(message: Outgoing, total?: number): void {
    this.#endBatch();
    this.#backlog += message.content.length;
    this.#queue.push({ message, total });
    this.#send();
  }

  stream(name: StreamName, parent: string, text: string, total?: number): void {
    if (this.#batch?.name !== name || this.#batch.parent !== parent) this.#endBatch();
    const batch = (this.#batch ??= { name, parent, text: "" });
    batch.text += text;
    batch.total = total ?? batch.total;
    if (batch.text.length >= BATCH_CHARACTERS) this.#endBatch();
    else this.#batchTimer ??= setTimeout(() => this.#endBatch(), BATCH_MILLISECONDS);
  }

  /** Greets each new subscription, until the socket closes. */
  async welcomeSubscribers(): Promise<void> {
    for await (const [event] of this.#socket) {
      if (event[0] !== 1) continue;
      const topic = event.subarray(1);
      const content = JSON.stringify({ subscription: topic.toString() });
      this.#backlog += content.length;
      this.#queue.unshift({ message: { type: "iopub_welcome", parent: "{}", content }, topic });
      this.#open();
    }
  }

  async flush(): Promise<void> {
    this.#endBatch();
    await this.#sending;
  }

  #open(): void {
    this.#awaitingSubscriber = false;
    this.#send();
  }

  #endBatch(): void {
    if (!this.#batch) return;
    const { name, text, parent, total } = this.#batch;
    clearTimeout(this.#batchTimer);
    this.#batch = this.#batchTimer = undefined;
    this.forward({ type: "stream", parent, content: JSON.stringify({ name, text }) }, total);
  }

  #send(): void {
    if (this.#queue.length > 0 && !this.#awaitingSubscriber) this.#sending ??= this.#drain();
  }

  async #drain(): Promise<void> {
    while (this.#queue.length > 0) {
      for (const { message, topic, total } of this.#queue.splice(0)) {
        await this.#sendFrames(this.#codec.encode([topic ?? Buffer.from(message.type)], message));
        this.#backlog -= message.content.length;
        this.onSent(total);
      }
    }
    this.#sending = undefined;
  }

  async #sendFrames(frames: Uint8Array[]): Promise<void> {
    // A publishing socket always polls as writable, so a full one can only be tried again.
    while (!this.#closed.aborted) {
      try {
        return await this.#socket.send(frames);
      } catch (error) {
        if (!this.#closed.aborted && (error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
        await sleep(1);
      }
    }
  }
}
