import { setImmediate } from "node:timers/promises";
import { runInThisContext } from "node:vm";
import { expect } from "chai";
import { nn, tensor } from "metalbook";

class Tied extends nn.Module {
  constructor() {
    super();
    this.layers = [new nn.Linear(2, 2, { bias: false }), new nn.Linear(2, 2, { bias: false })];
    this.layers[1].weight = this.layers[0].weight;
    this.steps = tensor([0n]);
    this.owner = { self: this };
  }

  forward(x) {
    return this.layers.reduce((result, layer) => layer.forward(result), x);
  }
}

describe("a layer", () => {
  it("names its parameters by their paths, and its buffers only in its state", () => {
    const block = new nn.ResidualBlock(2, 3);
    expect(Object.keys(block.parameters())).to.include("downsample.0.weight").and.have.length(9);
    expect(Object.keys(block.state())).to.include("bn1.runningVar").and.have.length(15);
    expect(String(new nn.Linear(3, 2))).to.equal(
      "Linear with 8 parameters\n  weight  float32 [2, 3]\n  bias    float32 [2]",
    );
    expect(block.eval().downsample[1].training).to.equal(false);
  });

  it("keeps tied weights tied, and adds up their gradients", () => {
    const model = new Tied().update({ "layers.0.weight": tensor.eye(2) });
    const gradients = tensor.grad((net) => net.forward(tensor([1, 2])).sum())(model);
    expect(JSON.stringify(gradients)).to.equal('{"layers.0.weight":[[2,4],[2,4]]}');
    expect(model.layers[1].weight).to.equal(model.layers[0].weight);
  });

  it("does not tie weights that are given the same tensor", () => {
    const zeros = tensor.zeros(3);
    expect(new nn.LayerNorm(3).update({ weight: zeros, bias: zeros }).parameters()).to.have.keys("weight", "bias");
  });

  it("loads PyTorch's names into its own dtypes, or changes nothing", () => {
    const norm = new nn.BatchNorm2d(1);
    const half = (x) => tensor([x], { dtype: "float16" });
    const saved = { weight: half(2), bias: half(3), running_mean: half(4), num_batches_tracked: tensor(9n) };
    expect(() => norm.load(saved)).to.throw("lacks [ 'runningVar' ]");
    expect(() => norm.load({ ...saved, running_var: tensor([1, 2]) })).to.throw(
      "has shape [2], but the layer's has [1]",
    );
    expect(() => norm.load({ ...saved, scale: half(1) })).to.throw("no tensor 'scale'");
    expect(norm.weight.item()).to.equal(1);
    norm.load(saved, { strict: false });
    expect([norm.runningMean.dtype, norm.runningMean.item()]).to.deep.equal(["float32", 4]);
  });

  it("refuses sizes and options that make no sense", () => {
    expect(() => new nn.Linear(2)).to.throw("Linear: outputs must be an integer");
    expect(() => new nn.Conv2d(3, 4, 3, { groups: 2 })).to.throw("do not divide into 2 groups");
    expect(() => new nn.MultiHeadAttention(10, 3)).to.throw("10 features must divide into 3 heads");
    expect(() => new nn.ConvBlock(3, 4, 3, { activation: "rellu" })).to.throw("activation must be");
    expect(() => new nn.Adam({}, { learningRate: 1 })).to.throw("The options are lr");
  });
});

describe("autocast", () => {
  const productDType = () => tensor.zeros([2, 0]).matmul(tensor.zeros([0, 2])).dtype;

  it("nests, and ends with its function", () => {
    const inner = () => [productDType(), nn.autocast("float32", productDType)];
    expect([...nn.autocast("bfloat16", inner), productDType()]).to.deep.equal(["bfloat16", "float32", "float32"]);
    expect(() => nn.autocast("float16", async () => {})).to.throw("async");
  });

  it("ends when an interrupt stops its function", async () => {
    globalThis.spinInAutocast = () =>
      nn.autocast("float16", () => {
        for (;;);
      });
    expect(() => runInThisContext("spinInAutocast()", { timeout: 20 })).to.throw("timed out");
    delete globalThis.spinInAutocast;
    await setImmediate();
    expect(productDType()).to.equal("float32");
  });
});
