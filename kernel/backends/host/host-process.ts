import { closeSync } from "node:fs";
import { type Reply, addon } from "./addon.js";
import { hostProgram } from "./native-paths.js";

// A native wait cannot be interrupted, so each is short.
const pollMs = 10;

export class HostEnded extends Error {
  constructor() {
    super("The device's host process ended unexpectedly.");
  }
}

/** A running native/host. It exits by itself when this process does. */
export class HostProcess {
  private readonly pid: number;
  private readonly socket: number;
  private lastRequest = 0;
  private lastReply = 0;
  private stopped = false;

  constructor(service: "command" | "cpu" | "cuda" | "nvrtc") {
    ({ pid: this.pid, socket: this.socket } = addon().spawn([hostProgram, service]));
  }

  /** Waits a moment for any of them to reply. It takes no reply, so an interrupt here loses none. */
  static waitForAny(hosts: readonly HostProcess[]): void {
    addon().waitForAny(
      hosts.map(({ socket }) => socket),
      pollMs,
    );
  }

  get hasEnded(): boolean {
    return this.stopped || addon().hasHungUp(this.socket);
  }

  /** A request was interrupted, and the host may still be working on it. */
  get isBusy(): boolean {
    return this.lastReply !== this.lastRequest;
  }

  request(name: string, fields: readonly (string | number)[] = [], descriptor = -1): Reply {
    this.send(name, fields, descriptor);
    return this.reply();
  }

  /** Waits for the reply to the last request. `meanwhile` is called many times a second. */
  reply(meanwhile?: () => void): Reply {
    for (; ; meanwhile?.()) {
      const reply = this.receive(pollMs);
      if (reply) return reply;
    }
  }

  send(name: string, fields: readonly (string | number)[] = [], descriptor = -1): void {
    if (this.stopped) throw new HostEnded();
    addon().send(this.socket, [++this.lastRequest, name, ...fields].map(String), descriptor);
  }

  /** The reply to the last request, if it comes in time. Those to earlier requests are dropped. */
  receive(waitMs: number): Reply | undefined {
    for (;;) {
      const reply = addon().receive(this.socket, waitMs);
      if (reply === "timeout") return undefined;
      if (reply === "closed") throw new HostEnded();
      const [id, error, ...rest] = reply.fields;
      this.lastReply = Number(id);
      if (this.isBusy) {
        if (reply.descriptor >= 0) closeSync(reply.descriptor);
        continue;
      }
      if (error.length > 0) throw new Error(error.toString());
      return { fields: rest, descriptor: reply.descriptor };
    }
  }

  stop(): void {
    if (this.stopped) return;
    const native = addon();
    this.stopped = true;
    native.stop(this.pid, this.socket);
  }
}
