import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect } from "chai";
import { DECODER, decoderFiles, useModelFolders } from "../support/coreml.js";
import { WORKLOADS } from "../support/workloads.js";

const [, FIRST_CORE] = /Cpus_allowed_list:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"));

describe("the cpu device, on one core, on all, and on more threads than cores", function () {
  this.timeout(300_000);
  const write = useModelFolders();

  function expectSameBits(...args) {
    const run = ([command, ...rest], METALBOOK_THREADS = "") => {
      const env = { ...process.env, METALBOOK_DEVICE: "cpu", METALBOOK_THREADS };
      return JSON.parse(execFileSync(command, rest, { env, encoding: "utf8" }));
    };
    const node = [process.execPath, ...args];
    const alone = run(["taskset", "-c", FIRST_CORE, ...node]);
    for (const threads of ["", "3", "64"]) expect(run(node, threads), `${threads} threads`).to.deep.equal(alone);
  }

  it("gives the same bits for every kind of operation", () => expectSameBits(WORKLOADS));

  it("gives the same bits for a Core ML decoder", () => {
    const table = Array.from({ length: DECODER.vocabulary * DECODER.width }, (_, i) => Math.sin(i));
    const program = `
import { coreml } from "metalbook";
const model = await coreml.load(process.argv[1]);
const { steps } = await coreml.generate(model, { prompt: [1, 2, 3], maxTokens: 6, seed: 1, onText() {} });
console.log(JSON.stringify(steps.map(({ token, probabilities }) => [token, probabilities])));`;
    expectSameBits("--input-type=module", "-e", program, write(decoderFiles(table)));
  });

  it("changes no bit of a result, however finely the work is cut up", () => {
    const program = fileURLToPath(new URL("../support/shared-out-operations.js", import.meta.url));
    const [alone, ...shared] = ["1", "5", "97"].map((METALBOOK_THREADS) => {
      const env = { ...process.env, METALBOOK_THREADS, METALBOOK_DEVICE: "cpu" };
      return JSON.parse(execFileSync(process.execPath, [program], { env }));
    });
    expect(alone).to.have.length.above(10);
    expect(shared).to.deep.equal([alone, alone]);
  });
});
