import { inspect } from "node:util";
import { expect } from "chai";
import fc from "fast-check";
import { tensor } from "metalbook";
import { decodeHalf, encodeHalf } from "#kernel/device/half.js";

describe("a tensor", () => {
  it("takes its dtype from its data", () => {
    const data = [[1], [true], [1n], [1n, 2], new Int16Array(1), new Float64Array(1), [new Uint8Array(1)], []];
    const dtypes = ["float32", "bool", "int64", "int64", "int16", "float32", "uint8", "float32"];
    expect(data.map((item) => tensor(item).dtype)).to.deep.equal(dtypes);
  });

  it("copies its data in and out", () => {
    const data = Float32Array.of(1, 2, 3, 4);
    const t = tensor(data.subarray(1, 3));
    data[1] = t.data()[1] = 9;
    expect(t.toArray()).to.deep.equal([2, 3]);
  });

  it("names what is wrong with its data", () => {
    const cyclic = [];
    cyclic.push(cyclic);
    expect(() => tensor([[1, 2], [3]])).to.throw("the item at [1] should be an array of 2");
    expect(() => tensor([1, "2"])).to.throw("the item at [1] should be a number, but is '2'");
    expect(() => tensor(cyclic)).to.throw("at most 32 axes");
    expect(() => tensor([256], { dtype: "uint8" })).to.throw("256 does not fit in uint8");
    expect(() => tensor([NaN], { dtype: "int32" })).to.throw("NaN does not fit");
    expect(() => tensor([1], { dtype: "double" })).to.throw("'double' is not a dtype");
    expect(() => tensor([1, 2, 3], { shape: [2, 2] })).to.throw("3 elements, which do not fit [2, 2]");
    expect(() => tensor.zeros(2, 3)).to.throw("expected options");
    expect(() => tensor.zeros([1e5, 1e5])).to.throw("limit of 4 billion");
  });

  it("refuses JavaScript's operators", () => {
    const t = tensor([1]);
    for (const misuse of [() => t + t, () => t * 2, () => t < 1]) expect(misuse).to.throw("a.add(b)");
    expect(`${t}`).to.include("[1]");
  });

  it("slices as Python does", () => {
    const t = tensor([
      [0, 1, 2],
      [3, 4, 5],
      [6, 7, 8],
    ]);
    expect(t.slice(-1).toArray()).to.deep.equal([6, 7, 8]);
    expect(t.slice(1, [-2, 99]).toArray()).to.deep.equal([4, 5]);
    expect(t.slice([2, 1]).shape).to.deep.equal([0, 3]);
    expect(t.slice([1]).reshape([-1]).slice(4).item()).to.equal(7);
    expect(() => t.slice(3)).to.throw("index 3 is out of range for axis 0");
    expect(() => t.slice(0, 1, 2)).to.throw("slice([start, stop])");
    expect(() => t.slice(t.gt(1))).to.throw("select(mask)");
  });

  it("says what to write for a function of NumPy's or PyTorch's that it lacks", () => {
    for (const [namespace, name, advice] of [
      [tensor, "searchsorted", "tensor.searchSorted("],
      [tensor, "zeros_like", "tensor.zerosLike("],
      [tensor, "median", "t.median("],
      [tensor, "nan_to_num", "t.nanToNum("],
      [tensor, "svd", "tensor.linalg.svd("],
      [tensor, "nanmean", "isNaN().not()).mean()"],
      [tensor, "polyfit", "lstsq"],
      [tensor, "manual_seed", "tensor.seed(n)"],
      [tensor, "randperm", "tensor.permutation("],
      [tensor, "noGrad", "only inside tensor.grad"],
      [tensor, "loadtxt", "aq.loadCSV("],
      [tensor, "random", "tensor.randn("],
      [tensor([1]), "nanMedian", "isNaN().not()).median()"],
      [tensor.fft, "stft", "rfft(frames"],
      [tensor.linalg, "matrix_rank", "tensor.linalg.matrixRank("],
    ]) {
      expect(() => namespace[name], name).to.throw(advice);
    }
    expect([tensor.then, tensor.toJSON, tensor.shape]).to.deep.equal([undefined, undefined, undefined]);
    expect(tensor.call(undefined, [1]).shape).to.deep.equal([1]);
  });

  it("gives advice that works for the methods of a pandas Series", () => {
    const follow = (name, t) => {
      try {
        t[name]();
      } catch ({ message }) {
        const [, code] = /Write (.*?)(, (or|for|where) .*)?\.$/.exec(message);
        return new Function("tensor", "t", "x", "n", "value", `return ${code}`)(tensor, t, tensor.arange(4), 2, 0);
      }
    };
    const gappy = tensor([1, NaN, 5, 9]);
    expect(follow("dropna", gappy).toArray()).to.deep.equal([1, 5, 9]);
    expect(follow("fillna", gappy).toArray()).to.deep.equal([1, 0, 5, 9]);
    expect(follow("interpolate", gappy).toArray()).to.deep.equal([1, 3, 5, 9]);
    expect(follow("rolling", gappy).toArray()).to.deep.equal([NaN, NaN, 7]);
    expect(follow("value_counts", tensor([2, 1, 2])).counts.toArray()).to.deep.equal([1, 2]);
  });

  it("pads and clips as NumPy does", () => {
    expect(tensor([1, 2]).pad([1, 2], { value: 9 }).toArray()).to.deep.equal([9, 1, 2, 9, 9]);
    expect(tensor([1, 2, 3]).pad([0, 5], { mode: "reflect" }).toArray()).to.deep.equal([1, 2, 3, 2, 1, 2, 3, 2]);
    expect(tensor([1, 5]).clip(null, 3).toArray()).to.deep.equal([1, 3]);
    expect(() => tensor([1]).pad(-1)).to.throw("pad: shape [1] takes one width");
    expect(() => tensor([1]).pad(1, tensor(0))).to.throw("expected options");
  });

  it("stacks, and names shapes that do not join", () => {
    expect(tensor.stack([tensor([1, 2]), [3, 4]]).toArray()).to.deep.equal([
      [1, 2],
      [3, 4],
    ]);
    expect(() => tensor.concat([tensor([[1]]), tensor([[1, 2]])])).to.throw("[1, 1] and [1, 2]");
  });

  it("prints in aligned rows, abridged when large, and in one line when nested", () => {
    const small = tensor(
      [
        [1.5, -20],
        [300, 0.1],
      ],
      { device: "cpu" },
    );
    expect(inspect(small)).to.equal("Tensor float32 [2, 2] on cpu\n[[1.5, -20],\n [300, 0.1]]");
    expect(inspect({ small })).to.equal("{ small: Tensor float32 [2, 2] on cpu }");
    expect(String(tensor.arange(1000))).to.include("[0, 1, 2, …, 997, 998, 999]");
    expect(String(tensor.zeros(Array(12).fill(2))).split("\n").length).to.be.below(150);
  });
});

describe("16-bit floats", () => {
  it("have IEEE 754's bit patterns", () => {
    const values = [1, -2, 65504, 65520, 2 ** -24, 2 ** -25, 1 / 3, -0];
    const bits = [0x3c00, 0xc000, 0x7bff, 0x7c00, 1, 0, 0x3555, 0x8000];
    expect(values.map((x) => encodeHalf(x, "float16"))).to.deep.equal(bits);
    expect([1, Math.PI, 1e39].map((x) => encodeHalf(x, "bfloat16"))).to.deep.equal([0x3f80, 0x4049, 0x7f80]);
  });

  it("round to the nearest, and halves to even", () => {
    const property = fc.property(fc.constantFrom("float16", "bfloat16"), fc.nat(0x7bfe), (dtype, bits) => {
      const middle = (decodeHalf(bits, dtype) + decodeHalf(bits + 1, dtype)) / 2;
      const rounded = [1 - 1e-12, 1, 1 + 1e-12].map((nudge) => encodeHalf(middle * nudge, dtype));
      expect(rounded).to.deep.equal([bits, bits + (bits % 2), bits + 1]);
    });
    fc.assert(property, { seed: 1, numRuns: 2000 });
  });
});
