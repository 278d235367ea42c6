import { homedir } from "node:os";
import { join } from "node:path";

export { packageRoot } from "../base/installation/package-root.js";

/** Where Jupyter looks for this user's kernels; the same rule as `jupyter --data-dir`. */
export function jupyterDataFolder(): string {
  if (process.env.JUPYTER_DATA_DIR) return process.env.JUPYTER_DATA_DIR;
  if (process.platform === "darwin") return join(homedir(), "Library", "Jupyter");
  return join(process.env.XDG_DATA_HOME || join(homedir(), ".local", "share"), "jupyter");
}

/** Where virtual environments go, such as JupyterLab's. */
export function environmentsFolder(): string {
  const usual = process.platform === "darwin" ? join(homedir(), "Library", "Caches") : join(homedir(), ".cache");
  return join(process.env.XDG_CACHE_HOME || usual, "metalbook");
}
