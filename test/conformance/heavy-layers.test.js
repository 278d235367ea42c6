// Layers large enough for MPSGraph, cuBLAS or cuDNN to take over, against the cpu device, which PyTorch vouches for.
import { expect } from "chai";
import { metal, nn, tensor } from "metalbook";
import { GraphPipeline } from "#kernel/backends/metal/routines.js";
import { onEveryDevice } from "../support/devices.js";
import { expectClose, noise, sizeOf } from "../support/tensors.js";

const noisy = (...shape) => tensor(noise(sizeOf(shape), sizeOf(shape) + shape[0]), { shape });
const someHidden = () => noisy(2, 1, 96, 80).gt(-0.5).mul(tensor.arange(96).gt(0).reshape(96, 1)).astype("bool");
const gradientOf = (f, x) => tensor.grad((input) => f(input).square().sum())(x);

const CASES = {
  "a product": () => noisy(130, 70).matmul(noisy(70, 129)),
  "a product of transposed and broadcast stacks": () =>
    noisy(1, 64, 72)
      .transpose([0, 2, 1])
      .matmul(noisy(64, 5, 48).transpose([1, 0, 2])),
  "a product of slices": () =>
    noisy(140, 90)
      .slice([9, 140], [0, 70])
      .matmul(noisy(70, 258).slice(null, [0, 258, 2])),
  "a product of one row repeated": () => noisy(1, 70).broadcastTo([130, 70]).matmul(noisy(70, 128)),
  "a product in float16": () => noisy(130, 70).astype("float16").matmul(noisy(70, 129).astype("float16")),
  "a product in bfloat16": () => noisy(130, 70).astype("bfloat16").matmul(noisy(70, 129).astype("bfloat16")),
  "a product of stacks in bfloat16": () =>
    noisy(3, 70, 80)
      .astype("bfloat16")
      .matmul(noisy(3, 80, 72).astype("bfloat16")),
  "a product of a matrix and a stack in float16": () =>
    noisy(70, 80)
      .astype("float16")
      .matmul(noisy(3, 80, 72).astype("float16")),
  "a product of stacks of one in float16": () =>
    noisy(1, 1, 130, 70)
      .astype("float16")
      .matmul(noisy(1, 129, 70).astype("float16").transpose([0, 2, 1])),
  "a grouped, strided and dilated convolution": () =>
    nn.conv2d(noisy(2, 16, 40, 50), noisy(24, 8, 3, 2), {
      groups: 2,
      stride: [2, 1],
      dilation: [1, 3],
      padding: [
        [1, 2],
        [0, 3],
      ],
    }),
  "a convolution with channels last": () => nn.conv2d(noisy(1, 30, 34, 16), noisy(16, 16, 3, 3), { layout: "NHWC" }),
  "a convolution along one axis": () => nn.conv1d(noisy(2, 16, 900), noisy(16, 16, 3), { padding: 1 }),
};

const attend = (options, dtype = "float32") =>
  nn.attention(...[noisy(2, 4, 96, 24), noisy(2, 4, 80, 24), noisy(2, 4, 80, 16)].map((x) => x.astype(dtype)), options);

/** Each is two products. */
const ATTENTION = {
  "causal attention with shared heads": () =>
    nn.attention(noisy(2, 4, 96, 24), noisy(2, 2, 80, 24), noisy(2, 2, 80, 16), { causal: "end" }),
  "attention with a row that sees nothing": () => attend({ mask: someHidden() }),
  "attention with a mask to add": () => attend({ mask: noisy(96, 80) }),
  "attention in float16, with a row of minus infinity to add": () =>
    attend({ mask: tensor.where(someHidden(), 0, -Infinity).astype("float16") }, "float16"),
  "causal attention with a row of the least float to add": () =>
    attend({ mask: tensor.where(someHidden(), 0, -3.4028234e38), causal: true }),
  "attention with a NaN to add": () => attend({ mask: tensor.where(noisy(96, 80).gt(0.99), NaN, 0) }),
};

