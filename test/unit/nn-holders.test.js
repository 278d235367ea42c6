import { expect } from "chai";
import { metal, nn, tensor } from "metalbook";
import { lossOf, scalar } from "../support/training.js";

const step = (model) => new nn.SGD(model, { lr: 0.5 }).step(tensor.grad(lossOf)(model));

class Box {
  constructor(content) {
    this.content = content;
  }
}

/** How to keep something, how to get it back, and the path to it. */
const HOLDERS = {
  "a Map": [(item) => new Map([["a", item]]), (map) => map.get("a"), "a"],
  "a Map with objects as keys": [(item) => new Map([[{}, item]]), (map) => [...map.values()][0], "0"],
  "a Set": [(item) => new Set(["first", item, "last"]), (set) => [...set][1], "1"],
  "an object of a plain class": [(item) => new Box(item), (box) => box.content, "content"],
  "a mixture": [(item) => [new Map([[7, new Box({ item })]])], ([map]) => map.get(7).content.item, "0.7.content.item"],
};

describe("what a layer holds", () => {
  for (const [name, [keep, get, path]] of Object.entries(HOLDERS)) {
    it(`is listed, trained, loaded, converted and switched in ${name}`, () => {
      class Holder extends nn.Module {
        layer = keep(scalar(2));
        #hidden = keep(tensor([3]));

        forward(x) {
          return get(this.layer).forward(x).mul(get(this.#hidden));
        }
      }
      const model = new Holder();
      const names = [`layer.${path}.weight`, `#hidden.${path}`];
      expect(Object.keys(model.parameters())).to.deep.equal(names);
      expect(lossOf(step(model)).item()).to.equal(0.5 * 2);
      expect(lossOf(new Holder().load(model.state())).item()).to.equal(1);
      expect(Object.values(model.astype("float16").state()).map(({ dtype }) => dtype)).to.deep.equal(
        names.map(() => "float16"),
      );
      expect(get(model.eval().layer).training).to.equal(false);
    });
  }

  it("includes layers in private fields, its parent's too, and those assigned later", () => {
    class Base extends nn.Module {
      #inner = scalar(2);

      forward(x) {
        return this.#inner.forward(x);
      }
    }
    class Derived extends Base {
      #inner;

      grow() {
        this.#inner = scalar(3);
        return this;
      }

      forward(x) {
        return this.#inner.forward(super.forward(x));
      }
    }
    const model = new Derived();
    expect(Object.keys(model.state())).to.deep.equal(["#inner.weight"]);
    expect(lossOf(step(model.grow())).item()).to.equal(1);
    expect(lossOf(new Base().load({ "inner.weight": tensor([[7]]) })).item()).to.equal(7);
  });

  it("includes a tensor in a private field, which can be saved but not replaced", () => {
    class Secret extends nn.Module {
      open = scalar(2);
      #w = tensor([3]);

      forward(x) {
        return this.open.forward(x).mul(this.#w);
      }
    }
    const model = new Secret();
    expect(model.state()).to.have.keys("open.weight", "#w");
    expect(() => step(model)).to.throw("'#w' cannot be replaced, because it is in a #private field");
    expect(() => model.astype("float16")).to.throw("#private");
    expect(model.open.weight.dtype).to.equal("float32");
    model.buffers = ["#w"];
    expect(lossOf(step(model)).item()).to.equal(0.5 * 3);
  });

  it("includes what an object of a plain class keeps private", () => {
    class Vault {
      #inner = scalar(2);
      #w = tensor([3]);
      apply = (x) => this.#inner.forward(x).mul(this.#w);
    }
    expect(Object.assign(scalar(1), { vault: new Vault() }).state()).to.have.keys(
      "weight",
      "vault.#inner.weight",
      "vault.#w",
    );
  });

  it("leaves out its optimizer and its device, and survives a long chain", () => {
    const model = scalar(1);
    model.optimizer = new nn.SGD({ other: tensor([1]) });
    model.device = metal.device;
    for (let link = 0; link < 20_000; link++) model.chain = new Box(model.chain);
    expect(model.state()).to.have.keys("weight");
  });

  it("is followed through every change between two steps", () => {
    const model = Object.assign(scalar(1), { list: [], map: new Map(), buffers: [], spare: 0 });
    const changes = [
      [() => (model.extra = tensor([1])), "weight extra"],
      [() => (model.extra = tensor([1n])), "weight"],
      [() => (model.spare = scalar(1)), "weight spare.weight"],
      [() => (model.spare.bias = tensor([1])), "weight spare.weight spare.bias"],
      [() => model.buffers.push("spare"), "weight"],
      [() => (model.buffers[0] = "weight"), "spare.weight spare.bias"],
      [() => delete model.spare, ""],
      [() => model.list.push({ w: tensor([1]) }), "list.0.w"],
      [() => (model.list[0] = { v: tensor([1]) }), "list.0.v"],
      [() => model.map.set("k", tensor([1])), "list.0.v map.k"],
    ];
    for (const [change, names] of changes) {
      model.parameters();
      change();
      expect(Object.keys(model.parameters()).join(" ")).to.equal(names);
    }
  });

  it("is trained under the names that a subclass's parameters() gives", () => {
    class Renamed extends nn.Linear {
      parameters() {
        return { gain: this.weight };
      }
    }
    const model = new Renamed(1, 1).update({ weight: tensor([[2]]), bias: tensor([3]) });
    expect(tensor.grad(lossOf)(model)).to.have.keys("gain");
    expect(lossOf(step(model)).item()).to.equal(1.5 + 3);
  });

  it("may not have one name for two tensors", () => {
    const model = Object.assign(scalar(1), { "a.b": tensor(1), a: { b: tensor(2) } });
    expect(() => model.state()).to.throw("two tensors have the name 'a.b'");
  });
});

describe("a layer that is only in a closure", () => {
  it("is an error when the model is trained, saved, loaded, moved or converted", () => {
    const uses = [step, (m) => m.state(), (m) => m.load({}), (m) => m.to("cpu"), (m) => m.astype("float16")];
    const inner = scalar(2);
    const apply = (x) => inner.forward(x);
    for (const use of uses) {
      for (const f of [apply, inner.forward.bind(inner)]) {
        expect(() => use(new nn.Sequential(scalar(3), f))).to.throw("would be left out. Keep it in a field");
      }
      const indirect = new nn.Sequential(new nn.Sequential(scalar(3), (x) => apply(x)));
      expect(lossOf(indirect).item()).to.equal(6);
      expect(() => use(indirect)).to.throw("Sequential runs a Linear that is in none of its fields");
    }
  });

  it("is an error when forward is a field", () => {
    const inner = scalar(2);
    class Arrow extends nn.Module {
      own = scalar(3);
      forward = (x) => inner.forward(this.own.forward(x));
    }
    expect(() => step(new Arrow())).to.throw("Arrow runs a Linear");
  });

  it("is an error when eval() has missed it", () => {
    const dropout = new nn.Dropout();
    const model = new nn.Sequential((x) => dropout.forward(x)).eval();
    expect(() => lossOf(model)).to.throw("eval() did not reach it");
    dropout.eval();
    expect(lossOf(model).item()).to.equal(1);
  });

  it("is fine if the model holds it too, or it is trained beside the model, or is an input", () => {
    const shared = scalar(2);
    const twice = new nn.Sequential(shared, new nn.Sequential((x) => shared.forward(x)));
    expect(step(twice).state()["0.weight"].item()).to.equal(0);

    const inner = scalar(2);
    const outer = new nn.Sequential(scalar(3), (x) => inner.forward(x));
    expect(
      tensor
        .grad(() => lossOf(outer))([outer, inner])[1]
        .weight.item(),
    ).to.equal(3);

    class Critic extends nn.Module {
      own = scalar(3);

      forward(x, other) {
        return this.own.forward(other.forward(x));
      }
    }
    expect(
      tensor
        .grad((net) => net.forward([1], inner).sum())(new Critic())
        ["own.weight"].item(),
    ).to.equal(2);
  });
});
