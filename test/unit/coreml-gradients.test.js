import { expect } from "chai";
import { coreml, tensor } from "metalbook";
import { adderPackage, useModelFolders } from "../support/coreml.js";

describe("a gradient through a Core ML model", () => {
  const folderOf = useModelFolders();

  it("is an error, unless the input is detached or the call has a rule", async () => {
    const model = await coreml.load(folderOf(adderPackage(), "model.mlpackage"), { runtime: "metalbook" });
    const predict = (x) => Object.values(model.predict({ x }))[0];
    const slope = (f) =>
      tensor
        .grad((x) => f(x).add(x).sum())(tensor.ones([20]))
        .toArray()[0];
    expect(slope((x) => predict(x.detach()))).to.equal(1);
    expect(() => slope(predict)).to.throw("predict: a gradient cannot pass through a Core ML model");
    expect(slope(tensor.customGrad(predict, (gradient) => [gradient]))).to.equal(2);
  });
});
