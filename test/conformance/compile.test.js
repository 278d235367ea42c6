import { expect } from "chai";
import { metal, nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";

/** A compiled function that counts how often its JavaScript runs. */
function counted(f) {
  let runs = 0;
  const compiled = tensor.compile((...args) => (runs++, f(...args)));
  return Object.defineProperty((...args) => compiled(...args), "runs", { get: () => runs });
}

function warningsOf(work) {
  const [{ warn }, warnings] = [console, []];
  console.warn = (text) => warnings.push(text);
  try {
    work();
  } finally {
    console.warn = warn;
  }
  return warnings;
}

const times = (count, work) => Array.from({ length: count }, (_, at) => work(at));

const SHADERS = `
kernel void twice(device const float* x, device float* out, uint i [[thread_position_in_grid]]) { out[i] = 2 * x[i]; }
kernel void bump(device float* total, constant float& by, uint i [[thread_position_in_grid]]) { total[i] += by; }`;

onEveryDevice((device) => {
  describe("tensor.compile", () => {
    it("runs the JavaScript again only for new shapes, dtypes or other arguments", () => {
      const f = counted((x, { by }) => ({ total: x.mul(by).sum(), parts: [x, "as is"] }));
      const totals = [
        [tensor([1, 2]), 2],
        [tensor([3, 4]), 2],
        [tensor([5, 6, 7]).slice([1]), 2],
        [tensor([3, 4]), 3],
        [tensor([1, 2, 3]), 2],
        [tensor([1, 2], { dtype: "float16" }), 2],
        [tensor([1, 1]).add(4), 2],
      ].map(([x, by]) => {
        const { total, parts } = f(x, { by });
        expect(parts[0]).to.equal(x);
        expect(parts[1]).to.equal("as is");
        return [total.item(), f.runs];
      });
      expect(totals.join(" ")).to.equal("6,1 14,1 26,1 21,2 12,3 6,4 20,4");
    });

    it("gives each call results of its own", () => {
      const f = tensor.compile((x) => [x.add(1), x.reshape([1, 1]), tensor([7]), tensor.zeros(1)]);
      const results = times(4, (at) => f(tensor([at])));
      expect(results.map((each) => each.map((t) => t.item()).join()).join(" ")).to.equal(
        "1,0,7,0 2,1,7,0 3,2,7,0 4,3,7,0",
      );
    });

    it("tells an argument from the same tensor in a variable", () => {
      const a = tensor([1]);
      const f = counted((x, y) => x.mul(100).add(y.mul(10)).add(a));
      expect([f(a, a), f(tensor([2]), tensor([3])), f(a, a)].map((t) => t.item())).to.deep.equal([111, 231, 111]);
      expect(f.runs).to.equal(1);
    });

    it("sees a list or a typed array that was changed in place", () => {
      const [list, typed] = [[0, 1], Int32Array.of(0, 1)];
      const f = tensor.compile((x, indices) => x.gather(indices, 0));
      for (const indices of [list, typed]) {
        f(tensor([5, 6, 7]), indices);
        indices[0] = 2;
        expect(f(tensor([5, 6, 7]), indices).toArray()).to.deep.equal([7, 6]);
      }
    });

    it("follows the random stream, and a new seed", () => {
      const draw = () => tensor.rand(3).add(tensor.randn(3));
      const run = (f) =>
        [1, 2].map((seed) => (tensor.seed(seed), times(3, () => [f().toArray(), tensor.rand(1).item()])));
      const f = counted(draw);
      expect(run(f)).to.deep.equal(run(draw));
      expect(f.runs).to.equal(1);
    });

    it("follows a layer's weights, statistics, mode and parts", () => {
      const run = (wrap) => {
        tensor.seed(3);
        const model = new nn.Sequential(new nn.Linear(3, 3), new nn.BatchNorm1d(3), new nn.Dropout(0.5));
        const f = wrap((x) => model.forward(x));
        const changes = [
          () => {},
          () => model.eval(),
          () => model.update({ "0.weight": tensor.eye(3) }),
          () => model.train(),
          () => (model[2].probability = 0.1),
          () => (model[0].bias = undefined),
          () => (model[0] = new nn.Linear(3, 3)),
        ];
        return changes.map(
          (change) => (change(), times(3, () => [f(tensor.randn([4, 3])).data(), model[1].runningVar.data()])),
        );
      };
      expect(run(tensor.compile)).to.deep.equal(run((f) => f));
    });

    it("keeps what the function writes to a layer or to its arguments", () => {
      class Total extends nn.Module {
        sum = tensor([0]);
        forward(x) {
          return (this.sum = this.sum.add(x));
        }
      }
      const layer = new Total();
      const f = counted((state, x) => void (state.product = state.product.mul(layer.forward(x))));
      const states = times(4, () => ({ product: tensor([1]) }));
      for (const state of [...states, states[0]]) f(state, tensor([1]));
      expect(states.map(({ product }) => product.item())).to.deep.equal([5, 2, 3, 4]);
      expect(f.runs).to.equal(1);
    });

    it("tells a layer's weight from an old one that the program holds", () => {
      const layer = new nn.Linear(1, 1).update({ weight: tensor([[0]]) });
      const start = layer.weight;
      const f = tensor.compile(() => {
        layer.weight = layer.weight.add(1);
        return layer.weight.sub(start);
      });
      expect(times(4, () => f().item())).to.deep.equal([1, 2, 3, 4]);
    });

    it("repeats a user's shaders, on tensors and on buffers", () => {
      const library = metal.compile(SHADERS);
      const [count, buffer] = [tensor([0]), device().buffer(4)];
      const f = counted((x, sum) => {
        const out = tensor.zeros(2);
        library.kernel("twice").dispatch({ x: x.add(1), out }, { threads: 2 });
        const scratch = device().buffer(Float32Array.of(1));
        for (const total of [count, buffer, sum, scratch])
          library.kernel("bump").dispatch({ total, by: 2 }, { threads: 1 });
        scratch.dispose();
        return out.add(count);
      });
      const [sum, earlier] = [tensor([10]), []];
      const results = times(3, (at) => (earlier.push(count.detach()), f(tensor([at, 0]), sum).toArray()));
      expect(results.join(" ")).to.equal("4,4 8,6 12,8");
      expect([count.item(), buffer.read(Float32Array)[0], sum.item(), f.runs]).to.deep.equal([6, 6, 16, 1]);
      expect(earlier.map((t) => t.item())).to.deep.equal([0, 2, 4]);
    });

    it("reports a bad index of any call, and only of that call", () => {
      const f = counted((indices) => tensor([5, 6, 7]).gather(indices, 0));
      const [first, bad, last] = [0, 3, 2].map((index) => f(tensor([index], { dtype: "int32" })));
      expect(() => bad.item()).to.throw(RangeError, "out of range");
      expect([first.item(), last.item()]).to.deep.equal([5, 7]);
    });

    it("checks indices as soon as it no longer knows that they are in range", () => {
      const ids = (...list) => tensor(list, { dtype: "int32" });
      const table = tensor([5, 6, 7]);
      for (const change of [(x) => x, (x) => x.reshape([1, 1]), (x) => x.add(1).sub(1)]) {
        const f = counted((x) => table.gather(change(x), 0));
        expect([ids(0), ids(2), ids(1)].map((x) => f(x).item())).to.deep.equal([5, 7, 6]);
        expect(f.runs).to.equal(1);
        for (const bad of [ids(3), ids(-4), ids(3).cumsum(0).astype("int32")]) {
          expect(() => f(bad).item()).to.throw(RangeError, "out of range");
        }
        expect(f(ids(-1)).item()).to.equal(7);
      }
    });

    it("refuses to read numbers, and to wait", () => {
      const buffer = device().buffer(4);
      const reads = [
        (x) => x.sum().item(),
        (x) => x.toArray(),
        (x) => `${x}`,
        () => buffer.read(Float32Array),
        () => buffer.contents(),
      ];
      for (const read of reads)
        expect(() => tensor.compile(read)(tensor([1]))).to.throw(/compile: the function reads .* numbers/);
      expect(() => tensor.compile(async (x) => x)(tensor([1]))).to.throw(TypeError, "async");
      expect(() => tensor.compile(3)).to.throw(TypeError, "expected a function");
      expect(tensor([1]).add(1).item()).to.equal(2);
    });

    it("runs plainly, and says why, if a replay would leave out an effect", () => {
      class Counter extends nn.Module {
        calls = 0;
        forward(x) {
          return x.mul(++this.calls);
        }
      }
      const [counter, kept, one] = [new Counter(), [], tensor([1])];
      let total = tensor([0]);
      const cases = [
        [() => counter.forward(one), /changes Counter\.calls/],
        [() => (total = total.add(1)), /outer variable/],
        [() => kept[kept.push(one.add(kept.length)) - 1], /outer variable/],
      ];
      for (const [work, reason] of cases) {
        const f = tensor.compile(work);
        const warnings = warningsOf(() => expect(times(5, () => f().item())).to.deep.equal([1, 2, 3, 4, 5]));
        expect(warnings).to.have.length(1);
        expect(warnings[0]).to.match(reason);
      }
    });

    it("replays a function that fills a cache at its first call", () => {
      let mask;
      const f = counted((x) => x.mul((mask ??= tensor.arange(2).add(1))));
      expect(
        warningsOf(() =>
          expect(
            times(5, (at) =>
              f(tensor([at, at]))
                .sum()
                .item(),
            ),
          ).to.deep.equal([0, 3, 6, 9, 12]),
        ),
      ).to.deep.equal([]);
      expect(f.runs).to.equal(2);
    });

    it("works within a gradient, another compiled function, and autocast", () => {
      const square = tensor.compile((x) => x.matmul(x));
      const outer = tensor.compile((x) => square(x).add(1));
      expect(times(3, (at) => outer(tensor([[at]])).item())).to.deep.equal([1, 2, 5]);
      expect(
        times(3, (at) =>
          tensor
            .grad((x) => square(x).sum())(tensor([[at]]))
            .item(),
        ),
      ).to.deep.equal([0, 2, 4]);
      const dtypes = times(4, (at) => nn.autocast(at % 2 ? "bfloat16" : "float32", () => square(tensor([[1]])).dtype));
      expect(dtypes).to.deep.equal(["float32", "bfloat16", "float32", "bfloat16"]);
    });

    it("gives gradients that an optimizer takes", () => {
      const run = (wrap) => {
        tensor.seed(5);
        const model = new nn.Linear(2, 1);
        const optimizer = new nn.SGD(model.parameters(), { lr: 0.1 });
        const gradientsOf = wrap(tensor.valueAndGrad((net, x) => net.forward(x).square().mean()));
        return times(4, () => {
          const [loss, gradients] = gradientsOf(model, tensor.randn([3, 2]));
          optimizer.step(gradients);
          return loss.item();
        });
      };
      expect(run(tensor.compile)).to.deep.equal(run((f) => f));
    });
  });
});
