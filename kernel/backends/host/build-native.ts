// Builds native/ with the system's compiler alone: node-gyp would also need make, Python and a download.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { buildLogOf, cxx, missingCompiler, nativeBuild, nativeSources } from "./native-paths.js";
import { type Target, filesIn, nativeTargets, sourcesOf } from "./native-targets.js";

// A newer compiler's new warning must not stop a user's installation.
const strictness = process.env.METALBOOK_WERROR ? ["-Werror"] : [];

async function build(target: Target): Promise<void> {
  const path = join(nativeBuild, target.output);
  const command = [...target.compileFlags, ...strictness, ...sourcesOf(target), ...target.linkFlags];

  const hash = createHash("sha256").update([cxx, ...command].join("\0"));
  const abi = join(nativeSources, "metal_stdlib/runtime/abi.h");
  for (const file of [...filesIn(target.folder), ...filesIn("common"), abi]) hash.update(readFileSync(file));
  const stamp = hash.digest("hex");
  if (existsSync(path) && existsSync(`${path}.stamp`) && readFileSync(`${path}.stamp`, "utf8") === stamp) return;

  console.log(`Compiling ${target.output}`);
  // A running kernel may have the old file mapped, so it is replaced and not overwritten.
  const { stderr } = await promisify(execFile)(cxx, [...command, "-o", `${path}.new`]);
  process.stderr.write(stderr);
  renameSync(`${path}.new`, path);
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

mkdirSync(nativeBuild, { recursive: true });
try {
  await Promise.all(nativeTargets(process.platform).map((target) => (target.optional ? buildOrLog : build)(target)));
} catch (error) {
  const { code, message } = error as NodeJS.ErrnoException;
  console.error(code === "ENOENT" ? missingCompiler : message);
  process.exitCode = 1;
}
