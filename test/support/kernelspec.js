import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** Installs the kernelspec in a temporary folder for the enclosing `describe`. `env` points Jupyter at it. */
export function useKernelspec() {
  const jupyter = { python: process.env.METALBOOK_PYTHON ?? "python3" };
  before(() => {
    jupyter.folder = mkdtempSync(join(tmpdir(), "metalbook-jupyter-"));
    execFileSync(process.execPath, [CLI, "install", "--prefix", jupyter.folder]);
    const own = (name) => join(jupyter.folder, name);
    jupyter.env = {
      ...process.env,
      JUPYTER_PATH: own("share/jupyter"),
      JUPYTER_CONFIG_DIR: own("config"),
      JUPYTER_RUNTIME_DIR: own("runtime"),
    };
  });
  after(() => rmSync(jupyter.folder, { recursive: true, force: true }));
  return jupyter;
}
