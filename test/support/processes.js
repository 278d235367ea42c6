// What Linux's /proc says of a kernel and of everything that it started.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

/** A process may end, or close a descriptor, at any moment. */
function unlessGone(read) {
  try {
    return [read()].flat();
  } catch {
    return [];
  }
}

/** Descendants inherit the working folder, and keep it when they are orphaned or leave the process group. */
export function processesIn(folder) {
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  return pids.flatMap((pid) =>
    unlessGone(() => {
      if (readlinkSync(`/proc/${pid}/cwd`) !== folder) return [];
      const status = readFileSync(`/proc/${pid}/status`, "utf8");
      const field = (name) => new RegExp(`^${name}:\\s*(\\S+)`, "m").exec(status)?.[1];
      return {
        pid: Number(pid),
        name: field("Name"),
        // Some sandboxes give only the whole resident size.
        privateBytes: 1024 * (field("RssAnon") ?? field("VmRSS")),
        threads: Number(field("Threads")),
      };
    }),
  );
}

/** The hosts that this process runs for a device, the newest last. This one works on macOS too. */
export function hostsOf({ backend }) {
  if (process.platform === "darwin") {
    const found = execFileSync("pgrep", ["-P", process.pid, "-f", `metalbook-host ${backend}$`], { encoding: "utf8" });
    return found.trim().split("\n").map(Number);
  }
  const children = readFileSync(`/proc/${process.pid}/task/${process.pid}/children`, "utf8").trim().split(" ");
  return children.filter((pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8").endsWith(`\0${backend}\0`)).map(Number);
}

/** Resolves to the processes that are still there after a wait. */
export async function survivorsIn(folder, milliseconds = 10_000) {
  for (let waited = 0; waited < milliseconds && processesIn(folder).length > 0; waited += 50) await sleep(50);
  return processesIn(folder);
}

export function openFiles(pid) {
  return unlessGone(() => readdirSync(`/proc/${pid}/fd`)).flatMap((descriptor) =>
    unlessGone(() => {
      const link = `/proc/${pid}/fd/${descriptor}`;
      return { path: readlinkSync(link), bytes: 512 * statSync(link).blocks };
    }),
  );
}

/** One path for each mapping, which is empty if no file is behind it. */
export function mappings(pid) {
  const lines = unlessGone(() => readFileSync(`/proc/${pid}/maps`, "utf8").trim().split("\n"));
  return lines.map((line) => line.replace(/^(\S+\s*){5}/, ""));
}
