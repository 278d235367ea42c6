// Compiles and links the kernel's native code and the cpu device's for macOS. Nothing here runs it.
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect } from "chai";
import { metal, nn, tensor } from "metalbook";
import { SystemCompiler } from "#kernel/backends/cpu/compiler.js";
import { routineRequests } from "#kernel/backends/cpu/routines.js";
import { nativeSources } from "#kernel/backends/host/native-paths.js";
import { nativeTargets, sourcesOf } from "#kernel/backends/host/native-targets.js";
import { buildKernel, recordedKernel } from "#kernel/backends/host/toolchain.js";
import { resolveDevice } from "#kernel/device/metal.js";
import { kernelOf } from "../support/shaders.js";

const STAND_IN = fileURLToPath(new URL("../support/zig-for-macos.js", import.meta.url));
const SYNC = "threadgroup_barrier(mem_flags::mem_threadgroup);";
const PARAMETERS = "device float* out, uint i [[thread_position_in_grid]]";

const LOOPS = `kernel void k(${PARAMETERS}) {
  float own[8];
  for (int k = 0; k < 8; k++) own[k] = asin(out[i]) + half(k);
  out[i] = own[int(out[i]) % 8] + atomic_fetch_add_explicit((device atomic_float*)out, 1, memory_order_relaxed);
}`;
const PHASES = `kernel void k(${PARAMETERS}) { threadgroup float s[32]; s[i] = out[i]; ${SYNC} out[i] = simd_sum(s[31 - i]); }`;
// A barrier in a constructor is not inlined.
const FIBERS = `struct Row { float a[32]; };
struct Meeting { Meeting() { ${SYNC} } };
kernel void k(${PARAMETERS}) { threadgroup Row s; s = *(device Row*)out; Meeting meeting; out[i] = simd_max(s.a[i]); }`;

const PROJECTION = {
  ELEMENT: "half",
  AFFINE: "half",
  WEIGHT: "char",
  SCALE: "half",
  OFFSET: "half",
  IS_BFLOAT: 0,
  IS_SIGNED: 1,
  MAX_DEPTH: 4096,
  MAX_ROWS: 8,
  MAX_INPUTS: 4096,
  MAX_TASK_ROWS: 256,
  MAX_TASK_OUTPUTS: 96,
};
const ROUTINES = [
  ["attend-cache", { ELEMENT: "half", MASK: "half", MASKED: 1, APPENDS: 1, STEPS: 1, DEPTH: 64, WIDTH: 64 }],
  ...[0, 1].map((IS_BACKWARD) => ["attention", { ELEMENT: "half", MASK: "uchar", MASKED: 1, IS_BACKWARD }]),
  ["conv", {}],
  ...["direct", "winograd", "depthwise"].flatMap((METHOD) =>
    [0, 1].map((IS_GRADIENT) => ["conv-channels-last", { ELEMENT: "half", METHOD, IS_GRADIENT }]),
  ),
  ["matmul", { ELEMENT: "half", IS_BFLOAT: 0, MAX_TASK_ROWS: 768, MAX_TASK_COLUMNS: 256, BLOCK_WORDS: 512 }],
  ["row-product", { ELEMENT: "half", MAX_STRIP: 4096 }],
  ["project", { ...PROJECTION, BITS: 4, HAS_OFFSETS: 1, ROUNDS: 0 }],
  ["project-tiles", { ...PROJECTION, BITS: 8, HAS_OFFSETS: 0, ROUNDS: 1 }],
  ...["cholesky", "eigh", "lu", "matmul-doubles", "qr", "svd"].map((name) => [name, {}]),
  ["widen", { TASK: 1024 }],
];

/** A Mach-O file's global symbols: those it defines, and those it leaves to be found in the program that loads it. */
function symbolsOf(path) {
  const file = readFileSync(path);
  expect(file.readUInt32LE(0), "Mach-O's magic number").to.equal(0xfeedfacf);
  const [symbolTable, external, typeBits] = [2, 1, 0x0e];
  let command = 32;
  while (file.readUInt32LE(command) !== symbolTable) command += file.readUInt32LE(command + 4);
  const [start, count, names] = [8, 12, 16].map((field) => file.readUInt32LE(command + field));
  const symbols = { defined: [], wanted: [] };
  for (let at = start; at < start + 16 * count; at += 16) {
    const name = names + file.readUInt32LE(at);
    const [type, library] = [file[at + 4], file[at + 7]];
    // Libraries are numbered from one.
    const list = type & typeBits ? symbols.defined : library === 0 ? symbols.wanted : undefined;
    if (type & external) list?.push(file.toString("latin1", name, file.indexOf(0, name)));
  }
  return symbols;
}

/** What the cpu device is asked to compile for a kernel over `out`. */
function pipelineSourceOf(source) {
  const device = resolveDevice("cpu");
  const { driver } = device;
  let asked;
  driver.compile = (given) => Object.getPrototypeOf(driver).compile.call(driver, (asked = given));
  try {
    kernelOf(device, source).dispatch({ out: device.buffer(128) }, { threads: 32 });
    device.synchronize();
  } finally {
    delete driver.compile;
  }
  return asked;
}

