// Where the compiled native code is. npm compiles it as it installs; where npm ran no scripts, the first use does.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { accessSync, constants, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { codeCache } from "./code-cache.js";
import { packageRoot } from "./package-root.js";
import { checkPlatform } from "./requirements.js";

export const nativeSources: string = join(packageRoot, "native");
const builder = join(packageRoot, "dist", "backends", "host", "build-native.js");

/**
 * A build writes this file last, with the size of each output. It names the platform, because folders get copied
 * between machines.
 */
export const finishedMark = (folder: string): string => join(folder, `built-for-${process.platform}-${process.arch}`);

function isBuilt(folder: string): boolean {
  try {
    const sizes = JSON.parse(readFileSync(finishedMark(folder), "utf8")) as Record<string, number>;
    return Object.entries(sizes).every(([name, size]) => statSync(join(folder, name)).size === size);
  } catch {
    return false;
  }
}

function canCreate(folder: string): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return true;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ENOENT" && canCreate(dirname(folder));
  }
}

function digestOfSources(): string {
  const hash = createHash("sha256").update(process.platform + process.arch);
  for (const name of readdirSync(nativeSources, { recursive: true, encoding: "utf8" }).sort()) {
    const path = join(nativeSources, name);
    if (statSync(path).isFile()) hash.update(name).update(readFileSync(path));
  }
  return hash.digest("hex");
}

/** In the package, which serves all its users. If that is read-only and was not built, in this user's cache. */
function chooseFolder(): string {
  const inPackage = join(packageRoot, "build", "native");
  if (isBuilt(inPackage) || canCreate(inPackage)) return inPackage;
  return join(codeCache("native", /^[\da-f]{64}$/), digestOfSources());
}

/** The folder of the addons and the host, which are compiled now if any is missing or cut short. */
export function findOrBuildNative(): string {
  checkPlatform();
  const folder = chooseFolder();
  // The builder asks too.
  if (process.argv[1] === builder || isBuilt(folder)) return folder;
  // Progress goes to standard error, since a program's standard output may be data.
  const { status, signal, stderr, error } = spawnSync(process.execPath, [builder], {
    stdio: ["ignore", 2, "pipe"],
    encoding: "utf8",
  });
  if (status !== 0) {
    const reason = error?.message ?? (signal ? `The build was stopped by ${signal}.` : stderr.trim());
    throw new Error(`Metalbook's native code did not compile. ${reason}`);
  }
  return folder;
}
