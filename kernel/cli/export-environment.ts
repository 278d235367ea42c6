// The Python environment in which `metalbook export` converts models.

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { privateEnvironmentFolder } from "./paths.js";
import { findPython } from "./python.js";

/** coremltools fails with a newer NumPy, and needs the tracer that a newer PyTorch has dropped. */
const REQUIREMENTS = ["coremltools==9.0", "torch==2.13.*", "transformers==4.57.6", "numpy<2.4"];
/** The Python 3 releases for which coremltools has wheels, newest first. */
const PYTHON_MINORS = [13, 12, 11, 10];

function suitablePython(): string {
  const commands = ["python3", ...PYTHON_MINORS.map((minor) => `python3.${minor}`)];
  for (const command of commands) {
    const python = findPython([command]);
    if (python?.hasVenv && PYTHON_MINORS.includes(python.version[1])) return python.executable;
  }
  throw new Error(
    `Exporting needs Python 3.${PYTHON_MINORS.at(-1)} to 3.${PYTHON_MINORS[0]}, with its venv module, and PATH has none. ` +
      "On Debian and Ubuntu: sudo apt install python3 python3-venv",
  );
}

/** The interpreter that METALBOOK_EXPORT_PYTHON names, or else a private one, installed on first use. */
export function findOrInstallConverter(): string {
  if (process.env.METALBOOK_EXPORT_PYTHON) return process.env.METALBOOK_EXPORT_PYTHON;
  const folder = join(dirname(privateEnvironmentFolder()), "coremltools");
  const [python, finished] = [join(folder, "bin", "python"), join(folder, "finished")];
  const wanted = REQUIREMENTS.join("\n");
  if (existsSync(python) && existsSync(finished) && readFileSync(finished, "utf8") === wanted) return python;

  const steps = [
    [suitablePython(), "-m", "venv", "--clear", folder],
    [python, "-m", "pip", "install", "--quiet", "--no-compile", "--disable-pip-version-check", ...REQUIREMENTS],
  ];
  console.log(`Installing coremltools and PyTorch, once, in ${folder}. This takes a few minutes, and up to 5 GB.`);
  for (const [command, ...args] of steps) {
    if (spawnSync(command, args, { stdio: "inherit" }).status !== 0) {
      throw new Error("coremltools could not be installed; the reason is above.");
    }
  }
  writeFileSync(finished, wanted);
  return python;
}
