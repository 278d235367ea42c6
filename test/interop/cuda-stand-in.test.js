// The cuda back end, as far as a machine with no GPU can check it. None of NVIDIA's code runs here.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { buildStandIn } from "../support/cuda/stand-in.js";
import { KernelClient } from "../support/kernel-client.js";
import { runMocha } from "../support/mocha.js";

const SUITES = ["buffers", "faults", "interrupts", "memory", "queues", "simd", "textures"];
const ROUNDS = 40;

const SHADERS = `%%metal
kernel void store(device int* out, constant int& at) { out[at] = at; }
kernel void wild(constant ulong& at) { *(device int*)at = 1; }`;

describe("the cuda back end over a stand-in for the driver", function () {
  this.timeout(600_000);
  let folder, env;
  before(() => (env = buildStandIn((folder = mkdtempSync(join(tmpdir(), "metalbook-cuda-"))))));
  after(() => rmSync(folder, { recursive: true, force: true }));

  it("passes the conformance suites of the device", () => {
    const files = SUITES.map((name) => `test/conformance/${name}.test.js`);
    const stdout = runMocha(["--grep", "on cuda", ...files], env);
    expect(Number(/(\d+) passing/.exec(stdout)[1])).to.be.above(50);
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
