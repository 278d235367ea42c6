import { join } from "node:path";
import { fileURLToPath } from "node:url";

const packageRoot = fileURLToPath(new URL("../../..", import.meta.url));

export const nativeSources: string = join(packageRoot, "native");
export const nativeBuild: string = join(packageRoot, "build", "native");
export const shaderHeaders: string = join(nativeSources, "metal_stdlib");
export const hostProgram: string = join(nativeBuild, "metalbook-host");

/** Exists only if an optional target failed to compile. */
export const buildLogOf = (output: string): string => join(nativeBuild, `${output}.log`);

export const cxx: string = process.env.CXX ?? "c++";

export const missingCompiler: string =
  `No C++ compiler was found as "${cxx}". Install one (Debian and Ubuntu: apt install g++; Fedora: dnf install gcc-c++), ` +
  "or name yours in the CXX environment variable.";
