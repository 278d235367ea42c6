import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, generator } from "../support/tensors.js";

onEveryDevice((device) => {
  describe("gradients", () => {
    it("have the structure of the argument, with zeros for what is unused", () => {
      const parameters = { w: tensor([1, 2]), rest: [tensor(3), tensor([[4]])] };
      const loss = ({ w, rest }, x) => w.mul(x).add(rest[0]).square().sum();
      const [value, gradient] = tensor.valueAndGrad(loss)(parameters, tensor([5, 6]));
      expect(value.item()).to.equal(64 + 225);
      expect(JSON.stringify(gradient)).to.equal('{"w":[80,180],"rest":[46,[[0]]]}');
    });

    it("treat other uses of the same tensor as constants", () => {
      const x = tensor(3);
      expect(
        tensor
          .grad((y) => y.mul(x))(x)
          .item(),
      ).to.equal(3);
      expect(
        tensor
          .grad((a, b) => a.mul(b).mul(b), { argument: 1 })(x, x)
          .item(),
      ).to.equal(18);
    });

    it("nest, and pass other results out", () => {
      const cube = (x) => x.mul(x).mul(x);
      expect(tensor.grad(tensor.grad(cube))(tensor(5)).item()).to.equal(30);
      const [[, note], slope] = tensor.valueAndGrad((x) => [cube(x), "note"])(tensor(5));
      expect([note, slope.item()]).to.deep.equal(["note", 75]);
    });

    it("add up over slices that touch, overlap, leave gaps or come in any order", () => {
      const next = generator(5);
      const below = (count) => Math.floor(next() * count);
      const weights = tensor.arange(72).reshape([6, 12]).astype("float32").evaluate();
      const bandsOf = (cuts) => cuts.slice(1).map((stop, at) => [cuts[at], stop]);
      for (let round = 0; round < 12; round++) {
        const bands = [
          bandsOf([0, 2, 3, 6]),
          bandsOf([1, 3, 5]).reverse(),
          [
            [0, 1],
            [4, 6],
            [1, 5],
          ],
        ][round % 3];
        // Each piece's gradient is a view of the weights. Those of neighbours lie side by side, unless they are moved.
        const pieces = [below(2), below(2)].flatMap((axis) =>
          bands.map((band) => ({ specs: axis ? [[0, 6], band] : [band, [0, 6]], shift: round < 6 ? 0 : below(3) })),
        );
        const expected = Array(36).fill(0);
        for (const {
          specs: [rows, columns],
          shift,
        } of pieces) {
          for (let r = rows[0]; r < rows[1]; r++)
            for (let c = columns[0]; c < columns[1]; c++) expected[6 * r + c] += 12 * r + c + shift;
        }
        const weigh = ({ specs: [rows, columns], shift }) =>
          tensor.customGrad(
            (part) => part.sum(),
            () => [
              weights.slice(
                rows,
                columns.map((column) => column + shift),
              ),
            ],
          );
        const loss = (x) => pieces.map((piece) => weigh(piece)(x.slice(...piece.specs))).reduce((a, b) => a.add(b));
        expect([
          ...tensor
            .grad(loss)(tensor.zeros([6, 6]))
            .data(),
        ]).to.deep.equal(expected);
      }
    });

    it("survive the disposal of a tensor on the way", () => {
      const slope = tensor.grad((x) => {
        const inner = x.exp().evaluate();
        const result = inner.mul(inner);
        inner.dispose();
        tensor(9).evaluate();
        return result;
      });
      expectClose([slope(tensor(1)).item()], [2 * Math.E ** 2]);
    });

    it("pass through a shader only by a rule of yours", () => {
      const source = `kernel void triple(device const float* x, device float* y, uint i [[thread_position_in_grid]]) {
        y[i] = 3 * x[i];
      }`;
      const kernel = device().compile(source).kernel("triple");
      const triple = (x) => {
        const y = tensor.zeros(x.shape);
        kernel.dispatch({ x, y }, { threads: x.size });
        return y;
      };
      expect(() => tensor.grad((x) => triple(x).sum())(tensor([1, 2]))).to.throw("customGrad");
      const withRule = tensor.customGrad(triple, (gradient) => [triple(gradient)]);
      expect(
        tensor
          .grad((x) => withRule(x).square().sum())(tensor([1, 2]))
          .toArray(),
      ).to.deep.equal([18, 36]);
    });

    it("name what cannot be differentiated", () => {
      expect(() => tensor.grad((x) => x)(tensor([1, 2]))).to.throw(
        "must return a single float, but it returned float32 [2]",
      );
      expect(() => tensor.grad((x) => x.item())(tensor(1))).to.throw("must return a tensor, but it returned 1");
      expect(() => tensor.grad(async (x) => x)(tensor(1))).to.throw("is async");
      expect(() => tensor.grad((x) => x.ids)({ ids: tensor([1n]) })).to.throw("ids is int64, not a float");
      expect(() => tensor.grad((x) => x)(2)).to.throw("expected a tensor");
    });
  });
});
