import { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Json } from "../../base/json.js";
import type { LinkSetup } from "./link.js";
import { MainThread } from "./main-thread.js";
import { signalChildren, whenParentDies } from "./process-tree.js";
import type { Publisher } from "./publisher.js";
import { errorReply, type Handler, type Language, requestTables, type Session } from "./requests.js";
import type { Log, RouterChannel, Sockets } from "./sockets.js";
import type { Received } from "./wire.js";

const EXIT_MILLISECONDS = 1500;
const STDIN_CONNECT_ATTEMPTS = 50;

/** Serves the protocol on this thread until the kernel shuts down. */
export function serve(
  setup: LinkSetup,
  sockets: Sockets,
  log: Log,
  createLanguage: (main: MainThread, iopub: Publisher) => Language,
): void {
  const main = new MainThread(setup, sockets.iopub);
  const server = new Server(sockets, main, createLanguage(main, sockets.iopub), log);

  process.on("uncaughtException", (error) => log(`Internal error: ${error.stack}`));
  new Socket({ fd: setup.sigintDescriptor, writable: false }).on("data", (fromSelf: Buffer) => {
    if (fromSelf.includes(0)) void server.interrupt();
  });
  main.on("close", () => void server.shutDown());
  whenParentDies(() => void server.shutDown());
}

class Server implements Session {
  readonly main: MainThread;
  readonly iopub: Publisher;
  readonly language: Language;
  readonly #sockets: Sockets;
  readonly #log: Log;
  readonly #shellQueue: Received[] = [];
  readonly #aborted = new WeakSet<Received>();
  #servingShell?: Promise<void>;
  #awaitingInput = false;
  #shuttingDown = false;

  constructor(sockets: Sockets, main: MainThread, language: Language, log: Log) {
    this.main = main;
    this.iopub = sockets.iopub;
    this.language = language;
    this.#sockets = sockets;
    this.#log = log;

    const tables = requestTables(this);
    this.iopub.publish("status", "{}", { execution_state: "starting" });
    void sockets.shell.listen((request) => {
      if (this.#shellQueue.push(request) === 1) this.#servingShell = this.#serveShellQueue(tables.shell);
    });
    // Control requests do not wait for each other: an interrupt must get past a debugger request that is stuck.
    void sockets.control.listen((request) => void this.#answer(sockets.control, tables.control, request));
    void sockets.stdin.listen(({ type, content }) => {
      if (type !== "input_reply" || !this.#awaitingInput) return;
      this.#awaitingInput = false;
      main.answerInput({ value: String(content.value ?? "") });
    });
    main.on("input", (prompt, password) => void this.#requestInput({ prompt, password }));
  }

  interrupt(): Promise<void> {
    this.#awaitingInput = false;
    this.main.requestInterrupt();
    return this.language.breakIn(() => signalChildren("SIGINT"));
  }

  abortQueued(): void {
    for (const request of this.#shellQueue) this.#aborted.add(request);
  }

  wasAborted(request: Received): boolean {
    return this.#aborted.has(request);
  }

  async shutDown(): Promise<void> {
    if (this.#shuttingDown) return;
    this.#shuttingDown = true;
    setTimeout(() => {
      signalChildren("SIGKILL");
      process.kill(process.pid, "SIGKILL");
    }, EXIT_MILLISECONDS);
    this.abortQueued();
    const answered = this.interrupt().then(() => this.#servingShell);
    await Promise.race([answered.then(() => this.iopub.flush()), sleep(EXIT_MILLISECONDS / 3)]);
    await this.language.close();
    await this.#sockets.close();
    this.main.requestExit();
  }

  async #serveShellQueue(table: Map<string, Handler>): Promise<void> {
    while (this.#shellQueue.length > 0) {
      await this.#answer(this.#sockets.shell, table, this.#shellQueue[0]);
      this.#shellQueue.shift();
    }
  }

  async #answer(channel: RouterChannel, table: Map<string, Handler>, request: Received): Promise<void> {
    const { type, header: parent } = request;
    this.iopub.publish("status", parent, { execution_state: "busy" });
    let content: string;
    try {
      const handler = table.get(type);
      if (!handler) throw new TypeError(`This kernel does not handle "${type}" on this channel`);
      content = JSON.stringify({ status: "ok", ...(await handler(request)) });
    } catch (error) {
      this.#log(`${type} failed: ${(error as Error).message}`);
      content = JSON.stringify(errorReply(error as Error));
    }
    if (type.endsWith("_request")) {
      const reply = { type: type.replace(/_request$/, "_reply"), parent, content };
      await channel.send(request.identities, reply).catch((error: Error) => this.#log(`No reply: ${error.message}`));
    }
    this.iopub.publish("status", parent, { execution_state: "idle" });
    if (type === "shutdown_request") void this.shutDown();
  }

  async #requestInput(content: Json): Promise<void> {
    const [{ identities, header }] = this.#shellQueue;
    this.#awaitingInput = true;
    await this.iopub.flush();
    const message = { type: "input_request", parent: header, content: JSON.stringify(content) };
    // A new client's stdin socket may still be connecting.
    for (let attempt = 0; attempt < STDIN_CONNECT_ATTEMPTS; attempt++) {
      try {
        return this.#awaitingInput ? await this.#sockets.stdin.send(identities, message) : undefined;
      } catch {
        await sleep(20);
      }
    }
    this.#awaitingInput = false;
    this.main.answerInput({ failure: "The client is not connected to the stdin channel" });
  }
}
