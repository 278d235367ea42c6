import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { coordinates, expectClose, inBothStyles, noise, positionOf, sizeOf } from "../support/tensors.js";

const sum = (xs) => xs.reduce((total, x) => total + x, 0);
const range = (length) => [...Array(length).keys()];

/** Random elements, as a tensor and as a function of their coordinates, which gives 0 outside. */
function sample(shape, seed) {
  const data = noise(sizeOf(shape), seed * 1e6);
  const at = (...place) => (place.every((i, axis) => i >= 0 && i < shape[axis]) ? data[positionOf(place, shape)] : 0);
  return [tensor(data, { shape }), at];
}

/** The gradient of sum(f(x) × weights), projected on a direction, against central differences. */
function expectGradient(f, x) {
  const [[weights], [direction]] = [sample(f(x).shape, 8), sample(x.shape, 9)];
  const dot = (a, b) =>
    a.data().reduce(
      (
        (other) => (total, each, i) =>
          total + each * other[i]
      )(b.data()),
      0,
    );
  const [ahead, behind] = [0.01, -0.01].map((step) => dot(f(x.add(direction.mul(step)).evaluate()), weights));
  expectClose([dot(tensor.grad((y) => f(y).mul(weights).sum())(x), direction)], [(ahead - behind) / 0.02], 2e-3);
}

