import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { writeKernelspec } from "./kernelspec.js";
import { writeLabExtension } from "./lab-extension/write.js";
import { jupyterDataFolder } from "./paths.js";
import { findPython } from "./python.js";

/** `metalbook install` */
export function run(args: string[]): number {
  const { values } = parseArgs({
    args,
    options: { user: { type: "boolean" }, "sys-prefix": { type: "boolean" }, prefix: { type: "string" } },
  });
  if (Object.keys(values).length > 1) throw new Error("Choose one of --user, --sys-prefix and --prefix.");
  if (values.prefix === "") throw new Error("--prefix needs a folder.");
  const prefix = values["sys-prefix"] ? pythonPrefix() : values.prefix;
  const dataFolder = prefix ? join(resolve(prefix), "share", "jupyter") : jupyterDataFolder();
  console.log(`Installed the kernelspec "metalbook" in ${writeKernelspec(dataFolder)}`);
  console.log(`Installed Metalbook's JupyterLab extension in ${writeLabExtension(dataFolder)}`);
  return 0;
}

function pythonPrefix(): string {
  const python = findPython();
  if (!python) throw new Error("--sys-prefix needs Python on PATH. Activate the environment, or use --prefix DIR.");
  return python.prefix;
}
