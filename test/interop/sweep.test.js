// The benchmark of operations compares its results with PyTorch's, on sizes and layouts that no other test has. No time is looked at.
import { execFileSync, spawnSync } from "node:child_process";
import { expect } from "chai";
import { definePrimitive } from "#kernel/graph/primitive.js";
import { primitives } from "#kernel/graph/operations.js";

describe("the sweep of operations", function () {
  this.timeout(300_000);
  before(() => execFileSync("npx", ["tsc", "-p", "bench"]));

  it("has rows for every operation, and refuses to leave a new one out", async () => {
    const { rowsFor } = await import("../../build/bench/tensor/rows.js");
    expect(rowsFor("1", false).map(({ operation }) => operation)).to.include.members([
      "atan2",
      "mish",
      "cumsum",
      "conv",
    ]);
    definePrimitive({ name: "novel", shape: () => [], gradient: "none", implementations: [() => []] });
    expect(() => rowsFor("1", false)).to.throw("need a recipe in bench/tensor/recipes: novel");
    primitives.delete("novel");
  });

  it("gets PyTorch's results", () => {
    const operations =
      "tan|mod|acosh|var|softmax|cumprod|topK|unique|pad by edges|takeAlongAxis|conv3d|average pool|matmul of a table|rfft|fft";
    const env = {
      ...process.env,
      METALBOOK_DEVICE: "cpu",
      METALBOOK_SWEEP_SEED: "1",
      METALBOOK_BENCH: `: (${operations})('s gradient)?, medium`,
    };
    const { status, stdout, stderr } = spawnSync("node", ["build/bench/main.js", "tensor"], { env, encoding: "utf8" });
    expect(status, stderr).to.equal(0);
    expect(stdout)
      .to.match(/ 30 +\d+ {2}all$/m)
      .and.not.match(/DIFFER|cannot/);
  });
});

describe("a full collection", () => {
  it("leaves the optimised code of operations and gradients in place", () => {
    const program = `
      import { tensor } from "metalbook";
      const [x, gradient] = [tensor.randn([8]), tensor.grad((x) => x.exp().sum())];
      const work = () => { for (let i = 0; i < 20000; i++) { gradient(x); x.add(x).evaluate(); } };
      work(); gc(); work(); gc();`;
    const flags = [
      "--expose-gc",
      "--trace-opt",
      "--trace-deopt",
      "--no-concurrent-recompilation",
      "--input-type=module",
    ];
    const trace = execFileSync("node", [...flags, "-e", program], { encoding: "utf8", maxBuffer: 1 << 26 });
    expect(trace).to.match(/completed (optimizing|compiling).*(runElementwise|GraphKey)/);
    expect(trace).not.to.match(/(runElementwise|GraphKey|backpropagate)>.*weak objects/);
  });
});
