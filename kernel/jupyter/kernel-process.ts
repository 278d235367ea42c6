// Starts the kernel as Jupyter would, and speaks to it over sockets that only this user can reach.

import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Dealer, Subscriber } from "zeromq";
import { type KernelClient, KernelDied } from "../notebook/kernel-client.js";
import { readConnection } from "./protocol/connection.js";
import type { Json } from "../base/json.js";
import { Codec, type Received } from "./protocol/wire.js";

const KERNEL = fileURLToPath(new URL("../main.js", import.meta.url));
/** A socket's whole path has at most 103 bytes on some systems. */
const MOST_FOLDER_BYTES = 75;
const LOG_CHARACTERS = 2000;
const SHUTDOWN_MILLISECONDS = 3000;

export class KernelProcess implements KernelClient {
  readonly #folder = mkdtempSync(
    join(Buffer.byteLength(tmpdir()) > MOST_FOLDER_BYTES ? "/tmp" : tmpdir(), "metalbook-run-"),
  );
  readonly #codec: Codec;
  readonly #process: ChildProcess;
  readonly #sockets: { shell: Dealer; control: Dealer; iopub: Subscriber };
  readonly #events = new EventEmitter();
  /** Listeners by request id. They are never removed, since a cell's timers may print long after its reply. */
  readonly #listeners = new Map<unknown, (message: Received) => void>();
  readonly #exited: Promise<void>;
  #death?: KernelDied;
  #isConnected = false;
  #log = "";

  constructor(workingFolder: string, environment: NodeJS.ProcessEnv) {
    const file = join(this.#folder, "connection.json");
    const ports = { shell_port: 1, control_port: 2, stdin_port: 3, iopub_port: 4, hb_port: 5 };
    writeFileSync(
      file,
      JSON.stringify({ transport: "ipc", ip: join(this.#folder, "ipc"), key: randomUUID(), ...ports }),
    );
    const connection = readConnection(file);
    this.#codec = new Codec(connection);
    // In a process group of its own, so that Ctrl-C reaches it once, through us. It ends itself if we are killed.
    this.#process = spawn(process.execPath, [KERNEL, file], {
      cwd: workingFolder,
      // There is no Jupyter Server in between, so output need not be paced to its rate limits.
      env: { ...process.env, ...environment, JPY_PARENT_PID: String(process.pid), METALBOOK_PACE_OUTPUT: "0" },
      stdio: ["ignore", "ignore", "pipe"],
      detached: true,
    });
    this.#process
      .stderr!.setEncoding("utf8")
      .on("data", (text) => (this.#log = (this.#log + text).slice(-LOG_CHARACTERS)));
    this.#exited = this.#watch();

    const options = { linger: 0, reconnectInterval: 10 };
    this.#sockets = { shell: new Dealer(options), control: new Dealer(options), iopub: new Subscriber(options) };
    this.#sockets.iopub.subscribe();
    for (const channel of ["shell", "control", "iopub"] as const) {
      this.#sockets[channel].connect(connection.addresses[channel]);
      void this.#listen(this.#sockets[channel]);
    }
  }

  async request(type: string, content: Json, hear?: (message: Received) => void): Promise<Json> {
    await this.#until(() => this.#isConnected);
    let [reply, isIdle] = [type.endsWith("_request") ? undefined : ({} as Json), false];
    await this.#send("shell", type, content, (message) => {
      if (message.type.endsWith("_reply")) reply = message.content;
      else if (message.type === "status") isIdle = message.content.execution_state === "idle";
      else hear?.(message);
    });
    await this.#until(() => reply !== undefined && isIdle);
    return reply!;
  }

  interrupt(): Promise<void> {
    return this.#send("control", "interrupt_request", {});
  }

  kill(): void {
    try {
      if (this.#process.pid) process.kill(-this.#process.pid, "SIGKILL");
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
    }
  }

  async stop(): Promise<void> {
    if (this.#death) this.kill();
    else await this.#send("control", "shutdown_request", { restart: false });
    const timer = setTimeout(() => this.kill(), SHUTDOWN_MILLISECONDS);
    await this.#exited;
    clearTimeout(timer);
    for (const socket of Object.values(this.#sockets)) socket.close();
    this.#process.stderr!.destroy();
    rmSync(this.#folder, { recursive: true, force: true });
  }

  async #watch(): Promise<void> {
    const how = await once(this.#process, "exit").then(
      ([code, signal]) => `ended with ${signal ?? `status ${code}`}`,
      (error: Error) => `could not be started: ${error.message}`,
    );
    // Its last outputs and its standard error may still be on their way.
    await sleep(20);
    this.#death = new KernelDied(`The kernel ${how}.\n${this.#log}`.trimEnd());
    this.#events.emit("change");
  }

  async #send(
    channel: "shell" | "control",
    type: string,
    content: Json,
    listener?: (message: Received) => void,
  ): Promise<void> {
    const frames = this.#codec.encode([], { type, parent: "{}", content: JSON.stringify(content) });
    const [, , header] = frames;
    if (listener) this.#listeners.set(JSON.parse(header.toString()).msg_id, listener);
    await this.#sockets[channel].send(frames);
  }

  async #listen(socket: Dealer | Subscriber): Promise<void> {
    for await (const frames of socket) {
      const message = this.#codec.decode(frames);
      this.#isConnected ||= message.type === "iopub_welcome";
      this.#listeners.get(message.parent.msg_id)?.(message);
      this.#events.emit("change");
    }
  }

  async #until(condition: () => boolean): Promise<void> {
    while (!condition()) {
      if (this.#death) throw this.#death;
      await once(this.#events, "change");
    }
  }
}
