import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { lossOf, Pair, scalar } from "../support/training.js";

const gradientsOf = tensor.grad(lossOf);
const namesOf = (record) => Object.keys(record);

describe("freeze", () => {
  const network = () => new nn.Sequential(new nn.Linear(1, 1), new nn.Sequential(new nn.Linear(1, 1), scalar(1)));

  it("takes paths, wildcards, regular expressions, functions and lists", () => {
    const patterns = [
      ["0", ["1.0.weight", "1.0.bias", "1.1.weight"]],
      ["1.", ["0.weight", "0.bias"]],
      ["*.bias", ["0.weight", "1.0.weight", "1.1.weight"]],
      [/weight$/g, ["0.bias", "1.0.bias"]],
      [(name, t) => t.shape.length === 2 && name !== "0.weight", ["0.weight", "0.bias", "1.0.bias"]],
      [["0.weight", /^1/], ["0.bias"]],
      [undefined, []],
    ];
    for (const [pattern, left] of patterns) {
      const model = network().freeze(pattern);
      expect(namesOf(model.parameters()), String(pattern)).to.deep.equal(left);
      expect(namesOf(model.state())).to.have.length(5);
      expect(namesOf(model.unfreeze(pattern).parameters())).to.have.length(5);
    }
  });

  it("refuses a pattern that matches nothing, and then freezes nothing", () => {
    const model = network();
    expect(() => model.freeze(["0", "0.weigh"])).to.throw("'0.weigh' matches none of the parameters [ '0.weight',");
    expect(() => model.freeze("bias")).to.throw('write "*.bias"');
    expect(() => model.unfreeze(/x/)).to.throw("matches none");
    for (const pattern of [true, [], model[0]]) expect(() => model.freeze(pattern)).to.throw("expected a path");
    expect(namesOf(model.parameters())).to.have.length(5);
  });

  it("leaves a parameter with no gradient, no state and no decay, until it is unfrozen", () => {
    for (const targetOf of [(model) => model, (model) => model.parameters(), (model) => [...model.parameters()]]) {
      const model = new Pair();
      const target = targetOf(model);
      const optimizer = new nn.SGD(target, { lr: 0.5, momentum: 0.5, weightDecay: 1 });
      model.body.freeze();
      expect(namesOf(gradientsOf(model))).to.deep.equal(["head.weight"]);
      optimizer.step(tensor.grad(() => lossOf(model))(target));
      expect(model.weights).to.deep.equal([2, 0.5]);
      expect(namesOf(optimizer.state())).to.have.length(3);
      optimizer.step(gradientsOf(model.unfreeze()));
      expect(model.weights).to.deep.equal([0.75, -2]);
    }
  });

  it("spares the backward work before the first parameter that is trained", () => {
    let calls = 0;
    const noted = tensor.customGrad(
      (x) => x,
      (gradient) => (calls++, [gradient]),
    );
    const model = new nn.Sequential(scalar(2), noted, scalar(3));
    const all = model.parameters();
    gradientsOf(model);
    gradientsOf(model.freeze("0"));
    expect(
      tensor
        .grad(() => lossOf(model))(all)
        ["0.weight"].item(),
    ).to.equal(0);
    expect(calls).to.equal(1);
  });

  it("holds for a tied weight, and through load and astype", () => {
    const model = new nn.Sequential(scalar(2), scalar(0), scalar(1));
    model[1].weight = model[0].weight;
    model[1].freeze();
    model.load(model.state()).astype("float16");
    expect([namesOf(model.parameters()), namesOf(model[0].parameters())]).to.deep.equal([["2.weight"], []]);
    expect(model[0].weight.dtype).to.equal("float16");
    expect(String(model)).to.include("2 parameters, 1 of them frozen");
  });

  it("is named as the cause when nothing is left to train", () => {
    const model = new Pair();
    const [optimizer, gradients] = [new nn.SGD(model), gradientsOf(model)];
    model.freeze();
    for (const work of [() => gradientsOf(model), () => optimizer.step(gradients), () => new nn.SGD(model)])
      expect(work).to.throw("frozen");
  });
});

