import { spawnSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { privateEnvironmentFolder } from "./paths.js";
import { findPython, type Python } from "./python.js";

const OLDEST_PYTHON_MINOR = 9;

/** The command that starts JupyterLab: the one on PATH, or else a private one, installed on first use. */
export function findOrInstallJupyterLab(): string {
  // Run it, not just find it: a pyenv shim is on PATH even when the active Python has no JupyterLab.
  if (spawnSync("jupyter-lab", ["--version"]).status === 0) return "jupyter-lab";

  const folder = privateEnvironmentFolder();
  const python = join(folder, "bin", "python");
  const finished = join(folder, "finished");
  // The interpreter is a link, which dangles once the system's Python has been replaced.
  if (!existsSync(finished) || !existsSync(python)) {
    const base = suitablePython();
    console.log(`JupyterLab is not on PATH. Installing it, once, in ${folder}`);
    step("1/2 Creating a virtual environment", base.executable, ["-m", "venv", "--clear", folder]);
    step("2/2 Installing JupyterLab", python, [
      "-m",
      "pip",
      "install",
      "--no-compile",
      "jupyterlab>=4,<5",
      "jupyterlab_widgets>=3,<4",
    ]);
    writeFileSync(finished, "");
  }
  return join(folder, "bin", "jupyter-lab");
}

function suitablePython(): Python {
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
  return python;
}

function step(title: string, command: string, args: string[]): void {
  console.log(`\n${title}`);
  if (spawnSync(command, args, { stdio: "inherit" }).status !== 0) {
    throw new Error("JupyterLab could not be installed; the reason is above. Try again, or put your own on PATH.");
  }
}
