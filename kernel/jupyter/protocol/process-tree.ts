import type { ChildProcess } from "node:child_process";
import { constants } from "node:os";
import { stdio } from "./stdio-addon.js";

const PARENT_POLL_MILLISECONDS = 500;

/**
 * Signals the kernel's process group, the kernel included. Jupyter gives each kernel a group of its own. One started
 * in another way shares its group with strangers, and signals only the children that it is given.
 */
export function signalChildren(signal: NodeJS.Signals, known: ChildProcess[] = []): void {
  if (stdio.leadsProcessGroup()) stdio.signalGroup(constants.signals[signal]);
  else for (const child of known) child.kill(signal);
}

/** Jupyter names itself in JPY_PARENT_PID unless the kernel is meant to outlive it. */
export function whenParentDies(callback: () => void): void {
  const jupyter = Number(process.env.JPY_PARENT_PID);
  if (!(jupyter > 1)) return;
  // A dead parent that nobody has waited for still takes signals, but its children are adopted at once.
  const isChild = process.ppid === jupyter;
  setInterval(() => {
    if (isChild ? process.ppid !== jupyter : !exists(jupyter)) callback();
  }, PARENT_POLL_MILLISECONDS).unref();
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}
