// A routine on the CPU is a file of C++ in native/routines, compiled for this processor when it is first needed.
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import type { RoutineDefines } from "../../device/backend.js";
import { nativeSources } from "../host/native-paths.js";
import { type LoadRequest, loadFile } from "../host/pipelines.js";
import { cached } from "../host/shader-cache.js";
import type { Compiler } from "../host/toolchain.js";

const folder = join(nativeSources, "routines");

export function routineRequests(compiler: Compiler, name: string, defines: RoutineDefines): LoadRequest[] {
  const files = readdirSync(folder).sort();
  if (!files.includes(`${name}.h`)) return [];
  const macros = Object.entries(defines).map(([macro, value]) => `#define ${macro} ${value}\n`);
  const code = `${macros.join("")}#include "../routines/${name}.h"`;
  const flags = compiler.flags({ fastMath: false });
  const key = [compiler.identity, ...flags, code, ...files.map((file) => readFileSync(join(folder, file), "utf8"))];
  const build = (output: string): void => {
    const log = compiler.build(code, flags, output);
    if (log !== undefined) throw new Error(`The routine "${name}" did not compile: ${log}`);
  };
  return [loadFile(() => cached(key, build))];
}
