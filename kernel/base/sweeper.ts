// A process that is killed cannot remove its unfinished files. A shell that waits for the process's pipe to close does.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import type { Socket } from "node:net";
import { join } from "node:path";

// `command -p` works without a PATH.
const SCRIPT = `trap '' HUP INT TERM
while IFS= read -r prefix; do set -- "$@" "$prefix"; done
for prefix do command -p rm -f -- "$(printf %b "$prefix")"*.incomplete; done`;

const OWN_PREFIX = `${randomUUID()}-`;
const folders = new Set<string>();
let shell: Socket | undefined;
let count = 0;

function startShell(): Socket | undefined {
  // In a group of its own, it outlives a signal to this process's.
  const child = spawn("/bin/sh", ["-c", SCRIPT, "metalbook-sweeper"], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
    cwd: "/",
  });
  // A save is worth making even if nothing would tidy up after it.
  child.on("error", () => {}).unref();
  return (child.stdin as Socket | undefined)?.on("error", () => {}).unref();
}

/** A new path in an absolute folder. A file that is left there does not outlive this process. */
export function temporaryPath(folder: string): string {
  const prefix = join(folder, OWN_PREFIX);
  if (!folders.has(folder)) {
    (shell ??= startShell())?.write(`${prefix.replaceAll("\\", "\\\\").replaceAll("\n", "\\n")}\n`);
    folders.add(folder);
  }
  return `${prefix}${count++}.incomplete`;
}
