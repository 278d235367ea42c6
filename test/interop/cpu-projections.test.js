// The cpu device's projections in each format, with this processor's instructions and with fewer.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { cxx } from "#kernel/backends/host/native-paths.js";

const FORMATS = [
  { dtype: "bfloat16" },
  { dtype: "bfloat16", bits: 8, rounds: true },
  { dtype: "float32", bits: 4, rounds: true },
  { dtype: "float16", bits: 4, offset: true },
];
const MORE_FORMATS = [
  { dtype: "float16" },
  { dtype: "float32" },
  { dtype: "float32", bits: 8 },
  { dtype: "float32", bits: 4 },
];
const PROGRAM = `
import { metal } from "metalbook";
import { checkProjections } from "${new URL("../support/projections.js", import.meta.url)}";
for (const format of JSON.parse(process.argv[1])) checkProjections(format, [1, 3, 7, 14, 40, 270]);
console.log(metal.about().devices.find(({ backend }) => backend === "cpu").instructions);`;

describe("projections on cpu match plain JavaScript", function () {
  this.timeout(300_000);
  let folder;
  before(() => (folder = mkdtempSync(join(tmpdir(), "metalbook-instructions-"))));
  after(() => rmSync(folder, { recursive: true, force: true }));

  /** Gives the vectors that it used. */
  function check(formats, flags) {
    const compiler = join(folder, "c++");
    writeFileSync(compiler, `#!/bin/sh\nexec ${cxx} "$@" ${flags}\n`, { mode: 0o700 });
    const env = { ...process.env, METALBOOK_DEVICE: "cpu", CXX: compiler };
    return execFileSync(process.execPath, ["--input-type=module", "-e", PROGRAM, JSON.stringify(formats)], {
      env,
      encoding: "utf8",
    });
  }

  it("with all of this processor's instructions", () => void check([...FORMATS, ...MORE_FORMATS], ""));

  it("with AVX2, and no instruction for bytes' or bfloats' products", function () {
    if (process.platform !== "linux" || !/ avx2 /.test(readFileSync("/proc/cpuinfo", "utf8"))) this.skip();
    expect(check(FORMATS, "-march=haswell")).to.match(/^AVX2 /);
  });

  it("with SSE alone, whose vectors are as wide as Arm's", function () {
    if (process.arch !== "x64") this.skip();
    expect(check(FORMATS.slice(1, 3), "-march=x86-64")).to.match(/^SSE /);
  });
});
