// The environment of the tests that compare with coremltools.
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { privateEnvironment } from "#kernel/cli/private-environment.js";
import { findPython } from "#kernel/cli/python.js";

let environment;

/** The interpreter that METALBOOK_COREMLTOOLS_PYTHON names, or else a private one, installed on first use. */
export function findOrInstallCoremltools() {
  if (process.env.METALBOOK_COREMLTOOLS_PYTHON) return process.env.METALBOOK_COREMLTOOLS_PYTHON;
  environment ??= privateEnvironment({
    name: "coremltools",
    title: "coremltools and PyTorch",
    notice: "This takes a few minutes.",
    alternative: "name a Python that has them in METALBOOK_COREMLTOOLS_PYTHON",
    // coremltools fails with a newer NumPy, and needs the tracer that a newer PyTorch has dropped.
    requirements: ["coremltools==9.0", "torch==2.13.*", "transformers==4.57.6", "numpy<2.4"],
    modules: ["torch", "transformers", "coremltools"],
    basePython: () => findPython(["python3"]).executable,
  });
  return environment.python;
}

/** Runs one of the scripts in test/interop/coreml, and gives what it prints. */
export function runScript(name, ...args) {
  const script = fileURLToPath(new URL(`../interop/coreml/${name}`, import.meta.url));
  return converter(script, ...args);
}

export function converter(...args) {
  return execFileSync(findOrInstallCoremltools(), args, { encoding: "utf8", maxBuffer: 1 << 28, stdio: "pipe" });
}
