import type { ChildProcess } from "node:child_process";
import { constants } from "node:os";
import { stdio } from "./stdio-addon.js";

const PARENT_POLL_MILLISECONDS = 500;

/**
 * Signals the kernel's process group, the kernel included. Jupyter gives each kernel a group of its own. A kernel that
 * was started another way shares its group with other programs, so it signals only the given children.
 */
export function signalChildren(signal: NodeJS.Signals, known: ChildProcess[] = []): void {
  if (stdio.leadsProcessGroup()) stdio.signalGroup(constants.signals[signal]);
  else for (const child of known) child.kill(signal);
}

/** Jupyter names itself in JPY_PARENT_PID unless the kernel is meant to outlive it. */
export function whenParentDies(callback: () => void): void {
  const jupyter = Number(process.env.JPY_PARENT_PID);
  if (!(jupyter > 1)) return;
  // A zombie parent still accepts signals, but its children get a new parent at once, so `ppid` is the better test.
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
