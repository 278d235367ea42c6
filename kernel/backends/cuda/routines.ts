// A routine on a GPU is a function of the host (native/host/cuda/routines.cc) that calls one of NVIDIA's libraries.
import type { LoadRequest } from "../host/pipelines.js";
import { libraryCandidates } from "./find-libraries.js";

/** The file names that each routine's library may have, the preferred one first. */
const libraries = new Map<string, (driverMajor: number) => string[]>();

export function* routineRequests(name: string, driverMajor: number): Generator<LoadRequest> {
  for (const path of libraryCandidates(libraries.get(name)?.(driverMajor) ?? [])) yield () => ["loadRoutine", name, path];
}