/** MPSGraph is known to get these wrong on some Macs, or its fast math may. */
const KEPT_FROM_MPSGRAPH = {
  "max pooling, with a NaN and overhang": () => {
    const x = noisy(2, 8, 201, 150).sub(2);
    return nn.maxPool2d(tensor.where(x.gt(-1.001), NaN, x), [3, 2], {
      stride: [2, 1],
      padding: [1, 0],
      ceilMode: true,
    });
  },
  "layer norm": () => nn.layerNorm(noisy(4, 512, 512).add(30), { weight: noisy(512), bias: noisy(512) }),
  "RMS norm in float16": () => nn.rmsNorm(noisy(2048, 512).mul(1000).astype("float16")),
  "RMS norm of rows with an infinity": () => nn.rmsNorm(tensor.where(noisy(2048, 512).gt(0.999), Infinity, 1)),
  "a product along a very long axis": () => noisy(16, 32767).mul(0.01).matmul(noisy(32767, 16)),
  "a very wide product": () => noisy(9, 4).matmul(noisy(4, 32769)),
  "a convolution with a very long kernel": () => nn.conv2d(noisy(2, 8, 256, 130), noisy(16, 1, 256, 1), { groups: 8 }),
  "average pooling that leaves the padding out": () =>
    nn.avgPool2d(noisy(2, 8, 200, 150), [3, 2], { stride: [2, 1], padding: 1, countIncludePad: false }),
};

const TOLERANCES = { float32: 2e-4, float16: 1e-2, bfloat16: 6e-2 };

function onCpu(make) {
  const previous = metal.device;
  metal.use("cpu");
  try {
    return make();
  } finally {
    metal.use(previous);
  }
}

function expectAsOnCpu(make) {
  const [actual, expected] = [make(), onCpu(make)];
  expect([actual.dtype, actual.shape]).to.deep.equal([expected.dtype, expected.shape]);
  expectClose(actual.data(), expected.data(), TOLERANCES[expected.dtype]);
}

describe("heavy layers", () =>
  onEveryDevice(
    (device) => {
      let graphs, driver;
      before(() => {
        ({ driver } = device());
        const { dispatch } = driver;
        driver.dispatch = (pipeline, ...rest) => {
          graphs += Number(pipeline instanceof GraphPipeline);
          return dispatch.call(driver, pipeline, ...rest);
        };
      });
      after(() => delete driver?.dispatch);

      for (const [title, make] of Object.entries({ ...CASES, ...ATTENTION, ...KEPT_FROM_MPSGRAPH })) {
        it(`computes ${title}`, () => {
          graphs = 0;
          expectAsOnCpu(make);
          const onMetal = title in ATTENTION ? 2 : Number(title in CASES);
          expect(graphs).to.equal(device().backend === "metal" ? onMetal : 0);
        });
      }

      it("differentiates through attention", () =>
        expectAsOnCpu(() => gradientOf((x) => nn.attention(x, x, x, { causal: true }), noisy(1, 2, 160, 24))));

      for (const dtype of ["float32", "bfloat16"]) {
        it(`differentiates through convolutions in ${dtype}`, () => {
          const layers = [
            [[32, 32, 3, 3], { padding: 1 }],
            [[48, 32, 3, 3], { stride: 2 }],
            [[32, 1, 5, 5], { groups: 32 }],
          ];
          for (const [shape, options] of layers) {
            const operands = () => [noisy(4, 32, 20, 21), noisy(...shape).mul(0.1)].map((each) => each.astype(dtype));
            const loss = ([x, weight]) => nn.conv2d(x, weight, options).astype("float32").square().mean();
            for (const at of [0, 1])
              expectAsOnCpu(() => {
                const gradient = tensor.grad(loss)(operands())[at];
                return gradient.div(gradient.abs().max());
              });
          }
        });
      }

      it("differentiates through pooling", () => {
        for (const pool of [nn.avgPool2d, nn.maxPool2d])
          expectAsOnCpu(() => gradientOf((x) => pool(x, 3, { stride: 2, padding: 1 }), noisy(2, 8, 200, 150)));
      });
    },
    ["cuda", "metal"],
  ));
