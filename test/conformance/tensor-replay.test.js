import { expect } from "chai";
import { Tensor, tensor } from "metalbook";
import { evaluate } from "#kernel/tensor/graph/evaluate.js";
import { Recording } from "#kernel/tensor/graph/recording.js";
import { overwrite } from "#kernel/tensor/ops/slice.js";
import { onEveryDevice } from "../support/devices.js";

const valueOf = (t) => Tensor.valueFor("test", t);

onEveryDevice(() => {
  describe("state and replay", () => {
    it("overwrites in place only what nothing else refers to", () => {
      const state = tensor([1, 2, 3]);
      const buffer = evaluate(valueOf(state));
      expect(evaluate(overwrite(valueOf(state), [0], valueOf(tensor(7))))).to.equal(buffer);
      const earlier = state.mul(2);
      const next = Tensor.build(() => overwrite(valueOf(state), [1], valueOf(tensor(8))));
      expect([earlier, state, next].map((t) => t.toArray().join())).to.deep.equal(["14,4,6", "7,2,3", "7,8,3"]);
    });

    it("replays recorded work on new inputs, with its state and its checks", () => {
      const [table, total] = [tensor([10, 20, 30]), tensor([0])];
      let runs = 0;
      const recording = new Recording([valueOf(tensor([0, 1]))], ([ids]) => {
        runs++;
        const sum = table.gather(Tensor.of(ids)).mul([1, 2]).sum();
        const next = total.add(sum).evaluate();
        overwrite(valueOf(total), [], valueOf(next));
        return [valueOf(next)];
      });
      const replay = (ids) => Tensor.build(() => recording.replay([valueOf(tensor(ids))])[0]);
      const results = [Tensor.build(() => recording.results()[0]), replay([2, 2]), replay([1, 0])];
      expect(results.map((t) => t.item())).to.deep.equal([50, 140, 180]);
      expect(() => replay([0, 3]).item()).to.throw("position 1");
      expect(() => replay([0])).to.throw("recorded for float32 [2]");
      expect(runs).to.equal(1);
      recording.dispose();
    });
  });
});
