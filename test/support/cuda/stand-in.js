// The cuda back end with no GPU: our host and our CUDA headers run over a driver and an NVRTC of our own, built with
// GCC. That checks our logic, and says nothing of NVIDIA's. As a command, it runs its arguments on that device,
// or on the one of MACHINES that the first names.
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

/** Releases of NVRTC, with the compute capabilities from 7.0 on that each builds for. */
const RELEASES = {
  12.4: [70, 72, 75, 80, 86, 87, 89, 90],
  12.8: [70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 120],
  "13.0": [75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121],
};

/** Kinds of machine, as traits.h reads them. */
export const MACHINES = {
  wsl: { WSL: 1, ARCHITECTURE: 86, MEMORY_MIB: 12288, DRIVER: 13000 },
  small: { ARCHITECTURE: 86, MEMORY_MIB: 2048, TAKEN_MIB: 700 },
  newer: { ARCHITECTURE: 120, DRIVER: 13000 },
};

/** The stand-in's environment for a machine with these traits, and these releases of NVRTC in the order of the search. */
export function withTraits(env, traits, releases = ["12.4"]) {
  const named = Object.entries(traits).map(([name, value]) => [`STAND_IN_${name}`, String(value)]);
  const folders = releases.map((release) => join(env.LD_LIBRARY_PATH, release));
  return { ...env, ...Object.fromEntries(named), METALBOOK_CUDA_LIBRARIES: folders.join(":") };
}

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
    [
      "g++",
      "-std=c++20",
      "-w",
      "-Wno-narrowing",
      "-fno-diagnostics-show-caret",
      "-fno-elide-type",
      "-fno-strict-aliasing",
    ],
    // Lanes count as together where they call from one address, and more optimization would copy calls.
    ["-Og", "-shared", "-fPIC", "-pipe", "-iquote", headers, "-include", join(here, "builtins.h")],
    ["-x", "c++", "-", "-x", "none", driver],
  ].flat();
  writeFileSync(script, `LC_ALL=C TMPDIR=${forShell(folder)} exec ${compile.map(forShell).join(" ")} "$@"\n`);

  // The fortified longjmp refuses to change stacks.
  const flags = ["-std=c++20", "-O2", "-Wall", "-Wextra", "-Werror", "-U_FORTIFY_SOURCE", "-shared", "-fPIC"];
  const build = (...rest) => execFileSync("g++", [...flags, ...rest], { cwd: here });
  build("driver.cc", "threads.cc", "-o", driver);
  for (const [release, architectures] of Object.entries(RELEASES)) {
    const [major, minor] = release.split(".");
    const macros = {
      COMPILE_SCRIPT: JSON.stringify(forShell(script)),
      MAJOR: major,
      MINOR: minor,
      ARCHITECTURES: architectures,
    };
    mkdirSync(join(folder, release));
    const defines = Object.entries(macros).map(([name, value]) => `-D${name}=${value}`);
    build("nvrtc.cc", ...defines, "-o", join(folder, release, `libnvrtc.so.${major}`));
  }
  // A kernel is linked to this very driver, so none may come from another run's cache.
  const env = { METALBOOK_CACHE_DIR: join(folder, "cache"), LD_LIBRARY_PATH: folder, METALBOOK_DEVICE: "cuda" };
  return withTraits({ ...process.env, ...env }, {});
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const words = process.argv.slice(2);
  const traits = words[0] in MACHINES ? MACHINES[words.shift()] : {};
  const env = withTraits(buildStandIn(join(here, "../../../build/cuda-stand-in")), traits);
  process.exitCode = spawnSync(words[0], words.slice(1), { env, stdio: "inherit" }).status ?? 1;
}
