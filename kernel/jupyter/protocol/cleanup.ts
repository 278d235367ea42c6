// A kernel that is killed, or that crashes, cannot tidy up. A shell that waits for the kernel's pipe to close does.
import { spawn } from "node:child_process";
import type { Log } from "./sockets.js";
import { stdio } from "./stdio-addon.js";

// `read` succeeds only if it was dismissed. `command -p` works without a PATH.
const SCRIPT = `read -r dismissed && exit
[ -z "$1" ] || kill -TERM "-$1"
command -p rm -rf "$2"*`;

/**
 * Sees that the kernel's children end with it, and that the paths which begin with `temporaryPrefix` go. Returns a
 * function to call when the kernel is going to do both itself.
 */
export function cleanUpIfKilled(temporaryPrefix: string, log: Log): () => void {
  const group = stdio.leadsProcessGroup() ? String(process.pid) : "";
  // In a group of its own, it outlives a signal to the kernel's.
  const shell = spawn("/bin/sh", ["-c", SCRIPT, "metalbook-cleanup", group, temporaryPrefix], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  const report = (error: Error): void => log(`Nothing will tidy up if this kernel is killed: ${error.message}`);
  shell.on("error", report).stdin.on("error", report);
  return () => void shell.stdin.end("\n");
}
