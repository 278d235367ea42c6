import { expect } from "chai";
import { nn, tensor } from "metalbook";

describe("the arguments of nn", () => {
  it("are obeyed or refused", () => {
    const image = tensor.zeros([1, 1, 2, 2]);
    const refusals = [
      [() => new nn.Linear(1, 1, { bias: tensor([1]) }), "bias must be true or false"],
      [() => new nn.Conv2d(1, 1, 1, { bias: "false" }), "bias must be true or false"],
      [() => new nn.LayerNorm(1, { bias: null }), "bias must be true or false"],
      [() => new nn.MultiHeadAttention(2, 1, { bias: 0 }), "bias must be true or false"],
      [() => new nn.ConvBlock(1, 1, 1, { norm: "layer" }), "norm must be true or false"],
      [() => new nn.TransformerEncoderLayer(2, 1, { normFirst: "no" }), "normFirst must be true or false"],
      [() => new nn.Linear(1, 1, { dtype: "int32" }), "parameters are floats"],
      [() => new nn.BatchNorm1d(1, { momentum: null }), "momentum must be from 0 to 1"],
      [() => new nn.Dropout().train("false"), "must be true or false"],
      [() => (new nn.Dropout().p = 0), "Set its probability"],
      [() => (new nn.Conv2d(1, 1, 1).stride = 2), "fixed when it is made"],
      [() => new nn.LayerNorm(1).load({}, { strict: "no" }), "strict must be true or false"],
      [() => new nn.LayerNorm(1).load({ "module.weight": tensor([1]) }, { strict: false }), "none of"],
      [() => new nn.LayerNorm(1).update(new Map()), "expected a record"],
      [() => nn.maxPool2d(image, 2, { ceilMode: "false" }), "ceilMode must be true or false"],
      [() => nn.avgPool2d(image, 2, { countIncludePad: 0 }), "countIncludePad must be true or false"],
      [() => nn.convNormActivation(image, image, { norm: { layout: "NHWC" } }), 'no option "layout"'],
      [() => nn.crossEntropy([[1, 2]], [[0, 1]], { ignoreIndex: 0 }), "ignoreIndex needs class indices"],
    ];
    for (const [call, message] of refusals) expect(call, String(call)).to.throw(message);
  });

  it("never pair a column with a row, or give a loss that is always zero", () => {
    for (const loss of [nn.mseLoss, nn.binaryCrossEntropy]) expect(() => loss([[1], [2]], [0, 1])).to.throw("differ");
    expect(() => nn.crossEntropy([[1], [2]], [[0], [1]])).to.throw("Use binaryCrossEntropy");
    expect(() => nn.crossEntropy([[1], [2]], [0, 1])).to.throw("the index at position 1 is 1");
  });

  it("keep whole numbers whole", () => {
    const logits = tensor.zeros([2, 2]);
    const ignoreIndex = 2 ** 24 + 1;
    for (const labels of [[0, ignoreIndex], tensor([0, ignoreIndex], { dtype: "int32" })]) {
      expect(nn.crossEntropy(logits, labels, { ignoreIndex }).item()).to.be.closeTo(Math.LN2, 1e-6);
    }
    expect(() => nn.crossEntropy(logits, [0, 2 ** 24], { ignoreIndex })).to.throw("is 16777216");
    expect(() => nn.crossEntropy(logits, tensor([0, 1]), { ignoreIndex })).to.throw("cannot hold 16777217");
    expect(() => nn.crossEntropy(logits, [0, 1.00000001])).to.throw("takes whole numbers from 0 to 1");
    const [a, b] = [1700000001, 1700000004].map((x) => tensor([x], { dtype: "int32" }));
    expect(nn.mseLoss(a, b).item()).to.equal(9);
  });

  it("do not count a negative id from the end of an embedding", () => {
    const table = new nn.Embedding(2, 1).update({ weight: tensor([[5], [6]]) });
    expect(table.forward([[1, 0]]).toArray()).to.deep.equal([[[6], [5]]]);
    for (const ids of [[-1], tensor([-1])]) expect(() => table.forward(ids).toArray()).to.throw("Embedding: the index");
  });
});
