import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { PYTHON } from "./notebooks.js";

/** Runs one of the scripts in test/interop/coreml, and gives what it prints. */
export function runScript(name, ...args) {
  const script = fileURLToPath(new URL(`../interop/coreml/${name}`, import.meta.url));
  return execFileSync(PYTHON, [script, ...args], { encoding: "utf8", maxBuffer: 1 << 28, stdio: "pipe" });
}
