import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { constants, tmpdir } from "node:os";
import { basename, delimiter, dirname, join, resolve, sep } from "node:path";
import { findOrBuildNative } from "../base/installation/native-folder.js";
import { type JupyterLab, findOrInstallJupyterLab } from "./jupyterlab.js";
import { writeKernelspec } from "./kernelspec.js";
import { writeLabExtension } from "./lab-extension/write.js";
import { packageRoot } from "./paths.js";

/** `metalbook lab` */
export async function run(args: string[]): Promise<number> {
  // Any other bare word may be the value of one of JupyterLab's options.
  const pathAt = args.findIndex((arg, index) => !arg.startsWith("-") && (index === 0 || arg.endsWith(".ipynb")));
  const theirs = args.filter((arg, index) => index !== pathAt && arg !== "--");
  const opening = openingOptions(pathAt < 0 ? undefined : args[pathAt], theirs);
  const asRoot = process.getuid?.() === 0 && !sets(theirs, /allow[-_]root/) ? ["--allow-root"] : [];

  // A missing compiler is better heard of before a download than after it.
  findOrBuildNative();
  const lab = findOrInstallJupyterLab();
  const dataFolder = temporaryDataFolder();
  try {
    const JUPYTER_PATH = [dataFolder, process.env.JUPYTER_PATH].filter(Boolean).join(delimiter);
    // Under `npm start`, npm 11 passes an .npmrc's allow-scripts on in this variable, where `%npm install` refuses it.
    const env = { ...process.env, JUPYTER_PATH, npm_config_allow_scripts: undefined };
    return await runInForeground(lab, [...opening, ...asRoot, ...theirs], env);
  } finally {
    rmSync(dataFolder, { recursive: true, force: true });
  }
}

/** A data folder with its own kernelspec and extension, so that this copy of Metalbook runs, whatever has been installed. */
function temporaryDataFolder(): string {
  let folder: string | undefined;
  try {
    folder = mkdtempSync(join(tmpdir(), "metalbook-lab-"));
    writeKernelspec(folder);
    writeLabExtension(folder);
    return folder;
  } catch (error) {
    if (folder) rmSync(folder, { recursive: true, force: true });
    throw new Error(`${tmpdir()} cannot be written: ${(error as Error).message}. Set TMPDIR to another folder.`, {
      cause: error,
    });
  }
}

/** JupyterLab refuses an option that is given twice, so ours give way to the user's. */
function sets(args: string[], option: RegExp): boolean {
  return args.some((arg) => arg.startsWith("--") && option.test(arg.split("=")[0]));
}

function openingOptions(path: string | undefined, theirs: string[]): string[] {
  if (sets(theirs, /root_dir|notebook[-_]dir/)) return path === undefined ? [] : [path];
  const target = resolve(path ?? tour());
  const found = statSync(target, { throwIfNoEntry: false });
  if (!found) throw new Error(`There is no notebook or folder at ${target}`);
  if (found.isDirectory()) return [`--ServerApp.root_dir=${target}`];
  const page = sets(theirs, /default_url/)
    ? []
    : [`--LabApp.default_url=/lab/tree/${encodeURIComponent(basename(target))}`];
  return [`--ServerApp.root_dir=${dirname(target)}`, ...page];
}

function tour(): string {
  let folder = join(packageRoot, "notebooks");
  // An installed package may be read-only, and an upgrade would erase what the user saved in it.
  if (packageRoot.split(sep).includes("node_modules")) {
    const copy = resolve("metalbook-notebooks");
    copyMissing(folder, copy);
    console.log(`Your copies of the notebooks are in ${copy}`);
    folder = copy;
  }
  return join(folder, "00-tour.ipynb");
}

/** Only the contents are copied: the permissions of a read-only package would keep the user from saving. */
function copyMissing(from: string, to: string): void {
  mkdirSync(to, { recursive: true });
  for (const entry of readdirSync(from, { withFileTypes: true })) {
    const [source, copy] = [from, to].map((folder) => join(folder, entry.name));
    if (entry.isDirectory()) copyMissing(source, copy);
    else if (!existsSync(copy)) writeFileSync(copy, readFileSync(source));
  }
}

async function runInForeground(
  { command, leases }: JupyterLab,
  args: string[],
  env: NodeJS.ProcessEnv,
): Promise<number> {
  const child = spawn(command[0], [...command.slice(1), ...args], { stdio: [0, 1, 2, ...leases], env });
  // A terminal sends Ctrl-C to the child too, and a second one would skip JupyterLab's "Shut down?" question.
  process.on("SIGINT", () => process.stdin.isTTY || child.kill("SIGINT"));
  for (const signal of ["SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill("SIGTERM"));
  const [code, signal] = (await once(child, "exit")) as [number | null, NodeJS.Signals];
  return code ?? 128 + constants.signals[signal];
}
