import * as fs from "node:fs";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const POLL_MILLISECONDS = 100;
const HEARTBEAT_MILLISECONDS = 1000;
/** A holder that was killed may have passed its process id on, or have been in another container. */
const SILENCE_MILLISECONDS = 10_000;
/** A process that has lost its turn may only be suspended, and come back to its files. */
const SCRATCH_MILLISECONDS = 3_600_000;

/** Whether `path` was left by a process that has died, or has not been touched for so long. */
function isAbandoned(path: string, owner: string, milliseconds: number): boolean {
  const touched = fs.lstatSync(path, { throwIfNoEntry: false })?.mtimeMs;
  if (touched === undefined) return false;
  if (Math.abs(Date.now() - touched) > milliseconds) return true;
  const [pid, host = hostname()] = owner.split("@");
  try {
    return host === hostname() && !process.kill(Number(pid), 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "EPERM";
  }
}

function holderOf(lock: string): string | undefined {
  try {
    return fs.readlinkSync(lock);
  } catch {
    return undefined;
  }
}

async function acquire(lock: string, owner: string): Promise<void> {
  for (;;) {
    try {
      // A link appears together with its contents.
      return fs.symlinkSync(owner, lock);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
    if (isAbandoned(lock, holderOf(lock) ?? "none", SILENCE_MILLISECONDS)) fs.rmSync(lock, { force: true });
    else await sleep(POLL_MILLISECONDS);
  }
}

/** The orphans of a process that was killed may still be writing there. */
const remove = (folder: string): void => fs.rmSync(folder, { recursive: true, force: true, maxRetries: 3 });

/**
 * Spares processes from doing the same work side by side, where there may be no Python to call flock. It is no
 * guarantee: the work must be safe if they do. So it gets a scratch folder of its own, beside the lock.
 */
export async function takeTurns(lock: string, work: (scratch: string) => Promise<void>): Promise<void> {
  const owner = `${process.pid}@${hostname()}`;
  await acquire(lock, owner);
  // It fails only if the turn has been taken away.
  const heartbeat = setInterval(() => fs.lutimes(lock, new Date(), new Date(), () => {}), HEARTBEAT_MILLISECONDS);
  let scratch: string | undefined;
  try {
    const prefix = `${basename(lock)}-`;
    for (const name of fs.readdirSync(dirname(lock)).filter((entry) => entry.startsWith(prefix))) {
      const path = join(dirname(lock), name);
      if (isAbandoned(path, name.slice(prefix.length), SCRATCH_MILLISECONDS)) remove(path);
    }
    scratch = fs.mkdtempSync(`${lock}-${owner}@`);
    await work(scratch);
  } finally {
    clearInterval(heartbeat);
    if (scratch) remove(scratch);
    if (holderOf(lock) === owner) fs.rmSync(lock, { force: true });
  }
}
