import { expect } from "chai";
import { metal, nn, tensor } from "metalbook";
import { collectGarbage } from "#kernel/device/garbage.js";
import { onEveryDevice } from "../support/devices.js";

const times = (count, work) => Array.from({ length: count }, (_, at) => work(at));

/** How many plans `work` makes. A device without batches has no sign of that. */
function plansMadeBy({ driver }, work) {
  const { batch } = driver;
  let count = 0;
  driver.batch = (...args) => (count++, batch.apply(driver, args));
  try {
    work();
  } finally {
    delete driver.batch;
  }
  return count;
}

onEveryDevice((device) => {
  describe("a gradient's plan", () => {
    it("serves for other numbers, other parts of a data set, and other random draws", function () {
      if (!device().driver.batch) this.skip();
      const data = tensor(times(40, (at) => [at, 1]));
      const gradientOf = tensor.grad((w, at) => {
        const noise = tensor.rand(1).mul(0);
        return data
          .slice([at, at + 2])
          .matmul(w)
          .mul(at + 0.5)
          .add(noise)
          .sum();
      });
      let found;
      const plans = plansMadeBy(
        device(),
        () => (found = times(6, (at) => gradientOf(tensor([1, 1]), 3 * at).toArray())),
      );
      expect(found).to.deep.equal(times(6, (at) => [(6 * at + 1) * (3 * at + 0.5), 6 * at + 1]));
      expect(plans).to.equal(1);
    });

    it("leaves other values to be computed when they are read, from the weights that they had", () => {
      const layer = new nn.Linear(1, 1, { bias: false }).update({ weight: tensor([[1]]) });
      const [optimizer, kept] = [new nn.SGD(layer, { lr: 1 }), []];
      const gradientsOf = tensor.grad((net) =>
        kept[
          kept.push(
            net
              .forward([[1]])
              .cumsum(0)
              .mul(10),
          ) - 1
        ].sum(),
      );
      times(3, () => optimizer.step(gradientsOf(layer)));
      expect(kept.map((t) => t.item())).to.deep.equal([10, -90, -190]);
    });

    it("does not hold every step's weights for a value that the program keeps", () => {
      const layer = new nn.Linear(512, 512);
      const [optimizer, x, kept] = [new nn.SGD(layer), tensor.ones([2, 512]), []];
      const gradientsOf = tensor.grad((net) => {
        const y = net.forward(x);
        kept.push(y.max());
        return y.sum();
      });
      const inUse = () => (collectGarbage(true), device().allocatedSize);
      const before = inUse();
      times(30, () => optimizer.step(gradientsOf(layer)));
      inUse();
      gradientsOf(layer);
      // Each step's weights take a megabyte.
      expect(inUse() - before).to.be.below(5e6);
      expect(kept[0].item() - kept[29].item()).to.be.closeTo(29 * 1e-3 * 2 * 513, 1e-2);
    });

    it("lets the function read numbers, and choose by them", () => {
      const gradientOf = tensor.grad((x) => {
        const total = x.cumsum(0).sum();
        return total.item() > 0 ? total.mul(2) : total.neg();
      });
      expect([1, -1, 2].map((x) => gradientOf(tensor([x, x])).toArray()).join(" ")).to.equal("4,2 -2,-1 4,2");
    });

    it("takes a graph that is deeper than the stack, and longer than the host's queue", () => {
      const gradientOf = tensor.grad((x) => {
        for (let step = 0; step < 5000; step++) x = x.cumsum(0);
        return x.sum();
      });
      expect(gradientOf(tensor([1, 1])).toArray()).to.deep.equal([5001, 1]);
    });

    it("gives a bad index's error to the results that depend on it, in that call alone", () => {
      const f = tensor.valueAndGrad((w, at) => [w.gather(at, 0).sum(), w.sum()]);
      const [bad, good] = [2, 1].map((at) => f(tensor([3, 4]), tensor([at], { dtype: "int32" }).maximum(0).cumsum(0)));
      for (const spoilt of [bad[0][0], bad[1]]) expect(() => spoilt.toArray()).to.throw(RangeError, "out of range");
      expect([bad[0][1].item(), good[0][0].item(), good[1].toArray()]).to.deep.equal([7, 4, [0, 1]]);
    });

    it("frees intermediate results as it goes", () => {
      const x = tensor.rand([256, 256]);
      const chain = (w) =>
        times(20, () => 0)
          .reduce((y) => y.matmul(x).detach(), x)
          .mul(w)
          .sum();
      expect(tensor.profile(() => tensor.grad(chain)(tensor(1))).peakBytes).to.be.within(
        2 * 4 * x.size,
        4 * 4 * x.size,
      );
    });
  });

  describe("tensor.profile", () => {
    it("counts the launches of each operation, a user's kernel's too, and calls the function once", () => {
      const source = "kernel void fill(device float* out, uint i [[thread_position_in_grid]]) { out[i] = i; }";
      const [fill, out] = [metal.compile(source).kernel("fill"), device().buffer(16)];
      const x = tensor.rand([64, 64]);
      let calls = 0;
      const { operations, launches, totalMs, elapsedMs, peakBytes } = tensor.profile(() => {
        calls++;
        fill.dispatch({ out }, { threads: 4 });
        return { y: x.matmul(x).matmul(x).tanh().neg() };
      });
      expect(Object.fromEntries(operations.map(({ name, launches }) => [name, launches]))).to.deep.equal({
        fill: 1,
        matmul: 2,
        "tanh, neg": 1,
      });
      expect([calls, launches]).to.deep.equal([1, 4]);
      expect(totalMs).to.be.above(0).and.below(elapsedMs);
      expect(peakBytes).to.be.within(2 * 4 * x.size, 4 * 4 * x.size);
      expect(out.read(Float32Array)[3]).to.equal(3);
    });

    it("looks inside a compiled function, which still does its work", () => {
      const f = tensor.compile((x) => x.matmul(x).add(1));
      const results = [];
      const profiles = times(
        3,
        (at) => (f(tensor.eye(2)), tensor.profile(() => results.push(f(tensor.eye(2).mul(at)).evaluate()))),
      );
      expect(results.map((t) => t.sum().item())).to.deep.equal([4, 6, 12]);
      for (const { operations } of profiles) expect(operations.map(({ name }) => name)).to.include("matmul");
    });

    it("refuses what it could not measure", () => {
      expect(() => tensor.profile(tensor([1]))).to.throw(TypeError, "tensor.profile(() =>");
      expect(() => tensor.profile(async () => {})).to.throw(TypeError, "async");
      expect(() => tensor.grad((x) => (tensor.profile(() => x), x.sum()))(tensor([1]))).to.throw(
        "Profile the outer call",
      );
    });
  });
});
