import { EventEmitter } from "node:events";
import { receiveMessageOnPort } from "node:worker_threads";
import { type Command, type LinkSetup, type Note, type Origin, Slot, type StreamName } from "./link.js";
import { OutputPipe } from "./output-pipe.js";
import type { Publisher } from "./publisher.js";

interface Capture {
  name: StreamName;
  pipe: OutputPipe;
  /** Set once descriptors 1 and 2 lead elsewhere: only the children of this request still write here. */
  owner?: Origin;
}

interface Events {
  input: [prompt: string, password: boolean];
  event: [event: unknown];
  /** A call has been answered. */
  answer: [];
  close: [];
}

/** The main thread, as the socket thread sees it: calls go in, and output comes out in the order it was written. */
export class MainThread extends EventEmitter<Events> {
  /** The cell under which native writes to descriptors 1 and 2 are shown. */
  latestCell: Origin = { header: "{}", silent: false, allowStdin: false };
  readonly #setup: LinkSetup;
  readonly #iopub: Publisher;
  #captures: Capture[] = [];
  #total = 0;
  #call?: { resolve: (value: unknown) => void; reject: (error: Error) => void };

  constructor(setup: LinkSetup, iopub: Publisher) {
    super();
    this.#setup = setup;
    this.#iopub = iopub;
    setup.port.on("message", (note: Note) => this.#handle(note));
    iopub.onReleased = (weight) => this.#store(Slot.released, Atomics.load(setup.slots, Slot.released) + weight);
    iopub.onSent = () => this.#answerBells();
  }

  call<Result>(method: string, parameters: unknown, origin: Origin): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#call = { resolve: resolve as (value: unknown) => void, reject };
      this.#post({ kind: "call", method, parameters, origin });
    });
  }

  /** Queues an interrupt behind what the main thread is doing. */
  requestInterrupt(): void {
    const count = Atomics.add(this.#setup.slots, Slot.interruptsRequested, 1) + 1;
    this.#post({ kind: "interrupt", count });
  }

  requestExit(): void {
    this.#post({ kind: "exit" });
  }

  answerInput(answer: { value: string } | { failure: string }): void {
    this.#setup.inputPort.postMessage(answer);
    this.#store(Slot.inputs, Atomics.load(this.#setup.slots, Slot.inputs) + 1);
  }

  #post(command: Command): void {
    this.#setup.port.postMessage(command);
  }

  #store(slot: number, value: number): void {
    Atomics.store(this.#setup.slots, slot, value);
    Atomics.notify(this.#setup.slots, slot);
  }

  #weightUpTo(total: number): number {
    const weight = (total - this.#total) | 0;
    this.#total = total;
    return weight;
  }

  #handle(note: Note): void {
    switch (note.kind) {
      case "stream":
        return this.#iopub.stream(note.name, note.parent, note.text, this.#weightUpTo(note.total));
      case "publish":
        return this.#iopub.forward(note.message, this.#weightUpTo(note.total));
      case "sync":
        for (const capture of this.#captures) if (!capture.owner) this.#read(capture);
        return this.#store(Slot.synced, note.count);
      case "pipes":
        for (const capture of this.#captures) capture.owner ??= note.ownerOfOld;
        for (const name of ["stdout", "stderr"] as const) {
          this.#captures.push({ name, pipe: new OutputPipe(note[name], () => this.#answerBells()) });
        }
        return;
      case "input":
        return void this.emit("input", note.prompt, note.password);
      case "event":
        return void this.emit("event", note.event);
      case "result":
        this.emit("answer");
        return this.#call?.resolve(note.value);
      case "failure":
        return this.#call?.reject(new Error(note.reason));
      case "close":
        return void this.emit("close");
    }
  }

  #answerBells(): void {
    for (const capture of this.#captures) {
      // An unread pipe fills up and blocks its writers, which is their back-pressure.
      if (!capture.pipe.rang || this.#iopub.congested) continue;
      if (capture.pipe.readable && (capture.owner || this.#handleEarlierNotes())) this.#read(capture);
      capture.pipe.rearm();
      if (capture.pipe.ended) this.#captures = this.#captures.filter((other) => other !== capture);
    }
  }

  /**
   * The main thread sends nothing past unread bytes without a `sync`, so the notes that wait now were written before
   * them. Returns false if it met that `sync`, which has read the bytes.
   */
  #handleEarlierNotes(): boolean {
    for (let next; (next = receiveMessageOnPort(this.#setup.port));) {
      const note = next.message as Note;
      this.#handle(note);
      if (note.kind === "sync") return false;
    }
    return true;
  }

  #read({ name, pipe, owner = this.latestCell }: Capture): void {
    const text = pipe.read();
    if (text && !owner.silent) this.#iopub.stream(name, owner.header, text);
  }
}
