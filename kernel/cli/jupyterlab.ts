import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { privateEnvironment } from "./private-environment.js";
import { findPython } from "./python.js";

const OLDEST_PYTHON_MINOR = 9;

export interface JupyterLab {
  readonly command: readonly string[];
  /** Descriptors for it to inherit. */
  readonly leases: readonly number[];
}

/** The JupyterLab on PATH, or else a private one, installed on first use. */
export function findOrInstallJupyterLab(): JupyterLab {
  // Run it, not just find it: a pyenv shim is on PATH even when the active Python has no JupyterLab.
  if (spawnSync("jupyter-lab", ["--version"]).status === 0) return { command: ["jupyter-lab"], leases: [] };
  const { folder, python, lease } = privateEnvironment({
    name: "jupyterlab",
    title: "JupyterLab",
    notice: "There is none on PATH.",
    alternative: "put your own jupyter-lab on PATH",
    requirements: ["jupyterlab>=4,<5", "jupyterlab_widgets>=3,<4"],
    modules: ["jupyterlab.labapp"],
    basePython: suitablePython,
  });
  // The script's first line names the interpreter by a path that is wrong once the home folder has been moved.
  return { command: [python, join(folder, "bin", "jupyter-lab")], leases: [lease] };
}

function suitablePython(): string {
  const python = findPython();
  if (!python || python.version[1] < OLDEST_PYTHON_MINOR) {
    const found = python ? `PATH has ${python.version.join(".")}` : "PATH has none";
    throw new Error(
      `JupyterLab needs Python 3.${OLDEST_PYTHON_MINOR} or later, and ${found}. Install it, then try again:\n` +
        "  Debian, Ubuntu   sudo apt install python3 python3-venv\n" +
        "  Fedora           sudo dnf install python3\n" +
        "  macOS            brew install python",
    );
  }
  if (!python.hasVenv) {
    throw new Error(
      `${python.executable} cannot create virtual environments. Install its venv module, then try again:\n` +
        `  Debian, Ubuntu   sudo apt install python${python.version.join(".")}-venv`,
    );
  }
  return python.executable;
}