onEveryDevice(() => {
  describe("convolution", () => {
    const options = { stride: [2, 1], padding: [1, 2], dilation: [1, 2], groups: 2 };

    inBothStyles(() => {
      it("matches its definition, in both layouts", () => {
        const [[x, pixel], [w, weight]] = [sample([2, 4, 7, 9], 1), sample([10, 2, 3, 2], 2)];
        const bias = range(10);
        const expected = coordinates([2, 10, 4, 11]).map(([n, f, row, column]) => {
          const term = ([c, i, j]) =>
            weight(f, c, i, j) * pixel(n, 2 * Math.floor(f / 5) + c, 2 * row + i - 1, column + 2 * j - 2);
          return bias[f] + sum(coordinates([2, 3, 2]).map(term));
        });
        expectClose(nn.conv2d(x, w, { ...options, bias }).data(), expected);
        const last = nn.conv2d(x.transpose(0, 2, 3, 1), w, { ...options, bias, layout: "NHWC" });
        expectClose(last.transpose(0, 3, 1, 2).data(), expected);
      });

      it("is transposed by spreading each input over a window", () => {
        expect(nn.convTranspose1d([[1, 2]], [[[1, 10, 100]]], { stride: 2 }).toArray()).to.deep.equal([
          [1, 10, 102, 20, 200],
        ]);
      });
    });

    it("has gradients that agree with differences", () => {
      const [[x], [w]] = [sample([2, 4, 7, 9], 1), sample([10, 2, 3, 2], 2)];
      expectGradient((y) => nn.conv2d(y, w, options), x);
      expectGradient((y) => nn.conv2d(x, y, options), w);
    });

    it("keeps float32's precision", () => {
      // TF32 has ten bits, and would give 0.
      const fine = 1 + 2 ** -16;
      const convolved = nn.conv2d(tensor.full([4, 64, 32, 32], fine), tensor.ones([64, 64, 1, 1]));
      const multiplied = tensor.full([256, 64], fine).matmul(tensor.ones([64, 256]));
      for (const result of [convolved, multiplied]) expect(new Set(result.data())).to.have.keys(64 * fine);
    });

    it("names both shapes when they do not fit", () => {
      const x = tensor.zeros([1, 3, 4, 4]);
      expect(() => nn.conv2d(x, tensor.zeros([8, 2, 3, 3]))).to.throw(
        /conv2d: .*\[1, 3, 4, 4\].*\[8, 2, 3, 3\].*3 channels/,
      );
      expect(() => nn.conv2d(x, tensor.zeros([8, 3, 5, 5]))).to.throw(
        "window of [5, 5] does not fit the input's [4, 4]",
      );
      expect(() => nn.conv2d(x, tensor.zeros([8, 3, 1, 1]), { stride: 0 })).to.throw("stride must be");
      expect(() => nn.conv2d(x, tensor.zeros([8, 3, 1, 1]), { bias: [1] })).to.throw("bias has shape [1]");
      expect(nn.conv2d(tensor.zeros([0, 3, 4, 4]), tensor.zeros([8, 3, 3, 3])).shape).to.deep.equal([0, 8, 2, 2]);
    });
  });

  describe("pooling", () => {
    const row = () => tensor([[-1, -5, -5, -2, -7]]);

    it("pads with what cannot win, and gives the first winner the gradient", () => {
      expect(nn.maxPool1d(row(), 2, { padding: 1 }).toArray()).to.deep.equal([[-1, -5, -2]]);
      const gradient = tensor.grad((x) => nn.maxPool1d(x, 2, { padding: 1 }).sum())(row());
      expect(gradient.toArray()).to.deep.equal([[1, 1, 0, 1, 0]]);
    });

    it("averages with and without the padding", () => {
      const average = (options) => nn.avgPool1d(row(), 2, options).toArray()[0];
      expect(average({ padding: 1 })).to.deep.equal([-0.5, -5, -4.5]);
      expect(average({ padding: 1, countIncludePad: false })).to.deep.equal([-1, -5, -4.5]);
      expect(average({ ceilMode: true })).to.deep.equal([-3, -3.5, -7]);
    });
  });

  describe("norms", () => {
    inBothStyles(() => {
      it("stay accurate far from zero, on rows of any length", () => {
        for (const length of [3, 700, 17000]) {
          const row = noise(length, 777777).map((x) => x + 100);
          const mean = sum([...row]) / length;
          const deviation = Math.sqrt(sum([...row].map((x) => (x - mean) ** 2)) / length + 1e-5);
          const expected = [...row].map((x) => (x - mean) / deviation);
          expectClose(nn.layerNorm(tensor([row, row])).data(), [...expected, ...expected], 1e-4);
        }
      });
    });

    it("scale by the root mean square, or by given statistics", () => {
      expectClose(nn.rmsNorm([1, 7], { weight: [5, 10], eps: 0 }).data(), [1, 14]);
      const normal = nn.batchNorm([[3, 8]], { mean: [1, 2], variance: [4, 9], bias: [10, 20], eps: 0 });
      expectClose(normal.data(), [11, 22]);
      expect(() => nn.layerNorm([[1, 2, 3]], { weight: [1, 2] })).to.throw(
        "weight has shape [2], which is not how [1, 3] ends",
      );
    });

    it("have gradients that agree with differences", () => {
      expectGradient((x) => nn.layerNorm(x), sample([3, 20], 1)[0]);
    });
  });

  describe("attention", () => {
    inBothStyles(() => {
      it("matches its definition, with shared heads, a mask and causality", () => {
        for (const queries of [2, 70]) {
          const [[q, query], [k, key], [v, value]] = [
            sample([4, queries, 6], 1),
            sample([2, 100, 6], 2),
            sample([2, 100, 5], 3),
          ];
          // The first query may see nothing, which gives zeros.
          const allowed = (i, j) => i > 0 && (i + j) % 3 > 0;
          const mask = tensor(range(queries).map((i) => range(100).map((j) => allowed(i, j))));
          const expected = coordinates([4, queries]).flatMap(([h, i]) => {
            const seen = range(100).filter((j) => allowed(i, j) && j <= i + 100 - queries);
            const weights = seen.map((j) =>
              Math.exp(sum(range(6).map((d) => query(h, i, d) * key(h >> 1, j, d))) / Math.sqrt(6)),
            );
            return range(5).map((d) => sum(seen.map((j, at) => (weights[at] / sum(weights)) * value(h >> 1, j, d))));
          });
          expectClose(nn.attention(q, k, v, { mask, causal: "end" }).data(), expected);
        }
      });
    });

    it("copies nothing between a projection and its gradient", () => {
      const mix = (x) => {
        const heads = x.split(3, -1).map((part) => part.reshape([2, 9, 2, 8]).swapAxes(1, 2));
        return nn
          .attention(...heads, { causal: true })
          .swapAxes(1, 2)
          .reshape([2, 9, 16]);
      };
      const [x, into, outOf] = [
        [2, 9, 16],
        [16, 48],
        [16, 16],
      ].map((shape) => tensor.randn(shape, { seed: 1 }).evaluate());
      const gradient = tensor.grad((weight) => mix(x.matmul(weight)).matmul(outOf).square().sum());
      const names = tensor.profile(() => gradient(into)).timeline.map(({ name }) => name);
      const between = names.slice(names.indexOf("attention"), names.lastIndexOf("matmul"));
      expect(between.filter((name) => !/^attention|matmul|mul$/.test(name))).to.deep.equal([]);
      expect(between).to.include("attention gradient");
    });

    it("names the shapes when they do not fit", () => {
      const [q, k] = [tensor.zeros([3, 5, 8]), tensor.zeros([2, 5, 8])];
      expect(() => nn.attention(q, k, k)).to.throw("queries [3, 5, 8], keys [2, 5, 8]");
      expect(() => nn.attention(q, q, q, { mask: tensor.zeros([4]) })).to.throw(
        "attention: shape [4] does not stretch",
      );
    });
  });

  describe("activations and losses", () => {
    it("stay finite at the extremes", () => {
      const x = tensor([-100, 0, 100]);
      const total = [nn.gelu, nn.silu, nn.softplus, nn.mish].reduce((sum, f) => sum.add(f(x)), tensor(0));
      expectClose(total.data(), [0, Math.LN2, 400]);
    });

    it("give the cross-entropy, and report a class that does not exist", () => {
      const logits = tensor([
        [0, Math.log(3), -Infinity],
        [1000, 0, 0],
      ]);
      expectClose([nn.crossEntropy(logits, [1, 1]).item()], [(Math.log(4 / 3) + 1000) / 2]);
      expectClose([nn.crossEntropy(logits, [0, -100]).item()], [Math.log(4)]);
      expect(() => nn.crossEntropy(logits, [0, -1]).item()).to.throw("crossEntropy: the index at position 1");
      expect(() => nn.mseLoss([[1], [2]], [1, 2])).to.throw("[2, 1] and [2]");
    });

    it("drop the share asked for, and keep the mean", () => {
      const kept = nn.dropout(tensor.ones(20000), 0.75, { seed: 1 }).data();
      expect(new Set(kept)).to.have.keys(0, 4);
      expectClose([sum(kept) / 20000], [1], 0.04);
    });
  });
});
