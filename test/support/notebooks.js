import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const PYTHON = process.env.METALBOOK_PYTHON ?? "python3";
export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** Gives a suite a folder with its own copies of the notebooks. Call the result for a path within it. */
export function useNotebookFolder() {
  let folder;
  before(() => {
    folder = mkdtempSync(join(tmpdir(), "metalbook-notebooks-"));
    cpSync(new URL("../../notebooks", import.meta.url), folder, { recursive: true });
  });
  after(() => rmSync(folder, { recursive: true, force: true }));
  return (...parts) => join(folder, ...parts);
}

/** Runs a Python program in a folder, and parses the JSON that it prints. */
export function python(program, cwd, env = {}) {
  const options = { cwd, encoding: "utf8", maxBuffer: 1 << 28, env: { ...process.env, ...env } };
  return JSON.parse(execFileSync(PYTHON, ["-c", program], options) || "null");
}