/** The routines of an LSTM, whose macros hold generated code. */
function recurrentRoutines() {
  const prototype = Object.getPrototypeOf(resolveDevice("cpu"));
  const [asked, usual, { routine }] = [new Map(), metal.device.backend, prototype];
  prototype.routine = function (name, defines) {
    asked.set(name, defines);
    return routine.call(this, name, defines);
  };
  try {
    metal.use("cpu");
    const [outputs] = new nn.LSTM(3, 5).forward(tensor.ones([2, 4, 3]));
    outputs.data();
  } finally {
    prototype.routine = routine;
    metal.use(usual);
  }
  return [...asked].filter(([name]) => name.startsWith("recurrent"));
}

describe("for macOS", function () {
  this.timeout(600_000);
  const targets = nativeTargets("darwin").filter(({ optional }) => !optional);
  const usualCache = process.env.METALBOOK_CACHE_DIR;
  const cxx = (arch, flags) =>
    promisify(execFile)(process.execPath, [STAND_IN, arch, ...flags], { maxBuffer: 1 << 28 });
  let folder, compiler, host;

  before("the host and the addons build for arm64, with warnings as errors", async () => {
    folder = mkdtempSync(join(tmpdir(), "metalbook-macos-"));
    process.env.METALBOOK_CACHE_DIR = folder;
    await Promise.all(
      targets.map((target) => {
        const output = ["-o", join(folder, target.output)];
        return cxx("aarch64", [
          ...target.compileFlags,
          "-Werror",
          ...sourcesOf(target),
          ...target.linkFlags,
          ...output,
        ]);
      }),
    );
    host = symbolsOf(join(folder, "metalbook-host"));
    const command = join(folder, "c++");
    writeFileSync(command, `#!/bin/sh\nexec "${process.execPath}" "${STAND_IN}" aarch64 "$@"\n`, { mode: 0o700 });
    compiler = new SystemCompiler({ command, platform: "darwin", arch: "arm64" });
  });

  after(() => {
    if (usualCache === undefined) delete process.env.METALBOOK_CACHE_DIR;
    else process.env.METALBOOK_CACHE_DIR = usualCache;
    rmSync(folder, { recursive: true, force: true });
  });

  function expectLoadable(path) {
    const symbols = symbolsOf(path);
    expect(symbols.defined).to.include("__mb_entry");
    expect(symbols.wanted.filter((name) => !host.defined.includes(name))).to.deep.equal([]);
    return symbols;
  }

  it("the addons want nothing from Node but Node-API", () => {
    for (const addon of ["metalbook.node", "stdio.node"]) {
      const { defined, wanted } = symbolsOf(join(folder, addon));
      expect(defined).to.include("_napi_register_module_v1");
      expect(wanted).to.include("_napi_create_function");
      expect(wanted.filter((name) => !/^_(napi|node_api)_/.test(name))).to.deep.equal([]);
    }
  });

  // Linking would have Zig build its C++ library a second time.
  it("the code that differs on x86-64 compiles", async () => {
    const { compileFlags } = targets.find((target) => target.folder === "host");
    for (const name of ["context", "faults"]) {
      const [source, object] = [join(nativeSources, `host/cpu/${name}.cc`), join(folder, `${name}.o`)];
      await cxx("x86_64", [...compileFlags, "-Werror", "-c", source, "-o", object]);
    }
    expect(symbolsOf(join(folder, "context.o")).defined).to.include("metalbook_switch");
  });

  it("a shader in loops links, and reports an overwritten frame to the host", () => {
    const { path } = buildKernel(compiler, pipelineSourceOf(LOOPS));
    expect(expectLoadable(path).wanted).to.include("__mb_report_overwritten_frame");
  });

  it("a shader in phases links, as a user's and as one of ours", () => {
    const source = pipelineSourceOf(PHASES);
    for (const builtIn of [false, true]) {
      const { path, inPhases } = buildKernel(compiler, { ...source, library: { ...source.library, builtIn } });
      expect(inPhases).to.equal(true);
      expect(expectLoadable(path).wanted.includes("__mb_threadgroup_variable")).to.equal(!builtIn);
    }
  });

  it("a shader on fibers links", () => {
    const { path } = buildKernel(compiler, pipelineSourceOf(FIBERS));
    expect(expectLoadable(path).wanted).to.include.members(["__mb_run_fibers", "__mb_barrier", "__mb_simd"]);
  });

  it("the build for kernel.debug links against the host's recorder", () => {
    const { path } = recordedKernel(compiler, pipelineSourceOf(FIBERS)).build();
    expect(expectLoadable(path).wanted).to.include.members(["__mb_record_fibers", "__mb_record_barrier"]);
  });

  it("the checker's build links against the host's hooks, and has a table of lines", () => {
    const { path } = buildKernel(compiler, pipelineSourceOf(FIBERS), { diagnostic: true, checked: true });
    const { defined, wanted } = expectLoadable(path);
    expect(wanted).to.include.members(["___tsan_read4", "___tsan_write4", "___tsan_memcpy"]);
    expect(defined).to.include("__mb_lines");
  });

  it("every routine links", () => {
    const routines = join(nativeSources, "routines");
    const hasEntry = (file) => /^void _mb_entry/m.test(readFileSync(join(routines, file), "utf8"));
    const all = [...ROUTINES, ...recurrentRoutines()];
    expect([...new Set(all.map(([name]) => `${name}.h`))]).to.have.members(readdirSync(routines).filter(hasEntry));
    for (const [name, defines] of all) expectLoadable(routineRequests(compiler, name, defines)[0].build.finish());
  });
});
