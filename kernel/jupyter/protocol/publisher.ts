import { setTimeout as sleep } from "node:timers/promises";
import type { XPublisher } from "zeromq";
import type { Json } from "../../base/json.js";
import { piecesOf, type StreamName, WINDOW } from "./link.js";
import { type Letter, Outbox } from "./outbox.js";
import { MOST_TEXT_CHARACTERS, Pace } from "./pace.js";
import type { Codec, Outgoing } from "./wire.js";

const BATCH_MILLISECONDS = 25;
const FIRST_SUBSCRIBER_MILLISECONDS = 1000;
const CATCH_UP_MILLISECONDS = 5;
/** After a picture, an update waits this many times as long as it took, so that a live chart leaves the cores to its cell. */
const REST_PER_PAINTING = 4;
const LONGEST_REST_MILLISECONDS = 400;

interface Batch {
  name: StreamName;
  parent: string;
  text: string;
  owed: number;
}

/** The IOPub channel. It keeps order, joins runs of printed text, keeps a server's pace and waits for a slow subscriber. */
export class Publisher {
  /** Called with a message's weight, once the message has been sent or superseded. */
  onReleased: (weight: number) => void = () => {};
  onSent: () => void = () => {};
  /** Adds the picture to the content of an output that awaits one. It must not fail. */
  paint: (content: Json) => Promise<Json> = async (content) => content;
  readonly #socket: XPublisher;
  readonly #codec: Codec;
  readonly #closed: AbortSignal;
  readonly #outbox = new Outbox((weight) => this.onReleased(weight));
  readonly #pace = process.env.METALBOOK_PACE_OUTPUT === "0" ? undefined : new Pace();
  /** The topics of subscriptions that have not had their `iopub_welcome` yet. */
  readonly #newTopics: Buffer[] = [];
  #last?: Letter;
  #painting?: Letter;
  #restedAt = 0;
  #batch?: Batch;
  #batchTimer?: NodeJS.Timeout;
  #isSending = false;
  #isRefused = false;
  // A client's IOPub socket often connects after its shell socket, and would miss the first cell's output.
  #awaitingSubscriber = true;

  constructor(socket: XPublisher, codec: Codec, closed: AbortSignal) {
    this.#socket = socket;
    this.#codec = codec;
    this.#closed = closed;
    setTimeout(() => this.#open(), FIRST_SUBSCRIBER_MILLISECONDS).unref();
  }

  get congested(): boolean {
    return this.#outbox.weight > WINDOW;
  }

  publish(type: string, parent: string, content: Json): void {
    this.forward({ type, parent, content: JSON.stringify(content) });
  }

  forward(message: Outgoing, owed = 0): void {
    if (this.#outbox.replace({ message, owed })) return;
    this.#endBatch();
    this.#enqueue({ message, owed });
  }

  stream(name: StreamName, parent: string, text: string, owed = 0): void {
    if (this.#batch?.name !== name || this.#batch.parent !== parent) this.#endBatch();
    const batch = (this.#batch ??= { name, parent, text: "", owed: 0 });
    batch.text += text;
    batch.owed += owed;
    if (batch.text.length >= MOST_TEXT_CHARACTERS) this.#endBatch();
    else this.#batchTimer ??= setTimeout(() => this.#endBatch(), BATCH_MILLISECONDS);
  }

  /** Sends `iopub_welcome` to each new subscription, until the socket closes. */
  async welcomeSubscribers(): Promise<void> {
    for await (const [event] of this.#socket) {
      if (event[0] !== 1) continue;
      this.#newTopics.push(event.subarray(1));
      this.#open();
    }
  }

  /** Resolves once what has been published so far is on its way, or a subscriber is holding it up. */
  async flush(): Promise<void> {
    this.#endBatch();
    const last = this.#last;
    const isHeldUp = (): boolean => this.#isRefused || this.#awaitingSubscriber || this.#closed.aborted;
    while (last && (this.#outbox.has(last) || this.#painting === last) && !isHeldUp())
      await sleep(CATCH_UP_MILLISECONDS);
  }

  /** As `flush`, but only behind a backlog. nbclient waits just 4 seconds for the output that follows a reply. */
  catchUp(): Promise<void> | undefined {
    return this.#outbox.weight > WINDOW / 32 ? this.flush() : undefined;
  }

  #open(): void {
    this.#awaitingSubscriber = false;
    this.#send();
  }

  #endBatch(): void {
    if (!this.#batch) return;
    const { name, text, parent, owed } = this.#batch;
    clearTimeout(this.#batchTimer);
    this.#batch = this.#batchTimer = undefined;
    const pieces = [...piecesOf(text, MOST_TEXT_CHARACTERS)];
    for (const [i, piece] of pieces.entries()) {
      const message = { type: "stream", parent, content: JSON.stringify({ name, text: piece }) };
      this.#enqueue({ message, owed: i === pieces.length - 1 ? owed : 0 });
    }
  }

  #enqueue(letter: Letter): void {
    this.#outbox.add((this.#last = letter));
    this.#send();
  }

  #send(): void {
    if (!this.#isSending && !this.#awaitingSubscriber) void this.#drain();
  }

  async #drain(): Promise<void> {
    this.#isSending = true;
    for (;;) {
      for (let topic; (topic = this.#newTopics.pop());) {
        const content = JSON.stringify({ subscription: topic.toString() });
        await this.#sendFrames(this.#codec.encode([topic], { type: "iopub_welcome", parent: "{}", content }));
      }
      const letter = this.#outbox.first;
      if (!letter) break;
      const wait = this.#restBefore(letter.message) || this.#pace?.admit(letter.message, performance.now());
      if (wait) {
        await sleep(Math.ceil(wait));
        continue;
      }
      this.#outbox.remove(letter);
      const message = letter.message.isUnpainted ? await this.#painted(letter) : letter.message;
      await this.#sendFrames(this.#codec.encode([Buffer.from(message.type)], message));
      if (letter.owed) this.onReleased(letter.owed);
      this.onSent();
    }
    this.#last = undefined;
    this.#isSending = false;
  }

  #restBefore({ type, isUnpainted }: Outgoing): number {
    return isUnpainted && type === "update_display_data" ? Math.max(this.#restedAt - performance.now(), 0) : 0;
  }

  async #painted(letter: Letter): Promise<Outgoing> {
    const [{ message }, start] = [(this.#painting = letter), performance.now()];
    const content = JSON.stringify(await this.paint(JSON.parse(Buffer.from(message.content).toString())));
    const end = performance.now();
    this.#restedAt = end + Math.min(REST_PER_PAINTING * (end - start), LONGEST_REST_MILLISECONDS);
    this.#painting = undefined;
    return { ...message, content };
  }

  async #sendFrames(frames: Uint8Array[]): Promise<void> {
    // A publishing socket always polls as writable, so a full one can only be tried again.
    while (!this.#closed.aborted) {
      try {
        await this.#socket.send(frames);
        this.#isRefused = false;
        return;
      } catch (error) {
        if (!this.#closed.aborted && (error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
        this.#isRefused = true;
        await sleep(1);
      }
    }
  }
}
