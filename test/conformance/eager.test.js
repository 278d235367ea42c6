// Plain code repeats what it did for inputs of the same form, and `concat` extends a cache where it lies.
import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";

const times = (count, work) => Array.from({ length: count }, (_, at) => work(at));
const total = (numbers) => numbers.reduce((sum, number) => sum + number, 0);

onEveryDevice((device) => {
  describe("an operation that has run before", () => {
    it("takes the new numbers, scalars and places", () => {
      for (const scale of [2, 2, 0.5, 0.25, 0.25]) {
        const numbers = times(6, (at) => at + 8 * scale);
        const x = tensor(numbers);
        for (const start of [0, 1, 1, 3]) {
          const part = x.slice([start, start + 3]);
          expect(part.mul(scale).sum().item()).to.equal(scale * total(numbers.slice(start, start + 3)));
        }
      }
    });

    it("tells one operand twice from two operands", () => {
      const [a, b] = [tensor([1, 2]), tensor([3, 5])];
      const pairs = [a, a, a, b, b, b, b, a];
      expect(times(4, (at) => pairs[2 * at].matmul(pairs[2 * at + 1]).item())).to.deep.equal([5, 13, 34, 13]);
    });

    it("obeys autocast", () => {
      const x = tensor([1, 2]);
      const dtypes = times(4, (at) => (at % 2 ? nn.autocast("bfloat16", () => x.matmul(x)) : x.matmul(x)).dtype);
      expect(dtypes).to.deep.equal(["float32", "bfloat16", "float32", "bfloat16"]);
    });

    it("stores a lazy input as it did the first time, and frees its temporaries", () => {
      const w = tensor(times(2, (at) => [at, 1]));
      const sizes = times(3, (at) => {
        const x = tensor(times(2, (row) => [at, row]));
        const lazy = x.add(1);
        const product = lazy.matmul(w);
        expect(product.toArray()).to.deep.equal(times(2, (row) => [row + 1, at + row + 2]));
        expect(tensor.profile(() => lazy).launches).to.equal(0);
        expect(lazy.toArray()).to.deep.equal(times(2, (row) => [at + 1, row + 1]));
        const held = device().allocatedSize;
        for (const each of [x, lazy, product]) each.dispose();
        return held - device().allocatedSize;
      });
      expect(sizes[0]).to.be.above(0);
      expect(sizes).to.deep.equal([sizes[0], sizes[0], sizes[0]]);
    });

    it("gives a residual stream's norms a few shaders, however many layers there are", () => {
      const y = tensor([1, -1]);
      let x = tensor([0, 0]);
      const sources = times(12, () => nn.rmsNorm((x = x.add(y)), { eps: 0 }).source());
      expect(new Set(sources).size).to.be.at.most(2);
      expect(x.toArray()).to.deep.equal([12, -12]);
    });

    it("reports the faults of its own inputs, and of no others", () => {
      const table = tensor([1, 2, 3]);
      const sumAt = (index) => table.gather(tensor([index]).abs().evaluate()).sum();
      const [good, bad, again] = [1, 7, 2].map(sumAt);
      expect(() => bad.item()).to.throw("out of range");
      expect([good.item(), again.item()]).to.deep.equal([2, 3]);
    });
  });

  describe("a cache that concat extends", () => {
    const rowsAt = (from, count) => times(2, (head) => times(count, (row) => [head, from + row]));
    const extended = (cache, from, count = 1) => tensor.concat([cache, tensor(rowsAt(from, count))], 1);
    const grown = (length) =>
      times(length - 4, (at) => at + 4).reduce((cache, at) => extended(cache, at), tensor(rowsAt(0, 4)));

    it("is seldom copied, and leaves every earlier one as it was", () => {
      const caches = [tensor(rowsAt(0, 4))];
      const { timeline } = tensor.profile(() => times(100, (at) => void caches.push(extended(caches[at], at + 4))));
      expect(timeline.filter(({ name }) => name !== "write").length).to.be.within(100, 110);
      for (const cache of caches) expect(cache.toArray()).to.deep.equal(rowsAt(0, cache.shape[1]));
    });

    it("branches", () => {
      const trunk = grown(20);
      const [first, second] = [extended(trunk, 100), extended(trunk, 200, 2)];
      const rewound = extended(extended(first, 101).slice(null, [0, 20]), 300);
      const tails = [first, second, rewound].map((cache) => cache.slice(0, [19], 1).toArray());
      expect(tails).to.deep.equal([
        [19, 100],
        [19, 200, 201],
        [19, 300],
      ]);
    });

    it("slides, and is not confused with other views of it", () => {
      let cache = grown(12);
      for (let at = 12; at < 50; at++) cache = extended(cache.slice(null, [1]), at);
      const oneHead = tensor.concat([cache.slice([1]), tensor([[[1, 50]]])], 1);
      expect(oneHead.toArray()).to.deep.equal(rowsAt(38, 13).slice(1));
      expect(extended(cache.flip(0), 50).slice(null, 0, 0).toArray()).to.deep.equal([1, 0]);
      expect(extended(cache, 50).toArray()).to.deep.equal(rowsAt(38, 13));
    });

    it("lets a shader change one length and no other, and outlives those that are disposed", () => {
      const source = "kernel void increment(device float* x, uint i [[thread_position_in_grid]]) { x[i] += 1; }";
      const increment = device().compile(source).kernel("increment");
      let cache = grown(6);
      for (let at = 6; at < 20; at++) {
        const longer = extended(cache, at);
        increment.dispatch({ x: cache }, { threads: cache.size });
        cache.dispose();
        cache = longer;
      }
      expect(cache.toArray()).to.deep.equal(rowsAt(0, 20));
    });

    it("keeps a fault in new rows from the shorter one", () => {
      const cache = grown(8);
      const bad = tensor.concat([cache, cache.gather(tensor([9]).abs().evaluate(), 1)], 1);
      const firstRow = (each) => each.gather([0], 1).toArray();
      expect(() => firstRow(bad)).to.throw("out of range");
      bad.dispose();
      expect(firstRow(cache)).to.deep.equal(rowsAt(0, 1));
    });

    it("is copied by a gradient and by a compiled function", () => {
      const cache = grown(8);
      const step = tensor.compile((row) => tensor.concat([cache, row], 1));
      const results = times(4, (at) => step(tensor(rowsAt(at, 1))));
      expect(results.map((each) => each.slice(0, -1, 1).item())).to.deep.equal([0, 1, 2, 3]);
      const gradient = tensor.grad((row) => tensor.concat([cache, row], 1).square().sum())(tensor(rowsAt(3, 1)));
      expect(gradient.toArray()).to.deep.equal([[[0, 6]], [[2, 6]]]);
    });
  });
});
