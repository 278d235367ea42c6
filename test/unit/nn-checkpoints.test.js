import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { replaceMathRandom } from "#kernel/base/provenance/math-random.js";
import { useNotebookFolder } from "../support/notebooks.js";
import { Net, outcomeOf, RESUMABLE, setUp, STEPS } from "../support/resumable.js";
import { rejection } from "../support/tensors.js";
import { lossOf, Pair, plain } from "../support/training.js";

const gradientsOf = tensor.grad(lossOf);
const repeat = (count, work) => Array.from({ length: count }, () => work());

function trained(make, steps = 2) {
  const model = new Pair();
  const optimizer = make(model);
  const step = () => optimizer.step(gradientsOf(model));
  repeat(steps, step);
  return { model, optimizer, step };
}

/** The file, with its header changed. */
function rewrite(path, change) {
  const bytes = readFileSync(path);
  const end = 8 + Number(bytes.readBigUInt64LE());
  const header = JSON.parse(bytes.toString("utf8", 8, end));
  change(header.__metadata__);
  const [text, length] = [Buffer.from(JSON.stringify(header)), Buffer.alloc(8)];
  length.writeBigUInt64LE(BigInt(text.length));
  writeFileSync(path, Buffer.concat([length, text, bytes.subarray(end)]));
}

describe("an optimizer's state", () => {
  it("holds the counts and the moments as they were when it was taken", () => {
    const { optimizer, step } = trained((model) => new nn.SGD(model, { lr: 0.5, momentum: 0.5 }));
    const state = optimizer.state();
    step();
    // The gradients were [3, 2] and then [2, 0.5].
    expect(plain(state)).to.deep.equal({
      steps: 2,
      "body.weight.step": 2,
      "body.weight.momentum": [[3.5]],
      "head.weight.step": 2,
      "head.weight.momentum": [[1.5]],
    });
  });

  it("lets another optimizer go on with the same bits, and at a rate that was assigned", () => {
    const [first, second] = [2, 1].map((steps) => trained((model) => new nn.Adam(model), steps));
    first.optimizer.lr = 0.1 / 3;
    second.model.load(first.model.state());
    second.optimizer.load(first.optimizer.state());
    expect([second.optimizer.lr, second.optimizer.steps]).to.deep.equal([0.1 / 3, 2]);
    for (const { step } of [first, second]) step();
    expect(second.model.weights).to.deep.equal(first.model.weights);
  });

  it("leaves the constructor's rate alone, and can go back to before the first step", () => {
    const { optimizer } = trained((model) => new nn.Adam(model, { lr: 0.25 }));
    optimizer.load(new nn.Adam(new Pair(), { lr: 1 }).state());
    expect([optimizer.lr, plain(optimizer.state())]).to.deep.equal([0.25, { steps: 0 }]);
  });

  it("is refused by name if it does not fit, and then changes nothing", () => {
    const { model, optimizer } = trained((layer) => new nn.Adam(layer));
    const other = trained((layer) => new nn.Adam(layer), 3).optimizer.state();
    const before = plain(optimizer.state());
    const refusals = [
      [trained((layer) => new nn.SGD(layer)).optimizer.state(), "'body.weight.expAvg' is missing"],
      [{ ...other, "head.weight.expAvg": tensor([1]) }, "'head.weight.expAvg' is float32 [1]"],
      [{ ...other, "tail.step": other.steps }, "has no 'tail.step'"],
      [{ ...other, steps: other.steps.neg() }, "'steps' is -3"],
      [{ ...other, steps: 3 }, "not a tensor"],
      [model.state(), "'steps' is missing"],
      [optimizer, "expected a record"],
    ];
    for (const [record, message] of refusals) expect(() => optimizer.load(record)).to.throw(message);
    expect(plain(optimizer.state())).to.deep.equal(before);
  });
});

