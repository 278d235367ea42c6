// A Jupyter client for tests. Its codec is jmp's, so the kernel is checked against someone else's reading of the protocol.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { stripVTControlCharacters } from "node:util";
import jmp from "jmp";
import { Dealer, Subscriber } from "zeromq";
import { COMPILES_DISPLAY } from "#kernel/base/compile-listener.js";

export const KERNEL_MAIN = fileURLToPath(new URL("../../dist/main.js", import.meta.url));
const CHANNELS = ["shell", "control", "stdin", "iopub", "hb"];

export async function freePorts() {
  const servers = CHANNELS.map(() => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** One request, and everything that has come back for it. Outputs keep arriving after `done`. */
export class Exchange {
  reply;
  /** The IOPub messages whose parent is this request. */
  messages = [];
  /** Those of the line about compiles are kept apart, since a cold cache may add them to any cell. */
  compiles = [];

  constructor(client, request) {
    this.client = client;
    this.request = request;
  }

  /** The contents of the IOPub messages of one type. */
  ofType(type) {
    return this.messages.filter(({ header }) => header.msg_type === type).map(({ content }) => content);
  }

  text(stream) {
    const pieces = this.ofType("stream").filter(({ name }) => !stream || name === stream);
    return pieces.map(({ text }) => text).join("");
  }

  get stdout() {
    return this.text("stdout");
  }

  get stderr() {
    return stripVTControlCharacters(this.text("stderr"));
  }

  /** The result as plain text. */
  get result() {
    return this.ofType("execute_result")[0]?.data["text/plain"];
  }

  get traceback() {
    return stripVTControlCharacters(this.reply.traceback?.join("\n") ?? "");
  }

  get idle() {
    return this.messages.findLast(({ header }) => header.msg_type === "status")?.content.execution_state === "idle";
  }

  /** Resolves to this exchange once `condition` holds for it. */
  async until(condition) {
    await this.client.until(() => condition(this));
    return this;
  }

  done() {
    return this.until(() => (this.reply || !this.request.header.msg_type.endsWith("_request")) && this.idle);
  }
}

export class KernelClient extends EventEmitter {
  session = randomUUID();
  /** IOPub messages that answer no request of ours, and all messages on stdin. */
  unsolicited = [];
  /** What the kernel has written to Jupyter's log. */
  log = "";
  #exchanges = new Map();
  #sending = Promise.resolve();

  /** Starts a kernel in a new temporary folder, `client.folder`. `argv` may wrap or replace the command. */
  static async start({ transport = "ipc", key = randomUUID(), env = process.env, argv } = {}) {
    const client = new KernelClient();
    client.folder = realpathSync(mkdtempSync(join(tmpdir(), "metalbook-")));
    const ports = transport === "tcp" ? await freePorts() : [1, 2, 3, 4, 5];
    const ip = transport === "tcp" ? "127.0.0.1" : join(client.folder, "ipc");
    client.connection = { transport, ip, key, signature_scheme: "hmac-sha256" };
    for (const [i, channel] of CHANNELS.entries()) client.connection[`${channel}_port`] = ports[i];
    client.connectionFile = join(client.folder, "connection.json");
    writeFileSync(client.connectionFile, JSON.stringify(client.connection));
    client.launch(argv, env);
    client.#connect();
    await client.until(() => client.unsolicited.some(({ header }) => header.msg_type === "iopub_welcome"));
    return client;
  }

  launch(argv = [process.execPath, KERNEL_MAIN], env = process.env) {
    // As Jupyter does it: in a process group of its own, and told who its parent is.
    this.process = spawn(argv[0], [...argv.slice(1), this.connectionFile], {
      cwd: this.folder,
      env: { ...env, JPY_PARENT_PID: String(process.pid) },
      stdio: ["ignore", "ignore", "pipe"],
      detached: true,
    });
    this.process.stderr.on("data", (text) => {
      this.log += text;
      this.emit("change");
    });
    this.exited = once(this.process, "exit").finally(() => this.emit("change"));
  }

  address(channel) {
    const { transport, ip, [`${channel}_port`]: port } = this.connection;
    return transport === "tcp" ? `tcp://${ip}:${port}` : `ipc://${ip}-${port}`;
  }

  #connect() {
    const options = { linger: 0, reconnectInterval: 10 };
    const dealer = () => new Dealer({ ...options, routingId: this.session });
    this.sockets = { shell: dealer(), control: dealer(), stdin: dealer(), iopub: new Subscriber(options) };
    this.sockets.iopub.subscribe();
    for (const [channel, socket] of Object.entries(this.sockets)) {
      socket.connect(this.address(channel));
      void this.#listen(channel, socket);
    }
  }

  async #listen(channel, socket) {
    for await (const frames of socket) {
      const message = this.decode(frames);
      if (!message) throw new Error(`jmp rejected a message on ${channel}`);
      const exchange = this.#exchanges.get(message.parent_header.msg_id);
      if (!exchange || channel === "stdin") this.unsolicited.push(message);
      else if (message.content.transient?.display_id?.startsWith(COMPILES_DISPLAY)) exchange.compiles.push(message);
      else if (channel === "iopub") exchange.messages.push(message);
      else Object.assign(exchange, { reply: message.content, replyMessage: message });
      this.emit("change");
    }
  }

  decode(frames) {
    return jmp.Message._decode(frames, "sha256", this.connection.key);
  }

  /** Resolves to the first truthy result of `condition`. Rejects if the kernel exits first. */
  async until(condition) {
    for (;;) {
      const result = condition();
      if (result) return result;
      const status = this.process.exitCode ?? this.process.signalCode;
      if (status !== null) throw new Error(`The kernel exited with ${status}\n${this.log}`);
      await once(this, "change");
    }
  }

  /** Prepares a request without sending it. Returns its frames, and the exchange that would collect its answers. */
  prepare(type, content = {}, { key = this.connection.key, ...rest } = {}) {
    const header = { msg_id: randomUUID(), msg_type: type, session: this.session, username: "test", version: "5.5" };
    const request = new jmp.Message({ header, content, ...rest });
    const exchange = new Exchange(this, request);
    this.#exchanges.set(header.msg_id, exchange);
    return { exchange, frames: request._encode("sha256", key) };
  }

  sendFrames(channel, frames) {
    this.#sending = this.#sending.then(() => this.sockets[channel].send(frames));
  }

  send(channel, type, content, extras) {
    const { exchange, frames } = this.prepare(type, content, extras);
    this.sendFrames(channel, frames);
    return exchange;
  }

  /** Resolves to the content of the reply. */
  async request(type, content, channel = "shell") {
    return (await this.send(channel, type, content).done()).reply;
  }

  /** Sends a cell without waiting for it. */
  begin(code, options = {}) {
    return this.send("shell", "execute_request", { code, silent: false, allow_stdin: true, ...options });
  }

  execute(code, options) {
    return this.begin(code, options).done();
  }

  /** Runs cells in turn, and resolves to the last one's result as text. Rejects if any fails. */
  async evaluate(...cells) {
    let exchange;
    for (const code of cells) {
      exchange = await this.execute(code);
      if (exchange.reply.status !== "ok") throw new Error(`${code}\n${exchange.traceback}`);
    }
    return exchange.result;
  }

  interrupt() {
    return this.request("interrupt_request", {}, "control");
  }

  async stop() {
    if (this.process.exitCode === null && this.process.signalCode === null) this.send("control", "shutdown_request");
    await this.exited;
    await this.#sending;
    for (const socket of Object.values(this.sockets)) socket.close();
    rmSync(this.folder, { recursive: true, force: true });
  }
}

/** Gives the enclosing `describe` one kernel. The function returned gets it. */
export function useKernel(options) {
  let client;
  before(async () => (client = await KernelClient.start(options)));
  after(() => client.stop());
  return () => client;
}
