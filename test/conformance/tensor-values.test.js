import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { compilations, expectClose, inBothStyles, noise } from "../support/tensors.js";
import { merge, pool } from "#kernel/tensor/statistics.js";
import { Tensor } from "#kernel/tensor/tensor.js";

/** The first word of Threefry-2x32-20, as Salmon et al. define it. */
function threefry(seed, first, second) {
  const keys = [Number(seed & 0xffffffffn), Number(seed >> 32n)];
  keys.push(keys[0] ^ keys[1] ^ 0x1bd11bda);
  let [a, b] = [first + keys[0], second + keys[1]];
  for (let round = 1; round <= 20; round++) {
    const turn = [24, 13, 15, 26, 6, 17, 29, 16][round % 8];
    a = (a + b) | 0;
    b = ((b << turn) | (b >>> (32 - turn))) ^ a;
    if (round % 4 === 0) [a, b] = [a + keys[(round / 4) % 3], b + keys[(round / 4 + 1) % 3] + round / 4];
  }
  return a;
}

onEveryDevice((device) => {
  const on = (options) => ({ device: device(), ...options });
  const make = (data, options) => tensor(data, on(options));

  describe("making tensors", () => {
    it("keeps the extremes of every dtype", () => {
      const extremes = {
        float32: [-(2 ** 127), 2 ** -149],
        float16: [-65504, 2 ** -24],
        bfloat16: [-(2 ** 127), 2 ** -133],
        int8: [-128, 127],
        uint8: [0, 255],
        int16: [-32768, 32767],
        uint16: [0, 65535],
        int32: [-(2 ** 31), 2 ** 31 - 1],
        uint32: [0, 2 ** 32 - 1],
        int64: [-(2n ** 63n), 2n ** 63n - 1n],
        uint64: [0n, 2n ** 64n - 1n],
        bool: [false, true],
      };
      for (const [dtype, data] of Object.entries(extremes)) {
        expect(make(data, { dtype }).to("cpu").toArray(), dtype).to.deep.equal(data);
      }
    });

    it("fills, counts and spaces", () => {
      expect(tensor.zeros([1, 2], on()).toArray()).to.deep.equal([[0, 0]]);
      expect(tensor.full(2, -Infinity, on()).toArray()).to.deep.equal([-Infinity, -Infinity]);
      expect(tensor.eye(2, on()).toArray()).to.deep.equal([
        [1, 0],
        [0, 1],
      ]);
      expect(tensor.arange(5, 0, -2, on({ dtype: "int32" })).toArray()).to.deep.equal([5, 3, 1]);
      expect(tensor.linspace(-1, 1, 5, on()).toArray()).to.deep.equal([-1, -0.5, 0, 0.5, 1]);
      expect(tensor.arange(2e6, on()).data().at(-1)).to.equal(1999999);
      const long = tensor.linspace(-1, 3, 2e6 + 1, on()).data();
      expectClose([long[0], long[1e6], long[2e6]], [-1, 1, 3], 1e-6);
    });

    inBothStyles(() => {
      it("draws Threefry's published bits", () => {
        // Random123's known answer for a key and a counter of zeros begins 0x6b200159.
        expect(tensor.rand([1], on({ seed: 0 })).item()).to.equal(0x6b2001 / 2 ** 24);
      });

      it("draws the same bits in every release", () => {
        const seed = 0x243f6a8885a308d3n;
        const expected = Array.from({ length: 2000 }, (_, index) => (threefry(seed, index, 0) >>> 8) / 2 ** 24);
        expect(tensor.rand([2000], on({ seed })).toArray()).to.deep.equal(expected);
        tensor.seed(seed);
        tensor.rand([1], on());
        expect(tensor.rand([1], on()).item()).to.equal((threefry(seed, 0, 1) >>> 8) / 2 ** 24);
      });
    });

    it("draws the same numbers for a seed, and new ones without", () => {
      const draw = (options) => [...tensor.rand([4], on(options)).data()];
      expect(draw({ seed: 1 }))
        .to.deep.equal(draw({ seed: 1 }))
        .and.not.deep.equal(draw({ seed: 2 }));
      tensor.seed(7);
      const [first, second] = [draw(), draw()];
      tensor.seed(7);
      expect(draw()).to.deep.equal(first).and.not.deep.equal(second);
    });

    it("draws from the right distributions", () => {
      const normal = tensor.randn([1e5], on({ seed: 3 })).data();
      const moment = (power) => normal.reduce((sum, x) => sum + x ** power, 0) / normal.length;
      expectClose([moment(1), moment(2), moment(4)], [0, 1, 3], 0.03);
      expect(Math.max(...tensor.rand([1e4], on({ seed: 3, dtype: "bfloat16" })).data())).to.equal(255 / 256);
    });
  });

  describe("tensors as values", () => {
    let increment;
    before(() => {
      const source = "kernel void increment(device float* x, uint i [[thread_position_in_grid]]) { x[i] += 1; }";
      const kernel = device().compile(source).kernel("increment");
      increment = (x) => kernel.dispatch({ x }, { threads: x.size });
    });

    it("lets a shader change one tensor and no other", () => {
      const original = make([1, 2]);
      const derived = [original.mul(2), original.reshape([2, 1]), original.slice([1]), original.astype("float32")];
      increment(original);
      expect(derived.map((t) => t.toArray())).to.deep.equal([[2, 4], [[1], [2]], [2], [1, 2]]);
      derived.forEach(increment);
      expect(derived.map((t) => t.toArray())).to.deep.equal([[3, 5], [[2], [3]], [3], [2, 3]]);
      expect(original.toArray()).to.deep.equal([2, 3]);
    });

    it("outlives the disposal of what it came from", () => {
      const original = make([1, 2]);
      const derived = [original.mul(2), original.slice([1])];
      original.dispose();
      original.dispose();
      make([8, 9]);
      expect(derived.map((t) => t.toArray())).to.deep.equal([[2, 4], [2]]);
      expect(() => original.add(1)).to.throw("disposed");
    });

    it("returns its memory, and that of its temporaries, when disposed", () => {
      device().synchronize();
      const before = device().allocatedSize;
      const logits = make(noise(1 << 20), { shape: [4, -1] });
      const probabilities = logits.softmax();
      probabilities.data();
      [logits, probabilities].forEach((t) => t.dispose());
      device().synchronize();
      expect(device().allocatedSize).to.be.at.most(before);
    });
  });

  describe("fusion", () => {
    it("makes one shader of a chain, whatever its scalars and length", () => {
      const run = (length, scale) => {
        const [a, b] = [noise(length, 1), noise(length, 2)];
        const result = make(a).mul(make(b)).add(scale).sigmoid().mul(-scale);
        expectClose(
          result.data(),
          a.map((x, i) => -scale / (1 + Math.exp(-(x * b[i] + scale)))),
        );
      };
      expect(compilations(() => run(100, 2))).to.equal(1);
      expect(compilations(() => [run(1, 0.5), run(50000, 0)])).to.equal(0);
    });

    it("compiles nothing new for a reduction or a softmax of another length", () => {
      const run = (length) => {
        const x = make(noise(3 * length), { shape: [3, length] }).mul(length);
        return [x.tanh().sum(1), x.softmax()].map((t) => t.data());
      };
      expect(compilations(() => run(5))).to.equal(2);
      expect(compilations(() => [64, 1001, 40000].map(run))).to.equal(0);
      // From 2^17 elements up, a GPU moves several at once.
      expect(compilations(() => run(70000))).to.be.at.most(device().backend === "cpu" ? 0 : 2);
      expect(compilations(() => run(90000))).to.equal(0);
    });

    it("shows a shader that compiles, before and after it has run", () => {
      const x = make([1, 2, 3]);
      const chain = x.mul(x).tanh();
      const source = chain.source();
      expect(source).to.match(/v1 = v0 \* v0;\n +float v2 = tanh\(v1\);/);
      expect(device().compile(source).functionNames).to.deep.equal(["elementwise"]);
      expect(chain.evaluate().source()).to.equal(source);
      expect(x.exp().mean().source()).to.include("kernel void reduce").and.include("exp(v0)");
      expect(x.source()).to.include("No shader");
    });

    it("keeps the graph of a long loop small", () => {
      let x = make([0]);
      const compiled = compilations(() => {
        for (let step = 0; step < 20000; step++) x = x.add(1);
        expect(x.item()).to.equal(20000);
      });
      expect(compiled).to.be.within(1, 2);
    });
  });

  describe("more than 2^31 elements", () => {
    it("are each written, read and ranked", function () {
      if (device().backend === "cpu" || device().maxBufferLength < 8 * 2 ** 30) this.skip();
      const length = 2 ** 31 + 1000;
      const marked = tensor
        .zeros(length, on({ dtype: "uint8" }))
        .sliceUpdate(4, -2)
        .add(1)
        .evaluate();
      expect(marked.slice([-3]).toArray()).to.deep.equal([1, 5, 1]);
      expect([marked.sum(), marked.argmax(), marked.gather([length - 2])].map((t) => t.item())).to.deep.equal([
        length + 4,
        length - 2,
        5,
      ]);
      expect(marked.reshape([2, -1]).transpose().max(1).argmax().item()).to.equal(length / 2 - 2);
      marked.dispose();
    });
  });

  describe("statistics for display", () => {
    inBothStyles(() => {
      it("cover every element", () => {
        const data = noise(5 * 41 * 53)
          .map((x) => x + 1000)
          .with(77, NaN)
          .with(9000, -Infinity);
        const { cells } = pool(Tensor.valueFor("test", make(data, { shape: [5, 41, 53] })), [2, 8, 8]);
        const { finite, nan, infinite, min, max, mean, deviation } = merge(cells);
        const good = [...data].filter(Number.isFinite);
        const average = good.reduce((sum, x) => sum + x) / good.length;
        const spread = Math.sqrt(good.reduce((sum, x) => sum + (x - average) ** 2, 0) / good.length);
        expect([finite, nan, infinite, min, max]).to.deep.equal([
          good.length,
          1,
          1,
          Math.min(...good),
          Math.max(...good),
        ]);
        expectClose([mean, deviation], [average, spread]);
      });
    });
  });
});
