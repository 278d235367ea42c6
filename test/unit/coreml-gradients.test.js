import { expect } from "chai";
import { tensor } from "metalbook";
import { arrayFeature, useModels } from "../support/coreml.js";
import { expectClose } from "../support/tensors.js";

describe("a gradient through a Core ML model", () => {
  const { program, message } = useModels();
  const [HALVES, FLOATS] = ["fp16", "fp32"].map((type) => `tensor<${type}, [2]>`);
  const slope = (f, at) =>
    tensor
      .grad((x) => f(x).sum())(tensor(at))
      .toArray();

  it("is taken in float32, also when compiled and differentiated again", async () => {
    const model = await program(
      `${HALVES} x`,
      `${HALVES} s = square(x = x);
       ${HALVES} t = mul(x = s, y = fp16(0.0001220703125));
       ${HALVES} y = mul(x = t, y = fp16(0.0001220703125));`,
      "y",
    );
    const f = (x) => model.predict({ x }).y.mul(2 ** 26);
    expectClose(slope(f, [3, 500]), [6, 1000], 1e-6);
    expectClose([slope((x) => model.predict({ x }).y, [0.25, 1])[0] * 2 ** 26], [0.5], 1e-6);
    const first = tensor.grad((x) => f(x).sum());
    expectClose(slope(first, [3, 4]), [2, 2], 1e-6);
    const compiled = tensor.compile(first);
    for (const at of [1, 2, 3]) expectClose(compiled(tensor([at, 1])).data(), [2 * at, 2], 1e-6);
    expect(slope((x) => f(x.detach()).add(x), [3, 4])).to.deep.equal([1, 1]);
  });

  it("adds up over windows that overlap", async () => {
    const body =
      "tensor<fp32, [2, 3]> y = sliding_windows(x = x, axis = int32(0), size = int32(3), stride = int32(2));";
    const model = await program("tensor<fp32, [6]> x", body, "y");
    expect(slope((x) => model.predict({ x }).y.square(), [1, 2, 3, 4, 5, 6])).to.deep.equal([2, 4, 12, 8, 10, 0]);
  });

  it("passes through weights that stay compressed", async () => {
    const levels = Array.from({ length: 128 }, (_, at) => at - 64);
    const model = await program(
      "tensor<fp16, [1, 64]> x",
      `tensor<fp16, [2, 64]> w = constexpr_blockwise_shift_scale(data = tensor<int8, [2, 64]>([${levels}]), scale = tensor<fp16, [2, 1]>([0.5, 2]));
       tensor<fp16, [1, 2]> y = linear(x = x, weight = w);`,
      "y",
    );
    const expected = levels.slice(0, 64).map((level) => 0.5 * level + 2 * (level + 64));
    expect(slope((x) => model.predict({ x }).y, [Array(64).fill(1)])).to.deep.equal([expected]);
  });

  it("follows a loop", async () => {
    const model = await program(
      `${FLOATS} x`,
      `int32 n, ${FLOATS} y = while_loop(loop_vars = (int32(0), x))
         (int32 i, ${FLOATS} v) { bool go = less(x = i, y = int32(2)); } -> (go)
         (int32 i, ${FLOATS} v) { int32 j = add(x = i, y = int32(1)); ${FLOATS} w = mul(x = v, y = x); } -> (j, w);`,
      "y",
    );
    expect(slope((x) => model.predict({ x }).y, [2, 3])).to.deep.equal([12, 27]);
  });

  it("passes through what a prediction writes to its state, which changes once", async () => {
    const model = await program(
      `${FLOATS} x, state<${FLOATS}> total`,
      `${FLOATS} old = read_state(input = total);
       ${FLOATS} sum = add(x = old, y = x);
       write_state(data = sum, input = total);
       ${FLOATS} now = read_state(input = total);
       ${FLOATS} y = square(x = now);`,
      "y",
    );
    const state = model.makeState();
    state.write("total", [10, 20]);
    expect(slope((x) => model.predict({ x }, state).y, [1, 2])).to.deep.equal([22, 44]);
    expect(state.read("total").toArray()).to.deep.equal([11, 22]);
  });

  it("reaches a picture's pixels from a label's probability", async () => {
    const model = await message({
      description: {
        input: [{ name: "image", type: { imageType: { width: 2, height: 1, colorSpace: 10 } } }],
        output: [
          { name: "label", type: { stringType: {} } },
          { name: "chances", type: { dictionaryType: {} } },
        ],
        predictedFeatureName: "label",
        predictedProbabilitiesName: "chances",
      },
      neuralNetworkClassifier: {
        layers: [
          { name: "f", input: ["image"], output: ["flat"], flatten: {} },
          { name: "s", input: ["flat"], output: ["p"], softmax: {} },
        ],
        stringClassLabels: { vector: ["left", "right"] },
      },
    });
    const chance = (image) => {
      const { label, chances } = model.predict({ image });
      expect(label).to.equal("right");
      return chances[label];
    };
    const p = 1 / (1 + Math.exp(-1));
    expectClose(slope(chance, [[4, 5]])[0], [-p * (1 - p), p * (1 - p)], 1e-5);
    expectClose(
      slope(chance, [
        [
          [4, 4, 4],
          [5, 5, 5],
        ],
      ])[0][1],
      [0.299, 0.587, 0.114].map((c) => c * p * (1 - p)),
      1e-3,
    );
  });

  it("is an error in a stage on the host, unless the call has a rule", async () => {
    const model = await message({
      description: { input: [arrayFeature("x", 2)], output: [arrayFeature("y", 2)] },
      scaler: { scaleValue: [3, 3] },
    });
    const predict = (x) => model.predict({ x }).y;
    expect(() => slope(predict, [1, 2])).to.throw("predict: a gradient cannot pass through a part of a Core ML model");
    expect(
      slope(
        tensor.customGrad(predict, (gradient) => [gradient.mul(3)]),
        [1, 2],
      ),
    ).to.deep.equal([3, 3]);
  });
});
