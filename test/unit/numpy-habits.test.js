import { expect } from "chai";
import { nn, tensor } from "metalbook";

describe("NumPy's habits", () => {
  it("unpack several results in NumPy's order", () => {
    const { linalg } = tensor;
    const [a, v] = [tensor.eye(2), tensor([3, 1, 3])];
    const cases = [
      [linalg.svd(a), "u s vh"],
      [linalg.qr(a), "q r"],
      [linalg.eigh(a), "values vectors"],
      [linalg.slogdet(a), "sign logAbsDet"],
      [v.topK(1), "values indices"],
      [tensor.histogram(v), "counts edges"],
      [v.unique({ returnCounts: true, returnInverse: true, returnIndex: true }), "values indices inverse counts"],
      [v.astype("uint8").unique({ returnCounts: true }), "values counts"],
    ];
    for (const [result, names] of cases)
      expect([...result]).to.have.ordered.members(names.split(" ").map((name) => result[name]));
    expect(() => [...v.sort()]).to.throw("argsort");
  });

  it("are told how to convolve, in code that gives NumPy's numbers", () => {
    const follow = (name) => {
      try {
        return tensor[name];
      } catch ({ message }) {
        const run = new Function("nn", "a", "v", `return ${/nn\..*flatten\(\)/.exec(message)[0]}`);
        return run(nn, tensor([1, 2, 3]), tensor([0, 1, 0.5])).toArray();
      }
    };
    expect([follow("convolve"), follow("correlate")]).to.eql([[0, 1, 2.5, 4, 1.5], [3.5]]);
  });
});
