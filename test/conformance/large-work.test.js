// Work that is large enough for tiles, radix sorts and chunks, against plain loops.
import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, inBothStyles, noise, sizeOf, withEachDispatchTwice } from "../support/tensors.js";

const listOf = (length, element) => Array.from({ length }, (_, at) => element(at));
/** Small whole numbers, which every dtype holds and adds exactly. */
const wholes = (length, count = 7) => listOf(length, (at) => ((at * 7919) % 10007) % count);
const flat = (t) => Array.from(t.data(), Number);
const make = (numbers, shape, dtype = "float32") => tensor(numbers, { shape, dtype });

function expectSame(actual, expected) {
  const numbers = flat(actual);
  const first = expected.findIndex((x, at) => !Object.is(numbers[at], x));
  expect(numbers).to.have.length(expected.length);
  expect(first, `${numbers[first]} is not ${expected[first]}`).to.equal(-1);
}

onEveryDevice((device) => {
  describe("large work", () => {
    for (const dtype of ["float32", "float16"]) {
      it(`computes and sums short, transposed and stepped rows of ${dtype}`, () => {
        const numbers = wholes(6 * 701);
        const [short, turned] = [make(numbers, [1402, 3], dtype), make(numbers, [6, 701], dtype).transpose()];
        const ofTurned = listOf(numbers.length, (at) => numbers[(at % 6) * 701 + Math.floor(at / 6)]);
        expectSame(
          short.add(make([1, 2, 3], [3], dtype)),
          numbers.map((x, at) => x + 1 + (at % 3)),
        );
        expectSame(
          turned.sub(short.reshape(701, 6)),
          ofTurned.map((x, at) => x - numbers[at]),
        );
        expectSame(
          short.max(1),
          listOf(1402, (row) => Math.max(...numbers.slice(3 * row, 3 * row + 3))),
        );
        const stepped = short.flatten().slice([1, null, 2]).reshape(3, 701).transpose();
        expectSame(
          stepped.sum(1),
          listOf(701, (at) => [0, 1, 2].reduce((sum, k) => sum + numbers[1 + 2 * (701 * k + at)], 0)),
        );
      });
    }

    it("gives the elements in order after evaluating a transposed tensor as it lies", () => {
      const numbers = wholes(70 * 40);
      const result = make(numbers, [70, 40]).transpose().mul(2).evaluate();
      expect(tensor.profile(() => result.evaluate()).launches).to.equal(0);
      expectSame(
        result,
        listOf(2800, (at) => 2 * numbers[(at % 70) * 40 + Math.floor(at / 70)]),
      );
    });

    it("rounds each step of a chain of halves, subnormal or overflowing", () => {
      const x = make(
        listOf(3000, (at) => (at % 2 ? -1.37 : 1.37) * 2 ** (at / 75 - 25)),
        [3000],
        "float16",
      );
      const stepwise = x.mul(1.7).evaluate().mul(0.3).evaluate();
      expectSame(x.mul(1.7).mul(0.3), flat(stepwise));
      expect(flat(stepwise).at(-1)).to.equal(-Infinity);
    });

    it("is right for the rare element among usual ones", () => {
      const floats = Array.from(noise(5000), (x) => Math.fround(100 * x))
        .with(7, 2 ** 100)
        .with(4000, -(2 ** 21) - 0.25);
      expectClose(make(floats, [5000]).sin().data(), floats.map(Math.sin), 1e-6);
      expectSame(
        make(floats, [5000]).abs().mod(3),
        floats.map((x) => Math.abs(x) % 3),
      );
      const integers = listOf(5000, (at) => BigInt(at - 2500) * 1001n)
        .with(9, 2n ** 62n + 1n)
        .with(3000, -(2n ** 63n));
      const divisors = listOf(5000, (at) => BigInt((at % 13) - 6));
      const floored = (a, b) =>
        b === 0n ? 0n : BigInt.asIntN(64, a / b - (a % b !== 0n && a < 0n !== b < 0n ? 1n : 0n));
      expect([...tensor(integers).floorDiv(tensor(divisors)).data()]).to.deep.equal(
        integers.map((a, at) => floored(a, divisors[at])),
      );
    });

    it("packs a row of an odd length", () => {
      const numbers = wholes(2 ** 17 + 5);
      expectSame(
        make(numbers, [numbers.length], "bfloat16").add(1),
        numbers.map((x) => x + 1),
      );
    });

    inBothStyles(() => {
      it("scans rows, columns and long axes", () => {
        for (const shape of [
          [3, 70001, 1],
          [2, 300, 9],
          [50, 5, 3],
        ]) {
          const [numbers, [, length, width]] = [wholes(sizeOf(shape)), shape];
          const expected = [...numbers];
          for (const at of expected.keys())
            if (Math.floor(at / width) % length > 0) expected[at] += expected[at - width];
          expectSame(make(numbers, shape).cumsum(1), expected);
        }
      });

      it("sorts short and long rows, and keeps ties in order", () => {
        for (const [rows, length] of [
          [40, 70],
          [2, 2500],
          [2, 66000],
        ]) {
          const numbers = Array.from(noise(rows * length), (x) => Math.fround(Math.round(x * 999) / 7) + 0);
          const expected = listOf(rows, (row) =>
            listOf(length, (at) => at).sort((a, b) => numbers[row * length + a] - numbers[row * length + b]),
          );
          expectSame(make(numbers, [rows, length]).argsort(), expected.flat());
        }
      });

      it("puts elements along an axis, once even if its shaders run twice", () => {
        for (const [count, add] of [
          [20, true],
          [90, true],
          [90, false],
        ]) {
          const [indices, updates] = [wholes(4 * count * 3, 30), wholes(4 * count * 3, 5)];
          const expected = Array(4 * 30 * 3).fill(1);
          indices.forEach((index, at) => {
            const to = (Math.floor(at / count / 3) * 30 + index) * 3 + (at % 3);
            expected[to] = updates[at] + (add ? expected[to] : 0);
          });
          const given = [make(indices, [4, count, 3], "int32"), make(updates, [4, count, 3])];
          expectSame(
            withEachDispatchTwice(device(), () => tensor.ones([4, 30, 3]).putAlongAxis(...given, 1, { add })),
            expected,
          );
        }
      });

      it("adds and counts into a few bins, and finds marks", () => {
        const ids = wholes(6000, 3);
        const counts = [0, 1, 2].map((id) => ids.filter((each) => each === id).length);
        const given = make(ids, [6000], "int32");
        expectSame(
          tensor.ones(3).scatter(given, 2, 0, { add: true }),
          counts.map((count) => 1 + 2 * count),
        );
        expectSame(tensor.bincount(given), counts);
        expectSame(
          given.nonzero()[0],
          [...ids.keys()].filter((at) => ids[at] > 0),
        );
      });
    });

    it("pools rows that are longer than a thread's run, and passes their gradients back", () => {
      const numbers = Array.from(noise(1101), Math.fround);
      const winners = listOf(551, (window) =>
        [-1, 0, 1]
          .map((k) => 2 * window + k)
          .reduce((best, at) => ((numbers[at] ?? -9) > (numbers[best] ?? -9) ? at : best)),
      );
      const pooled = (x) => nn.maxPool1d(x, 3, { stride: 2, padding: 1 });
      const x = make(numbers, [1, 1, 1101]);
      expectSame(
        pooled(x),
        winners.map((at) => numbers[at]),
      );
      expectSame(
        tensor.grad((own) => pooled(own).sum())(x),
        numbers.map((_, at) => winners.filter((each) => each === at).length),
      );
    });

    it("puts each element of a histogram on the right side of an edge", () => {
      const edges = listOf(31, (at) => Math.fround(-1 + (at * 3) / 30));
      const data = [...edges, ...edges.map((edge) => Math.fround(edge - 2 ** -22)), NaN, Infinity, -Infinity, 2.001];
      const expected = listOf(
        30,
        (bin) => data.filter((x) => x >= edges[bin] && (bin < 29 ? x < edges[bin + 1] : x <= 2)).length,
      );
      expectSame(tensor.histogram(data, { bins: edges }).counts, expected);
    });
  });
});
