import { spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { parseArgs } from "node:util";
import { packageRoot } from "./paths.js";
import { findPython } from "./python.js";

const MODULE = "metalbook_papermill";
/** Fixed, so that installing again replaces it. */
const VERSION = "1";
const FIND_PAPERMILL = `
import importlib.util, os
print(os.path.dirname(os.path.dirname(importlib.util.find_spec("papermill").origin)))`;

function folderWithPapermill(command: string | undefined): string {
  const python = findPython(command === undefined ? undefined : [command]);
  if (!python) throw new Error(`${command ?? "python3"} does not run. Name papermill's Python with --python PATH.`);
  const { status, stdout } = spawnSync(python.executable, ["-c", FIND_PAPERMILL], { encoding: "utf8" });
  if (status === 0) return stdout.trimEnd();
  throw new Error(
    `${python.executable} has no papermill. Run \`pip install papermill\`, or name another with --python PATH.`,
  );
}

/** `metalbook papermill`. It lays the files out as pip would, which needs no network, and `pip uninstall` removes them. */
export function run(args: string[]): number {
  const { values } = parseArgs({ args, options: { python: { type: "string" }, target: { type: "string" } } });
  if (values.target === "") throw new Error("--target needs a folder.");
  const folder = values.target ?? folderWithPapermill(values.python);
  const info = `${MODULE}-${VERSION}.dist-info`;
  const files: Record<string, string> = {
    [`${MODULE}.py`]: readFileSync(join(packageRoot, "kernel", "cli", "papermill_translator.py"), "utf8"),
    [`${info}/METADATA`]: `Metadata-Version: 2.1\nName: metalbook-papermill\nVersion: ${VERSION}\n`,
    [`${info}/INSTALLER`]: "metalbook\n",
    [`${info}/entry_points.txt`]: `[papermill.engine]\nmetalbook = ${MODULE}:NBClientEngine\n`,
  };
  files[`${info}/RECORD`] = [...Object.keys(files), `${info}/RECORD`].map((name) => `${name},,\n`).join("");
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  console.log(`Installed papermill's TypeScript translator in ${folder}`);
  return 0;
}