describe("a schedule", () => {
  it("gives each step its rate, from step 0, and is not moved on by a step that a scaler skips", () => {
    const optimizer = new nn.SGD(tensor([0]), { lr: (step) => 2 ** step });
    const scaler = new nn.GradScaler({ initialScale: 2 });
    for (const gradient of [2, NaN, 1, 1]) scaler.step(optimizer, tensor([gradient]));
    expect([optimizer.target.item(), optimizer.steps, optimizer.lr]).to.deep.equal([-7, 3, 8]);
  });

  it("warms up, falls, and then stays at its end", () => {
    const ratesOf = (schedule) => [0, 1, 2, 4, 6, 9].map(schedule);
    const options = { peak: 4, warmup: 2, steps: 6, end: 1 };
    for (const make of [nn.cosineSchedule, nn.linearSchedule])
      expect(ratesOf(make(options))).to.deep.equal([0, 2, 4, 2.5, 1, 1]);
    expect(ratesOf(nn.stepSchedule({ peak: 4, warmup: 2, factor: 0.5, every: 3 }))).to.deep.equal([0, 2, 4, 4, 2, 1]);
  });

  it("is refused, as is a rate, if it makes no sense", () => {
    expect(() => nn.cosineSchedule({ peak: 1 })).to.throw("steps");
    expect(() => nn.cosineSchedule({ peak: 1, warmup: 5, steps: 5 })).to.throw("includes the warmup");
    expect(() => nn.cosineSchedule({ peak: 1, warmup: 0.1, steps: 5 })).to.throw("warmup must be");
    expect(() => nn.linearSchedule({ peak: 1, steps: 5, end: 2 })).to.throw("from 0 to the peak");
    expect(() => nn.inverseSqrtSchedule({ peak: 1 })).to.throw("warmup");
    const optimizer = new nn.SGD(tensor([1]), { lr: () => undefined });
    expect(() => optimizer.step(tensor([1]))).to.throw("the schedule's lr at step 0");
    expect([optimizer.target.item(), optimizer.steps]).to.deep.equal([1, 0]);
  });
});

describe("weight decay by parameter", () => {
  it("goes by each one's name and tensor", () => {
    const parameters = { matrix: tensor([[4]]), bias: tensor([4]), gain: tensor([4]) };
    const weightDecay = (name, t) => (t.shape.length > 1 ? 0.5 : name === "gain" ? 0.25 : 0);
    const zeros = { matrix: tensor([[0]]), bias: tensor([0]), gain: tensor([0]) };
    for (const Type of [nn.SGD, nn.AdamW]) {
      const stepped = new Type({ ...parameters }, { lr: 1, weightDecay }).step(zeros);
      expect(Object.values(stepped).map((each) => each.item())).to.deep.equal([2, 4, 3]);
    }
    const careless = new nn.AdamW(parameters, { weightDecay: (name) => name === "matrix" });
    expect(() => careless.step(zeros)).to.throw("the weightDecay of 'matrix' must be a number");
  });
});

describe("customGrad with several results", () => {
  it("runs its rule once, with zeros for a result that is not used", () => {
    const seen = [];
    const parts = tensor.customGrad(
      (a, b) => [a.add(b), a.mul(b), a.argmax()],
      ([ofSum, ofProduct], results, a, b) => {
        seen.push([ofSum.toArray(), results[1].toArray()]);
        return [ofSum.add(ofProduct.mul(b)), ofSum.add(ofProduct.mul(a))];
      },
    );
    const slopes = (loss) => tensor.grad((both) => loss(parts(...both)).sum())([tensor([2]), tensor([5])]);
    expect(slopes(([sum, product]) => sum.mul(10).add(product)).map((each) => each.item())).to.deep.equal([15, 12]);
    expect(slopes(([, product]) => product).map((each) => each.item())).to.deep.equal([5, 2]);
    expect(seen.flat(2)).to.deep.equal([10, 10, 0, 10]);
  });
});
