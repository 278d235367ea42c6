import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { expectClose } from "../support/tensors.js";

/** Points on two spirals, which no straight line parts. */
function spirals() {
  const labels = Array.from({ length: 128 }, (_, i) => i % 2);
  const points = labels.map((label, i) => {
    const angle = i / 16 + label * Math.PI;
    return [Math.cos(angle), Math.sin(angle)].map((x) => x * (0.3 + i / 64));
  });
  return { points: tensor(points), labels };
}

const network = () =>
  new nn.Sequential(new nn.Linear(2, 32), nn.relu, new nn.Linear(32, 32), nn.relu, new nn.Linear(32, 2));

onEveryDevice((device) => {
  describe("training", () => {
    beforeEach(() => tensor.seed(1));

    it("fits a small network, in memory that does not grow", () => {
      const { points, labels } = spirals();
      const model = network();
      const optimizer = new nn.Adam(model, { lr: 0.02 });
      const lossAndGradients = tensor.valueAndGrad((net) => nn.crossEntropy(net.forward(points), labels));
      const losses = [];
      let peak = 0;
      const before = device().allocatedSize;
      for (let step = 0; step < 1500; step++) {
        const [loss, gradients] = lossAndGradients(model);
        optimizer.step(gradients);
        if (step % 1499 === 0) losses.push(loss.item());
        peak = Math.max(peak, device().allocatedSize - before);
      }
      expect(losses[0]).to.be.above(0.6);
      expect(losses[1]).to.be.below(0.01);
      expect(model.forward(points).argmax(1).toArray()).to.deep.equal(labels);
      // Each step leaves over 100 kB to the garbage collector.
      expect(peak).to.be.below(60e6);
    });

    it("fits it in mixed precision too, skipping the steps that overflow", () => {
      const { points, labels } = spirals();
      const model = network();
      const [optimizer, scaler] = [new nn.Adam(model, { lr: 0.02 }), new nn.GradScaler({ initialScale: 2 ** 30 })];
      const forward = (net) => nn.autocast("float16", () => net.forward(points));
      const gradientsOf = tensor.grad((net) => scaler.scale(nn.crossEntropy(forward(net), labels)));
      const first = model[0].weight.toArray();
      expect(scaler.step(optimizer, gradientsOf(model))).to.equal(false);
      expect(model[0].weight.toArray()).to.deep.equal(first);
      for (let step = 1; step < 300; step++) scaler.step(optimizer, gradientsOf(model));

      expect([forward(model).dtype, model[0].weight.dtype]).to.deep.equal(["float16", "float32"]);
      expect(forward(model).argmax(1).toArray()).to.deep.equal(labels);
      const { scale, steps, skippedSteps } = scaler.statistics;
      expect([scale, steps]).to.deep.equal([2 ** (30 - skippedSteps), 300]);
    });

    it("grows the scale after a run of good steps, and updates a record in place", () => {
      const parameters = { w: tensor([1]) };
      const [optimizer, scaler] = [
        new nn.SGD(parameters, { lr: 1 }),
        new nn.GradScaler({ initialScale: 4, growthInterval: 2 }),
      ];
      for (const gradient of [4, NaN, 2, 2]) scaler.step(optimizer, { w: tensor([gradient]) });
      expect(parameters.w.item()).to.equal(-2);
      expect(scaler.statistics).to.deep.equal({ scale: 4, steps: 4, skippedSteps: 1, growths: 1, stepsSinceChange: 0 });
    });

    it("loses no small step of a half parameter", () => {
      const optimizer = new nn.SGD(tensor([1], { dtype: "float16" }), { lr: 1 });
      for (let step = 0; step < 1024; step++) optimizer.step(tensor([2 ** -13], { dtype: "float16" }));
      expect(optimizer.target.item()).to.equal(0.875);
    });

    it("changes nothing when a step fails", () => {
      const parameters = { a: tensor([1]), b: tensor([2]) };
      const step = () => new nn.SGD(parameters).step({ a: tensor([1]), b: tensor([1, 1]) });
      expect(step).to.throw("b has shape [1], but its gradient has [2]");
      expect(parameters.a.item()).to.equal(1);
    });

    it("keeps running statistics while training, and uses them afterwards", () => {
      const norm = new nn.BatchNorm1d(1, { momentum: 0.5, eps: 0 });
      expectClose(norm.forward(tensor([[2], [6]])).data(), [-1, 1]);
      norm.forward(tensor([[Infinity], [6]]));
      expect([norm.runningMean.item(), norm.runningVar.item()]).to.deep.equal([2, 4.5]);
      expectClose(
        norm
          .eval()
          .forward(tensor([[5]]))
          .data(),
        [Math.SQRT2],
      );
    });
  });
});
