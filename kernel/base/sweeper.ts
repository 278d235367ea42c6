// A process that is killed, or that crashes, cannot clean up. A shell that waits for the process's pipe to close does.

import { spawn } from "node:child_process";
import type { Socket } from "node:net";
import { resolve } from "node:path";

// `read` drops a last line that is incomplete. `command -p` works without a PATH.
const SCRIPT = `trap '' HUP INT TERM
while IFS= read -r order; do
  [ "$order" != cancel ] || exit
  set -- "$@" "$order"
done
for order do
  subject=$(printf %b "\${order#* }")
  case $order in
    "terminate "*) kill -TERM "-\${subject:?}" ;;
    "remove "*) command -p rm -rf -- "\${subject:?}"* ;;
  esac
done`;

/** Carries out its orders, in the order given, once this process has ended. */
export class Sweeper {
  readonly #orders: Socket | undefined;

  constructor(onError: (error: Error) => void) {
    // In a group of its own, it outlives a signal to this process's.
    const shell = spawn("/bin/sh", ["-c", SCRIPT, "metalbook-sweeper"], {
      stdio: ["pipe", "ignore", "ignore"],
      detached: true,
      cwd: "/",
    });
    shell.on("error", onError).unref();
    this.#orders = (shell.stdin as Socket | undefined)?.on("error", onError).unref();
  }

  terminateGroup(leader: number): void {
    this.#orders?.write(`terminate ${leader}\n`);
  }

  /** Removes every file and folder whose path begins with `prefix`, which must end in a name that only we use. */
  remove(prefix: string): void {
    this.#orders?.write(`remove ${resolve(prefix).replaceAll("\\", "\\\\").replaceAll("\n", "\\n")}\n`);
  }

  /** For a process that is going to clean up by itself. */
  cancel(): void {
    this.#orders?.end("cancel\n");
  }
}
