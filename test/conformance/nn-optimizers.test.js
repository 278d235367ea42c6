import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { recorder, execute } from "#kernel/graph/commands.js";
import { forceStyle } from "#kernel/graph/shaders/style.js";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, inBothStyles, noise, sizeOf } from "../support/tensors.js";

/** More than one launch takes, with an empty one, a single number, and ones that end within a block. */
const SHAPES = [[], [0, 3], [1], [16385], [3, 1025], ...Array.from({ length: 35 }, (_, at) => [2, at + 1])];

const numbers = (seed) => SHAPES.map((shape, at) => Array.from(noise(sizeOf(shape), 100 * seed + at + 1), Math.fround));
const tensors = (lists) => lists.map((list, at) => tensor(Float32Array.from(list)).reshape(SHAPES[at]));
const flat = (list) => list.flatMap((each) => [...each.data()]);

/** AdamW on one number, as its paper gives it. */
function adamW(x, gradients, { lr, weightDecay }) {
  let [m, v] = [0, 0];
  gradients.forEach((g, at) => {
    [m, v] = [0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g];
    x -= lr * (weightDecay * x + m / (1 - 0.9 ** (at + 1)) / (Math.sqrt(v / (1 - 0.999 ** (at + 1))) + 1e-8));
  });
  return x;
}

/** For each launch, how many buffers it takes. */
function launchesOf(work) {
  const counts = [];
  const note = (command, buffers) => (counts.push(buffers.length), execute(command, buffers));
  const counter = { acquire: (device, bytes) => device.scratch(bytes), discard() {}, note, noteRead() {} };
  recorder.during(counter, work);
  return counts;
}

onEveryDevice((device) => {
  describe("an optimizer of many tensors", () => {
    inBothStyles(() => {
      it("clips and steps them all as it would each", () => {
        const settings = { lr: 0.1, weightDecay: 0.2 };
        const [start, rounds] = [numbers(1), [numbers(2), numbers(3)]];
        const parameters = tensors(start);
        const optimizer = new nn.AdamW(parameters, settings);
        for (const round of rounds) optimizer.step(nn.clipGradNorm(tensors(round), 2));
        const clipped = rounds.map((round) => {
          const norm = Math.sqrt(round.flat().reduce((sum, g) => sum + g * g, 0));
          return round.flat().map((g) => (g * 2) / norm);
        });
        const expected = start.flat().map((x, at) => adamW(x, [clipped[0][at], clipped[1][at]], settings));
        expectClose(flat(parameters), expected, 1e-4);
      });
    });

    it("takes a few launches, with a scaler and clipping too", () => {
      const parameters = tensors(numbers(1));
      const [optimizer, scaler] = [new nn.AdamW(parameters), new nn.GradScaler()];
      const gradients = tensors(numbers(2));
      const launches = launchesOf(() => scaler.step(optimizer, gradients, { maxNorm: 1 }));
      expect(launches.length).to.be.within(3, device().backend === "metal" ? 20 : 13);
    });

    it("keeps to Metal's limit on buffers, in the shaders that are written for it", function () {
      if (device().backend === "cuda") this.skip();
      const parameters = Array.from({ length: 12 }, (_, at) => tensor.full([2], at, { dtype: "float16" }).evaluate());
      const optimizer = new nn.SGD(parameters, { lr: 0.5, momentum: 0.9 });
      const gradients = parameters.map((each) => each.mul(4));
      try {
        forceStyle("cooperative");
        expect(Math.max(...launchesOf(() => optimizer.step(gradients)))).to.be.within(20, 30);
      } finally {
        forceStyle(undefined);
      }
      expect(flat(parameters)).to.deep.equal(parameters.flatMap((_, at) => [0 - at, 0 - at]));
    });

    it("finds one number that is not finite, wherever it is", () => {
      const [optimizer, scaler] = [new nn.AdamW(tensors(numbers(1))), new nn.GradScaler()];
      for (const [which, at, bad] of [
        [0, 0, NaN],
        [3, 16384, Infinity],
        [39, 69, -Infinity],
      ]) {
        const lists = numbers(2);
        lists[which][at] = bad;
        expect(scaler.step(optimizer, tensors(lists))).to.equal(false);
      }
    });

    it("gives the same bits whether or not a gradient that is an expression was read", () => {
      const run = (isRead) => {
        const parameters = tensors(numbers(1));
        const optimizer = new nn.SGD(parameters, { lr: 0.3, momentum: 0.9, weightDecay: 0.1 });
        for (const seed of [2, 3]) {
          const gradients = tensors(numbers(seed)).map((each) => each.mul(0.7));
          if (isRead) flat(gradients);
          optimizer.step(gradients);
        }
        return flat(parameters);
      };
      expect(run(true)).to.deep.equal(run(false));
    });

    it("takes parameters and gradients in any layout", () => {
      const grid = tensor.arange(6).reshape([2, 3]);
      const parameters = [grid.transpose(), tensor.ones([2, 3]), grid.slice(1)];
      const gradients = [tensor([10, 20]).broadcastTo([3, 2]), grid.mul(tensor([1, 2, 3])), tensor.ones([3])];
      new nn.SGD(parameters, { lr: 1 }).step(gradients);
      expect(flat(parameters)).to.deep.equal([-10, -17, -9, -16, -8, -15, 1, -1, -5, -2, -7, -14, 2, 3, 4]);
    });

    it("counts each parameter's own steps, when some are left out of one", () => {
      const settings = { lr: 0.1, weightDecay: 0.2 };
      const parameters = { a: tensor([1]), b: tensor([2]), c: tensor([3]) };
      const optimizer = new nn.AdamW(parameters, settings);
      const rounds = [{ a: 1, b: -2 }, { b: 3, c: 1 }, { a: -4, b: 1, c: 2 }, { c: -9 }];
      for (const round of rounds)
        optimizer.step(Object.fromEntries(Object.entries(round).map(([name, g]) => [name, tensor([g])])));
      const seenBy = (name) => rounds.flatMap((round) => round[name] ?? []);
      const expected = ["a", "b", "c"].map((name, at) => adamW(at + 1, seenBy(name), settings));
      expectClose(flat(Object.values(parameters)), expected);
    });

    it("returns the memory of its old moments at once", () => {
      const [parameters, gradients] = [0, 1].map(() => [tensor.rand([1 << 18]).evaluate()]);
      const optimizer = new nn.AdamW(parameters);
      const sizes = Array.from({ length: 4 }, () => {
        const [old] = parameters;
        optimizer.step(gradients);
        old.dispose();
        return device().allocatedSize;
      });
      expect(sizes[3]).to.be.at.most(sizes[1]);
    });
  });
});
