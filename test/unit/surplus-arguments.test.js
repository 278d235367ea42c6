// The wording, and what must go on working. api-walk.test.js tries every function.
import { inspect } from "node:util";
import { expect } from "chai";
import { coreml, metal, Module, nn, ShaderError, tensor, Tensor } from "metalbook";
import { parametersOf } from "#kernel/base/parameters.js";
import { thrownBy } from "../support/shaders.js";
import { expectClose, rejection } from "../support/tensors.js";

describe("a surplus argument", () => {
  it("is an error that names the call and shows its parameters", () => {
    const t = tensor([1, 2]);
    class Wide extends nn.Linear {}
    const cases = [
      [() => t.exp(2), "Tensor.exp() takes no arguments, but was given 1."],
      [() => t.add(t, t), "Tensor.add(other) takes at most 1 argument, but was given 2."],
      [() => t.softmax(0, undefined, null), "Tensor.softmax(axis = -1) takes at most 1 argument, but was given 3."],
      [() => new Tensor(2, 3), "Write tensor([1, 2])"],
      [() => nn.relu(t, true), "nn.relu(x) takes at most 1 argument, but was given 2."],
      [() => new nn.Linear(2, 3, {}, 4), "new Linear(inputs, outputs, options = {}) takes at most 3 arguments"],
      [() => new nn.AdamW(t, {}, 1), "new AdamW(target, options = {}) takes at most 2 arguments"],
      [() => new Wide(2, 3, {}, 4), "Wide: super(inputs, outputs, options = {}) takes at most 3 arguments"],
      [() => metal.device.buffer(4).read(Uint8Array, {}, 1), "Buffer.read(type, range = {}) takes at most 2"],
    ];
    for (const [call, message] of cases) expect(call).to.throw(TypeError, message);
  });

  it("makes an async function reject", async () => {
    expect(await rejection(coreml.load("model", {}, 1))).to.include("coreml.load(location, options = {}) takes");
  });

  it("is not undefined, nor what the language itself passes", () => {
    const t = tensor([1, 2]);
    expect(t.neg(undefined, undefined).toArray()).to.deep.equal([-1, -2]);
    expect(JSON.stringify({ t })).to.equal('{"t":[1,2]}');
    expect(inspect(t)).to.equal(String(t));
  });

  it("is not the index that map gives, which is never taken as an axis or a slope", () => {
    const rows = [[[-1, 1]], [[-2, -2]], [[-3, -3]]];
    const xs = rows.map(tensor);
    expect(xs.map(nn.relu)[0].toArray()).to.deep.equal([[0, 1]]);
    expectClose(xs.map(nn.leakyRelu)[2].data(), [-0.03, -0.03]);
    expectClose(xs.map(nn.softmax)[0].data(), [1 / (1 + Math.E ** 2), 1 / (1 + Math.E ** -2)]);
    expect(() => nn.softmax(xs[0], 1, xs)).to.throw("was given 3");
  });

  it("is not an argument that only looks like map's", () => {
    const ids = tensor.arange(27).reshape(3, 3, 3);
    expect(ids.slice(2, 1, [0, 2]).toArray()).to.deep.equal([21, 22]);
    expect(tensor.randint(0, 1, [2, 0]).shape).to.deep.equal([2, 0]);
  });
});

describe("the functions and classes that refuse one", () => {
  it("can be extended and recognised", () => {
    class Scaled extends nn.Linear {
      constructor(size, factor, label, extra) {
        super(size, size);
        Object.assign(this, { factor, label, extra });
      }
      forward(x, more) {
        return super.forward(x).mul(this.factor * more);
      }
    }
    const layer = new Scaled(2, 0, "a", "b");
    expect(layer.forward([1, 2], 3).abs().toArray()).to.deep.equal([0, 0]);
    for (const type of [Scaled, nn.Linear, nn.Module]) expect(layer).to.be.instanceOf(type);
    expect([layer.constructor, new nn.Linear(1, 1).constructor, nn.Module]).to.have.ordered.members([
      Scaled,
      nn.Linear,
      Module,
    ]);
    expect(new nn.AdamW(layer)).to.be.instanceOf(nn.Adam);
    expect(thrownBy(() => metal.compile("#error no"))).to.be.instanceOf(ShaderError);
  });

  it("keep their names, lengths and sources", () => {
    expect([nn.relu, nn.Linear, tensor, tensor.seed].map(({ name }) => name)).to.deep.equal([
      "relu",
      "Linear",
      "tensor",
      "seed",
    ]);
    expect([nn.conv2d.length, nn.Linear.length]).to.deep.equal([2, 2]);
    expect(String(tensor.eye)).to.match(/^function eye\(size/);
    expect(String(nn.Linear)).to.match(/^class Linear/);
    expect(String(class Mine extends nn.Linear {})).to.match(/^class Mine/);
    expect(inspect(nn.Linear)).to.equal("[class Linear extends Module]");
  });

  it("have their parameters read past brackets, strings and comments", () => {
    // oxlint-disable-next-line no-unused-vars
    const odd = (a /* it's, ) */, { b, c } = {}, d = ",)", e = [1, (2, 3)], ...f) => 0;
    expect(parametersOf(odd)).to.deep.equal(["a", "{ b, c } = {}", 'd = ",)"', "e = [1, (2, 3)]", "...f"]);
  });
});
