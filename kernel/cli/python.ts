import { spawnSync } from "node:child_process";

export interface Python {
  readonly executable: string;
  /** With links followed, and so outside any virtual environment. */
  readonly realExecutable: string;
  readonly prefix: string;
  readonly version: readonly [major: number, minor: number];
  readonly hasVenv: boolean;
}

// Debian ships venv without ensurepip, so the latter is what tells.
const PROBE = `
import importlib.util, json, os, sys
print(json.dumps({"executable": sys.executable, "prefix": sys.prefix, "version": sys.version_info[:2],
                  "realExecutable": os.path.realpath(sys.executable),
                  "hasVenv": importlib.util.find_spec("ensurepip") is not None}))`;

/** The Python 3 on PATH, if there is one that runs. */
export function findPython(commands: readonly string[] = ["python3", "python"]): Python | undefined {
  for (const command of commands) {
    const { status, stdout } = spawnSync(command, ["-I", "-c", PROBE], { encoding: "utf8" });
    if (status === 0 && stdout) return JSON.parse(stdout) as Python;
  }
  return undefined;
}
