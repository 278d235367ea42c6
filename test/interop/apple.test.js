// The Apple back end, as far as Linux can check it. None of Apple's code runs here.
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "chai";
import { nativeTargets, sourcesOf } from "#kernel/backends/host/native-targets.js";
import { Shader } from "#kernel/msl/shader.js";
import { Translation } from "#kernel/msl/translate/translation.js";
import { writeHeaders } from "../support/apple/headers.js";
import { KernelClient } from "../support/kernel-client.js";
import { DEVICE_SUITES, FAMILY_SUITES, IS_WHOLE, conformanceSuites, runMocha } from "../support/mocha.js";

const root = fileURLToPath(new URL("../..", import.meta.url));

const run = (command, args, options = {}) =>
  new Promise((resolve) =>
    execFile(command, args, { cwd: root, maxBuffer: 1 << 28, ...options }, (error, stdout, stderr) =>
      resolve({ failed: Boolean(error), output: stdout + stderr }),
    ),
  );
const zig = (...args) => run(process.env.METALBOOK_PYTHON ?? "python3", ["-m", "ziglang", ...args]);

describe("the Apple back end", function () {
  this.timeout(900_000);
  let folder;
  before(() => (folder = mkdtempSync(join(tmpdir(), "metalbook-apple-"))));
  after(() => rmSync(folder, { recursive: true, force: true }));

  describe("compiled for arm64 macOS", () => {
    const target = nativeTargets("darwin").find(({ output }) => output === "apple.node");
    const sources = sourcesOf(target);
    const object = () => join(folder, "object.o");
    function compile(source) {
      // Zig takes the oldest system as part of its target.
      const oldest = /^-mmacosx-version-min=(.*)/;
      const version = oldest.exec(target.compileFlags.find((flag) => oldest.test(flag)))[1];
      const flags = [
        ...target.compileFlags.filter((flag) => !oldest.test(flag)),
        "-Werror",
        "-Wunguarded-availability",
      ];
      const paths = ["-isystem", join(folder, "headers"), "-c", source, "-o", object()];
      return zig("c++", "-target", `aarch64-macos.${version}`, ...flags, ...paths);
    }
    before(() => writeHeaders(join(folder, "headers"), join(root, "build", "crates")));

    for (const source of sources) {
      it(`has no error or warning in ${basename(source)}`, async () => {
        expect(await compile(source)).to.deep.equal({ failed: false, output: "" });
        expect(readFileSync(object()).toString("hex", 0, 8), "a Mach-O object for arm64").to.equal("cffaedfe0c000001");
      });
    }

    const MISTAKES = {
      "a wrong selector": ["encoder.mm", "setComputePipelineState:", "setComputePipeline:", /no known instance method/],
      "a wrong constant": [
        "graphs.mm",
        "MPSDataTypeFloat16",
        "MPSDataTypeHalf",
        /undeclared identifier 'MPSDataTypeHalf'/,
      ],
      "a constant of another kind": [
        "resources.mm",
        "= MTLStorageModePrivate",
        "= MTLPixelFormatR8Uint",
        /'MTLStorageMode'/,
      ],
      "a wrong argument type": ["encoder.mm", "copyFromTexture:texture", "copyFromTexture:buffer", /id<MTLTexture>/],
      "a call that needs macOS 15": [
        "models.mm",
        "if (@available(macOS 15.0, *)) [source",
        "[source",
        /only available on macOS 15/,
      ],
    };
    for (const [title, [name, right, wrong, complaint]] of Object.entries(MISTAKES)) {
      it(`rejects ${title}`, async () => {
        const text = readFileSync(
          sources.find((source) => basename(source) === name),
          "utf8",
        );
        writeFileSync(join(folder, name), text.replace(right, wrong));
        const { failed, output } = await compile(join(folder, name));
        expect(output).to.match(complaint);
        expect(failed).to.equal(true);
      });
    }
  });

  describe("over a stand-in for Apple's code", () => {
    const shaders = () => readdirSync(join(folder, "shaders")).map((name) => join(folder, "shaders", name));
    const withStandIn = {
      ...process.env,
      NODE_OPTIONS: `--import ${new URL("../support/apple/stand-in.js", import.meta.url)}`,
    };
    const language = "-target aarch64-macos -x c++ -std=c++14 -fsigned-char -Xclang -cl-single-precision-constant";
    const warnings = "-Werror -Wvla -Wno-unknown-attributes -Wno-tautological-compare";
    const checkStrictly = (files) =>
      zig("clang", "-fsyntax-only", ...`${language} ${warnings}`.split(" "), "-I", folder, ...files);
    before(() => {
      mkdirSync(join(folder, "shaders"));
      cpSync(join(root, "test/interop/apple/strict_stdlib.h"), join(folder, "metal_stdlib"));
    });

    it("passes conformance suites, and tests of its own", () => {
      const own = ["back-end", "compute-units"].map((name) => `test/interop/apple/${name}.js`);
      const forApple = conformanceSuites("core-ml-by-apple", "heavy-layers", "memory", "plans", "refusals");
      const suites = IS_WHOLE
        ? ["test/conformance", "test/interop/coreml-samples.test.js"]
        : [...DEVICE_SUITES, ...FAMILY_SUITES, ...forApple];
      // An interrupt would stop the stand-in where it cannot stop an addon, the next two would measure it, and a Mac's
      // GPU is never given a CPU's shaders.
      const chosen = "^(?!an interrupt at any point).*on metal(?!.*(100,000 tiny|2\\^31 elements|serial shaders))";
      const env = { ...withStandIn, METALBOOK_KEEP_SHADERS: join(folder, "shaders") };
      const printed = runMocha(["--grep", chosen, ...suites, ...own], env);
      expect(Number(/(\d+) passing/.exec(printed)[1])).to.be.above(200);
    });

    it("passes the doctor's checks, which leave the watchdog alone", async () => {
      const { failed, output } = await run(process.execPath, ["dist/cli/main.js", "doctor"], { env: withStandIn });
      expect(output)
        .to.match(/ok +a Core ML model with state[^]*^metal +ok/m)
        .and.not.include("watchdog");
      expect(failed, output).to.equal(false);
    });

    it("has written only shaders that pass the rules for a user's", () => {
      for (const name of shaders()) {
        const shader = new Shader({ name, text: readFileSync(name, "utf8"), firstLine: 1, folder });
        expect(() => new Translation(shader)).not.to.throw();
      }
    });

    it("has written only shaders that a strict reading of the specification allows", async () => {
      expect(shaders().length).to.be.above(250);
      expect(await checkStrictly(shaders())).to.deep.equal({ failed: false, output: "" });
    });

    it("would have noticed one that is not", async () => {
      for (const statement of ["double d", "min(1, 2u)", "exp(1)", "simd_sum(1l)", "bfloat b = 1.0f", "erf(1.0f)"]) {
        const source = `#include <metal_stdlib>\nusing namespace metal;\nkernel void k() {\n${statement};\n}`;
        writeFileSync(join(folder, "wrong.metal"), source);
        expect((await checkStrictly([join(folder, "wrong.metal")])).output, statement).to.match(
          /wrong.metal:4:\d+: error/,
        );
      }
    });
  });

  it("says in the kernel's banner why it is missing", async () => {
    // The banner is written on the worker thread, which must first have loaded Linux's zeromq.
    const code = `if (!require("node:worker_threads").isMainThread) {
      require(${JSON.stringify(join(root, "node_modules/zeromq"))});
      Object.defineProperty(process, "platform", { value: "darwin" });
    }`;
    writeFileSync(join(folder, "mac.cjs"), code);
    const kernel = await KernelClient.start({
      env: { ...process.env, NODE_OPTIONS: `--require ${join(folder, "mac.cjs")}` },
    });
    const { banner } = await kernel.request("kernel_info_request", {});
    await kernel.stop();
    expect(banner).to.match(/^Metalbook .*\nThe Apple back end.*did not load: .*apple\.node/);
  });

  it("lets the installation finish when it does not compile, and says why", async () => {
    const copy = join(folder, "package");
    for (const part of ["dist", "native", "package.json"])
      cpSync(join(root, part), join(copy, part), { recursive: true });
    symlinkSync(join(root, "node_modules"), join(copy, "node_modules"));
    const compiler = `#!/bin/sh
      case "$*" in *.mm*) echo "bridge.h:6:2: error: too old" >&2; exit 1;; esac
      while [ $# -gt 1 ]; do [ "$1" = -o ] && : > "$2"; shift; done; exit 0`;
    writeFileSync(join(copy, "cxx"), compiler, { mode: 0o755 });
    const asMac = (code) =>
      run(process.execPath, ["-e", `Object.defineProperty(process, "platform", { value: "darwin" }); ${code}`], {
        cwd: copy,
        env: { ...process.env, CXX: join(copy, "cxx") },
      });
    const problem = 'import("./dist/backends/metal/addon.js").then((addon) => console.log(addon.appleProblem()))';

    const build = await asMac('import("./dist/backends/host/build-native.js")');
    expect(build.failed, build.output).to.equal(false);
    expect(readdirSync(join(copy, "build/native")))
      .to.include("metalbook-host")
      .and.not.include("apple.node");
    expect((await asMac(problem)).output).to.match(/did not compile: bridge.h:6:2: error: too old/);

    rmSync(join(copy, "build/native/apple.node.log"));
    writeFileSync(join(copy, "build/native/apple.node"), "not a library");
    expect((await asMac(problem)).output).to.match(/did not load: .*apple.node/);
  });
});
