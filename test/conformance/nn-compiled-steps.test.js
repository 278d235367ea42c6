import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { outcomeOf, setUp } from "../support/resumable.js";
import { lossOf, Pair, plain } from "../support/training.js";

const gradientsOf = tensor.grad(lossOf);
const repeat = (count, work) => Array.from({ length: count }, (_, at) => work(at));

/** Runs `program` plainly and compiled, expects the same from both, and gives how often the JavaScript ran compiled. */
function runsOf(program) {
  let runs = 0;
  const compile = (f) => tensor.compile((...args) => (runs++, f(...args)));
  expect(plain(program(compile))).to.deep.equal(plain(program((f) => f)));
  return runs;
}

onEveryDevice(() => {
  describe("a compiled step", () => {
    it("is traced once, and runs plainly only when the scaler skips", () => {
      let skipped;
      const runs = runsOf((compile) => {
        const { parts, step } = setUp(1);
        const compiled = compile(step);
        const stepped = repeat(16, () => compiled());
        skipped = stepped.filter((each) => !each).length;
        return [stepped, outcomeOf(parts)];
      });
      expect(skipped).to.be.within(2, 8);
      expect(runs).to.equal(skipped + 1);
    });

    it("may hold two steps, and take turns with plain ones, while the settings change", () => {
      const runs = runsOf((compile) => {
        const model = new Pair().astype("bfloat16");
        const optimizer = new nn.Adam(model, { lr: 0.01, weightDecay: 0.1 });
        const step = () => void optimizer.step(nn.clipGradNorm(gradientsOf(model), 1));
        const twice = compile(() => void repeat(2, step));
        repeat(4, (at) => {
          twice();
          Object.assign(optimizer, { lr: 0.1 / (at + 1), betas: [0.5 + at / 10, 0.9], weightDecay: at + 1 });
          if (at % 2) step();
        });
        return [model.state(), optimizer.state()];
      });
      expect(runs).to.equal(1);
    });

    it("is traced again for each way of freezing, for another formula, and after a load", () => {
      const runs = runsOf((compile) => {
        const model = new Pair();
        const optimizer = new nn.SGD(model, { lr: 0.01 });
        const step = compile(() => void optimizer.step(gradientsOf(model)));
        let state;
        const changes = [
          () => {},
          () => model.freeze("body"),
          () => model.unfreeze(),
          () => (optimizer.momentum = 0.9),
          () => (state = optimizer.state()),
          () => optimizer.load(state),
        ];
        return changes.map((change) => (change(), repeat(3, () => step()), plain([model.state(), optimizer.state()])));
      });
      expect(runs).to.equal(5);
    });

    it("moves a record's tensors, and a lone one", () => {
      const runs = runsOf((compile) => {
        const record = { w: tensor([1, 2]), b: tensor([3]) };
        const [first, second] = [new nn.Adam(record, { lr: 0.1 }), new nn.SGD(tensor([4]), { momentum: 0.9 })];
        const step = compile(() => {
          first.step(tensor.grad(({ w, b }) => w.mul(b).square().sum())(record));
          return second.step(tensor.grad((w) => w.square().sum())(second.target));
        });
        return [repeat(5, () => step().item()), record, second.target];
      });
      expect(runs).to.equal(1);
    });

    it("follows a record that it only reads, that it is passed, or that stands for a model", () => {
      const runs = runsOf((compile) => {
        const [read, passed, model] = [{ w: tensor([1, 2]) }, { w: tensor([3]) }, new Pair()];
        const optimizers = [read, passed, model.parameters()].map((target) => new nn.Adam(target, { lr: 0.1 }));
        const slope = tensor.grad(({ w }) => w.square().sum());
        const compiled = [
          compile(() => slope(read)),
          compile((record) => void optimizers[1].step(slope(record))),
          compile(() => void optimizers[2].step(tensor.grad(() => lossOf(model))(model.parameters()))),
        ];
        repeat(4, () => [optimizers[0].step(compiled[0]()), compiled[1](passed), compiled[2]()]);
        return [read, passed, model.state(), optimizers[2].target];
      });
      expect(runs).to.equal(3);
    });

    it("takes gradients from outside, and two optimizers that share a scaler", () => {
      const runs = runsOf((compile) => {
        const model = new Pair();
        const scaler = new nn.GradScaler({ initialScale: 4, growthInterval: 3 });
        const optimizers = [new nn.Adam(model.body), new nn.SGD(model.head)];
        const step = compile((gradients) => optimizers.map((optimizer) => scaler.step(optimizer, gradients)));
        repeat(6, () => step(tensor.grad((net) => scaler.scale(lossOf(net)))(model)));
        return [model.state(), scaler.statistics];
      });
      expect(runs).to.equal(1);
    });

    it("runs plainly if it assigns the rate", () => {
      const runs = runsOf((compile) => {
        const model = new Pair();
        const optimizer = new nn.SGD(model, { lr: 0.1 });
        const step = compile(() => {
          optimizer.step(gradientsOf(model));
          optimizer.lr /= 2;
        });
        repeat(2, () => step());
        return [model.state(), optimizer.lr];
      });
      expect(runs).to.equal(2);
    });
  });
});
