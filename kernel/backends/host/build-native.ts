// Builds native/ with the system's compiler alone: node-gyp would also need make, Python and a download.
import { execFile, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { makeFolder } from "../../base/installation/make-folder.js";
import { finishedMark } from "../../base/installation/native-folder.js";
import { takeTurns } from "../../base/installation/take-turns.js";
import { buildLogOf, cxx, missingCompiler, nativeBuild, nativeSources } from "./native-paths.js";
import { type Target, filesIn, nativeTargets, sourcesOf } from "./native-targets.js";

// A newer compiler's new warning must not stop a user's installation.
const strictness = process.env.METALBOOK_WERROR ? ["-Werror"] : [];
// A kernel may be started with no PATH, and the compiler looks there for its assembler and linker.
const env = { ...process.env, PATH: process.env.PATH || "/usr/local/bin:/usr/bin:/bin" };

const sizeOf = (output: string): number | undefined =>
  statSync(join(nativeBuild, output), { throwIfNoEntry: false })?.size;

async function build(target: Target, scratch: string): Promise<void> {
  const path = join(nativeBuild, target.output);
  const command = [...target.compileFlags, ...strictness, ...sourcesOf(target), ...target.linkFlags];

  const hash = createHash("sha256").update([process.platform, process.arch, cxx, ...command].join("\0"));
  const abi = join(nativeSources, "metal_stdlib/runtime/abi.h");
  for (const file of [...filesIn(target.folder), ...filesIn("common"), abi]) hash.update(readFileSync(file));
  const inputs = hash.digest("hex");
  const stamp = (): string => `${inputs} ${sizeOf(target.output)}`;
  if (existsSync(`${path}.stamp`) && readFileSync(`${path}.stamp`, "utf8") === stamp()) return;

  console.log(`Compiling Metalbook's ${target.output}`);
  // If this build is cut short, its outputs must not be used with the last one's.
  rmSync(finishedMark(nativeBuild), { force: true });
  // A running kernel may have the old file mapped, so it is replaced and not overwritten.
  const fresh = join(scratch, `${target.output}.part`);
  try {
    const { stderr } = await promisify(execFile)(cxx, [...command, "-o", fresh], { env: { ...env, TMPDIR: scratch } });
    process.stderr.write(stderr);
  } catch (error) {
    // Node's message starts with the whole command, which buries the reason.
    const { stderr, signal, message } = error as Error & { stderr?: string; signal?: string };
    throw new Error(stderr || (signal ? `${cxx} was stopped by ${signal}` : message), { cause: error });
  }
  renameSync(fresh, path);
  writeFileSync(`${path}.stamp`, stamp());
}

async function buildOrLog(target: Target, scratch: string): Promise<void> {
  const log = buildLogOf(target.output);
  rmSync(log, { force: true });
  try {
    await build(target, scratch);
  } catch (error) {
    // An older build would not match the JavaScript beside it.
    rmSync(join(nativeBuild, target.output), { force: true });
    writeFileSync(log, (error as Error).message);
    console.warn(`${target.output} did not compile, and Metalbook will do without it. The log is ${log}`);
  }
}

async function buildAll(scratch: string): Promise<void> {
  // It is run, not just found: a Mac without the developer tools has a `c++` that only fails.
  if (spawnSync(cxx, ["--version"], { env }).status !== 0) throw new Error(missingCompiler);
  const targets = nativeTargets(process.platform);
  // The turn lasts until every compiler has ended.
  const results = await Promise.allSettled(
    targets.map((target) => (target.optional ? buildOrLog : build)(target, scratch)),
  );
  for (const result of results) if (result.status === "rejected") throw result.reason;
  const mark = join(scratch, "mark");
  writeFileSync(mark, JSON.stringify(Object.fromEntries(targets.map(({ output }) => [output, sizeOf(output)]))));
  renameSync(mark, finishedMark(nativeBuild));
  // It needs what was just built. If it fails, shaders only take longer to compile.
  spawnSync(process.execPath, [fileURLToPath(new URL("../cpu/precompile.js", import.meta.url))], { env });
}

try {
  makeFolder(nativeBuild);
  await takeTurns(join(nativeBuild, "lock"), buildAll);
} catch (error) {
  console.error(`In ${nativeBuild}: ${(error as Error).message}`);
  process.exitCode = 1;
}
