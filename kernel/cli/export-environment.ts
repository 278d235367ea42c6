// The Python environment in which `metalbook export` converts models.

import { type Environment, privateEnvironment } from "./private-environment.js";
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

let environment: Environment | undefined;

/** The interpreter that METALBOOK_EXPORT_PYTHON names, or else a private one, installed on first use. */
export function findOrInstallConverter(): string {
  if (process.env.METALBOOK_EXPORT_PYTHON) return process.env.METALBOOK_EXPORT_PYTHON;
  environment ??= privateEnvironment({
    name: "coremltools",
    title: "coremltools and PyTorch",
    notice: "This takes a few minutes, and up to 5 GB.",
    alternative: "name a Python that has them in METALBOOK_EXPORT_PYTHON",
    requirements: REQUIREMENTS,
    modules: ["torch", "transformers", "coremltools"],
    basePython: suitablePython,
  });
  return environment.python;
}
