import { randomUUID } from "node:crypto";
import { inspect } from "node:util";
import { strict } from "../../base/strict.js";
import { checkOptions } from "../../base/validate.js";
import type { Json } from "../../base/json.js";

export interface CommMessage {
  /** The JSON that was sent. */
  data: Record<string, any>; // oxlint-disable-line no-explicit-any -- Its shape is the two ends' own business.
  /** The message's metadata. */
  metadata: Json;
  /** The bytes that came beside the JSON. */
  buffers: Uint8Array[];
}

export interface CommExtras {
  /** The message's metadata. */
  metadata?: Json;
  /** Sent as they are, beside the JSON. */
  buffers?: (ArrayBufferView | ArrayBuffer)[];
}

/** A two-way channel between the kernel and a front end's extension, such as a widget. */
export interface Comm {
  /** What the front end knows it by. */
  readonly id: string;
  /** The target that it was opened to. */
  readonly targetName: string;
  /** Sends a message to the front end. */
  send(data?: Json, extras?: CommExtras): void;
  /** Closes the comm, with a last message. */
  close(data?: Json, extras?: CommExtras): void;
  /** Called for each message from the front end. What it prints or displays is attributed to that message. */
  onMessage?: (message: CommMessage) => unknown;
  /** Called when the front end closes the comm. */
  onClose?: (message: CommMessage) => unknown;
}

export interface Comms {
  /** Opens a comm to a target that the front end has registered. */
  open(targetName: string, data?: Json, extras?: CommExtras): Comm;
  /** Accepts the comms that a front end opens to `targetName`. */
  registerTarget(targetName: string, onOpen: (comm: Comm, message: CommMessage) => unknown): void;
}

/** A comm message as it comes from the socket thread. */
export interface CommCall {
  type: string;
  content: Json;
  metadata: Json;
  buffers: Uint8Array[];
}

type Publish = (type: string, content: Json, metadata?: Json, buffers?: Uint8Array[]) => void;

export class CommRegistry {
  readonly #open = new Map<string, Comm>();
  readonly #targets = new Map<string, Parameters<Comms["registerTarget"]>[1]>();
  readonly #publish: Publish;

  /** The part that cells see. */
  readonly api: Comms = {
    open: (targetName, data, extras) => {
      checkName("comms.open", targetName);
      const id = randomUUID();
      this.#send("comms.open", "comm_open", { comm_id: id, target_name: targetName }, data, extras);
      return this.#add(id, targetName);
    },
    registerTarget: (targetName, onOpen) => {
      checkName("comms.registerTarget", targetName);
      if (typeof onOpen !== "function") refuse("comms.registerTarget", "the handler", "a function", onOpen);
      this.#targets.set(targetName, onOpen);
    },
  };

  constructor(publish: Publish) {
    this.#publish = publish;
  }

  /** Returns what the user's callback returned, which may be a promise. */
  receive({ type, content, metadata, buffers }: CommCall): unknown {
    const id = String(content.comm_id);
    const message = { data: content.data ?? {}, metadata, buffers };
    if (type === "comm_open") {
      const comm = this.#add(id, String(content.target_name));
      const onOpen = this.#targets.get(comm.targetName);
      // The protocol requires that a comm with no registered target be closed at once.
      if (!onOpen) return comm.close();
      try {
        return onOpen(comm, message);
      } catch (error) {
        comm.close();
        throw error;
      }
    }
    const comm = this.#open.get(id);
    if (type === "comm_msg") return comm?.onMessage?.(message);
    this.#open.delete(id);
    return comm?.onClose?.(message);
  }

  list(targetName?: string): Json {
    const comms = [...this.#open.values()].filter((comm) => !targetName || comm.targetName === targetName);
    return Object.fromEntries(comms.map((comm) => [comm.id, { target_name: comm.targetName }]));
  }

  #add(id: string, targetName: string): Comm {
    const checkOpen = (): void => {
      if (!this.#open.has(id)) throw new Error(`The comm to "${targetName}" is closed`);
    };
    // Sealed, so that a misspelt handler such as `onmessage` is an error.
    const comm = Object.seal<Comm>({
      id,
      targetName,
      onMessage: undefined,
      onClose: undefined,
      send: (data, extras) => {
        checkOpen();
        this.#send("comm.send", "comm_msg", { comm_id: id }, data, extras);
      },
      close: (data, extras) => {
        if (data !== undefined || extras !== undefined) checkOpen();
        if (this.#open.has(id)) this.#send("comm.close", "comm_close", { comm_id: id }, data, extras);
        this.#open.delete(id);
      },
    });
    this.#open.set(id, strict("comm", comm));
    return comm;
  }

  #send(operation: string, type: string, address: Json, data: Json = {}, extras: CommExtras = {}): void {
    checkOptions(operation, extras, ["metadata", "buffers"]);
    const { metadata = {}, buffers = [] } = extras;
    for (const [name, value] of Object.entries({ data, metadata })) {
      // JSON turns a Map or a promise into {}, and front ends drop a message whose data is not an object.
      const isRecord = Object.prototype.toString.call(value) === "[object Object]";
      if (!isRecord) refuse(operation, name, "an object such as { value: 1 }", value);
    }
    if (!Array.isArray(buffers)) refuse(operation, "buffers", "an array, such as [bytes]", buffers);
    this.#publish(type, { ...address, data }, metadata, buffers.map(copyBytes));
  }
}

function checkName(operation: string, name: unknown): void {
  if (typeof name !== "string" || !name) refuse(operation, "the target's name", "a string that is not empty", name);
}

function refuse(operation: string, name: string, rule: string, value: unknown): never {
  const quoted = inspect(value, { depth: 0, maxArrayLength: 3, maxStringLength: 40, breakLength: Infinity });
  throw new TypeError(`${operation}: ${name} must be ${rule}, but is ${quoted}.`);
}

/** Posting a view to another thread would copy its whole buffer, or share it. */
function copyBytes(source: ArrayBufferView | ArrayBuffer): Uint8Array {
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength).slice();
  if (source instanceof ArrayBuffer) return new Uint8Array(source);
  throw new TypeError("A comm's buffers must be ArrayBuffers, typed arrays or DataViews");
}
