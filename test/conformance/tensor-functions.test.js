// The shaders behind the everyday functions, and their errors. test/interop/torch-functions.test.js has their meanings.
import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { generator, inBothStyles, withEachDispatchTwice } from "../support/tensors.js";

const next = generator(18);
const numbers = Array.from({ length: 4500 }, () => Math.floor(next() * 90) - 20);
const ints = (data) => tensor(data, { dtype: "int32" });

describe("everyday functions", () => {
  onEveryDevice(() => {
    inBothStyles(() => {
      /** After an interrupt, a shader may run again. */
      const twice = (work) => {
        const x = ints(numbers);
        return withEachDispatchTwice(x.device, () => work(x).toArray());
      };

      it("lists what a mask marks", () => {
        expect(twice((x) => x.gt(60).nonzero()[0])).to.deep.equal([...numbers.keys()].filter((at) => numbers[at] > 60));
      });

      it("searches a sorted vector", () => {
        const sorted = [-7, 0, 0, 0, 5, 33, 68];
        const expected = numbers.map((x) => sorted.filter((each) => each < x).length);
        expect(twice((x) => tensor.searchSorted(ints(sorted), x))).to.deep.equal(expected);
      });

      it("counts", () => {
        const expected = Array.from({ length: 70 }, (_, bin) => numbers.filter((x) => Math.abs(x) === bin).length);
        expect(twice((x) => tensor.bincount(x.abs(), { length: 70 }))).to.deep.equal(expected);
      });

      it("counts in more bins than a GPU's threads keep", () => {
        const counts = tensor.bincount(ints([4999, 2, 4999]), { length: 5000 }).toArray();
        expect(counts).to.deep.equal(Array(5000).fill(0).with(2, 1).with(4999, 2));
      });

      it("finds ranks", () => {
        const sorted = numbers.toSorted((a, b) => a - b);
        const expected = [sorted[0], sorted[449], sorted[2249], sorted[4499]];
        expect(twice((x) => x.quantile([0, 0.1, 0.5, 1], 0, { method: "lower" }))).to.deep.equal(expected);
      });
    });

    it("follows new data in a compiled function, or says that it cannot", () => {
      const count = tensor.compile((x) => tensor.bincount(x, { length: 3 }));
      for (const [ids, counts] of [
        [
          [0, 0, 2],
          [2, 0, 1],
        ],
        [
          [1, 1, 1],
          [0, 3, 0],
        ],
        [
          [2, 1, 2],
          [0, 1, 2],
        ],
      ]) {
        expect(count(ints(ids)).toArray()).to.deep.equal(counts);
      }
      expect(() => count(ints([0, 3, 1])).toArray()).to.throw(
        "bincount: the index at position 1 is out of range for ids from 0 to 2",
      );
      const { bincount, histogram, oneHot } = tensor;
      for (const f of [(x) => x.unique(), (x) => x.nonzero(), (x) => x.select(x.gt(0)), bincount, oneHot, histogram]) {
        expect(() => tensor.compile((x) => f(x))(ints([1, 2]))).to.throw(
          /inside tensor.compile, because .* on the data/,
        );
      }
    });
  });

  it("keeps the shape and the dtype in a constant like another", () => {
    const like = [
      tensor.zerosLike(ints([[5, 6]])),
      tensor.onesLike([true]),
      tensor.fullLike(ints([1]), 0.5, { dtype: "float32" }),
    ];
    expect(like.map((t) => [t.dtype, t.toArray()])).to.deep.equal([
      ["int32", [[0, 0]]],
      ["bool", [true]],
      ["float32", [0.5]],
    ]);
  });

  it("says whether all is close as a boolean, even of large integers", () => {
    expect(tensor.allClose(ints([20240132]), [20240132], { rtol: 0 })).to.equal(true);
    expect(tensor.allClose(ints([20240132]), [20240133], { rtol: 0 })).to.equal(false);
  });

  it("changes no whole number in a histogram", () => {
    const times = ints([1700000001, 1700000002, 1700000009]);
    const { counts, edges } = tensor.histogram(times, { bins: 2 });
    expect(counts.toArray()).to.deep.equal([2, 1]);
    expect(edges.toArray()).to.deep.equal([1700000001, 1700000005, 1700000009]);
    expect(() => tensor.histogram(times, { bins: 3 })).to.throw("float32 cannot tell the edges apart");
  });

  it("names the cause of an error", () => {
    const [m, v] = [tensor.ones([2, 3]), tensor.ones([3])];
    const errors = [
      [() => tensor.einsum("ij,jk", m, m), 'lengths 3 and 2 for "j"'],
      [() => tensor.einsum("ii", tensor.ones([1, 3])), 'lengths 1 and 3 for "i"'],
      [() => tensor.einsum("ij,jk", m), "each of its 2 terms, but got 1"],
      [() => tensor.einsum("ijk", m), 'term "ijk" for a tensor of shape [2, 3]'],
      [() => tensor.einsum("i->j", v), "in no input"],
      [() => tensor.einsum("i->ii", v), "use tensor.diag"],
      [() => tensor.einsum("...j->j", m), 'needs "..." in its output'],
      [() => tensor.einsum("i-j", m), "is not an equation"],
      [() => v.quantile(95), "q must be from 0 to 1, but is 95"],
      [() => m.median({ dim: 0 }), "Write median(0)"],
      [() => m.select(0, 1), "use gather or slice"],
      [() => m.select(v.gt(0)), "a mask of [3] does not match shape [2, 3]"],
      [() => m.roll([1, 2]), "one for each axis"],
      [() => v.diagonal(), "tensor.diag(t)"],
      [() => tensor.bincount(ints([3, -1])), "from -1 to 3"],
      [() => tensor.histogram(v, 20), "{ bins: 20"],
      [() => tensor.histogram([1, NaN]), "Pass { range }"],
      [() => tensor.histogram(v, { bins: [2, 1] }), "ascending order"],
      [() => tensor.searchSorted(m, v), "the sorted tensor comes first"],
      [() => tensor.interp(v, v, m), "vectors of one length"],
      [() => tensor.cov(m, v, { rowVar: false }), "equally long columns"],
      [() => tensor.allClose(m, [1, 2]), "allClose: shapes [2, 3] and [2]"],
      [() => v.masked_select, "t.select(mask)"],
    ];
    for (const [call, message] of errors) expect(call).to.throw(message);
  });
});
