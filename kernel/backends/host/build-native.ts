// Builds native/ with the system's compiler alone: node-gyp would also need make, Python and a download.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { cxx, missingCompiler, nativeBuild, nativeSources } from "./native-paths.js";

interface Target {
  readonly output: string;
  readonly folder: string;
  readonly flags: readonly string[];
}

const require = createRequire(import.meta.url);
const packageFolder = (name: string): string => dirname(require.resolve(`${name}/package.json`));

const addonFlags = [
  ["-shared", "-fPIC", "-fvisibility=hidden", "-DNAPI_VERSION=8", "-DNAPI_CPP_EXCEPTIONS"],
  // An interrupt leaves JavaScript terminating, and an addon that throws then would abort the process.
  ["-DNODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS"],
  ["-isystem", packageFolder("node-addon-api"), "-isystem", join(packageFolder("node-api-headers"), "include")],
].flat();

const targets: readonly Target[] = [
  { output: "metalbook.node", folder: "addon", flags: addonFlags },
  { output: "stdio.node", folder: "stdio", flags: addonFlags },
  // Shaders link against nothing, and find the scheduler and libm in the host.
  { output: "metalbook-host", folder: "host", flags: ["-rdynamic", "-Wl,--no-as-needed", "-lm", "-ldl"] },
];

// A newer compiler's new warning must not stop a user's installation.
const warnings = ["-Wall", "-Wextra", ...(process.env.METALBOOK_WERROR ? ["-Werror"] : [])];

function filesIn(folder: string): string[] {
  return readdirSync(join(nativeSources, folder), { recursive: true, encoding: "utf8" })
    .filter((file) => /\.(cc|h)$/.test(file))
    .map((file) => join(nativeSources, folder, file))
    .sort();
}

async function build({ output, folder, flags }: Target): Promise<void> {
  const path = join(nativeBuild, output);
  const files = filesIn(folder);
  const sources = files.filter((file) => file.endsWith(".cc"));
  const command = ["-std=c++17", "-O2", "-pthread", ...warnings, "-I", nativeSources, ...sources, ...flags];

  const hash = createHash("sha256").update([cxx, ...command].join("\0"));
  for (const file of [...files, ...filesIn("common"), join(nativeSources, "metal_stdlib/runtime/abi.h")]) {
    hash.update(readFileSync(file));
  }
  const stamp = hash.digest("hex");
  if (existsSync(path) && existsSync(`${path}.stamp`) && readFileSync(`${path}.stamp`, "utf8") === stamp) return;

  console.log(`Compiling ${output}`);
  // A running kernel may have the old file mapped, so it is replaced and not overwritten.
  const { stderr } = await promisify(execFile)(cxx, [...command, "-o", `${path}.new`]);
  process.stderr.write(stderr);
  renameSync(`${path}.new`, path);
  writeFileSync(`${path}.stamp`, stamp);
}

mkdirSync(nativeBuild, { recursive: true });
try {
  await Promise.all(targets.map(build));
} catch (error) {
  const { code, message } = error as NodeJS.ErrnoException;
  console.error(code === "ENOENT" ? missingCompiler : message);
  process.exitCode = 1;
}
