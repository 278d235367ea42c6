// How many threads the cpu device runs. Node counts the cores in this process's affinity mask, but Node 20 knows
// nothing of a container's quota.
import { readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { dirname, join, relative } from "node:path";

function contents(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    // macOS has none of these files, and Linux only those of the controllers that are in use.
    return "";
  }
}

/** In cores. No limit is written as "max" by version 2, and as -1 by version 1. */
function quotaIn(folder: string): number {
  const [quota, period] = (
    contents(join(folder, "cpu.max")) ||
    contents(join(folder, "cpu.cfs_quota_us")) + contents(join(folder, "cpu.cfs_period_us"))
  )
    .split(/\s/)
    .map(Number);
  return quota > 0 && period > 0 ? quota / period : Infinity;
}

const unescaped = (path: string): string =>
  path.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(parseInt(octal, 8)));

/** The folders of a process's control groups for the CPU, and of all their ancestors that it can see. */
function* controlGroups(processFolder: string): Generator<string> {
  const memberships = [...contents(join(processFolder, "cgroup")).matchAll(/^\d+:([^:]*):(.*)$/gm)];
  const mounts = contents(join(processFolder, "mountinfo")).matchAll(
    /^(?:\S+ ){3}(\S+) (\S+) .* - cgroup(2?) \S* (\S+)$/gm,
  );
  for (const [, root, mountPoint, isVersion2, options] of mounts) {
    if (!isVersion2 && !options.split(",").includes("cpu")) continue;
    // Version 2 has one hierarchy, whose list of controllers is empty.
    const group = memberships.find(([, controllers]) => controllers.split(",").includes(isVersion2 ? "" : "cpu"))?.[2];
    if (group === undefined) continue;
    // A container may be given only its own part of the hierarchy.
    const path = relative(unescaped(root), group);
    if (path.split("/")[0] === "..") continue;
    for (let part = path; part !== "."; part = dirname(part)) yield join(unescaped(mountPoint), part);
    yield unescaped(mountPoint);
  }
}

/** A quota is rounded down, since threads that together pass it are all stopped until its next period. */
export function usableCores(processFolder: string = "/proc/self", allowed: number = availableParallelism()): number {
  return Math.max(Math.floor(Math.min(allowed, ...Array.from(controlGroups(processFolder), quotaIn))), 1);
}

export function threadCount(): number {
  const asked = process.env.METALBOOK_THREADS;
  if (asked && !/^[1-9]\d{0,3}$/.test(asked))
    throw new RangeError(`METALBOOK_THREADS must be a number of threads, not "${asked}".`);
  return asked ? Number(asked) : usableCores();
}
