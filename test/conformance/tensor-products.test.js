import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { execute, recorder } from "#kernel/graph/commands.js";
import { planned } from "#kernel/graph/graph.js";
import { forceStyle } from "#kernel/graph/shaders/style.js";
import { onEveryDevice } from "../support/devices.js";
import { layerInJs, wholeNumbers } from "../support/products.js";
import { expectClose, noise, sizeOf, withEachDispatchTwice } from "../support/tensors.js";

const noisy = (...shape) => tensor(noise(sizeOf(shape), sizeOf(shape) + shape[0]), { shape });

function expectExactLayer(lengths, dtype) {
  const [rows, inputs, outputs] = lengths;
  const shapes = { x: [rows, inputs], w: [outputs, inputs], b: [outputs], g: [rows, outputs] };
  const numbers = {};
  const [x, w, b, g] = Object.entries(shapes).map(([name, shape], seed) =>
    tensor((numbers[name] = wholeNumbers(sizeOf(shape), 7919 * (seed + 1))), { shape }),
  );
  const expected = layerInJs(numbers, lengths, dtype);
  const layer = (given) => nn.autocast(dtype, () => nn.linear(given.x, given.w, { bias: given.b })).relu();
  const gradients = tensor.grad((given) => layer(given).mul(g).sum())({ x, w, b });
  const y = layer({ x, w, b });
  expect(y.dtype).to.equal(dtype);
  // A GPU's library may round the product before the bias is added.
  const actual = y.data();
  const isTwice = y.device.backend !== "cpu" && actual.some((each, at) => each !== expected.y[at]);
  expectClose(actual, isTwice ? expected.yRoundedTwice : expected.y, 0);
  expectClose(gradients.x.data(), expected.ofX, 0);
  expectClose(gradients.w.data(), expected.ofW, 0);
  expectClose(gradients.b.data(), expected.ofB, 0);
}

/** The routine or shader of each command that `work` queues. */
function commandsOf(work) {
  const names = [];
  const listener = {
    acquire: (device, byteLength) => device.scratch(byteLength),
    discard: (buffer) => buffer.dispose(),
    note(command, buffers) {
      names.push(command.routine?.name ?? command.program?.name ?? command.kind);
      execute(command, buffers);
    },
    noteRead() {},
  };
  recorder.during(listener, work);
  return names;
}

function inGpuStyle(work) {
  forceStyle("cooperative");
  try {
    return work();
  } finally {
    forceStyle(undefined);
  }
}

describe("matrix products", () =>
  onEveryDevice((device) => {
    // Ragged edges, odd depths, several blocks of depth in each of the three products, and several tasks.
    const SHAPES = [
      [7, 5, 3],
      [50, 67, 83],
      [17, 1100, 70],
      [1031, 18, 34],
      [18, 32, 1090],
      [2, 264, 64],
    ];
    for (const dtype of ["float32", "bfloat16", "float16"]) {
      it(`give a layer and its gradients exactly, in ${dtype}`, () =>
        withEachDispatchTwice(device(), () => SHAPES.forEach((lengths) => expectExactLayer(lengths, dtype))));
    }

    it("give the same by the portable shader, with each size of tile", () =>
      inGpuStyle(() => {
        expectExactLayer([19, 131, 21], "bfloat16");
        for (const side of [330, 900]) {
          const [a, b] = [1, 2].map((seed) => wholeNumbers(side * 3, seed));
          const product = tensor(a, { shape: [side, 3] }).matmul(tensor(b, { shape: [3, side] }));
          const element = (at) =>
            [0, 1, 2].reduce((sum, k) => sum + a[3 * Math.floor(at / side) + k] * b[k * side + (at % side)], 0);
          expectClose(
            product.data(),
            Float32Array.from({ length: side * side }, (_, at) => element(at)),
            0,
          );
        }
      }));

    it("take on a bias and a ReLU in a plan, with the bits of the separate steps and every NaN", () => {
      // On a GPU the larger is a library's, which takes no ReLU.
      for (const side of [40, 520]) {
        const [x, w, b] = [noisy(side, side), noisy(side, side).neg().evaluate(), tensor(noise(side).with(17, NaN))];
        const layer = () => x.matmul(w).add(b).relu();
        const inPlan = () => planned(() => layer().evaluate());
        const expected = layer().data();
        expect(expected[17]).to.deep.equal(NaN);
        expectClose(inPlan().data(), expected, 0);
        if (device().backend === "cpu" || side === 40) expect(commandsOf(inPlan)).to.have.length(1);
      }
    });

    it("store a weight's gradient, and each cast, once", function () {
      if (device().backend !== "cpu") this.skip();
      const [x, weights] = [noisy(2, 24, 32), [noisy(16, 32), noisy(16, 32).neg().evaluate()]];
      const loss = ([v, w]) => nn.autocast("bfloat16", () => nn.linear(x, v).mul(nn.linear(x, w)).sum());
      const names = commandsOf(() => tensor.grad(loss)(weights));
      // Three casts, and the gradient of each layer's output.
      expect(names.toSorted()).to.deep.equal([...Array(5).fill("elementwise"), ...Array(4).fill("matmul")]);
    });

    it("read a weight once for a row or two", () => {
      expect(nn.linear(noisy(1, 264), noisy(64, 264)).source()).to.include("project");
    });

    for (const [dtype, inStyle] of [
      ["float32", (work) => work()],
      ["bfloat16", inGpuStyle],
    ]) {
      it(`of one row read each matrix where it lies, in ${dtype}`, () => {
        const whole = (...shape) => tensor(wholeNumbers(sizeOf(shape), sizeOf(shape)), { shape, dtype });
        const cache = whole(2, 1, 80, 48).slice("...", [3, 70], null);
        const pairs = [
          [whole(1, 2101), whole(2101, 24)],
          [whole(1, 9), whole(9, 8200).slice(null, [8])],
          [whole(1, 70), whole(70, 67)],
          [whole(2, 3, 1, 67), cache],
          [whole(2, 3, 1, 48), cache.swapAxes(2, 3)],
        ];
        const sources = pairs.map(([x, matrices]) => {
          const [rows, all] = [
            x.reshape([-1, x.shape[-1]]),
            matrices.detach().reshape([-1, ...matrices.shape.slice(-2)]),
          ];
          const [numbers, weights] = [rows.toArray(), all.toArray()];
          const expected = numbers.flatMap((row, at) => {
            const own = weights[Math.floor((at * weights.length) / numbers.length)];
            return own[0].map((_, column) => row.reduce((sum, each, k) => sum + each * own[k][column], 0));
          });
          const product = inStyle(() => x.matmul(matrices).evaluate());
          expectClose(product.data(), tensor(expected, { dtype }).data(), 0);
          return product.source();
        });
        for (const at of [0, 1, 3]) expect(sources[at]).to.match(/row.product/);
      });
    }

    it("have second derivatives through a weight's gradient and a bias's", () => {
      const [x, layer] = [noisy(2, 3, 4), { w: noisy(5, 4), b: noisy(5) }];
      const curvature = (linear) => {
        const slopes = tensor.grad((given, input) => linear(input, given).sin().sum());
        const size = (input) =>
          Object.values(slopes(layer, input)).reduce((sum, each) => each.square().sum().add(sum), 0);
        return tensor.grad(size)(x).data();
      };
      const bySums = (input, { w, b }) => input.reshape([2, 3, 1, 4]).mul(w).sum(-1).add(b);
      expectClose(
        curvature((input, { w, b }) => nn.linear(input, w, { bias: b })),
        curvature(bySums),
        1e-4,
      );
    });
  }));
