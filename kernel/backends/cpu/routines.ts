// A routine on the CPU is a file of C++ in native/routines, compiled for this processor when it is first needed.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { RoutineDefines } from "../../device/backend.js";
import { ShaderError } from "../../msl/shader-error.js";
import { type Attempt, Build } from "../host/builds.js";
import { nativeSources } from "../host/native-paths.js";
import { type Loadable, builtLater } from "../host/pipelines.js";
import { digestOfFolder } from "../host/shader-cache.js";
import type { Compiler } from "../host/toolchain.js";

const folder = join(nativeSources, "routines");
/** More than any shader's, which is the length of its text. */
const cost = 2 ** 30;

let sources: string | undefined;

export function routineRequests(compiler: Compiler, name: string, defines: RoutineDefines): Loadable[] {
  if (!existsSync(join(folder, `${name}.h`))) return [];
  const macros = Object.entries(defines).map(([macro, value]) => `#define ${macro} ${value}\n`);
  const code = `${macros.join("")}#include "../routines/${name}.h"`;
  const flags = compiler.flags({ fastMath: false, isRoutine: true });
  const key = [compiler.identity, ...flags, code, (sources ??= digestOfFolder(folder, ".h"))];
  const only: Attempt = {
    start: () => compiler.build(code, flags),
    errorFrom: (log) => new ShaderError([{ message: `The routine "${name}" did not compile: ${log}` }]),
  };
  return [builtLater(new Build({ key, cost, attempt: (index) => (index === 0 ? only : undefined) }))];
}
