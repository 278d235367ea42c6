// The cuda back end with no GPU: our host and our CUDA headers run over a driver and an NVRTC of our own, built with
// GCC. That checks our logic, and says nothing of NVIDIA's. As a command, it runs its arguments on that device.
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { forShell } from "#kernel/backends/cuda/find-libraries.js";
import { shaderHeaders } from "#kernel/backends/host/native-paths.js";

const here = fileURLToPath(new URL(".", import.meta.url));

/** What builtins.h cannot define. */
const IN_PLAIN_CPP = [
  [/asm volatile\("exit;".*?\)/g, "standInExit()"],
  [/asm volatile\("barrier.sync.*?\)/g, "standInBarrier()"],
  [/asm\(".*laneid.*\)/g, "lane = standInLane()"],
  [/asm\("cvt.f32.f16.*\)/g, "wide = __builtin_bit_cast(_Float16, bits)"],
  [/asm\("cvt.rn.f16.f32.*\)/g, "bits = __builtin_bit_cast(unsigned short, _Float16(value))"],
  [/^extern __shared__.*/gm, ""],
  [/^#define _MB_ENTRY\((?:.*\\\n)*.*/gm, "$& STAND_IN_KERNEL"],
];

function copyHeaders(folder) {
  cpSync(shaderHeaders, folder, { recursive: true });
  for (const name of readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".h"))) {
    const text = readFileSync(join(folder, name), "utf8");
    writeFileSync(
      join(folder, name),
      IN_PLAIN_CPP.reduce((plain, change) => plain.replace(...change), text),
    );
  }
}

/** Builds the stand-in in `folder`, and gives the environment in which `cuda` means it. */
export function buildStandIn(folder) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const [headers, script, driver] = ["headers", "compile.sh", "libcuda.so.1"].map((name) => join(folder, name));
  copyHeaders(headers);
  const compile = [
    ["g++", "-std=c++20", "-w", "-Wno-narrowing", "-fno-diagnostics-show-caret", "-fno-strict-aliasing"],
    // Lanes count as together where they call from one address, and more optimization would copy calls.
    ["-Og", "-shared", "-fPIC", "-pipe", "-iquote", headers, "-include", join(here, "builtins.h")],
    ["-x", "c++", "-", "-x", "none", driver],
  ].flat();
  writeFileSync(script, `LC_ALL=C TMPDIR=${forShell(folder)} exec ${compile.map(forShell).join(" ")} "$@"\n`);

  // The fortified longjmp refuses to change stacks.
  const flags = ["-std=c++20", "-O2", "-Wall", "-Wextra", "-Werror", "-U_FORTIFY_SOURCE", "-shared", "-fPIC"];
  const build = (...rest) => execFileSync("g++", [...flags, ...rest], { cwd: here });
  build("driver.cc", "threads.cc", "-o", driver);
  build("nvrtc.cc", `-DCOMPILE_SCRIPT=${JSON.stringify(forShell(script))}`, "-o", join(folder, "libnvrtc.so.12"));
  // A kernel is linked to this very driver, so none may come from another run's cache.
  return {
    ...process.env,
    METALBOOK_CACHE_DIR: join(folder, "cache"),
    LD_LIBRARY_PATH: folder,
    METALBOOK_CUDA_LIBRARIES: folder,
    METALBOOK_DEVICE: "cuda",
  };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const env = buildStandIn(join(here, "../../../build/cuda-stand-in"));
  process.exitCode = spawnSync(process.argv[2], process.argv.slice(3), { env, stdio: "inherit" }).status ?? 1;
}
