import { expect } from "chai";
import { metal, nn, tensor } from "metalbook";
import { forceStyle } from "#kernel/graph/shaders/style.js";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, noise } from "../support/tensors.js";

const launchesOf = (work) => tensor.profile(work).timeline.map(({ name }) => name);
const checks = (work) => launchesOf(work).includes("checkIndices");

onEveryDevice(() => {
  describe("indices whose bounds are known", () => {
    const table = () => tensor([10, 11, 12, 13]);
    const ids = (list) => tensor(list, { dtype: "int32" });

    it("are not checked", () => {
      const cases = [
        [tensor([3, 0]), [13, 10]],
        [ids([0, 1, 0]).slice([1]).mul(2).add(1), [13, 11]],
        [ids([3, 1]).gather(tensor.arange(2)).astype("int64"), [13, 11]],
        [tensor.randint(2, 3, [2]), [12, 12]],
      ];
      for (const [indices, wanted] of cases) {
        expect(checks(() => table().gather(indices))).to.equal(false);
        expect(table().gather(indices).toArray()).to.deep.equal(wanted);
      }
    });

    it("are checked where they might be wrong", () => {
      const wrapped = tensor([100], { dtype: "int8" }).add(100).astype("int32").sub(200);
      for (const indices of [ids([0, 4]), tensor([0.5]), ids([3]).add(1), ids([0]).sub(5), wrapped]) {
        expect(() => table().gather(indices).toArray()).to.throw(RangeError, "out of range");
      }
      expect(
        table()
          .gather(ids([-1]))
          .toArray(),
      ).to.deep.equal([13]);
    });

    it("are checked again once a shader has written them", () => {
      const spoil = metal.compile("kernel void spoil(device int* ids) { ids[0] = 99; }").kernel("spoil");
      for (const indices of [ids([0, 1]), ids([[0, 1]]).reshape([2])]) {
        spoil.dispatch({ ids: indices }, { threads: 1 });
        expect(() => table().gather(indices).toArray()).to.throw(RangeError, "position 0");
      }
    });

    it("do not vouch for a compiled function's later arguments", () => {
      const lookUp = tensor.compile((indices) => table().gather(indices));
      for (const id of [0, 1, 2]) expect(lookUp(ids([id])).item()).to.equal(10 + id);
      expect(() => lookUp(ids([9])).item()).to.throw(RangeError, "out of range");
    });
  });

  describe("a gradient's passes", () => {
    it("put the gradients of many slices in place, each once", () => {
      const steps = 30;
      const gradientOf = tensor.grad((x) =>
        tensor.stack(Array.from({ length: steps }, (_, at) => x.slice(null, at).mul(at))).sum(),
      );
      const x = tensor.ones([2, steps]).evaluate();
      const row = Array.from({ length: steps }, (_, at) => at);
      expect(gradientOf(x).toArray()).to.deep.equal([row, row]);
      expect(launchesOf(() => gradientOf(x)).length).to.be.at.most(steps + 1);
    });

    it("drop the elements whose uniform numbers are below the probability, both ways", () => {
      const x = tensor(noise(300));
      const factors = Array.from(tensor.rand(300, { seed: 4 }).data(), (u) => (u >= 0.75 ? 4 : 0));
      const [sum, gradient] = tensor.valueAndGrad((t) => nn.dropout(t, 0.75, { seed: 4 }).sum())(x);
      expect(Array.from(gradient.data())).to.deep.equal(factors);
      expectClose([sum.item()], [noise(300).reduce((total, each, at) => total + each * factors[at], 0)]);
    });

    it("leave a residual sum and its casts to the norm's shaders, on a GPU", () => {
      forceStyle("cooperative");
      try {
        const [x, part] = [1, 2].map((seed) => tensor(noise(24, seed), { shape: [3, 8] }));
        const inputs = [x, part.astype("bfloat16").evaluate(), tensor(noise(8, 3))];
        const gradientsOf = tensor.grad(([a, b, weight]) => nn.layerNorm(a.add(b), { weight }).square().sum());
        expect(launchesOf(() => gradientsOf(inputs))).to.deep.equal(["norm", "norm gradient", "norm gradient"]);
        const [wide, narrow] = gradientsOf(inputs);
        expect(narrow.toArray()).to.deep.equal(wide.astype("bfloat16").toArray());
      } finally {
        forceStyle(undefined);
      }
    });
  });
});
