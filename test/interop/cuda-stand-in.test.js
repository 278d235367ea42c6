// The cuda back end, as far as a machine with no GPU can check it. None of NVIDIA's code runs here.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { MACHINES, buildStandIn, withTraits } from "../support/cuda/stand-in.js";
import { KernelClient } from "../support/kernel-client.js";
import { IS_WHOLE, conformanceSuites, runMocha } from "../support/mocha.js";

const SUITES = [
  "binding",
  "bounds",
  "buffers",
  "conversions",
  "faults",
  "interrupts",
  "linking",
  "lockstep",
  "memory",
  "queues",
  "simd",
  "textures",
];
/** What a machine's traits bear on: memory, for WSL, and the loading of PTX, for a GPU that is newer than its NVRTC. */
const SUITES_FOR = {
  small: SUITES.filter((name) => !["lockstep", "simd", "textures"].includes(name)),
  wsl: ["binding", "buffers", "faults", "memory", "queues"],
  newer: ["linking", "queues"],
};
const ROUNDS = 40;

const SHADERS = `%%metal
kernel void store(device int* out, constant int& at) { out[at] = at; }
kernel void wild(constant ulong& at) { *(device int*)at = 1; }`;

describe("the cuda back end over a stand-in for the driver", function () {
  this.timeout(600_000);
  let folder, env;
  before(() => (env = buildStandIn((folder = mkdtempSync(join(tmpdir(), "metalbook-cuda-"))))));
  after(() => rmSync(folder, { recursive: true, force: true }));

  it("runs the kernels for decoding, with shuffles in place of tensor cores", () => {
    const files = ["test/conformance/decoding-kernels.test.js"];
    expect(runMocha(["--grep", "on cuda", ...files], withTraits(env, MACHINES.newer))).not.to.match(/pending/);
  });

  // The two consumer cards share their compiled shaders.
  for (const [machine, traits] of Object.entries(MACHINES)) {
    it(`passes conformance suites of the device, as the machine "${machine}"`, () => {
      const files = conformanceSuites(...(IS_WHOLE ? SUITES : SUITES_FOR[machine]));
      const stdout = runMocha(["--grep", "on cuda", ...files], withTraits(env, traits));
      expect(Number(/(\d+) passing/.exec(stdout)[1])).to.be.above(5 * files.length);
    });
  }

  it("runs a graph's branches in the opposite order, to the same bits", () => {
    const log = join(folder, "graphs");
    const machine = withTraits(env, { GRAPH_LOG: log });
    expect(runMocha(["--grep", "on cuda", "test/conformance/compile-networks.test.js"], machine)).to.match(/3 passing/);
    expect(statSync(log).size).to.be.at.least(3);
  });

  /** What a program prints on a machine where nothing names the device. */
  function printedBy(code, traits, releases) {
    const input = `import { metal, tensor } from "metalbook";\n${code}`;
    const machine = { ...withTraits(env, traits, releases), METALBOOK_DEVICE: "" };
    const { stdout, stderr } = spawnSync(process.execPath, ["--input-type=module"], {
      input,
      env: machine,
      encoding: "utf8",
    });
    return (stderr + stdout).trim();
  }

  it("takes the NVRTC that knows the GPU, or else makes PTX", () => {
    const code = "console.log(metal.device.compiler, tensor([1, 2]).add(1).toArray());";
    const compilerFor = (ARCHITECTURE, releases) => printedBy(code, { ARCHITECTURE, DRIVER: 13000 }, releases);
    expect(compilerFor(120, ["12.4", "12.8", "13.0"])).to.equal("NVRTC 12.8 [ 2, 3 ]");
    expect(compilerFor(121, ["12.8"])).to.equal("NVRTC 12.8 [ 2, 3 ]");
    expect(compilerFor(70, ["13.0", "12.4"])).to.equal("NVRTC 12.4 [ 2, 3 ]");
    expect(compilerFor(120, ["12.4"])).to.equal("NVRTC 12.4, as PTX for compute_90 [ 2, 3 ]");
    expect(compilerFor(130, ["13.0", "12.4"])).to.equal("NVRTC 13.0, as PTX for compute_121 [ 2, 3 ]");
  });

  it("says why a GPU goes unused", () => {
    const noticeOf = (traits, releases) => printedBy("console.log(metal.device.backend);", traits, releases);
    expect(noticeOf({ ARCHITECTURE: 61 })).to.match(/using cpu, not cuda. .* capability 6.1, .* 7.0 or more.\ncpu$/);
    expect(noticeOf({ SHARES: 0 })).to.match(/using cpu, not cuda. .* cannot share its memory.*\ncpu$/);
    expect(noticeOf({ INIT_ERROR: 803 })).to.match(/using cpu, not cuda. The NVIDIA driver did not start.*803.*\ncpu$/);
    expect(noticeOf({ DRIVER: 11080 })).to.match(/using cpu, not cuda. .* Update the driver.\ncpu$/);
    expect(noticeOf({ DRIVER: 13000 }, ["13.0"])).to.match(/NVRTC 13.0 cannot compile .*7.0[^]*nvrtc-cu12'\ncpu$/);
    expect(noticeOf({ SECOND_ARCHITECTURE: 52 })).to.match(/not using every GPU. .* capability 5.2.*\ncuda$/);
    expect(noticeOf(MACHINES.wsl)).to.equal("cuda");
  });

  it("holds more than 4 GiB in a buffer under WSL, through a new host, and names the limit on shared memory", () => {
    const code = `const { device } = metal, large = device.scratch(5 * 2 ** 30);
      const places = [0, 2 ** 31 - 2, 2 ** 32 - 2, 5 * 2 ** 30 - 4], word = device.buffer(4);
      places.forEach((at, i) => large.write(Uint32Array.of(0x01010101 * (i + 1)), at));
      metal.compile("kernel void wild(constant ulong& at) { *(device int*)at = 1; }").kernel("wild").dispatch({ at: 64 }, { threads: 1 });
      try { device.synchronize(); } catch { console.log("faulted"); }
      for (const sourceOffset of places) {
        large.copyTo(word, { sourceOffset, byteLength: 4 });
        console.log(word.read(Uint32Array)[0] / 0x01010101);
      }
      try { device.allocate(2 ** 30); } catch (error) { console.log(error.message); }
      console.log(device.wrap(device.allocate(2 ** 20)).byteLength);`;
    expect(printedBy(code, MACHINES.wsl)).to.match(
      /^faulted\n1\n2\n3\n4\nOut of memory: the system would not lock.*\n1048576$/,
    );
  });

  it("still loads a shader when a small card is full", () => {
    const code = `const held = [], out = metal.device.buffer(4);
      try { for (;;) held.push(metal.device.scratch(2 ** 25)); } catch (error) { console.log(error.name); }
      metal.compile("kernel void k(device int* out) { *out = 7; }").kernel("k").dispatch({ out }, { threads: 1 });
      console.log(out.read(Int32Array)[0], held.length > 35);`;
    expect(printedBy(code, MACHINES.small)).to.equal("RangeError\n7 true");
  });

  it("leaves no helper behind when searches for the GPU are interrupted", () => {
    const program = `import { runInNewContext } from "node:vm";
      import { metal } from "metalbook";
      import { hostsOf } from "./test/support/processes.js";
      // A timeout can stop inside Node's loader, which a kernel's interrupt never does.
      (await import("#kernel/backends/host/addon.js")).addon();
      let interrupts = 0;
      for (;;) {
        try {
          runInNewContext("metal.device", { metal }, { timeout: interrupts + 1 });
          break;
        } catch (error) {
          if (error.code !== "ERR_SCRIPT_EXECUTION_TIMEOUT") throw error;
          interrupts++;
        }
      }
      metal.device.buffer(4).read(Int32Array);
      console.log(JSON.stringify([interrupts > 0, ...["cuda", "nvrtc"].map((backend) => hostsOf({ backend }).length)]));`;
    const printed = execFileSync(process.execPath, ["--input-type=module", "-e", program], { env });
    expect(JSON.parse(printed)).to.deep.equal([true, 1, 1]);
  });

  const FAULTS = {
    "stray stores": "store.dispatch({ out, at: 9 }, { threads: 1 })",
    "faults that end the host": "wild.dispatch({ at: 64 }, { threads: 1 })",
  };
  for (const [name, fault] of Object.entries(FAULTS)) {
    it(`loses nothing to an interrupt while it recovers from ${name}`, async () => {
      const kernel = await KernelClient.start({ env });
      try {
        await kernel.evaluate(SHADERS, "const out = metal.device.buffer(16); let sums = [];");
        for (let round = 0; round < ROUNDS; round++) {
          const exchange = kernel.begin(`sums = []; console.log("started");
            for (let lap = 0; ; lap++) {
              try {
                ${fault};
                sums[lap % 4] = [lap, tensor.arange(100).astype("int32").add(lap).sum()];
                sums[lap % 4][1].item();
              } catch (error) {
                if (!(error instanceof ShaderError)) throw error;
              }
            }`);
          await exchange.until(({ stdout }) => stdout);
          await sleep((round * 37) % 150);
          await kernel.interrupt();
          expect((await exchange.done()).traceback).to.include("Interrupted");
          const next = `store.dispatch({ out, at: 3 }, { threads: 1 });
            [out.read(Int32Array)[3], sums.every(([lap, sum]) => sum.item() === 4950 + 100 * lap)]`;
          expect(await kernel.evaluate(next)).to.equal("[ 3, true ]");
        }
      } finally {
        await kernel.stop();
      }
    });
  }
});
