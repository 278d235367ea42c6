/** Thrown at the process only to make Node forget the callbacks that an interrupt is about to abandon. */
export const SENTINEL = Symbol("interrupt");

export class ExitError extends Error {
  override name = "ExitError";
}

/** Keeps the process alive through what would end a Node program. `onExit` says whether it has shown its error. */
export function surviveFaults(
  show: (heading: string, thrown: unknown) => void,
  onExit: (error: Error) => boolean,
): void {
  const headings: Record<string, string> = {
    uncaughtException: "Uncaught exception",
    unhandledRejection: "Unhandled rejection",
  };
  const shown = new WeakSet<Error>();
  const emit = process.emit.bind(process) as (event: string, ...values: unknown[]) => boolean;
  // A listener would not do: cells can remove it, and another listener that throws would still be fatal.
  process.emit = ((event: string, ...values: unknown[]): boolean => {
    if (values[0] === SENTINEL) return true;
    if (!Object.hasOwn(headings, event)) return emit(event, ...values);
    let thrown = values[0];
    try {
      if (emit(event, ...values)) return true;
    } catch (fromListener) {
      thrown = fromListener;
    }
    if (!(thrown instanceof ExitError && shown.has(thrown))) show(headings[event], thrown);
    return true;
  }) as typeof process.emit;

  process.exit = (code = process.exitCode ?? 0): never => {
    const error = new ExitError(`process.exit(${code}) was called. The kernel is still running, with its variables.`);
    if (onExit(error)) shown.add(error);
    throw error;
  };
}
