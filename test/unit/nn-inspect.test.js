import { setImmediate } from "node:timers/promises";
import { runInNewContext } from "node:vm";
import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { runWaitingWork } from "#kernel/base/next-turn.js";
import { isInspecting } from "#kernel/nn/inspect/index.js";
import { useInterrupts } from "../support/pretend-interrupts.js";
import { expectClose, rejection } from "../support/tensors.js";

class Times extends nn.Module {
  constructor(factor) {
    super();
    this.factor = tensor([factor]);
  }

  forward(x) {
    return x.mul(this.factor);
  }
}

class Fork extends nn.Module {
  forward(x) {
    return [x, { twice: x.mul(2), note: "n" }];
  }
}

/** Multiplies by 2 × 3 × 5 × 7² × 2. */
class Net extends nn.Module {
  list = [new Times(2), new nn.Sequential(new Times(3))];
  map = new Map([["five", new Times(5)]]);
  #seven = new Times(7);
  fork = new Fork();
  idle = new Times(0);

  forward(x) {
    for (const layer of [...this.list, this.map.get("five"), this.#seven, this.#seven]) {
      const output = layer.forward(x);
      x = output.reshape(1);
      output.dispose();
    }
    return this.fork.forward(x)[1].twice;
  }
}

/** Two heads of queries share one of keys and values. */
class Attend extends nn.Module {
  forward(options) {
    return nn.attention(
      [
        [[1], [1]],
        [[0], [2]],
      ],
      [[[0], [Math.log(3)]]],
      [[[10], [30]]],
      options,
    );
  }
}

describe("nn.inspect", () => {
  const interrupt = useInterrupts();
  const net = new Net();
  const one = tensor([1]);
  const run = () => net.forward(one);
  const items = (record) => Object.fromEntries(Object.entries(record).map(([path, t]) => [path, t.item()]));
  const kept = (keep) => Object.keys(nn.inspect(net, run, { keep }).activations);
  const edited = (edit, work = run) => nn.inspect(net, work, { keep: [], edit }).result.item();

  it("keeps each layer's output wherever the layer is, though the model disposes of it", () => {
    const { result, activations, history } = nn.inspect(net, run);
    const { fork, ...others } = activations;
    expect(result.item()).to.equal(2940);
    expect(items(others)).to.deep.equal({ "list.0": 2, "list.1.0": 6, "list.1": 6, "map.five": 30, "#seven": 1470 });
    expect(history["#seven"].map((t) => t.item())).to.deep.equal([210, 1470]);
    expect([fork[0].item(), fork[1].twice.item(), fork[1].note]).to.deep.equal([1470, 2940, "n"]);
  });

  it("keeps only what is asked for", () => {
    expect(kept("list.1")).to.deep.equal(["list.1"]);
    expect(kept(["list.*", "#seven"])).to.deep.equal(["list.0", "list.1", "#seven"]);
    expect(kept(/0$/g)).to.deep.equal(["list.0", "list.1.0"]);
    expect(kept((path) => path.includes("iv"))).to.deep.equal(["map.five"]);
    expect(kept([])).to.deep.equal([]);
  });

  it("goes on with what an edit gives", () => {
    expect(edited({ "list.*": (t) => t.mul(10) })).to.equal(294_000);
    expect(edited({ "#seven": (t, { call, inputs }) => (call === 1 ? inputs[0] : t) })).to.equal(420);
    expect(edited({ fork: ([x, rest]) => [x, { ...rest, twice: x }] })).to.equal(1470);
    expect(edited({ "list.0": (t) => t.neg(), "map.five": nn.relu })).to.equal(0);
    expect(edited({ "list.0": () => one })).to.equal(1470);
    expect(one.disposed).to.equal(false);
    expect(run().item()).to.equal(2940);
  });

  it("does not count the layers that an edit runs as the model's", () => {
    const outsider = new Times(10);
    expect(edited({ "list.0": (t) => outsider.forward(net.list[0].forward(t)) })).to.equal(58_800);
    expect(() => net.state()).not.to.throw();
  });

  it("names what is wrong", () => {
    const cases = [
      [() => kept("list.7"), `'list.7' matches none of the layers`],
      [() => kept("five"), 'write "*.five"'],
      [() => edited({ "map.fiv": (t) => t }), 'Did you mean "map.five"?'],
      [() => edited({ idle: (t) => t }), "'idle' names no layer whose forward ran"],
      [() => kept("fork.pattern"), "no layer that called nn.attention"],
      [() => edited({ "list.0": (t) => t.sum() }), /edit of 'list.0' must return float32 \[1\].*returned float32 \[\]/],
      [() => edited({ "list.0": () => {} }), "returned undefined"],
      [() => edited({ fork: ([x]) => x }), "must return an array of 2"],
      [() => edited({ fork: ([x]) => [x, { twice: 1, note: "n" }] }), "at [1][twice]"],
      [() => edited({ fork: one }), "write () => t"],
      [() => nn.inspect(net, run()), "expected a function"],
    ];
    for (const [call, message] of cases) expect(call).to.throw(message);
    expect(isInspecting()).to.equal(false);
  });

  it("keeps and edits the weights of attention", () => {
    const model = new nn.Sequential(new Attend());
    const attend = (options) => nn.inspect(model, () => model[0].forward({ causal: true }), options);
    const { result, activations } = attend();
    expect(activations["0.pattern"].shape).to.deep.equal([2, 2, 2]);
    expectClose(activations["0.pattern"].data(), [1, 0, 0.25, 0.75, 1, 0, 0.1, 0.9]);
    expectClose(result.data(), [10, 25, 10, 28]);
    const swapped = tensor([
      [
        [0, 1],
        [1, 1],
      ],
      [
        [0, 0],
        [0, 0],
      ],
    ]);
    expectClose(attend({ edit: { "*.pattern": () => swapped } }).result.data(), [30, 40, 0, 0]);
    expect(Object.keys(attend({ keep: "0" }).activations)).to.deep.equal(["0"]);
  });

  it("keeps the weights from before their dropout, which scales those that it leaves", () => {
    const model = new Attend();
    const seen = new Set();
    tensor.seed(1);
    for (let round = 0; round < 30; round++) {
      const { result, activations } = nn.inspect(model, () => model.forward({ causal: true, dropout: 0.5 }));
      expectClose(activations.pattern.data().slice(2, 4), [0.25, 0.75]);
      seen.add(Math.round(result.data()[1]));
    }
    expect([...seen]).to.have.members([0, 5, 45, 50]);
  });

  it("passes gradients through edits and through what it keeps", () => {
    const slope = tensor.grad((nudge) => {
      const { result, activations } = nn.inspect(net, run, { edit: { "map.five": (t) => t.add(nudge) } });
      return result.add(activations["#seven"]);
    });
    expect(slope(one).item()).to.equal(98 + 49);
  });

  it("is not skipped by a replay, and can itself be replayed", () => {
    const compiled = tensor.compile((x) => net.forward(x));
    const [zero, again] = [{ "list.0": (t) => t.mul(0) }, () => compiled(one)];
    expect([again().item(), again().item(), edited(zero, again), again().item()]).to.deep.equal([2940, 2940, 0, 2940]);
    let calls = 0;
    const edit = { "list.0": (t) => (calls++, t.mul(10)) };
    const around = tensor.compile((x) => nn.inspect(net, () => net.forward(x), { keep: "map.five", edit }).activations);
    expect([1, 2, 3].map((x) => around(tensor([x]))["map.five"].item())).to.deep.equal([300, 600, 900]);
    expect(calls).to.equal(1);
  });

  it("nests, with the inner edits first", () => {
    const inner = () => nn.inspect(net, run, { edit: { "list.0": (t) => t.add(1) } });
    const { result, activations } = nn.inspect(net, inner, { edit: { "list.0": (t) => t.mul(10) } });
    expect([result.activations["list.0"].item(), activations["list.0"].item()]).to.deep.equal([3, 30]);
  });

  it("follows an async function, and nothing that runs meanwhile or afterwards", async () => {
    const later = async () => (await setImmediate(), run().item());
    const scaled = (factor) => nn.inspect(net, later, { edit: { "list.0": (t) => t.mul(factor) } });
    const [ten, plain, zero] = await Promise.all([scaled(10), later(), scaled(0)]);
    expect([ten.result, plain, zero.result, ten.history["list.0"].length]).to.deep.equal([29_400, 2940, 0, 1]);
    let left;
    edited({ "list.0": (t) => t.mul(0) }, () => ((left = later()), run()));
    expect(await left).to.equal(2940);
    expect(await rejection(nn.inspect(net, () => Promise.reject(new Error("mine"))))).to.equal("mine");
  });

  it("ends at an interrupt, which runs no finally", async () => {
    const stop = () => {
      for (process.kill(process.pid, "SIGINT"); ;);
    };
    const work = () => nn.inspect(net, run, { edit: { "list.0": (t) => t.mul(0), fork: stop } });
    expect(() => runInNewContext("work()", { work }, { breakOnSigint: true })).to.throw("interrupted");
    runWaitingWork();
    expect([isInspecting(), run().item()]).to.deep.equal([false, 2940]);
    const waiting = nn.inspect(net, async () => (await setImmediate(), isInspecting()));
    interrupt();
    expect((await waiting).result).to.equal(false);
  });
});
