import { expect } from "chai";
import fc from "fast-check";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import {
  coordinates,
  expectClose,
  inBothStyles,
  noise,
  positionOf,
  sizeOf,
  withEachDispatchTwice,
} from "../support/tensors.js";

onEveryDevice((device) => {
  const grid = () => tensor.arange(6).reshape([2, 3]);

  describe("writing by index", () => {
    it("replaces a slice in a copy", () => {
      const original = grid();
      expect(original.sliceUpdate([7, 8], "...", [null, null, -2]).toArray()).to.deep.equal([
        [8, 1, 7],
        [8, 4, 7],
      ]);
      expect(original.slice(0).toArray()).to.deep.equal([0, 1, 2]);
      expect(() => original.sliceUpdate([1, 2], 0)).to.throw("sliceUpdate: shape [2] does not stretch to [3]");
    });

    it("never cuts an update down to an integer dtype", () => {
      const bytes = tensor([1, 2], { dtype: "uint8" });
      expect(() => bytes.sliceUpdate(0.5, 0)).to.throw("uint8 cannot hold 0.5");
      expect(() => bytes.sliceUpdate([300], [0, 1])).to.throw("300 does not fit in uint8");
      expect(() => bytes.scatter([0], tensor([300], { dtype: "int32" }))).to.throw("uint8 cannot hold int32");
    });

    inBothStyles(() => {
      it("keeps the last update of a repeated index, and gives only that one a gradient", () => {
        const write = (updates) => tensor.zeros(3).scatter([2, 0, 2], updates);
        expect(write([5, 6, 7]).toArray()).to.deep.equal([6, 0, 7]);
        expect(
          tensor
            .grad((updates) => write(updates).sum())(tensor([5, 6, 7]))
            .toArray(),
        ).to.deep.equal([0, 1, 1]);
      });

      it("adds once, even if an interrupt makes its shader run again", () => {
        const added = withEachDispatchTwice(device(), () => tensor([1, 2]).scatter([1, 1], 10, 0, { add: true }));
        expect(added.toArray()).to.deep.equal([1, 22]);
      });

      it("adds repeated indices in order, and halves in float32", () => {
        const updates = noise(3000).map((x) => x * 1e4 ** x);
        const indices = Int32Array.from(updates, (_, i) => (i * i) % 7);
        const expected = new Float32Array(7);
        updates.forEach((x, i) => (expected[indices[i]] += x));
        expect(tensor.zeros(7).scatter(tensor(indices), updates, 0, { add: true }).data()).to.deep.equal(expected);
        const counts = tensor.zeros(1, { dtype: "float16" }).scatter(new Int32Array(4096), 1, 0, { add: true });
        expect(counts.item()).to.equal(4096);
      });
    });

    it("takes whole float32 indices, and reports others when the result is read", () => {
      expect(
        grid()
          .gather(tensor([2, -3]), 1)
          .toArray(),
      ).to.deep.equal([
        [2, 0],
        [5, 3],
      ]);
      expect(() =>
        grid()
          .gather(tensor([0, 0.5]))
          .sum()
          .item(),
      ).to.throw("position 1 is not whole");
      expect(() =>
        grid()
          .scatter(tensor([2]), 1)
          .data(),
      ).to.throw("out of range for axis 0 of shape [2, 3]");
    });
  });

  describe("ordering", () => {
    inBothStyles(() => {
      it("sorts stably, with NaN as the greatest", () => {
        const t = tensor([2, NaN, -0, 0, -Infinity, 2]);
        expect(t.argsort().toArray()).to.deep.equal([4, 2, 3, 0, 5, 1]);
        expect(t.argsort(0, { descending: true }).toArray()).to.deep.equal([1, 0, 5, 2, 3, 4]);
        const long = noise(9001);
        expect(tensor(long).sort().data()).to.deep.equal(long.toSorted());
      });

      it("finds the top k among ties that fill whole chunks", () => {
        const row = new Float32Array(40000).fill(1, 20000).with(39999, 2);
        for (const k of [3, 600]) {
          const expected = [39999, ...Array.from({ length: k - 1 }, (_, i) => 20000 + i)];
          expect(tensor(row).topK(k).indices.toArray()).to.deep.equal(expected);
        }
      });
    });

    it("keeps a long running sum accurate, and a running count exact", () => {
      expectClose([tensor.full(1e6, 0.1).cumsum().data().at(-1)], [Math.fround(0.1) * 1e6], 1e-6);
      expect(tensor([200, 200], { dtype: "uint8" }).cumsum().toArray()).to.deep.equal([200, 400]);
    });

    it("draws integers in range, and every index once in a permutation", () => {
      expect([...new Set(tensor.randint(-2, 2, [200], { seed: 1 }).toArray())]).to.have.members([-2, -1, 0, 1]);
      const order = tensor.permutation(50, { seed: 1 }).toArray();
      expect(order)
        .to.have.members([...Array(50).keys()])
        .and.not.have.ordered.members([...Array(50).keys()]);
    });
  });

  describe("views", () => {
    it("reshape any transposed slice to its elements in order", () => {
      const lengths = fc.array(fc.integer({ min: 1, max: 4 }), { minLength: 3, maxLength: 3 });
      const order = fc.shuffledSubarray([0, 1, 2], { minLength: 3 });
      const property = fc.property(lengths, order, order, (shape, axes, wanted) => {
        const padded = shape.with(2, 2 * shape[2] + 1);
        const view = tensor.arange(sizeOf(padded)).reshape(padded).slice("...", [1, null, 2]).transpose(axes);
        const expected = coordinates(view.shape).map((at) => {
          const [i, j, k] = [0, 1, 2].map((axis) => at[axes.indexOf(axis)]);
          return positionOf([i, j, 2 * k + 1], padded);
        });
        expect([...view.reshape(wanted.map((axis) => shape[axis])).data()]).to.deep.equal(expected);
      });
      fc.assert(property, { seed: 1, numRuns: 150 });
    });

    it("work on empty and zero-dimensional tensors", () => {
      const [empty, scalar] = [tensor.zeros([0, 3]), tensor(2)];
      const results = [
        empty.sort(),
        empty.cumsum(1),
        empty.softmax(),
        empty.softmax(0),
        empty.gather([]),
        empty.tril(),
      ];
      for (const result of results) expect([result.shape, result.toArray()]).to.deep.equal([[0, 3], []]);
      expect(empty.topK(2).values.shape).to.deep.equal([0, 2]);
      expect(empty.pad(1).sum().item()).to.equal(0);
      expect(empty.mean(0).toArray()).to.deep.equal([NaN, NaN, NaN]);
      expect([scalar.sum(), scalar.argmax(), scalar.cumsum(), scalar.tile([2])].map((t) => t.toArray())).to.deep.equal([
        2,
        0,
        [2],
        [2, 2],
      ]);
    });
  });
});
