// Seeded random training programs give the same bits compiled as plain.
import { expect } from "chai";
import fc from "fast-check";
import { metal, nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";

const [BATCH, WIDTH, STEPS] = [6, 8, 7];
const SHADER = `kernel void halve(device const float* x, device float* out, uint i [[thread_position_in_grid]]) { out[i] = x[i] / 2; }`;

function byShader() {
  const kernel = metal.compile(SHADER).kernel("halve");
  const halve = (x) => {
    const out = tensor.zeros(x.shape);
    kernel.dispatch({ x: x.astype("float32"), out }, { threads: x.size });
    return out;
  };
  return tensor.customGrad(halve, (gradient) => [halve(gradient)]);
}

const LAYERS = {
  linear: () => new nn.Linear(WIDTH, WIDTH),
  tied: (first) => Object.assign(new nn.Linear(WIDTH, WIDTH), { weight: first.weight }),
  dropout: () => new nn.Dropout(0.3),
  batchNorm: () => new nn.BatchNorm1d(WIDTH),
  tanh: () => nn.tanh,
  shader: byShader,
};

const OPTIMIZERS = {
  momentum: (target) => new nn.SGD(target, { momentum: 0.9 }),
  adamW: (target) => new nn.AdamW(target),
};

const programs = fc.record({
  layers: fc.shuffledSubarray(Object.keys(LAYERS), { minLength: 3 }),
  optimizer: fc.constantFrom(...Object.keys(OPTIMIZERS)),
  byRecord: fc.boolean(),
  // The larger overflows at first.
  scale: fc.constantFrom(undefined, 4, 2 ** 22),
  stepsInACall: fc.constantFrom(1, 1, 2),
  /** Which calls are of the plain function all the same. */
  plainCall: fc.integer({ min: 0, max: 2 * STEPS }),
});

/** Everything that the run shows, and how often the step's JavaScript ran. */
function train(program, wrap) {
  tensor.seed(11);
  const first = new nn.Linear(WIDTH, WIDTH);
  const model = new nn.Sequential(first, ...program.layers.map((name) => LAYERS[name](first)));
  const optimizer = OPTIMIZERS[program.optimizer](program.byRecord ? model.parameters() : model);
  const scaler =
    program.scale && new nn.GradScaler({ initialScale: program.scale, backoffFactor: 1 / 32, growthInterval: 3 });
  const lossAndGradients = tensor.valueAndGrad((net, x, y) => {
    const loss = nn.autocast(scaler ? "float16" : "float32", () => nn.crossEntropy(net.forward(x), y));
    return scaler ? scaler.scale(loss) : loss;
  });
  let runs = 0;
  const plain = (x, y) =>
    Array.from({ length: program.stepsInACall }, () => {
      const [loss, gradients] = lossAndGradients(model, x, y);
      if (scaler) return [loss, scaler.step(optimizer, gradients, { maxNorm: 1 })];
      optimizer.step(gradients);
      return [loss, true];
    });
  const wrapped = wrap((x, y) => (runs++, plain(x, y)));
  const seen = Array.from({ length: STEPS }, (_, at) => {
    optimizer.lr = 0.05 / (at + 1);
    const results = (at === program.plainCall ? plain : wrapped)(
      tensor.randn([BATCH, WIDTH]),
      tensor.randint(0, WIDTH, [BATCH]),
    );
    return [results.map(([loss, hasStepped]) => [loss.item(), hasStepped]), scaler?.statistics];
  });
  const state = Object.entries(model.state()).map(([name, value]) => [name, value.toArray()]);
  return { shown: { seen, state, next: tensor.rand(1).item() }, runs, skipped: scaler?.statistics.skippedSteps ?? 0 };
}

onEveryDevice(() => {
  describe("a compiled training step", () => {
    it("gives the bits of the plain one, with its JavaScript run once", () => {
      const property = fc.property(programs, (program) => {
        const { shown, runs, skipped } = train(program, tensor.compile);
        expect(shown).to.deep.equal(train(program, (f) => f).shown);
        // An overflow is left to the plain function.
        expect(runs).to.be.at.most(1 + skipped);
      });
      const everything = {
        layers: Object.keys(LAYERS),
        optimizer: "adamW",
        byRecord: false,
        scale: 2 ** 22,
        stepsInACall: 1,
        plainCall: 5,
      };
      fc.assert(property, {
        seed: 16,
        numRuns: Number(process.env.METALBOOK_RUNS ?? 6),
        examples: [[everything]],
        endOnFailure: true,
      });
    });

    it("changes nothing for a bad label, and goes on", () => {
      const model = new nn.Sequential(new nn.Linear(2, 2), new nn.BatchNorm1d(2));
      const optimizer = new nn.Adam(model);
      const gradientsOf = tensor.grad((net, y) => nn.crossEntropy(net.forward(tensor.eye(2)), y));
      const step = tensor.compile((y) => void optimizer.step(gradientsOf(model, y)));
      const labels = (...list) => tensor(list, { dtype: "int32" });
      for (let at = 0; at < 3; at++) step(labels(0, 1));
      const before = model[0].weight;
      expect(() => step(labels(0, 2))).to.throw(RangeError, /crossEntropy: the index at position 1/);
      expect(model[0].weight).to.equal(before);
      step(labels(1, 0));
      expect(model[0].weight.toArray()).not.to.deep.equal(before.toArray());
    });

    it("leaves earlier weights as they were", () => {
      const weights = { w: tensor([0]) };
      const optimizer = new nn.SGD(weights, { lr: 1 });
      const step = tensor.compile((x) => optimizer.step(tensor.grad(({ w }) => w.mul(x).sum())(weights)));
      const kept = Array.from({ length: 6 }, () => step(tensor([-1])).w);
      expect(kept.map((w) => w.item())).to.deep.equal([1, 2, 3, 4, 5, 6]);
    });
  });
});
