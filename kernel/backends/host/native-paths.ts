import { join } from "node:path";
import { findOrBuildNative, nativeSources } from "../../base/installation/native-folder.js";

export { cxx, missingCompiler } from "../../base/installation/requirements.js";
export { nativeSources };

export const nativeBuild: string = findOrBuildNative();
export const shaderHeaders: string = join(nativeSources, "metal_stdlib");
export const hostProgram: string = join(nativeBuild, "metalbook-host");

/** Exists only if an optional target failed to compile. */
export const buildLogOf = (output: string): string => join(nativeBuild, `${output}.log`);
