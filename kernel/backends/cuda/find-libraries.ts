import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { listing, ownPipFolder, pipFolders } from "./pip-folders.js";

// Older releases lack C++20; a newer major release than the driver's makes code that it cannot load.
const oldestMajor = 12;

function* folders(): Generator<string> {
  const { METALBOOK_CUDA_LIBRARIES, CUDA_HOME, CUDA_PATH, CONDA_PREFIX } = process.env;
  if (METALBOOK_CUDA_LIBRARIES) {
    return yield* METALBOOK_CUDA_LIBRARIES.split(":").map((folder) => folder && resolve(folder));
  }
  for (const root of [CUDA_HOME, CUDA_PATH, "/usr/local/cuda", "/opt/cuda"]) {
    if (root) yield* [join(root, "lib64"), join(root, "lib")];
  }
  if (CONDA_PREFIX) yield join(CONDA_PREFIX, "lib");
  // The loader's own search path.
  yield "";
  yield* pipFolders();
}

/** Where a library with one of these file names may be, the likeliest place first. */
export function* libraryCandidates(names: readonly string[]): Generator<string> {
  for (const folder of names.length > 0 ? folders() : []) {
    yield* names.map((name) => join(folder, name)).filter((path) => folder === "" || existsSync(path));
  }
}

/** Each candidate is NVRTC followed by the libraries that it opens by bare name, and so would not find by itself. */
export function* nvrtcCandidates(driverMajor: number): Generator<string[]> {
  const names = Array.from({ length: driverMajor - oldestMajor + 1 }, (_, age) => `libnvrtc.so.${driverMajor - age}`);
  for (const library of libraryCandidates(names)) {
    const prefix = `${basename(library).replace("nvrtc", "nvrtc-builtins")}.`;
    const folder = library.includes("/") ? dirname(library) : "";
    const companions = listing(folder).filter((name) => name.startsWith(prefix));
    yield [library, ...companions.map((name) => join(folder, name))];
  }
}

export const forShell = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;

function howToInstall(major: number): string {
  const wheel = major === 12 ? "nvidia-cuda-nvrtc-cu12" : `nvidia-cuda-nvrtc==${major}.*`;
  return `Run this, and restart the kernel:\n  python3 -m pip install --target ${forShell(ownPipFolder())} ${forShell(wheel)}`;
}

export function missingNvrtc(driverMajor: number): string {
  if (driverMajor < oldestMajor) {
    return `The NVIDIA driver supports CUDA ${driverMajor}, and Metalbook needs ${oldestMajor} or newer. Update the driver.`;
  }
  const named = process.env.METALBOOK_CUDA_LIBRARIES;
  if (named) {
    return (
      `METALBOOK_CUDA_LIBRARIES is "${named}", which has no libnvrtc.so.${driverMajor} that loads. ` +
      "Name the folder of NVRTC, NVIDIA's compiler, or unset it to search the usual places."
    );
  }
  return (
    `NVRTC, NVIDIA's compiler, was not found. ${howToInstall(driverMajor)}\n` +
    `Or install the CUDA Toolkit ${driverMajor}, or set METALBOOK_CUDA_LIBRARIES to the folder of libnvrtc.so.${driverMajor}.`
  );
}

export function tooNewNvrtc(nvrtc: string, gpu: string, capability: string): string {
  return `${nvrtc} cannot compile for ${gpu}, of compute capability ${capability}. Version ${oldestMajor} can. ${howToInstall(oldestMajor)}`;
}
