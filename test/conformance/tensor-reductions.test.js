import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { coordinates, expectClose, inBothStyles, noise, positionOf, sizeOf } from "../support/tensors.js";

/** The elements that each output folds. */
function groups(data, shape, axes) {
  const kept = shape.map((length, axis) => (axes.includes(axis) ? 1 : length));
  const result = Array.from({ length: sizeOf(kept) }, () => []);
  coordinates(shape).forEach((at, index) => result[positionOf(at, kept)].push(data[index]));
  return result;
}

const sum = (xs) => xs.reduce((total, x) => total + x, 0);

function product(a, b, left, right, shape) {
  return coordinates(shape).map((at) => {
    let total = 0;
    for (let k = 0; k < left.at(-1); k++)
      total += a[positionOf(at.with(-1, k), left)] * b[positionOf(at.with(-2, k), right)];
    return total;
  });
}

onEveryDevice((device) => {
  const make = (data, options) => tensor(data, { device: device(), ...options });

  describe("reductions", () => {
    inBothStyles(() => {
      it("sum over any axes", () => {
        const cases = [
          [[1], [0]],
          [[70001], [0]],
          [[300, 3], [1]],
          [[3, 17000], [1]],
          [[300, 270], [0]],
          [[4, 70, 9], [1]],
          [
            [4, 70, 9],
            [2, 0],
          ],
        ];
        for (const [shape, axes] of cases) {
          const data = noise(sizeOf(shape));
          expectClose(make(data, { shape }).sum(axes).data(), groups(data, shape, axes).map(sum), 1e-4);
        }
      });

      it("find the first greatest element, and let NaN win", () => {
        const t = make([
          [1, 7, 7, -2],
          [-Infinity, -Infinity, -Infinity, -Infinity],
          [9, 0, NaN, NaN],
        ]);
        expect(t.max(1).toArray()).to.deep.equal([7, -Infinity, NaN]);
        expect(t.argmax(-1).toArray()).to.deep.equal([1, 0, 2]);
      });

      it("count in 64 bits", () => {
        expect(make([2147483647, 2147483647, 3], { dtype: "int32" }).sum().item()).to.equal(2 ** 32 + 1);
        expect(
          make([
            [true, false],
            [false, false],
          ])
            .any(1)
            .toArray(),
        ).to.deep.equal([true, false]);
      });

      it("multiply matrices of awkward sizes, in broadcast batches", () => {
        const cases = [
          [
            [67, 35],
            [35, 81],
            [67, 81],
          ],
          [
            [2, 1],
            [1, 2],
            [2, 2],
          ],
          [
            [2, 1, 5, 3],
            [3, 3, 4],
            [2, 3, 5, 4],
          ],
        ];
        for (const [left, right, shape] of cases) {
          const [a, b] = [noise(sizeOf(left), 1), noise(sizeOf(right), 2)];
          const result = make(a, { shape: left }).matmul(make(b, { shape: right }));
          expect(result.shape).to.deep.equal(shape);
          expectClose(result.data(), product(a, b, left, right, shape));
        }
      });

      it("multiply views, and add halves up in float32", () => {
        const t = make([
          [1, 2, 3],
          [4, 5, 6],
        ]);
        expect(t.slice([null, null, -1]).matmul(t.transpose()).toArray()).to.deep.equal([
          [32, 77],
          [14, 32],
        ]);
        const ones = make(new Float32Array(8192).fill(1), { dtype: "float16", shape: [2, 4096] });
        expect([...ones.matmul(ones.transpose()).data()]).to.deep.equal([4096, 4096, 4096, 4096]);
      });

      it("rank the top k, with ties to the lower index", () => {
        for (const [length, k] of [
          [5, 5],
          [3000, 1],
          [3000, 50],
          [3000, 1500],
        ]) {
          const rows = [noise(length, 3), noise(length, 4).map((x) => Math.round(x * 3))];
          const { values, indices } = make(rows).topK(k);
          const expected = rows.map((row) => [...row.keys()].sort((i, j) => row[j] - row[i] || i - j).slice(0, k));
          expect(indices.toArray()).to.deep.equal(expected);
          expectClose(
            values.data(),
            expected.flatMap((ids, row) => ids.map((id) => rows[row][id])),
            0,
          );
        }
      });
    });

    it("keep a long float32 sum accurate", () => {
      const total = make(new Float32Array(1 << 22).fill(0.1))
        .sum()
        .item();
      expectClose([total], [Math.fround(0.1) * (1 << 22)]);
    });

    it("give the mean, deviation, product, least and all", () => {
      const t = make([
        [2, 4, 4, 4],
        [5, 5, 7, 9],
      ]);
      expect([t.mean().item(), t.std().item(), t.argmin().item()]).to.deep.equal([5, 2, 0]);
      expect(t.prod(1, { keepDims: true }).toArray()).to.deep.equal([[128], [1575]]);
      expect(t.gt(2).all(1).toArray()).to.deep.equal([false, true]);
    });

    it("give a softmax that does not overflow", () => {
      const t = make([
        [1000, 1000, -Infinity],
        [0, Math.log(2), Math.log(5)],
      ]);
      const expected = [0.5, 0.5, 0, 1 / 8, 2 / 8, 5 / 8];
      expectClose(t.softmax().data(), expected);
      expectClose(t.logSoftmax().data(), expected.map(Math.log));
    });

    it("multiply by vectors", () => {
      const t = make([
        [1, 2, 3],
        [4, 5, 6],
      ]);
      expect(t.matmul([1, 0, 2]).toArray()).to.deep.equal([7, 16]);
      expect(make([1, 2]).matmul(t).toArray()).to.deep.equal([9, 12, 15]);
      expect(make([1, 2]).matmul([3, 4]).toArray()).to.equal(11);
    });

    it("rank NaN first, integers exactly, and along any axis", () => {
      const floats = new Float32Array(40).with(7, NaN).with(3, Infinity).with(0, -0);
      expect(make(floats).topK(3).indices.toArray()).to.deep.equal([7, 3, 0]);
      const integers = Int32Array.from({ length: 40 }, (_, i) => i - 38);
      expect(make(integers).topK(3).values.toArray()).to.deep.equal([1, 0, -1]);
      const wide = make([
        [2n ** 60n, 1n],
        [2n ** 60n + 1n, 0n],
      ]);
      expect(wide.topK(1, 0).indices.toArray()).to.deep.equal([[1, 0]]);
    });

    it("handle empty tensors", () => {
      const empty = tensor.zeros([2, 0], { device: device() });
      expect(empty.sum(1).toArray()).to.deep.equal([0, 0]);
      expect(empty.max(0).shape).to.deep.equal([0]);
      expect(empty.matmul(empty.transpose()).toArray()).to.deep.equal([
        [0, 0],
        [0, 0],
      ]);
      expect(() => empty.argmax()).to.throw("argmax: there is nothing to choose from in shape [2, 0]");
    });

    it("name a bad axis, option or pair of shapes", () => {
      const t = make([[1, 2, 3]]);
      expect(() => t.sum(2)).to.throw("sum: shape [1, 3] has no axis 2");
      expect(() => t.sum([1, -1])).to.throw("twice");
      expect(() => t.sum(0, { keepdims: true })).to.throw("keepDims");
      expect(() => t.matmul(t)).to.throw("cannot multiply [1, 3] by [1, 3]");
      expect(() => t.topK(4)).to.throw("k must be an integer from 0 to 3");
    });
  });
});
