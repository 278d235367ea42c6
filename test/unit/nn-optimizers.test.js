import { inspect } from "node:util";
import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { lossOf, Pair, scalar } from "../support/training.js";

const sgd = (target) => new nn.SGD(target, { lr: 0.5 });
const gradientsOf = tensor.grad(lossOf);

/** From [2, 3], with gradients [3, 2], to [0.5, 2], and then with gradients [2, 0.5]. */
const AFTER_TWO_STEPS = [-0.5, 1.75];

const WHOLE = {
  "the layer": (model) => model,
  "parameters()": (model) => model.parameters(),
  "their values": (model) => Object.values(model.parameters()),
  "a spread array, reversed": (model) => [...model.parameters()].reverse(),
  "a spread record": (model) => ({ ...model.parameters() }),
  "a frozen record": (model) => Object.freeze(model.parameters()),
  "an array of records": (model) => [model.body.parameters(), model.head.parameters()],
  "a record of layers": ({ body, head }) => ({ first: body, second: head }),
  fields: (model) => [model.head.weight, model.body.weight],
};

describe("an optimizer", () => {
  for (const [name, target] of Object.entries(WHOLE)) {
    it(`trains a model that it was given as ${name}, however the gradients were taken`, () => {
      for (const [other, subject] of Object.entries(WHOLE)) {
        const model = new Pair();
        const [optimizer, argument] = [sgd(target(model)), subject(model)];
        for (let step = 0; step < 2; step++) optimizer.step(tensor.grad(() => lossOf(model))(argument));
        expect(model.weights, other).to.deep.equal(AFTER_TWO_STEPS);
      }
    });
  }

  it("fits a line with Adam over parameters()", () => {
    const model = scalar(0);
    const optimizer = new nn.Adam(model.parameters(), { lr: 0.1 });
    const slope = tensor.grad((net) => nn.mseLoss(net.forward([[1], [2]]), [[3], [6]]));
    for (let step = 0; step < 150; step++) optimizer.step(slope(model));
    expect(model.weight.item()).to.be.closeTo(3, 0.01);
  });

  it("trains only the part that it was given, also with gradients that were changed on the way", () => {
    const parts = [
      (model) => model.head,
      (model) => model.head.weight,
      (model) => [model.head.weight],
      (model) => Object.fromEntries(Object.entries(model.parameters()).filter(([name]) => name.startsWith("head"))),
    ];
    const changes = [
      (gradients) => gradients,
      (gradients) => nn.clipGradNorm(gradients, 100),
      (gradients) => Object.fromEntries(Object.entries(gradients).map(([name, each]) => [name, each.detach()])),
    ];
    for (const part of parts) {
      for (const change of changes) {
        const model = new Pair();
        const optimizer = sgd(part(model));
        for (let step = 0; step < 2; step++) optimizer.step(change(gradientsOf(model)));
        expect(model.weights).to.deep.equal([2, 1]);
      }
    }
  });

  it("finds a layer that has never run, and one that holds its own tensor", () => {
    class Own extends nn.Module {
      w = tensor([4]);
    }
    const model = new Own();
    sgd([model.w]).step([tensor([2])]);
    expect(model.w.item()).to.equal(3);
  });

  it("follows the layer through load, astype and to, and leaves earlier copies as they were", () => {
    const model = new Pair();
    const [optimizer, before] = [sgd(model.parameters()), model.state()];
    model.load({ "body.weight": tensor([[4]]), "head.weight": tensor([[1]]) });
    optimizer.step(gradientsOf(model.astype("float16").to("cpu")));
    expect([...model.weights, model.head.weight.dtype]).to.deep.equal([3.5, -1, "float16"]);
    expect(Object.values(before).map((each) => each.item())).to.deep.equal([2, 3]);
  });

  it("keeps weights tied, through a part of the model or across two models", () => {
    const model = new Pair();
    model.head.weight = model.body.weight;
    sgd(model.head).step(tensor.grad(() => lossOf(model))(model.head));
    expect(model.weights).to.deep.equal([0, 0]);
    expect(model.head.astype("float16").weight).to.equal(model.body.weight);

    const [a, b] = [scalar(3), scalar(0)];
    b.weight = a.weight;
    const both = [a.parameters(), b.parameters()];
    const gradients = tensor.grad(() => b.forward(a.forward([1])).sum())(both);
    expect(nn.clipGradNorm(gradients, 3)[1].weight.item()).to.be.closeTo(3, 1e-5);
    sgd(both).step(nn.clipGradNorm(gradients, 100));
    expect(a.weight).to.equal(b.weight);
    expect(a.weight.item()).to.equal(0);
  });

  it("leaves alone a model that was only given the same values", () => {
    for (const copy of ["update", "load"]) {
      const model = new Pair();
      const target = new Pair()[copy](model.parameters());
      sgd(model.parameters()).step(tensor.grad(() => lossOf(model).add(lossOf(target)))(model.parameters()));
      expect([model.weights, target.weights], copy).to.deep.equal([
        [0.5, 2],
        [2, 3],
      ]);
    }
    const [a, b] = [scalar(1), scalar(0)];
    b.weight = a.weight;
    const gradients = [a, b].map((layer) => gradientsOf(layer));
    sgd(a).step(gradients[0]);
    new nn.SGD(b, { lr: 2 }).step(gradients[1]);
    expect([a.weight.item(), b.weight.item()]).to.deep.equal([0.5, -1]);
  });

  it("trains a record that the loss puts into a model, from the same start twice", () => {
    const model = new Pair();
    const start = model.parameters();
    for (let run = 0; run < 2; run++) {
      const parameters = { ...start };
      const optimizer = sgd(parameters);
      for (let step = 0; step < 2; step++) optimizer.step(tensor.grad((p) => lossOf(model.update(p)))(parameters));
      expect(model.update(parameters).weights).to.deep.equal(AFTER_TWO_STEPS);
    }
  });

  it("takes records merged under different names, and refuses those that overwrite each other", () => {
    const [pair, last] = [new Pair(), scalar(1)];
    const merged = { ...pair.parameters(), ...last.parameters() };
    sgd(merged).step(tensor.grad(() => last.forward(pair.forward([1])).sum())(merged));
    expect([...pair.weights, last.weight.item()]).to.deep.equal([0.5, 2, -2]);

    const [a, b] = [scalar(1), scalar(2)];
    const loss = tensor.grad(() => b.forward(a.forward([1])).sum());
    const optimizer = sgd({ ...a.parameters(), ...b.parameters() });
    expect(() => optimizer.step(loss([a, b]))).to.throw("Pass { a, b }");
    expect(() => loss({ ...a.parameters(), ...b.parameters() })).to.throw("Pass { a, b }");
  });

  it("notices that the new value of a plain tensor was dropped", () => {
    const slope = tensor.grad((w) => w.square().sum());
    const w = tensor([4]);
    const optimizer = new nn.SGD(w, { lr: 0.25 });
    const first = slope(w);
    optimizer.step(first);
    expect(() => optimizer.step(slope(w))).to.throw("w = optimizer.step(gradient)");
    expect(optimizer.step(slope(optimizer.target)).item()).to.equal(1);
    expect(optimizer.step(first).item()).to.equal(-1);

    const listed = sgd([w]);
    listed.step([slope(w)]);
    expect(() => listed.step([slope(w)])).to.throw("optimizer.target");
  });

  it("notices that what it was given has since been made again", () => {
    const model = new Pair();
    const optimizer = sgd(model.parameters());
    model.head = scalar(1);
    expect(() => optimizer.step(gradientsOf(model))).to.throw("make the optimizer again");

    const [old, parameters] = [sgd({ w: tensor([1]) }), { w: tensor([1]) }];
    const step = () => old.step(tensor.grad(({ w }) => w.sum())(parameters));
    step();
    expect(step).to.throw("from before an earlier step");
  });

  it("tells a part's names from the same names in the whole", () => {
    const model = new nn.Sequential(scalar(2), new nn.Sequential(scalar(3)));
    const gradients = Object.entries(gradientsOf(model)).map(([name, each]) => [name, each.detach()]);
    sgd(model[1]).step(Object.fromEntries(gradients));
    expect([model[0].weight.item(), model[1][0].weight.item()]).to.deep.equal([2, 2]);
  });

  it("trains a layer that another keeps among its buffers", () => {
    const model = Object.assign(new Pair(), { buffers: ["head"] });
    const optimizer = sgd([model.head.weight]);
    for (let step = 0; step < 2; step++) optimizer.step([tensor([[2]])]);
    expect(model.weights).to.deep.equal([2, 1]);
  });

  it("refuses a step that would train nothing", () => {
    const model = new Pair();
    const optimizer = sgd(model);
    const both = tensor.valueAndGrad(lossOf)(model);
    const refusals = [
      [undefined, "pass the gradients"],
      [() => both[0], "pass the gradients"],
      [both, "got the loss"],
      [both[0], "got the loss"],
      [{}, "there are no gradients"],
      [[], "there are no gradients"],
      [{ weights: tensor([[1]]) }, "no such parameter among [ 'body.weight', 'head.weight' ]"],
      [model.parameters(), "got the parameters"],
      [model, "but got a layer"],
      [gradientsOf(new Pair()), "make the optimizer again"],
    ];
    for (const [given, message] of refusals) expect(() => optimizer.step(given)).to.throw(message);
    expect(() => sgd(model.head).step(tensor.grad((net) => lossOf(net.body))(model))).to.throw("has no gradient");
    expect(() => tensor.grad(() => optimizer.step(both[1]))(model)).to.throw("would undo the step");
    expect(model.weights).to.deep.equal([2, 3]);
    for (const empty of [{}, [], new nn.Dropout()]) expect(() => sgd(empty)).to.throw("no parameters");
    expect(() => sgd([tensor([1n])])).to.throw("0 is int64, not a float");
  });

  it("changes nothing when a label is out of range, or the last tensor cannot be replaced", () => {
    const model = new nn.Linear(1, 2).update({ bias: tensor([1, 2]) });
    const gradients = tensor.grad((net) => nn.crossEntropy(net.forward([[1]]), tensor([2])))(model);
    expect(() => sgd(model).step(gradients)).to.throw("out of range");
    expect(model.bias.toArray()).to.deep.equal([1, 2]);

    const parameters = { a: tensor([1]), rest: Object.freeze([tensor([1])]) };
    expect(() => sgd(parameters).step({ a: tensor([1]), rest: [tensor([1])] })).to.throw("frozen");
    expect(parameters.a.item()).to.equal(1);
  });

  it("answers PyTorch's habits", () => {
    const model = new Pair();
    const optimizer = new nn.Adam(model);
    expect(() => new nn.Adam([{ params: model.parameters(), lr: 0.1 }])).to.throw("Make an optimizer for each");
    expect(() => optimizer.zeroGrad()).to.throw("leave it out");
    expect(() => model.zero_grad()).to.throw("leave it out");
    expect(() => optimizer.param_groups).to.throw("Set optimizer.lr");
    expect(() => (model.body.requires_grad = false)).to.throw("layer.freeze()");
    expect(() => model.body.requires_grad_(false)).to.throw("layer.freeze()");
    expect(() => model.state_dict()).to.throw("Write state()");
    expect(() => new nn.ReLU()).to.throw('nn has no "ReLU". Write nn.relu(…)');
    expect(() => new nn.CrossEntropyLoss()).to.throw("Write nn.crossEntropy(…)");
    expect(() => new nn.Flatten()).to.throw("(x) => x.flatten(1)");
    expect(() => nn.clipGradNorm(model.parameters(), 1)).to.throw("hold no gradients");
    const gradients = gradientsOf(model);
    nn.clipGradNorm(gradients, 1);
    expect(() => optimizer.step(gradients)).to.throw("are not clipped");
  });

  it("obeys or refuses every setting", () => {
    const model = new Pair();
    const optimizer = new nn.SGD(model);
    expect(() => (optimizer.learningRate = 1)).to.throw("Its settings are lr, momentum");
    for (const name of ["lr", "momentum", "weightDecay", "nesterov"]) {
      expect(() => Object.assign(new nn.SGD(model), { [name]: NaN }).step(gradientsOf(model))).to.throw(name);
    }
    expect(() => new nn.SGD(model, { nesterov: true })).to.throw("needs a momentum");
    expect(() => new nn.Adam(model, { betas: [0.9, 0.99, 0.999] })).to.throw("two numbers");
    optimizer.lr = 0.5;
    expect(inspect(optimizer)).to.include("lr: 0.5");
    optimizer.step(gradientsOf(model));
    expect(model.weights).to.deep.equal([0.5, 2]);
  });
});

