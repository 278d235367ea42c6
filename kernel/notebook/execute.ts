// Runs a notebook's cells in a new kernel, and puts their outputs and the provenance in it.

import { randomUUID } from "node:crypto";
import type { Json } from "../base/json.js";
import {
  type CheckSetup,
  FORMAT,
  type Observations,
  type Question,
  type Report,
  RUNNER_TARGET,
} from "./fingerprint/format.js";
import { type KernelClient, KernelDied } from "./kernel-client.js";
import { type Cell, codeOf, isToRun, type Notebook } from "./notebook.js";
import { setCellNotes, setNote } from "./notes.js";
import { forSaving, Outputs } from "./outputs.js";

/** What `--check` needs of a run. */
export interface Observer {
  readonly setup: CheckSetup;
  /** The format in which to make the cell's notes. */
  formatFor(cell: Cell): number;
  observe(cell: Cell, observations: Observations): void;
}

export interface RunOptions {
  readonly observer?: Observer;
  /** The time limit for each cell. */
  readonly timeoutSeconds?: number;
  /** Stops the run. */
  readonly signal: AbortSignal;
  startKernel(): KernelClient;
  /** Whether the run goes on if this cell throws. */
  mayThrow(cell: Cell): boolean;
  /** Called as each cell starts. The function that it returns is called when the cell ends. */
  onCell(cell: Cell, done: number, total: number): () => void;
}

export interface Failure {
  readonly cell: Cell;
  /** Completes "The cell …". */
  readonly what: string;
  readonly traceback: readonly string[];
}

const KERNELSPEC = { display_name: "Metalbook", language: "typescript", name: "metalbook" };
/** How long an interrupt may take before the kernel is killed. */
const GRACE_MILLISECONDS = 3000;
/**
 * The time limit for the report after a cell. Hashing files may be slow, but a timer that the cell left spinning must
 * not hang the run.
 */
const REPORT_SECONDS = 60;

class Run {
  readonly #outputs = new Outputs();
  readonly #comm = randomUUID();

  constructor(
    private readonly notebook: Notebook,
    private readonly kernel: KernelClient,
    private readonly options: RunOptions,
  ) {}

  async start(first: Cell | undefined): Promise<void> {
    const { metadata } = this.notebook;
    const info = await this.kernel.request("kernel_info_request", {});
    metadata.kernelspec = { ...KERNELSPEC, ...(metadata.kernelspec as Json) };
    metadata.language_info = { ...(metadata.language_info as Json), ...(info.language_info as Json) };
    const data = { check: this.options.observer?.setup };
    await this.kernel.request("comm_open", { comm_id: this.#comm, target_name: RUNNER_TARGET, data });
    await this.report(undefined, first);
  }

  /** Asks for the provenance after every cell, so that the seed is recorded even if the kernel dies later. */
  async report(cell: Cell | undefined, next: Cell | undefined): Promise<void> {
    const { observer } = this.options;
    const data: Question = {
      code: cell ? codeOf(cell) : "",
      isLast: cell !== undefined && !next,
      format: (next && observer?.formatFor(next)) ?? FORMAT,
    };
    await this.kernel.request("comm_msg", { comm_id: this.#comm, data }, ({ type, content }) => {
      if (type !== "comm_msg") return;
      const { provenance, notes, observations } = content.data as Report;
      setNote(this.notebook, "format", FORMAT);
      setNote(this.notebook, "provenance", provenance);
      if (cell) setCellNotes(cell, { ...notes });
      if (cell && observations) observer?.observe(cell, observations);
    });
  }

  async execute(cell: Cell, next: Cell | undefined): Promise<Failure | undefined> {
    const { timeoutSeconds, signal, mayThrow } = this.options;
    const timers: NodeJS.Timeout[] = [];
    let stopped: string | undefined;
    const stop = (why: string): void => {
      if (stopped) return;
      stopped = why;
      void this.kernel.interrupt();
      timers.push(setTimeout(() => this.kernel.kill(), GRACE_MILLISECONDS));
    };
    const abort = (): void => stop(`was interrupted by ${signal.reason}`);
    signal.addEventListener("abort", abort);
    const allow = (seconds: number): void => {
      clearTimeout(timers.pop());
      timers.push(setTimeout(stop, seconds * 1000, `timed out after ${seconds} s`));
    };
    if (timeoutSeconds) allow(timeoutSeconds);
    try {
      const content = { code: codeOf(cell), silent: false, allow_stdin: false, stop_on_error: false };
      const reply = await this.kernel.request("execute_request", content, (message) =>
        this.#outputs.hear(cell, message),
      );
      if (timeoutSeconds && !stopped) allow(Math.max(timeoutSeconds, REPORT_SECONDS));
      await this.report(cell, next);
      if (!stopped && (reply.status === "ok" || mayThrow(cell))) return undefined;
      return { cell, what: stopped ?? "failed", traceback: (reply.traceback ?? []) as string[] };
    } catch (error) {
      if (!(error instanceof KernelDied)) throw error;
      const traceback = [error.message];
      this.#outputs.add(cell, { ename: error.name, evalue: error.message, output_type: "error", traceback });
      return { cell, what: stopped ?? "ended the kernel", traceback };
    } finally {
      signal.removeEventListener("abort", abort);
      for (const timer of timers) clearTimeout(timer);
    }
  }
}

/** Stops at the first failure. The cells after it are left with no outputs, so that none is taken for this run's. */
export async function executeNotebook(notebook: Notebook, options: RunOptions): Promise<Failure | undefined> {
  const cleared = notebook.cells.filter(isToRun);
  for (const cell of cleared) setCellNotes(Object.assign(cell, { outputs: [], execution_count: null }));
  const cells = cleared.filter((cell) => codeOf(cell).trim() !== "");
  const kernel = options.startKernel();
  try {
    const run = new Run(notebook, kernel, options);
    await run.start(cells[0]);
    for (const [done, cell] of cells.entries()) {
      if (options.signal.aborted)
        return { cell, what: `was not started, after ${options.signal.reason}`, traceback: [] };
      const finish = options.onCell(cell, done, cells.length);
      const failure = await run.execute(cell, cells[done + 1]).finally(finish);
      if (failure) return failure;
    }
    return undefined;
  } finally {
    await kernel.stop();
    for (const cell of cleared) cell.outputs = cell.outputs!.map(forSaving);
  }
}
