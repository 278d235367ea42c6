// PyTorch and JAX bring NVIDIA's libraries along as pip packages, and they are the easiest way to get them alone.
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";

const pythonTimeoutMs = 20_000;

/** A place that cannot be read is one where nothing was found. */
function orNothing(look: () => string[]): string[] {
  try {
    return look();
  } catch {
    return [];
  }
}

export const listing = (folder: string): string[] => orNothing(() => readdirSync(folder));

/** For `pip install --target`, which works where the system's Python refuses other installations. */
export const ownPipFolder = (): string =>
  join(process.env.XDG_DATA_HOME || join(homedir(), ".local", "share"), "metalbook", "cuda");

/** Jupyter often runs from an environment that was never activated, and so is not on PATH. */
function jupytersPython(): string[] {
  const [program] = readFileSync(`/proc/${Number(process.env.JPY_PARENT_PID)}/cmdline`, "utf8").split("\0");
  return /^\/(.*\/)?python[\d.]*$/.test(program) ? [program] : [];
}

const searchPaths = new Map<string, string[]>();

/** Python is asked once, though each library is a search of its own. */
function searchPathOf(python: string): string[] {
  const { PATH, PYTHONPATH, HOME } = process.env;
  const key = JSON.stringify([python, PATH, PYTHONPATH, HOME]);
  if (searchPaths.has(key)) return searchPaths.get(key)!;
  const script = "import sys; print(*sys.path, sep='\\n')";
  const { stdout, status } = spawnSync(python, ["-c", script], { encoding: "utf8", timeout: pythonTimeoutMs });
  // The empty entry means the notebook's folder, whose files the user may not have looked at.
  const folders = stdout?.split("\n").filter(isAbsolute) ?? [];
  if (status === 0) searchPaths.set(key, folders);
  return folders;
}

function* packageFolders(): Generator<string> {
  yield* orNothing(() => [ownPipFolder()]);
  const { METALBOOK_PYTHON } = process.env;
  for (const python of METALBOOK_PYTHON ? [METALBOOK_PYTHON] : ["python3", ...orNothing(jupytersPython)]) {
    yield* searchPathOf(python);
  }
}

export function* pipFolders(): Generator<string> {
  for (const folder of packageFolders()) {
    yield* listing(join(folder, "nvidia")).map((name) => join(folder, "nvidia", name, "lib"));
  }
}