describe("a gradient scaler", () => {
  it("unscales for each optimizer by the factor that the loss had", () => {
    const model = new Pair();
    const scaler = new nn.GradScaler({ initialScale: 4, growthInterval: 1 });
    const gradients = tensor.grad((net) => scaler.scale(lossOf(net)))(model);
    for (const part of [model.body, model.head]) scaler.step(sgd(part.parameters()), gradients);
    expect(model.weights).to.deep.equal([0.5, 2]);
  });

  it("refuses gradients that are not scaled, and counts no step that failed", () => {
    const model = new Pair();
    const [optimizer, scaler] = [sgd(model), new nn.GradScaler()];
    expect(() => scaler.step(optimizer, gradientsOf(model))).to.throw("the loss was not scaled");
    const gradients = tensor.grad((net) => scaler.scale(lossOf(net)))(model);
    expect(() => scaler.step(optimizer, scaler.unscale(gradients))).to.throw("unscaled already");
    expect(() => scaler.step(optimizer)).to.throw("pass the gradients");
    expect(() => scaler.step(sgd(new Pair()), gradients)).to.throw("other layers");
    expect(() => scaler.update()).to.throw("also updates the scale");
    expect(() => (scaler.growthInterval = 1)).to.throw("fixed");
    expect(scaler.statistics.steps).to.equal(0);
  });
});
