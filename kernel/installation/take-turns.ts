import { readlinkSync, rmSync, symlinkSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const POLL_MILLISECONDS = 100;
/** A holder that was killed may have passed its process id on. */
const PATIENCE_MILLISECONDS = 300_000;

function isHeld(lock: string): boolean {
  try {
    const holder = Number(readlinkSync(lock));
    return holder !== process.pid && process.kill(holder, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}

/** Spares processes from doing the same work side by side. It is no guarantee: the work must be safe if they do. */
export async function takeTurns(lock: string, work: () => Promise<void>): Promise<void> {
  const deadline = Date.now() + PATIENCE_MILLISECONDS;
  for (;;) {
    try {
      // A link appears together with its contents.
      symlinkSync(String(process.pid), lock);
      break;
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
    if (isHeld(lock) && Date.now() < deadline) await sleep(POLL_MILLISECONDS);
    else rmSync(lock, { force: true });
  }
  try {
    await work();
  } finally {
    rmSync(lock, { force: true });
  }
}
