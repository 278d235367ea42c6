// The CPU's convolutions in inference, and the steps that a plan fuses into them, against plain JavaScript.
import { expect } from "chai";
import { nn, tensor } from "metalbook";
import { planned } from "#kernel/graph/graph.js";
import { expectClose, noise, sizeOf } from "../support/tensors.js";

const noisy = (...shape) => tensor(noise(sizeOf(shape), sizeOf(shape) + shape[0]), { shape, device: "cpu" });

/** [images, channels, height, width], the filters, the kernel's side, and the options. */
const CASES = {
  "1 × 1, with weights packed by each task": [[1, 600, 7, 7], 150, 1, {}],
  "1 × 1, whose rows would share the cache's sets": [[1, 1024, 6, 7], 64, 1, {}],
  "1 × 1 over many pixels": [[2, 40, 19, 17], 70, 1, {}],
  "1 × 1 with a stride": [[2, 96, 13, 13], 80, 1, { stride: 2 }],
  "1 × 1 with padding": [[1, 96, 9, 9], 80, 1, { padding: 1 }],
  "3 × 3 by Winograd": [[2, 16, 13, 18], 32, 3, { padding: 1 }],
  "3 × 3 by Winograd, on four tiles": [[1, 144, 7, 7], 128, 3, { padding: 1 }],
  "3 × 3 with a stride, in groups": [[1, 140, 15, 14], 36, 3, { stride: 2, padding: 1, groups: 2 }],
  "7 × 7 on a picture": [[1, 3, 45, 47], 20, 7, { stride: 2, padding: 3 }],
  depthwise: [[2, 40, 30, 30], 40, 3, { padding: 1, groups: 40 }],
};

function convolve(x, weight, { stride = 1, padding = 0, groups = 1 }) {
  const [[images, channels, height, width], [filters, each, side]] = [x.shape, weight.shape];
  const [rows, columns] = [height, width].map((length) => Math.floor((length + 2 * padding - side) / stride) + 1);
  const [input, weights, sums] = [x.data(), weight.data(), []];
  for (let plane = 0; plane < images * filters; plane++) {
    const filter = plane % filters;
    const first = Math.floor(plane / filters) * channels + Math.floor(filter / (filters / groups)) * each;
    for (let pixel = 0; pixel < rows * columns; pixel++) {
      let sum = 0;
      for (let tap = 0; tap < side * side; tap++) {
        const row = Math.floor(pixel / columns) * stride - padding + Math.floor(tap / side);
        const column = (pixel % columns) * stride - padding + (tap % side);
        if (row < 0 || row >= height || column < 0 || column >= width) continue;
        for (let c = 0; c < each; c++)
          sum +=
            input[((first + c) * height + row) * width + column] * weights[(filter * each + c) * side * side + tap];
      }
      sums.push(sum);
    }
  }
  return sums;
}

describe("a convolution that infers on cpu", () => {
  for (const [name, [shape, filters, side, options]] of Object.entries(CASES)) {
    it(`${name}: is right, and gives the same bits with its norm, shortcut and ReLU fused`, () => {
      const each = shape[1] / (options.groups ?? 1);
      const [x, weight] = [
        // Its channels lie last, so that it takes the same routine outside a plan.
        noisy(shape[0], shape[2], shape[3], shape[1]).transpose(0, 3, 1, 2),
        noisy(filters, each, side, side)
          .div(side * Math.sqrt(each))
          .evaluate(),
      ];
      const bare = nn.conv2d(x, weight, options);
      expectClose(bare.data(), convolve(x.detach(), weight, options), 2e-5);

      const [bias, mean, variance, scale, shift] = noisy(5, filters)
        .abs()
        .split(5)
        .map((row) => row.squeeze(0).evaluate());
      const shortcut = noisy(...bare.shape);
      const conv = (more) => nn.conv2d(x, weight, { ...options, ...more });
      const normal = (y) => nn.batchNorm(y, { mean, variance, weight: scale, bias: shift });
      const fusing = [
        () => conv({ bias }),
        () => normal(conv()).relu(),
        () => shortcut.add(normal(conv({ bias }))).relu(),
        () => conv().add(shortcut),
      ];
      const apart = [() => shortcut.sub(conv()), () => conv().relu().add(shortcut), () => nn.silu(normal(conv()))];
      for (const work of [...fusing, ...apart]) {
        const inPlan = () => planned(() => work().evaluate());
        const [got, wanted] = [inPlan(), work()].map((result) => Buffer.from(result.data().buffer));
        expect(got.equals(wanted), String(work)).to.equal(true);
        const names = tensor.profile(inPlan).operations.map((operation) => operation.name);
        const hasOwnPass = names.some((launch) => /relu|silu|sub|^add$/.test(launch));
        expect(hasOwnPass, `${work}: ${names}`).to.equal(apart.includes(work));
      }
    });
  }
});
