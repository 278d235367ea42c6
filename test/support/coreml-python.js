// The environment of `metalbook export`, for the tests that need coremltools.
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { findOrInstallConverter } from "#kernel/cli/export-environment.js";

/** Runs one of the scripts in test/interop/coreml, and gives what it prints. */
export function runScript(name, ...args) {
  const script = fileURLToPath(new URL(`../interop/coreml/${name}`, import.meta.url));
  return converter(script, ...args);
}

export function converter(...args) {
  return execFileSync(findOrInstallConverter(), args, { encoding: "utf8", maxBuffer: 1 << 28, stdio: "pipe" });
}
