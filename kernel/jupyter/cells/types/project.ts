import type { CellModule } from "./cell-modules.js";
import { LanguageServer } from "./language-server.js";
import { Workspace } from "./workspace.js";

/**
 * How long an idle server is kept. It uses more memory than the kernel and restarts quickly, so only typing keeps it
 * for long.
 */
const IDLE_MILLISECONDS = { checking: 200, typing: 60_000 };

export interface ProjectSetup {
  folder: string;
  /** From package names to declaration files. */
  aliases: Record<string, string>;
  log(line: string): void;
}

/** A language server and its workspace, which exist only while they are in use. */
export class Project {
  readonly #setup: ProjectSetup;
  #running?: { workspace: Workspace; server: LanguageServer };
  #turn: Promise<unknown> = Promise.resolve();
  #idleTimer?: NodeJS.Timeout;
  #keepUntil = 0;
  #closed = false;
  filesMayHaveChanged = false;

  constructor(setup: ProjectSetup) {
    this.#setup = setup;
  }

  /** Makes `module` the open document for the time of `work`. Uses take turns, and one that fails gives undefined. */
  use<Result>(
    module: CellModule,
    purpose: keyof typeof IDLE_MILLISECONDS,
    work: (server: LanguageServer) => Promise<Result>,
  ): Promise<Result | undefined> {
    const run = async (): Promise<Result | undefined> => {
      if (this.#closed) return undefined;
      clearTimeout(this.#idleTimer);
      // The server does not watch files, so it is restarted to see changes.
      if (this.filesMayHaveChanged || !this.#running?.server.running) this.#stop();
      this.filesMayHaveChanged = false;
      const { workspace, server } = (this.#running ??= this.#start());
      const needed = new Set(module.imports);
      for (const { name, text, imports } of needed) {
        if (workspace.has(name)) continue;
        workspace.write(name, text);
        for (const other of imports) needed.add(other);
      }
      await server.setText(module.text);
      return work(server);
    };
    const rest = (): void => {
      this.#keepUntil = Math.max(this.#keepUntil, Date.now() + IDLE_MILLISECONDS[purpose]);
      this.#idleTimer = setTimeout(() => this.#stop(), this.#keepUntil - Date.now());
    };
    return (this.#turn = this.#turn
      .then(run)
      .catch((error: Error) => void (this.#closed || this.#setup.log(`No types: ${error.message}`)))
      .finally(rest));
  }

  close(): void {
    this.#closed = true;
    clearTimeout(this.#idleTimer);
    this.#stop();
  }

  #stop(): void {
    this.#running?.server.stop();
    this.#running?.workspace.remove();
    this.#running = undefined;
  }

  #start(): { workspace: Workspace; server: LanguageServer } {
    const workspace = new Workspace(this.#setup.folder, this.#setup.aliases);
    return { workspace, server: new LanguageServer(workspace.document) };
  }
}
