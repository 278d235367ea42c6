// The nine shaders of axonml's Metal back end, read from the shared material that METALBOOK_SHARED names.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { onEveryDevice } from "../support/devices.js";
import { range, run, sum } from "../support/shaders.js";
import { expectClose, noise } from "../support/tensors.js";

const BINARY = { add: (a, b) => a + b, sub: (a, b) => a - b, mul: (a, b) => a * b, div: (a, b) => a / b };
const UNARY = { relu: (x) => Math.max(x, 0), sigmoid: (x) => 1 / (1 + Math.exp(-x)), tanh: Math.tanh };

describe("axonml's shaders", () => {
  let sources;
  before(function () {
    if (!process.env.METALBOOK_SHARED) this.skip();
    const text = readFileSync(join(process.env.METALBOOK_SHARED, "references/axonml-metal-backend.rs.txt"), "utf8");
    sources = [...text.matchAll(/r#"(.*?)"#/gs)]
      .map(([, source]) => source)
      .filter((source) => source.includes("kernel void"));
    expect(sources).to.have.length(9);
  });

  onEveryDevice((device) => {
    const kernel = (name) =>
      device()
        .compile(sources.find((source) => source.includes(` ${name}_f32(`)))
        .kernel(`${name}_f32`);
    const [a, b] = [noise(1000, 1).map((x) => 60 * x), noise(1000, 2)];
    const grid = { threads: 1000, threadgroup: 256 };

    for (const [name, reference] of Object.entries(BINARY)) {
      it(name, () => {
        const { result } = run(kernel(name), { a, b, result: new Float32Array(1000) }, grid);
        expect(result).to.deep.equal(range(1000, (i) => Math.fround(reference(a[i], b[i]))));
      });
    }

    for (const [name, reference] of Object.entries(UNARY)) {
      it(name, () =>
        expectClose(
          run(kernel(name), { input: a, output: new Float32Array(1000) }, grid).output,
          a.map(reference),
          1e-6,
        ),
      );
    }

    it("matmul", () => {
      const [M, N, K] = [37, 21, 27];
      const args = { a: a.slice(0, M * K), b: b.slice(0, K * N), result: new Float32Array(M * N), params: { M, N, K } };
      const expected = range(M * N, (i) => sum(range(K, (k) => a[Math.floor(i / N) * K + k] * b[k * N + (i % N)])));
      expectClose(run(kernel("matmul"), args, { threads: [M, N], threadgroup: [16, 16] }).result, expected, 1e-4);
    });

    it("sum, which loses part of a threadgroup that is no power of two, as on an Apple GPU", () => {
      const args = { input: new Float32Array(1000).fill(1), output: new Float32Array(4), shared_data: { bytes: 1024 } };
      expect(sum(run(kernel("sum"), args, grid).output)).to.equal(896);
    });
  });
});
