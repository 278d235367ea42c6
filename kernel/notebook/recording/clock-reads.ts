// Finds out whether the user's code reads a clock. Only `--check` asks, so no other run pays for it.

import childProcess from "node:child_process";
import { syncBuiltinESMExports } from "node:module";
import os from "node:os";
import workerThreads from "node:worker_threads";
import { callers, isInPackage, isNodes, isOurs, spy } from "../../base/provenance/spy.js";

/** The parts of the kernel whose times reach the user. */
const OUR_TIMERS = ["generate/", "coreml/classic/", "coreml/apple/predictor.js"];
const PACKAGE_DEPTH = 40;

let hasRead = false;

function isUsersCall(): boolean {
  const caller = callers(3).find((script) => !isNodes(script));
  if (caller === undefined) return false;
  if (isOurs(caller)) return OUR_TIMERS.some((timer) => isOurs(caller, timer));
  if (!isInPackage(caller)) return true;
  // A package's read counts, unless the package is still loading or was called by the kernel.
  const isLoader = (script: string): boolean => script.startsWith("node:internal/modules/");
  const client = callers(PACKAGE_DEPTH).find(
    (script) => isLoader(script) || isOurs(script) || !(isInPackage(script) || isNodes(script)),
  );
  return client === undefined || !(isLoader(client) || isOurs(client));
}

export function noteClockRead(): void {
  hasRead = true;
}

/** Whether a clock has been read since the last call. */
export function takeClockRead(): boolean {
  const taken = hasRead;
  hasRead = false;
  return taken;
}

export function watchClocks(): void {
  const note = (): void => void (hasRead ||= isUsersCall());
  const clocks: [owner: object, names: string][] = [
    [Date, "now"],
    [performance, "now mark measure timerify getEntries getEntriesByName getEntriesByType eventLoopUtilization"],
    [process.hrtime, "bigint"],
    [process, "hrtime uptime cpuUsage resourceUsage"],
    [console, "timeEnd timeLog"],
    [os, "uptime"],
    // Child processes and workers may read clocks unseen, so starting one counts as a read.
    [childProcess, "exec execSync execFile execFileSync spawn spawnSync fork"],
    [workerThreads, "Worker"],
  ];
  for (const [owner, names] of clocks) for (const name of names.split(" ")) spy(owner, name, note);
  spy(globalThis, "Date", (values, isNew) => (isNew && values.length > 0) || note());
  Date.prototype.constructor = Date;
  syncBuiltinESMExports();
}
