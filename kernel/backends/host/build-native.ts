// Builds native/ with the system's compiler alone: node-gyp would also need make, Python and a download.
import { execFile, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { finishedMark } from "../../installation/native-folder.js";
import { takeTurns } from "../../installation/take-turns.js";
import { buildLogOf, cxx, missingCompiler, nativeBuild, nativeSources } from "./native-paths.js";
import { type Target, filesIn, nativeTargets, sourcesOf } from "./native-targets.js";

// A newer compiler's new warning must not stop a user's installation.
const strictness = process.env.METALBOOK_WERROR ? ["-Werror"] : [];
// A kernel may be started with no PATH, and the compiler looks there for its assembler and linker.
const env = { ...process.env, PATH: process.env.PATH || "/usr/local/bin:/usr/bin:/bin" };

async function build(target: Target): Promise<void> {
  const path = join(nativeBuild, target.output);
  const command = [...target.compileFlags, ...strictness, ...sourcesOf(target), ...target.linkFlags];

  const hash = createHash("sha256").update([process.platform, process.arch, cxx, ...command].join("\0"));
  const abi = join(nativeSources, "metal_stdlib/runtime/abi.h");
  for (const file of [...filesIn(target.folder), ...filesIn("common"), abi]) hash.update(readFileSync(file));
  const stamp = hash.digest("hex");
  if (existsSync(path) && existsSync(`${path}.stamp`) && readFileSync(`${path}.stamp`, "utf8") === stamp) return;

  console.log(`Compiling Metalbook's ${target.output}`);
  // A running kernel may have the old file mapped, so it is replaced and not overwritten.
  const fresh = `${path}.${process.pid}`;
  const { stderr } = await promisify(execFile)(cxx, [...command, "-o", fresh], { env });
  process.stderr.write(stderr);
  renameSync(fresh, path);
  writeFileSync(`${path}.stamp`, stamp);
}

async function buildOrLog(target: Target): Promise<void> {
  const log = buildLogOf(target.output);
  rmSync(log, { force: true });
  try {
    await build(target);
  } catch (error) {
    const { stderr, message } = error as Error & { stderr?: string };
    // An older build would not match the JavaScript beside it.
    rmSync(join(nativeBuild, target.output), { force: true });
    writeFileSync(log, stderr || message);
    console.warn(`${target.output} did not compile, and Metalbook will do without it. The log is ${log}`);
  }
}

async function buildAll(): Promise<void> {
  // It is run, not just found: a Mac without the developer tools has a `c++` that only fails.
  if (spawnSync(cxx, ["--version"], { env }).status !== 0) throw new Error(missingCompiler);
  await Promise.all(nativeTargets(process.platform).map((target) => (target.optional ? buildOrLog : build)(target)));
  writeFileSync(finishedMark(nativeBuild), "");
}

try {
  mkdirSync(nativeBuild, { recursive: true });
  await takeTurns(join(nativeBuild, "lock"), buildAll);
} catch (error) {
  console.error((error as Error).message);
  process.exitCode = 1;
}
