import { readdirSync } from "node:fs";
import { expect } from "chai";
import { KernelClient } from "../support/kernel-client.js";
import { IS_WHOLE } from "../support/mocha.js";
import { useNotebookFolder } from "../support/notebooks.js";
import { survivorsIn } from "../support/processes.js";

const SHADER = `%%metal
kernel void scale(device float* out, constant float& by, uint i [[thread_position_in_grid]]) { out[i] = by * i; }`;

const SEATS = IS_WHOLE ? 30 : 8;

describe(`${SEATS} kernels, started at once with one empty shader cache`, function () {
  this.timeout(600_000);
  const inFolder = useNotebookFolder();
  const kernels = [];
  after(() => Promise.all(kernels.map((kernel) => kernel.stop())));

  it("each compile and run a shader and a reduction, and get their own answer", async () => {
    const env = { ...process.env, METALBOOK_CACHE_DIR: inFolder("cache") };
    const seats = Array.from({ length: SEATS }, (_, seat) => seat + 1);
    const answers = seats.map(async (seat) => {
      const kernel = await KernelClient.start({ env });
      kernels.push(kernel);
      return kernel.evaluate(
        SHADER,
        `const out = tensor(new Float32Array(100));
        scale.dispatch({ out, by: ${seat} }, { threads: 100 });
        out.sum().item()`,
      );
    });
    await Promise.allSettled(answers);
    expect(await Promise.all(answers)).to.deep.equal(seats.map((seat) => String(4950 * seat)));
    expect(kernels.map(({ log }) => log).join("")).to.equal("");
    expect(readdirSync(inFolder("cache/shaders")).filter((name) => !name.endsWith(".shader"))).to.deep.equal([]);
  });

  it("all shut down at once, and leave no process", async () => {
    for (const kernel of kernels) kernel.send("control", "shutdown_request");
    const survivors = await Promise.all(kernels.map(({ exited, folder }) => exited.then(() => survivorsIn(folder))));
    expect(survivors.flat()).to.deep.equal([]);
  });
});
