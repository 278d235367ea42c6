import { createRequire } from "node:module";
import type * as ZeroMQ from "zeromq";
import type { Connection } from "./connection.js";
import type { Publisher } from "./publisher.js";
import type { Codec, Outgoing, Received } from "./wire.js";

// `require` spares start-up the scan for a CommonJS module's export names.
const require = createRequire(import.meta.url);
const zeromq = require("zeromq") as typeof ZeroMQ;

const ZMQ_USE_FD = 89;
const LINGER_MILLISECONDS = 500;
/** Counted in messages, whatever their size, so it is kept low. The publisher holds the rest, counted in bytes. */
const IOPUB_HIGH_WATER_MARK = 64;

export type Log = (line: string) => void;

/** A channel on which clients are answered one by one: shell, control or stdin. */
export class RouterChannel {
  readonly #socket: ZeroMQ.Router;
  readonly #codec: Codec;
  readonly #log: Log;
  readonly #closed: AbortSignal;
  #lastSend: Promise<void> = Promise.resolve();

  constructor(socket: ZeroMQ.Router, codec: Codec, log: Log, closed: AbortSignal) {
    this.#socket = socket;
    this.#codec = codec;
    this.#log = log;
    this.#closed = closed;
  }

  async listen(onMessage: (message: Received) => void): Promise<void> {
    for await (const frames of this.#socket) {
      let message: Received;
      try {
        message = this.#codec.decode(frames);
      } catch (error) {
        this.#log(`Ignored a message: ${(error as Error).message}`);
        continue;
      }
      onMessage(message);
    }
  }

  /** Sends in turn, since a socket takes one message at a time. */
  send(identities: Buffer[], message: Outgoing): Promise<void> {
    const frames = this.#codec.encode(identities, message);
    const sending = this.#lastSend.then(() => {
      this.#closed.throwIfAborted();
      return this.#socket.send(frames);
    });
    this.#lastSend = sending.catch(() => {});
    return sending;
  }
}

export interface Sockets {
  shell: RouterChannel;
  control: RouterChannel;
  stdin: RouterChannel;
  iopub: Publisher;
  /** Nothing calls ZeroMQ once this resolves. A call while this thread is being ended would abort the process. */
  close(): Promise<void>;
}

async function bind(socket: ZeroMQ.Socket, address: string, listener: string | undefined): Promise<void> {
  // zeromq.js gives this option no property.
  if (listener) socket["setInt32Option"](ZMQ_USE_FD, Number(listener));
  await socket.bind(address).catch((error: Error) => {
    throw new Error(`Cannot listen on ${address}: ${error.message}`);
  });
}

export async function bindSockets(connection: Connection, log: Log): Promise<Sockets> {
  const common = { linger: LINGER_MILLISECONDS, ipv6: /^tcp:.*:.*:/.test(connection.addresses.shell) };
  // A client that reconnects keeps its identity, and takes over from its dead connection.
  const router = { ...common, handover: true, sendHighWaterMark: 0 };
  const sockets = {
    shell: new zeromq.Router(router),
    control: new zeromq.Router(router),
    stdin: new zeromq.Router({ ...router, mandatory: true, sendTimeout: 0 }),
    iopub: new zeromq.XPublisher({ ...common, noDrop: true, sendHighWaterMark: IOPUB_HIGH_WATER_MARK }),
    hb: new zeromq.Reply(common),
  };
  sockets.iopub.verbosity = "allSubs";
  const closing = new AbortController();
  async function close(): Promise<void> {
    closing.abort(new Error("the kernel is shutting down"));
    for (const socket of Object.values(sockets)) socket.close();
    // Each receive loop calls its socket once more before it ends, so this waits a turn for them.
    await new Promise(setImmediate);
  }

  const bindings = await Promise.allSettled(
    Object.entries(connection.addresses).map(([name, address]) =>
      bind(sockets[name as keyof typeof sockets], address, connection.listeners[address]),
    ),
  );
  const failed = bindings.find((binding) => binding.status === "rejected");
  if (failed) {
    await close();
    throw failed.reason;
  }

  // Loaded after binding, because a client that finds the ports closed waits 100 ms or more before it tries again.
  const { Codec } = require("./wire.js") as typeof import("./wire.js");
  const { Publisher } = require("./publisher.js") as typeof import("./publisher.js");
  const codec = new Codec(connection);
  const iopub = new Publisher(sockets.iopub, codec, closing.signal);
  void iopub.welcomeSubscribers();
  void echo(sockets.hb);
  return {
    shell: new RouterChannel(sockets.shell, codec, log, closing.signal),
    control: new RouterChannel(sockets.control, codec, log, closing.signal),
    stdin: new RouterChannel(sockets.stdin, codec, log, closing.signal),
    iopub,
    close,
  };
}

async function echo(heartbeat: ZeroMQ.Reply): Promise<void> {
  try {
    for await (const frames of heartbeat) await heartbeat.send(frames);
  } catch (error) {
    // A ping can arrive just as the kernel shuts down.
    if (!heartbeat.closed) throw error;
  }
}
