// Precompiles the headers that most of our own shaders use. Reading them would be a fifth of such a shader's compile.
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { replaceFile } from "../../base/atomic-file.js";
import { SystemCompiler } from "./compiler.js";

const compiler = new SystemCompiler();
const folder = compiler.precompiledFolder;
// GCC reads this in place of the header that every shader includes first.
const file = folder && join(folder, "core.h.gch");

if (file && !existsSync(file)) {
  rmSync(dirname(folder), { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  replaceFile(file, (partial) => compiler.precompile(partial));
}
