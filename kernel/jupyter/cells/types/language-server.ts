import { type ChildProcessByStdio, spawn } from "node:child_process";
import { createRequire } from "node:module";
import { constants, setPriority } from "node:os";
import { dirname, join } from "node:path";
import type { Readable, Writable } from "node:stream";
import { pathToFileURL } from "node:url";

const REQUEST_MILLISECONDS = 20_000;

interface Message {
  id?: number | string;
  method?: string;
  result?: unknown;
  error?: { message: string };
}

const require = createRequire(import.meta.url);

/** TypeScript's language server, with one open document. */
export class LanguageServer {
  readonly #child: ChildProcessByStdio<Writable, Readable, null>;
  readonly #pending = new Map<Message["id"], (message: Message) => void>();
  readonly #uri: string;
  readonly #initialized: Promise<unknown>;
  #unread = Buffer.alloc(0);
  #requests = 0;
  #version = 0;
  running = true;

  constructor(document: string) {
    const platformPackage = `@typescript/typescript-${process.platform}-${process.arch}/package.json`;
    const executable = join(dirname(createRequire(require.resolve("typescript")).resolve(platformPackage)), "lib/tsc");
    // In a group of its own it is spared the interrupts that cells get. It exits when its input closes.
    this.#child = spawn(executable, ["--lsp", "--stdio"], { stdio: ["pipe", "pipe", "ignore"], detached: true });
    if (this.#child.pid) setPriority(this.#child.pid, constants.priority.PRIORITY_LOW);
    this.#child.stdout.on("data", (chunk: Buffer) => this.#receive(chunk));
    this.#child.stdin.on("error", () => this.stop());
    this.#child.on("error", () => this.stop()).on("exit", () => this.stop());

    this.#uri = pathToFileURL(document).href;
    const textDocument = {
      hover: { contentFormat: ["markdown"] },
      signatureHelp: { signatureInformation: { documentationFormat: ["markdown"] } },
    };
    this.#initialized = this.request("initialize", {
      processId: process.pid,
      rootUri: pathToFileURL(dirname(document)).href,
      capabilities: { textDocument, workspace: { configuration: true } },
    }).then(() => this.#send({ method: "initialized", params: {} }));
  }

  async setText(text: string): Promise<void> {
    await this.#initialized;
    const textDocument = { uri: this.#uri, version: ++this.#version };
    this.#send(
      this.#version === 1
        ? {
            method: "textDocument/didOpen",
            params: { textDocument: { ...textDocument, languageId: "typescript", text } },
          }
        : { method: "textDocument/didChange", params: { textDocument, contentChanges: [{ text }] } },
    );
  }

  /** Makes a `textDocument/` request about the document. */
  ask<Result>(what: string, position?: { line: number; character: number }): Promise<Result | null> {
    return this.request(`textDocument/${what}`, { textDocument: { uri: this.#uri }, position });
  }

  request<Result>(method: string, params: object): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (!this.running) return reject(new Error("The language server has stopped"));
      const id = ++this.#requests;
      const deadline = setTimeout(() => this.stop(), REQUEST_MILLISECONDS);
      this.#pending.set(id, ({ result, error }) => {
        clearTimeout(deadline);
        this.#pending.delete(id);
        if (error) reject(new Error(error.message));
        else resolve(result as Result);
      });
      this.#send({ id, method, params });
    });
  }

  stop(): void {
    this.running = false;
    this.#child.kill("SIGKILL");
    for (const settle of this.#pending.values()) settle({ error: { message: "The language server has stopped" } });
  }

  #send(message: object): void {
    const body = JSON.stringify({ jsonrpc: "2.0", ...message });
    this.#child.stdin.write(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
  }

  #receive(chunk: Buffer): void {
    this.#unread = Buffer.concat([this.#unread, chunk]);
    for (;;) {
      const header = /^Content-Length: (\d+)[^]*?\r\n\r\n/i.exec(this.#unread.toString("latin1", 0, 200));
      const end = header ? header[0].length + Number(header[1]) : Infinity;
      if (end > this.#unread.length) return;
      const message = JSON.parse(this.#unread.toString("utf8", header![0].length, end)) as Message;
      this.#unread = this.#unread.subarray(end);
      if (!message.method) this.#pending.get(message.id)?.(message);
      else if (message.id !== undefined) this.#send({ id: message.id, result: answerTo(message) });
    }
  }
}

function answerTo(request: Message): unknown {
  if (request.method !== "workspace/configuration") return null;
  // A completion cannot add an import, and type acquisition would run npm behind the user's back.
  const settings = {
    suggest: { autoImports: false },
    tsserver: { automaticTypeAcquisition: { enabled: false } },
    disableAutomaticTypeAcquisition: true,
  };
  return (request as { params: { items: unknown[] } }).params.items.map(() => settings);
}
