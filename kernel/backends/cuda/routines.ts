// A routine on a GPU is a function of the host (native/host/cuda/routines.cc) that calls one of NVIDIA's libraries.
import type { RoutineDefines } from "../../device/backend.js";
import type { LoadRequest } from "../host/pipelines.js";
import type { Compiler } from "../host/toolchain.js";
import { libraryCandidates } from "./find-libraries.js";

/** The file names that each routine's library may have, the preferred one first. */
const libraries = new Map<string, (driverMajor: number) => string[]>();

export function* routineRequests(
  { driverMajor }: { readonly compiler: Compiler; readonly driverMajor: number },
  name: string,
  defines: RoutineDefines,
): Generator<LoadRequest> {
  for (const path of libraryCandidates(libraries.get(name)?.(driverMajor) ?? []))
    yield () => ["loadRoutine", name, path, ...Object.values(defines).map(String)];
}
