// A routine on a GPU is a function of the host (native/host/cuda/routines.h) that calls one of NVIDIA's libraries.
import type { RoutineDefines } from "../../device/backend.js";
import type { Loadable } from "../host/pipelines.js";
import { libraryCandidates, nvrtcCandidates } from "./find-libraries.js";

/** For each library, the paths that it may have, and the others to open before it. The search runs Python. */
const found = new Map<string, { paths: string[]; companions: string[] }>();

function search(name: string, driverMajor: number): { paths: string[]; companions: string[] } {
  if (name === "cublas") {
    const names = [...new Set([driverMajor, 12])].map((major) => `libcublas.so.${major}`);
    return { paths: [...libraryCandidates(names)], companions: [] };
  }
  // cuDNN compiles some of its kernels as it plans them.
  const nvrtc = [...nvrtcCandidates(driverMajor)].find(([path]) => path.includes("/")) ?? [];
  return { paths: [...libraryCandidates(["libcudnn.so.9"])], companions: nvrtc };
}

export function routineRequests(driverMajor: number, name: string, defines: RoutineDefines): Loadable[] {
  if (name !== "cublas" && name !== "cudnn") return [];
  if (!found.has(name)) found.set(name, search(name, driverMajor));
  const { paths, companions } = found.get(name)!;
  const fields = [...Object.values(defines).map(String), ...companions];
  return paths.map((path) => ({ request: () => ["loadRoutine", name, path, ...fields] }));
}
