// Loops of small updates cost what they change, and every value that a program still holds keeps its elements.
import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";

const [ROWS, WIDTH] = [128, 64];
const BYTES = 4 * ROWS * WIDTH;

const times = (count, work) => Array.from({ length: count }, (_, at) => work(at));
const start = () => times(ROWS, (row) => times(WIDTH, (column) => (row + column) % 7));
const fold = (count, first, step) => times(count, (at) => at).reduce((state, at) => step(state, at), first);
const expectRows = (actual, rows) => expect(actual.data().join()).to.equal(rows.join());

/** How many times the device copies or clears as much as a whole table. */
function wholePasses({ driver }, work) {
  let count = 0;
  const { copy, clear, batch } = driver;
  const note = (byteLength) => (count += byteLength >= BYTES ? 1 : 0);
  driver.copy = (...given) => (note(given[4]), copy.apply(driver, given));
  driver.clear = (memory) => (note(memory.byteLength), clear.call(driver, memory));
  if (batch) {
    driver.batch = (commands, asGraph) => {
      for (const { kind, buffers } of commands) if (kind !== "dispatch") note(buffers[0].byteLength);
      return batch.call(driver, commands, asGraph);
    };
  }
  try {
    work();
  } finally {
    Object.assign(driver, { copy, clear, batch });
  }
  return count;
}

/** Each has a step on a tensor, and the same on rows of numbers. All are linear, with whole results. */
const STEPS = {
  "a row from the last": [
    (y, at) => y.sliceUpdate(y.slice(at).add(y.slice(at + 1)), at + 1),
    (rows, at) =>
      rows.with(
        at + 1,
        rows[at].map((number, column) => number + rows[at + 1][column]),
      ),
  ],
  "a swap of rows": [
    (y, at) => y.sliceUpdate(y.slice(at + 2), at).sliceUpdate(y.slice(at), at + 2),
    (rows, at) => rows.with(at, rows[at + 2]).with(at + 2, rows[at]),
  ],
  "a rotation of columns": [
    (y) =>
      y
        .sliceUpdate(y.slice(null, 1), null, 0)
        .sliceUpdate(y.slice(null, 2), null, 1)
        .sliceUpdate(y.slice(null, 0), null, 2),
    (rows) => rows.map(([a, b, c, ...rest]) => [b, c, a, ...rest]),
  ],
  "a scatter with a repeated index": [
    (y, at) => y.scatter([at, at], y.gather([at + 1, at + 2])),
    (rows, at) => rows.with(at, rows[at + 2]),
  ],
  "a scatter that adds": [
    (y, at) => y.scatter([at + 1, at + 1], y.gather([at + 2, at + 3]), 0, { add: true }),
    (rows, at) =>
      rows.with(
        at + 1,
        rows[at + 1].map((number, column) => number + rows[at + 2][column] + rows[at + 3][column]),
      ),
  ],
  putAlongAxis: [
    (y, at) => y.putAlongAxis([[at]], y.takeAlongAxis([[at + 3]], 0), 0),
    (rows, at) => rows.with(at, rows[at + 3]),
  ],
  "growth by concat": [
    (y, at) => tensor.concat([y, y.slice([-2, -1]).add(y.slice(at))]),
    (rows, at) => [...rows, rows.at(-2).map((number, column) => number + rows[at][column])],
  ],
};
const COUNT = 20;

const weightsFor = (length) => times(length, (row) => times(WIDTH, (column) => (3 * row + column) % 5));
function weighted(rows) {
  const weights = weightsFor(rows.length).flat();
  return rows.flat().reduce((sum, number, at) => sum + number * weights[at], 0);
}

