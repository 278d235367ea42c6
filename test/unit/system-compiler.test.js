import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { SystemCompiler } from "#kernel/backends/cpu/compiler.js";
import { cxx, shaderHeaders } from "#kernel/backends/host/native-paths.js";

const LIBRARY = import.meta.resolve("#kernel/index.js");

describe("the system's compiler", () => {
  it("takes none of our headers from the working folder", () => {
    const cwd = mkdtempSync(join(tmpdir(), "metalbook-"));
    try {
      for (const name of ["core.h", "common.h", "math.h"]) writeFileSync(join(cwd, name), "#error the user's");
      const program = `console.log((await import("${LIBRARY}")).tensor([-4]).abs().sqrt().item())`;
      const env = { ...process.env, METALBOOK_CACHE_DIR: cwd, METALBOOK_DEVICE: "cpu" };
      const printed = execFileSync(process.execPath, ["--input-type=module", "-e", program], { cwd, env });
      expect(String(printed)).to.equal("2\n");
    } finally {
      rmSync(cwd, { recursive: true });
    }
  });

  it("reads the headers that `npm run build` precompiled, and makes the same code from them", function () {
    const compiler = new SystemCompiler();
    if (!compiler.precompiledFolder) this.skip();
    const input = `#include <core.h>
      #include <math.h>
      extern "C" void f(float* x, long n) { for (long i = 0; i < n; i++) x[i] = msl::metal::exp(x[i]) * x[i] + 1; }`;
    const flags = [...compiler.flags({ fastMath: false, guarded: false }), "-H", "-S", "-o", "-", "-x", "c++", "-"];
    const compile = (...folders) =>
      spawnSync(cxx, [...folders.flatMap((folder) => ["-I", folder]), ...flags], { input, encoding: "utf8" });
    const [plain, precompiled] = [compile(shaderHeaders), compile(compiler.precompiledFolder, shaderHeaders)];
    expect(precompiled.stderr).to.match(/^! .*core\.h\.gch$/m);
    expect(plain.stdout).to.include("f:").and.equal(precompiled.stdout);
  });
});
