// Runs a program that sees some folders as disks with a fault. Permissions would not do, since they do not bind root.
import { execFile, spawnSync } from "node:child_process";
import { mkdirSync } from "node:fs";

/** A mount namespace of its own, whose mounts end with it. Only root can have one and keep its user id. */
const UNSHARE = ["unshare", "--mount"];

const small = (options) => `mount -t tmpfs -o mode=700,${options} none "$1"`;
const MOUNTS = {
  "read-only": 'mount --bind "$1" "$1" && mount -o remount,bind,ro "$1"',
  full: `${small("size=4k")} && head -c 4096 /dev/zero > "$1/filling"`,
  "nearly full": small("size=8k"),
  "no inodes": small("nr_inodes=1"),
  noexec: small("noexec"),
};

let mounts;
export const canMount = () =>
  (mounts ??= spawnSync(UNSHARE[0], [...UNSHARE.slice(1), "sh", "-c", small("ro"), "sh", "/tmp"]).status === 0);

/** `disks` maps folders to keys of MOUNTS. Resolves to the program's status and output. */
export function withDisks(disks, command, options) {
  for (const folder of Object.keys(disks)) mkdirSync(folder, { recursive: true, mode: 0o700 });
  const script = [...Object.values(disks).map((kind) => `${MOUNTS[kind]} && shift`), 'exec "$@"'].join(" && ");
  const args = [...UNSHARE.slice(1), "sh", "-c", script, "sh", ...Object.keys(disks), ...command];
  return new Promise((resolve) =>
    execFile(UNSHARE[0], args, options, (error, stdout, stderr) =>
      resolve({ status: error?.code ?? 0, stdout, stderr }),
    ),
  );
}