onEveryDevice((device) => {
  describe("a loop of small updates", () => {
    for (const [name, [step, plainStep]] of Object.entries(STEPS)) {
      it(`copies the whole only a few times for ${name}, plainly, in a gradient and in a replay`, () => {
        const [x, expected] = [tensor(start()), fold(COUNT, start(), plainStep)];
        expect(wholePasses(device(), () => expectRows(fold(COUNT, x, step), expected))).to.be.below(6);

        const weights = tensor(weightsFor(expected.length));
        const gradientOf = tensor.valueAndGrad((given) => fold(COUNT, given, step).mul(weights).sum());
        let [loss, gradient] = [];
        expect(wholePasses(device(), () => ([loss, gradient] = gradientOf(x)))).to.be.below(10);
        expect(loss.item()).to.equal(weighted(expected));
        // The loss is linear, so its value in any direction is the gradient's product with that direction.
        const direction = times(ROWS, (row) => times(WIDTH, (column) => (row * row + 5 * column) % 11));
        const along = direction.flat();
        const product = gradient.data().reduce((sum, number, at) => sum + number * along[at], 0);
        expect(product).to.equal(weighted(fold(COUNT, direction, plainStep)));

        const compiled = tensor.compile((given) => fold(COUNT, given, step));
        times(3, () => expectRows(compiled(x), expected));
        expectRows(x, start());
      });
    }

    it("has second derivatives", () => {
      const [x, direction] = [tensor(start()), tensor(weightsFor(ROWS))];
      for (const [step] of Object.values(STEPS)) {
        // The loss is quadratic, so its Hessian times a direction is its gradient there.
        const gradientOf = tensor.grad((given) => fold(4, given, step).square().sum());
        const product = tensor.grad((given) => gradientOf(given).mul(direction).sum())(x);
        expectRows(product, gradientOf(direction).data());
      }
    });

    it("leaves each older tensor as it was, in whatever order they are read, updated or disposed", () => {
      let seed = 1;
      const random = (count) => (seed = (seed * 48271) % 2147483647) % count;
      const steps = Object.values(STEPS).slice(0, -1);
      const held = [[tensor(start()), start()]];
      for (let turn = 0; turn < 150; turn++) {
        const [[step, plainStep], at] = [steps[random(steps.length)], random(ROWS - 3)];
        const [y, rows] = random(12) === 0 ? held[random(held.length)] : held.at(-1);
        held.push([step(y, at), plainStep(rows, at)]);
        if (random(4) === 0) held.splice(random(held.length), 1)[0][0].dispose();
        const [older, olderRows] = held.at(-1 - random(Math.min(held.length, 3)));
        if (random(8) === 0) expectRows(older.slice([at, at + 2]), olderRows.slice(at, at + 2));
      }
      for (const [y, rows] of held) expectRows(y, rows);
    });

    it("keeps the views and the pending work on an older tensor, and frees everything with the last", () => {
      const x = tensor(start());
      const before = device().allocatedSize;
      const versions = [x];
      for (let at = 0; at < 6; at++) versions.push(versions[at].sliceUpdate(-1, at));
      const [view, pending] = [versions[6].transpose(), versions[6].neg()];
      for (let at = 6; at < 40; at++) versions.push(versions[at].sliceUpdate(-1, at));
      for (const version of versions.slice(1)) version.dispose();
      const rows = start().fill(Array(WIDTH).fill(-1), 0, 6);
      expectRows(
        view,
        times(WIDTH, (column) => rows.map((row) => row[column])),
      );
      expectRows(
        pending,
        rows.flat().map((number) => -number),
      );
      for (const each of [view, pending]) each.dispose();
      expect(device().allocatedSize).to.be.at.most(before);
    });

    it("lets a kernel write to the newest tensor and read an older one", () => {
      const source = `#include <metal_stdlib>
        kernel void twice(const device float* from, device float* to, uint i [[thread_position_in_grid]]) { to[i] = 2 * from[i]; }`;
      const update = (y, at) => y.sliceUpdate(9, at);
      const older = fold(4, tensor(start()), update);
      const [middle, rows] = [update(older, 4), start().fill(Array(WIDTH).fill(9), 0, 4)];
      const newest = update(middle, 5);
      device()
        .compile(source)
        .kernel("twice")
        .dispatch({ from: older, to: newest }, { threads: ROWS * WIDTH });
      expectRows(
        newest,
        rows.flat().map((number) => 2 * number),
      );
      expectRows(middle, rows.with(4, rows[0]));
    });

    it("leaves a tensor as it was for a compiled function that captured it", () => {
      const older = fold(4, tensor(start()), (y, at) => y.sliceUpdate(9, at));
      const shifted = tensor.compile((by) => older.add(by));
      const expected = start()
        .fill(Array(WIDTH).fill(9), 0, 4)
        .flat()
        .map((number) => number + 1);
      times(4, () => expectRows(shifted(tensor(1)), expected));
      older.sliceUpdate(-5, 0);
      times(2, () => expectRows(shifted(tensor(1)), expected));
    });

    it("loses nothing when an update stops at any launch, and is the same if each launch runs twice", () => {
      const { driver } = device();
      const { dispatch } = driver;
      const [step, plainStep] = STEPS["a scatter that adds"];
      const rows = fold(3, start(), plainStep);
      for (let stop = 0, isDone = false; !isDone; stop++) {
        const y = fold(3, tensor(start()), step);
        let [launches, next] = [0];
        driver.dispatch = (...given) => {
          times(2, () => dispatch.apply(driver, given));
          if (launches++ === stop) throw new Error("Stopped");
        };
        try {
          [next, isDone] = [step(y, 3), true];
        } catch (error) {
          expect(error.message).to.equal("Stopped");
        } finally {
          driver.dispatch = dispatch;
        }
        expectRows(next ?? step(y, 3), plainStep(rows, 3));
        expectRows(y, rows);
      }
    });
  });

  describe("the gradient of many small reads", () => {
    it("takes no array of the whole's size for each", () => {
      const reads = { slice: (x, row) => x.slice(row), gather: (x, row) => x.gather([row]) };
      for (const read of Object.values(reads)) {
        const loss = (x) => fold(40, x.slice(0), (total, at) => total.add(read(x, at % 2))).sum();
        const expected = times(ROWS, (row) => Array(WIDTH).fill([21, 20][row] ?? 0));
        expect(wholePasses(device(), () => expectRows(tensor.grad(loss)(tensor(start())), expected))).to.be.below(4);
      }
    });

    it("reports one bad index among hundreds", () => {
      const gradientFor = (indices) =>
        tensor.grad((x) => fold(150, x.slice(0), (total, at) => total.add(x.gather(indices.slice(at)))).sum())(
          tensor(start()),
        );
      expect(
        gradientFor(tensor(times(150, () => 1)).neg())
          .slice(-1, 0)
          .item(),
      ).to.equal(150);
      const bad = tensor(times(150, (at) => (at === 3 ? 999 : 1))).neg();
      expect(() => gradientFor(bad).data()).to.throw("out of range");
    });
  });
});
