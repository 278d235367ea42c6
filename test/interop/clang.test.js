// The cpu device with Clang, the only compiler that a Mac has: a copy of the package is built with it, and its shaders are.
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "chai";
import { IS_WHOLE, conformanceSuites } from "../support/mocha.js";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
// The oldest that we support.
const CLANG = process.env.METALBOOK_CLANG ?? "clang++-15";
const SUITES = [
  ...conformanceSuites("debug", "faults", "shader-errors", "clang-dialect", "language", "nn-operations"),
  "test/interop/right-answers.test.js",
  ...(IS_WHOLE
    ? [
        ...conformanceSuites("checker", "conversions", "inlining", "lockstep", "memory", "refusals", "simd"),
        "test/unit/findings.test.js",
      ]
    : []),
];

describe("with Clang", function () {
  this.timeout(900_000);
  let folder;

  function node(...command) {
    const env = { ...process.env, CXX: CLANG, METALBOOK_WERROR: "1", METALBOOK_CACHE_DIR: join(folder, "cache") };
    const { status, stdout, stderr } = spawnSync(process.execPath, command, { cwd: folder, env, encoding: "utf8" });
    expect(status, stdout + stderr).to.equal(0);
    return stdout;
  }

  before("the native code builds, with warnings as errors", () => {
    folder = mkdtempSync(join(tmpdir(), "metalbook-clang-"));
    for (const part of ["package.json", "dist", "native", "test", "bench/shaders"])
      cpSync(join(ROOT, part), join(folder, part), { recursive: true });
    symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
    node("dist/backends/host/build-native.js");
  });
  after(() => rmSync(folder, { recursive: true, force: true }));

  it("the cpu device passes its conformance tests", () => {
    const naming = 'import("metalbook").then(({ metal }) => console.log(metal.use("cpu").compiler))';
    expect(node("-e", naming)).to.match(/clang/i);
    const printed = node(
      "node_modules/mocha/bin/mocha.js",
      "--grep",
      "on cpu|checker's findings|trace by line",
      ...SUITES,
    );
    expect(Number(/(\d+) passing/.exec(printed)[1])).to.be.above(60);
  });

  // A value that is kept in one is lost whenever the search has to allocate, which gives a wrong result now and then.
  it("no shader or routine has vector registers in use while it looks for a thread-local variable", function () {
    if (process.platform !== "linux" || process.arch !== "x64") this.skip();
    const cache = join(folder, "cache", "shaders");
    // The cache also holds the outlines of our own shaders.
    const libraries = readdirSync(cache).filter((name) =>
      readFileSync(join(cache, name), "latin1").startsWith("\x7fELF"),
    );
    const code = execFileSync("objdump", ["-d", "--no-show-raw-insn", ...libraries], {
      cwd: cache,
      maxBuffer: 1 << 30,
    });
    const searching = code
      .toString()
      .split("\n\n")
      .filter((body) => /call .*<__tls_get_addr/.test(body));
    expect(searching).to.have.length.above(10);
    expect(searching.filter((body) => /%[xyz]mm/.test(body)).length).to.equal(0);
  });
});