describe("a checkpoint", () => {
  const inFolder = useNotebookFolder();
  const path = () => inFolder("run.safetensors");

  it("resumes in a new process with the bits of a run that never stopped", async () => {
    const { parts, step } = setUp(1);
    const stepped = repeat(8, step);
    // The run goes on before the save is awaited.
    const saved = nn.saveCheckpoint(path(), { ...parts, done: 8 });
    const later = repeat(STEPS - 8, step);
    await saved;
    for (const steps of [stepped, later]) expect(steps).to.include.members([true, false]);
    const resumed = execFileSync(process.execPath, [RESUMABLE, path()], { encoding: "utf8" });
    expect(JSON.parse(resumed)).to.deep.equal(outcomeOf(parts));
  });

  it("opens from version 1 of the format", async () => {
    const { model, optimizer } = trained((layer) => new nn.SGD(layer, { lr: 0.5, momentum: 0.5 }), 0);
    const scaler = new nn.GradScaler();
    const fixture = new URL("../support/checkpoint-v1.safetensors", import.meta.url);
    const { step, best, losses } = await nn.loadCheckpoint(fixture, { model, optimizer, scaler });
    expect([step, best, losses.toArray(), scaler.statistics.scale]).to.deep.equal([2, Infinity, [6, 1], 8]);
    expect(model.weights).to.deep.equal([-1.25, 1.25]);
    // The momenta are [3.5, 1.5], and the gradients now [1.25, -1.25].
    optimizer.step(gradientsOf(model));
    expect(model.weights).to.deep.equal([-2.75, 1.5]);
    const next = tensor.rand([3]).toArray();
    tensor.seed(7);
    tensor.rand([1]);
    expect(next).to.deep.equal(tensor.rand([3]).toArray());
  });

  it("gives back plain values exactly, and leaves out what was not asked for", async () => {
    const values = {
      step: 3,
      odd: [NaN, -0, -Infinity, 2n ** 70n, undefined, null],
      note: { kind: "tensor", ok: true },
    };
    const { model, optimizer } = trained((layer) => new nn.Adam(layer));
    await nn.saveCheckpoint(path(), { model, optimizer, ...values });
    const targets = { model: new Pair(), step: 0 };
    const { model: loaded, ...rest } = await nn.loadCheckpoint(path(), targets);
    expect(rest).to.deep.equal({ optimizer: undefined, ...values });
    expect([loaded === targets.model, loaded.weights, targets.step]).to.deep.equal([true, model.weights, 3]);
  });

  it("restores the Math.random of cells", async () => {
    const { random } = Math;
    try {
      replaceMathRandom();
      Math.random();
      await nn.saveCheckpoint(path(), {});
      const next = repeat(3, Math.random);
      await nn.loadCheckpoint(path());
      expect(repeat(3, Math.random)).to.deep.equal(next);
    } finally {
      Math.random = random;
    }
  });

  it("takes several models and optimizers, and tensors that no layer holds", async () => {
    const make = (steps) => {
      const runs = [nn.Adam, nn.AdamW].map((Type) => trained((model) => new Type(model.parameters()), steps));
      const record = { w: tensor([1, 2]) };
      const [loose, lone] = [new nn.Adam(record), new nn.Adam(tensor([3]))];
      const step = () => {
        for (const run of runs) run.step();
        loose.step(tensor.grad(({ w }) => w.square().sum())(record));
        lone.step(tensor.grad((w) => w.square().sum())(lone.target));
        return plain([runs.map(({ model }) => model.weights), record, lone.target]);
      };
      repeat(steps, step);
      const parts = {
        models: runs.map(({ model }) => model),
        optimizers: runs.map((run) => run.optimizer),
        loose,
        lone,
      };
      return { parts, step };
    };
    const [first, second] = [make(2), make(0)];
    await nn.saveCheckpoint(path(), first.parts);
    await nn.loadCheckpoint(path(), second.parts);
    expect(second.step()).to.deep.equal(first.step());
  });

  it("keeps the state of parameters that have since been frozen", async () => {
    const [first, second] = [2, 0].map((steps) => trained((model) => new nn.Adam(model), steps));
    for (const { model } of [first, second]) model.freeze("body");
    first.step();
    await nn.saveCheckpoint(path(), { model: first.model, optimizer: first.optimizer });
    await nn.loadCheckpoint(path(), { model: second.model, optimizer: second.optimizer });
    for (const { model, step } of [first, second]) step(model.unfreeze());
    expect(second.model.weights).to.deep.equal(first.model.weights);
  });

  it("is refused by name if it does not fit, and then changes nothing", async () => {
    const saved = setUp(1);
    repeat(6, saved.step);
    await nn.saveCheckpoint(path(), { ...saved.parts, step: 6 });
    const { parts } = setUp(2);
    const changed = (change) => Object.assign(new Net(), change);
    const untied = new Net();
    untied.last.weight = tensor.ones([4, 4]);
    const tied = new Net();
    tied.last.bias = tied.first.bias;
    const refusals = [
      [{ net: parts.model }, "has no 'net', but [ 'model', 'optimizer', 'scaler', 'step' ]"],
      [{ model: changed({ extra: tensor([1]) }) }, "lacks [ 'model.extra' ]"],
      [{ model: changed({ half: undefined }) }, "no place for [ 'model.half.weight', 'model.half.bias' ]"],
      [{ model: changed({ norm: new nn.BatchNorm1d(5) }) }, "'model.norm.weight' is float32 [4], but the one"],
      [{ model: new Net().astype("float32") }, "'model.half.weight' is float16 [4, 4], but the one given is float32"],
      [{ model: untied }, "'model.first.weight' and 'model.last.weight' are one tensor in the file"],
      [{ model: tied }, "'model.first.bias' and 'model.last.bias' are one tensor in the model"],
      [{ optimizer: new nn.Adam(parts.model) }, "'optimizer' is AdamW, but the one given is Adam"],
      [{ optimizer: new nn.AdamW(parts.model.last) }, "has no 'optimizer.first.weight.step'"],
      [{ optimizer: parts.model }, "'optimizer' is an optimizer, but the one given is a layer"],
      [{ scaler: undefined }, "'scaler' is a GradScaler, but the one given is a plain value"],
      [{ step: parts.scaler }, "'step' is a plain value, but the one given is a GradScaler"],
    ];
    const before = outcomeOf(parts);
    tensor.seed(5);
    for (const [targets, message] of refusals) {
      expect(await rejection(nn.loadCheckpoint(path(), { ...parts, ...targets }))).to.include(message);
    }
    expect(outcomeOf(parts)).to.deep.equal(before);
    expect(tensor.rand([2]).toArray()).to.deep.equal(tensor.rand([2], { seed: 5 }).toArray());
  });

  it("says what is wrong with a file that it cannot read", async () => {
    const model = new Pair();
    const spoilers = [
      [() => rewrite(path(), (metadata) => (metadata["metalbook.checkpoint"] = "2")), "version 2, and this Metalbook"],
      [() => rewrite(path(), (metadata) => (metadata["metalbook.random"] = "{}")), "it is damaged"],
      [() => rewrite(path(), (metadata) => delete metadata["metalbook.contents"]), "it is damaged"],
      [() => writeFileSync(path(), readFileSync(path()).subarray(0, -1)), "it is truncated"],
      [() => writeFileSync(path(), readFileSync(path()).subarray(0, 40)), "it is truncated"],
      [() => writeFileSync(path(), "These are my notes on the run."), "not a .safetensors file"],
      [() => tensor.save(path(), model.state()), "is not a checkpoint. Write model.load"],
    ];
    for (const [spoil, message] of spoilers) {
      await nn.saveCheckpoint(path(), { model });
      await spoil();
      expect(await rejection(nn.loadCheckpoint(path(), { model }))).to.include(message);
    }
  });

  it("refuses to save what it could not give back, and keeps the earlier file", async () => {
    await nn.saveCheckpoint(path(), { step: 1 });
    const [before, cycle] = [readdirSync(inFolder()), {}];
    cycle.self = cycle;
    const refusals = [
      [{ data: { seen: new Set() } }, "'data.seen' is Set(0) {}"],
      [new Pair(), "expected a record such as { model, optimizer }, but got a Pair"],
      [{ "a.b": tensor(1), a: { b: tensor(2) } }, "two tensors have the name 'a.b'"],
      [cycle, "contain themselves"],
    ];
    for (const [contents, message] of refusals)
      expect(await rejection(nn.saveCheckpoint(path(), contents))).to.include(message);
    expect(await rejection(nn.saveCheckpoint(inFolder("run.pt"), {}))).to.include("must end in .safetensors");
    expect([readdirSync(inFolder()), await nn.loadCheckpoint(path())]).to.deep.equal([before, { step: 1 }]);
  });
});
