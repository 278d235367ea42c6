import { spawnSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";

// Older releases lack C++20; a newer major release than the driver's makes code that it cannot load.
const oldestMajor = 12;

const listing = (folder: string): string[] => (existsSync(folder) ? readdirSync(folder) : []);

/** PyTorch and JAX bring NVIDIA's libraries along as pip packages. */
function pipFolders(): string[] {
  const script = "import sys; print(*sys.path, sep='\\n')";
  return [process.env.METALBOOK_PYTHON ?? "python3"]
    .flatMap((python) => spawnSync(python, ["-c", script], { encoding: "utf8" }).stdout?.split("\n") ?? [])
    .filter((folder) => folder.endsWith("-packages"))
    .flatMap((folder) => listing(join(folder, "nvidia")).map((name) => join(folder, "nvidia", name, "lib")));
}

function* folders(): Generator<string> {
  const { METALBOOK_CUDA_LIBRARIES, CUDA_HOME, CUDA_PATH, CONDA_PREFIX } = process.env;
  if (METALBOOK_CUDA_LIBRARIES) return yield* METALBOOK_CUDA_LIBRARIES.split(":");
  for (const root of [CUDA_HOME, CUDA_PATH, "/usr/local/cuda", "/opt/cuda"]) if (root) yield join(root, "lib64");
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

export function missingNvrtc(driverMajor: number): string {
  if (driverMajor < oldestMajor)
    return `The NVIDIA driver supports CUDA ${driverMajor}, and Metalbook needs ${oldestMajor} or newer.`;
  const name = driverMajor === 12 ? "nvidia-cuda-nvrtc-cu12" : `"nvidia-cuda-nvrtc==${driverMajor}.*"`;
  return `NVRTC, NVIDIA's compiler, was not found. Run: pip install ${name}; or install the CUDA Toolkit; or set METALBOOK_CUDA_LIBRARIES to the folder of libnvrtc.so.`;
}
