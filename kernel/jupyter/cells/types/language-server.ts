import { type ChildProcessByStdio, spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { constants, setPriority } from "node:os";
import { dirname, join } from "node:path";
import type { Readable, Writable } from "node:stream";
import { pathToFileURL } from "node:url";
import type { SourceFile } from "typescript/ast";
import type { API, Checker } from "typescript/async";
import {
  createMessageConnection,
  type MessageConnection,
  StreamMessageReader,
  StreamMessageWriter,
} from "vscode-jsonrpc/node";

const REQUEST_MILLISECONDS = 20_000;

/** A completion cannot add an import, and type acquisition would run npm without the user's knowledge. */
const SETTINGS = {
  suggest: { autoImports: false },
  tsserver: { automaticTypeAcquisition: { enabled: false } },
  disableAutomaticTypeAcquisition: true,
};

const require = createRequire(import.meta.url);

/** The compiler's own view of the open document. */
export interface Semantics {
  api: API<true>;
  checker: Checker;
  file: SourceFile;
}

/** TypeScript's language server, with one open document. */
export class LanguageServer {
  readonly #child: ChildProcessByStdio<Writable, Readable, null>;
  readonly #connection: MessageConnection;
  readonly #uri: string;
  readonly #initialized: Promise<unknown>;
  #api?: Promise<API<true>>;
  #fail?: (error: Error) => void;
  #version = 0;
  running = true;

  constructor(document: string) {
    const platformPackage = `@typescript/typescript-${process.platform}-${process.arch}/package.json`;
    const executable = join(dirname(createRequire(require.resolve("typescript")).resolve(platformPackage)), "lib/tsc");
    // In a group of its own it is spared the interrupts that cells get. It exits when its input closes.
    this.#child = spawn(executable, ["--lsp", "--stdio"], { stdio: ["pipe", "pipe", "ignore"], detached: true });
    if (this.#child.pid) setPriority(this.#child.pid, constants.priority.PRIORITY_LOW);
    this.#child.stdin.on("error", () => this.stop());
    this.#child.on("error", () => this.stop()).on("exit", () => this.stop());

    const reader = new StreamMessageReader(this.#child.stdout);
    // Its timer for a partial message would repeat for ever after a server that was killed in the middle of one.
    reader.partialMessageTimeout = 0;
    this.#connection = createMessageConnection(reader, new StreamMessageWriter(this.#child.stdin));
    this.#connection.onRequest("workspace/configuration", ({ items }: { items: unknown[] }) =>
      items.map(() => SETTINGS),
    );
    // Other requests, such as to register a capability, need only be acknowledged.
    this.#connection.onRequest(() => null);
    this.#connection.listen();

    this.#uri = pathToFileURL(document).href;
    const textDocument = { hover: { contentFormat: ["markdown"] } };
    this.#initialized = this.request("initialize", {
      processId: process.pid,
      rootUri: pathToFileURL(dirname(document)).href,
      capabilities: { textDocument, workspace: { configuration: true } },
    }).then(() => this.#connection.sendNotification("initialized", {}));
  }

  async setText(text: string): Promise<void> {
    await this.#initialized;
    const textDocument = { uri: this.#uri, version: ++this.#version };
    if (this.#version > 1)
      return this.#connection.sendNotification("textDocument/didChange", { textDocument, contentChanges: [{ text }] });
    const opened = { ...textDocument, languageId: "typescript", text };
    return this.#connection.sendNotification("textDocument/didOpen", { textDocument: opened });
  }

  /** Makes a `textDocument/` request about the document. */
  ask<Result>(what: string, position?: { line: number; character: number }): Promise<Result | null> {
    return this.request(`textDocument/${what}`, { textDocument: { uri: this.#uri }, position });
  }

  request<Result>(method: string, params: object): Promise<Result> {
    return this.#inTime(this.#connection.sendRequest<Result>(method, params));
  }

  /** Lends the server's type checker, for what the protocol has no request for. Call it after a request. */
  withChecker<Result>(work: (semantics: Semantics) => Promise<Result>, milliseconds?: number): Promise<Result> {
    const run = async (): Promise<Result> => {
      const api = await (this.#api ??= this.#connectApi());
      const snapshot = await api.getCurrentLanguageServerSnapshot();
      try {
        const { checker, program } = (await snapshot.getDefaultProjectForFile({ uri: this.#uri }))!;
        return await work({ api, checker, file: (await program.getSourceFile({ uri: this.#uri }))! });
      } finally {
        await snapshot.dispose();
      }
    };
    return this.#inTime(
      new Promise((resolve, reject) => ((this.#fail = reject), run().then(resolve, reject))),
      milliseconds,
    );
  }

  /** Rejects the requests that are waiting, and any later ones. */
  stop(): void {
    this.running = false;
    this.#child.kill("SIGKILL");
    this.#connection.dispose();
    this.#fail?.(new Error("The language server has stopped."));
  }

  async #connectApi(): Promise<API<true>> {
    const { API } = await import("typescript/async");
    // TMPDIR may be too long for a socket's path, which has about 100 bytes.
    const folder = mkdtempSync("/tmp/metalbook-api-");
    try {
      return await API.fromLSPConnection(
        await this.request("custom/initializeAPISession", { pipe: join(folder, "socket") }),
      );
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  }

  async #inTime<Result>(answer: Promise<Result>, milliseconds: number = REQUEST_MILLISECONDS): Promise<Result> {
    const deadline = setTimeout(() => this.stop(), milliseconds);
    try {
      return await answer;
    } finally {
      clearTimeout(deadline);
    }
  }
}
