import { expect } from "chai";
import { metal, nn, sampling, tensor } from "metalbook";
import { lossOf, Pair, plain, scalar } from "../support/training.js";

describe("the argument of a gradient", () => {
  it("may be a layer's parameters, which the function reaches through the layer, the argument or both", () => {
    const model = new Pair();
    const parameters = model.parameters();
    const slopes = (f) => Object.values(tensor.grad(f)(parameters)).map((each) => each.item());
    expect(slopes(() => lossOf(model))).to.deep.equal([3, 2]);
    expect(slopes((p) => lossOf(model).add(p["head.weight"].square().sum()))).to.deep.equal([3, 8]);
    expect(slopes(() => lossOf(model).add(parameters["head.weight"].square().sum()))).to.deep.equal([3, 8]);
    expect(model.head.weight).to.equal(parameters["head.weight"]);
  });

  it("may hold layers beside tensors", () => {
    const gradients = tensor.grad(({ net, gain }) => lossOf(net).mul(gain))({ net: scalar(2), gain: tensor(5) });
    expect(plain(gradients)).to.deep.equal({ net: { weight: [[5]] }, gain: 2 });
  });

  it("may be parameters from before the layer changed, unless the loss uses the old and the new", () => {
    const model = scalar(2);
    const old = model.parameters();
    model.update({ weight: tensor([[5]]) });
    const slope = (f) => tensor.grad(f)(old).weight.item();
    expect(slope(() => lossOf(model).square())).to.equal(10);
    expect(slope(({ weight }) => weight.square().sum())).to.equal(4);
    expect(() => slope(({ weight }) => lossOf(model).add(weight.sum()))).to.throw("call parameters() again");
  });

  it("must be something that the loss depends on", () => {
    const other = tensor([1, 2]);
    const blind = [
      () => other.sum(),
      (x) => x.detach().sum(),
      (x) => tensor(x.sum().item()),
      (x) => x.argmax().astype("float32"),
      (x) => x.gt(0).astype("float32").sum(),
      (x) => x.astype("int32").astype("float32").sum(),
      (x) => sampling.sample(x, { seed: 1 }).astype("float32").sum(),
    ];
    for (const f of blind) expect(() => tensor.grad(f)(tensor([3, 4])), String(f)).to.throw("no part of the argument");
    const [model, output] = [new Pair(), lossOf(new Pair())];
    expect(() => tensor.grad(() => output)(model)).to.throw("no part of the argument");
    expect(() => tensor.grad(() => output)({})).to.throw("holds no parameters");
  });

  it("must not be reached only through an outer variable", () => {
    const [w, b] = [tensor(2), tensor(3)];
    expect(() => tensor.grad(() => w.square())(w)).to.throw("only through a variable from outside");
    expect(() => tensor.grad((p) => p.w.mul(b))({ w, b })).to.throw("uses 'b' only through a variable");
    expect(plain(tensor.grad((p) => p.w.mul(b.detach()))({ w, b }))).to.deep.equal({ w: 3, b: 0 });
    const model = new Pair();
    const { weight } = model.head;
    expect(() => tensor.grad((net) => lossOf(net.body).mul(weight.sum()))(model)).to.throw("uses 'head.weight'");
    const penalized = (outer) => tensor.grad((net) => lossOf(net).add(outer.square().sum()))(model);
    expect(() => penalized(weight)).to.throw("uses 'head.weight' through a variable");
    expect(penalized(weight.detach())["head.weight"].item()).to.equal(2);
    Object.assign(model, { average: tensor(weight), buffers: ["average"] });
    expect(penalized(model.average)["head.weight"].item()).to.equal(2);
  });

  it("has a gradient of zero where that is the truth", () => {
    const { grad } = tensor;
    const x = tensor(2.5);
    const flat = [
      grad((y) => y.floor().mul(2)),
      grad(grad((y) => y.mul(3))),
      grad(grad((y) => y.mul(x))),
      grad(grad(grad((y) => y.add(1)))),
    ];
    expect(flat.map((f) => f(x).item())).to.deep.equal([0, 0, 0, 0]);
    expect(grad((y) => y.sum())(tensor.zeros([0])).shape).to.deep.equal([0]);
  });

  it("gives a layer second derivatives", () => {
    const penalty = (net) => tensor.grad(lossOf)(net)["body.weight"].square().sum();
    expect(plain(tensor.grad(penalty)(new Pair()))).to.deep.equal({ "body.weight": [[0]], "head.weight": [[6]] });
  });

  it("cannot slip past a custom rule, or into a texture or a buffer", () => {
    const model = new Pair();
    const hidden = tensor.customGrad(
      (x) => model.head.forward(x),
      (gradient) => [gradient],
    );
    expect(() => tensor.grad((net) => hidden(net.body.forward([1])).sum())(model)).to.throw("not one of its inputs");
    const copies = [
      (x) => metal.device.buffer(x),
      (x) => metal.device.texture({ width: 1, height: 1, format: "r32Float" }).write(x.reshape([1, 1])),
    ];
    for (const copy of copies) expect(() => tensor.grad((x) => (copy(x), x.sum()))(tensor([1]))).to.throw(TypeError);
  });

  it("is as it was, with its running statistics, after a function that throws", () => {
    const model = new nn.BatchNorm1d(1);
    const before = model.state();
    expect(() => tensor.grad((net) => net.forward(tensor([[2], [6]])))(model)).to.throw("single float");
    for (const [name, each] of Object.entries(model.state())) expect(each, name).to.equal(before[name]);
  });
});
