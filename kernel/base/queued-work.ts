// How the kernel waits for the library's devices. It imports nothing, so the kernel can ask without loading the library.

export interface QueuedWork {
  /** Waits for every device, so that a shader's fault fails the cell that queued it. */
  finish(): void;
  /** Then checks the kernels that were dispatched for the first time. */
  finishChecks(patienceMs: number): void;
  cancel(): void;
}

let provided: QueuedWork | undefined;

export function provideQueuedWork(work: QueuedWork): void {
  provided = work;
}

/** Undefined until the library has been loaded, whether by a global or by an import. */
export function queuedWork(): QueuedWork | undefined {
  return provided;
}
