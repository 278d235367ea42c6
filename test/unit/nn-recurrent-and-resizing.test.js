// test/interop/torch-functions.test.js compares the numbers with PyTorch's.
import { expect } from "chai";
import { nn, tensor } from "metalbook";

describe("recurrent layers", () => {
  it("drop between layers, and only while training", () => {
    const gru = new nn.GRU(2, 3, { numLayers: 2, dropout: 1 });
    const outputs = () => [1, -1].map((x) => gru.forward(tensor.full([1, 2], x))[0].toArray());
    const [first, second] = outputs();
    expect(first).to.deep.equal(second);
    gru.eval();
    expect(outputs()[0]).not.to.deep.equal(outputs()[1]);
  });

  it("name the cause of an error", () => {
    const [lstm, x] = [new nn.LSTM(2, 3, { batchFirst: true }), tensor.ones([4, 5, 2])];
    const h = tensor.zeros([1, 4, 3]);
    expect(() => lstm.forward(x.swapAxes(1, 2))).to.throw("expected [batch, steps, 2]");
    expect(() => lstm.forward(tensor.ones([4, 0, 2]))).to.throw("at least one step");
    expect(() => lstm.forward(x, h)).to.throw("the state must be [h, c]");
    expect(() => lstm.forward(x, [h, h.swapAxes(0, 1)])).to.throw("c must be [1, 4, 3]");
    expect(() => new nn.LSTM(2, 3, { dropout: 0.5 })).to.throw("numLayers of 2 or more");
    expect(() => new nn.GRU(2, 3, { num_layers: 2 })).to.throw("numLayers");
  });
});

describe("nn.interpolate", () => {
  it("names the cause of an error", () => {
    const x = tensor.ones([1, 1, 4, 4]);
    expect(() => nn.interpolate(x, { size: 2, scaleFactor: 2 })).to.throw("either size or scaleFactor");
    expect(() => nn.interpolate(x, { size: 2, alignCorners: true })).to.throw('needs a mode such as "bilinear"');
    expect(() => nn.interpolate(x, { scaleFactor: 0.1 })).to.throw("cannot go from [4, 4] to [0, 0]");
    expect(() => nn.interpolate(x.slice(0, 0), { size: 2 })).to.throw("expected [batch, channels, …]");
  });
});

describe("nn.klDiv", () => {
  it("passes over a class that both sides rule out", () => {
    const [loss, gradient] = tensor.valueAndGrad((x) => nn.klDiv(x, [0, 1], { reduction: "sum" }))(
      tensor([-Infinity, -2]),
    );
    expect([loss.item(), gradient.abs().toArray()]).to.deep.equal([2, [0, 1]]);
  });
});
