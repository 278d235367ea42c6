import { expect } from "chai";
import { coreml, tensor } from "metalbook";
import { arrayFeature, milText, rejection, useModels } from "../support/coreml.js";
import { onEveryDevice } from "../support/devices.js";

describe("model.diagnose", () => {
  const { write, program, message } = useModels();
  const [H, F] = ["fp16", "fp32"].map((type) => `tensor<${type}, [4]>`);
  /** A float16 program from `h`, its input, to the result of its last line. */
  const partsOf = (lines, inputs = "") => [
    `${F} x${inputs}`,
    [`h = cast(x = x, dtype = string("fp16"))`, ...lines]
      .map((line) => `${/^\w+ =/.test(line) ? H : ""} ${line};`)
      .join("\n"),
    /(\w+) =/.exec(lines.at(-1))[1],
  ];
  const halves = (...given) => program(...partsOf(...given));
  const named = ({ findings }) => findings.map(({ kind, type, name }) => `${kind} ${type} ${name}`);
  const found = async (lines, x) => named((await halves(lines)).diagnose({ x: tensor(x) }));
  const SQUARES = ["a = relu(x = h)", "b = square(x = a)", "c = mul(x = b, y = fp16(0.5))", "y = sqrt(x = c)"];

  onEveryDevice(() => {
    it("names the first operation that overflows, and only for inputs that make it", async () => {
      const model = await halves(SQUARES);
      const diagnosis = model.diagnose({ x: [1, 2, 3, 300] });
      expect([diagnosis.ok, named(diagnosis)]).to.deep.equal([false, ["overflow square b"]]);
      expect(diagnosis.findings[0].message).to.include("1 of 4 elements").and.include("90,000");
      expect(diagnosis.operations.map(({ name }) => name)).to.deep.equal(["x", "h", "a", "b", "c", "y"]);
      const healthy = model.diagnose({ x: [1.1, 2, 3, 200] });
      expect([healthy.ok, healthy.findings]).to.deep.equal([true, []]);
      expect(healthy.error).to.be.within(1e-6, 1e-3);
      expect(named(model.diagnose({ x: [1.1, 2, 3, 200] }, { tolerance: 1e-6 }))[0]).to.match(/^drift/);
    });

    it("follows a state, and leaves it as it was", async () => {
      const lines = ["old = read_state(input = total)", "sum = add(x = old, y = h)"];
      const model = await halves(
        [...lines, "write_state(data = sum, input = total)", "y = relu(x = h)"],
        `, state<${H}> total`,
      );
      const [x, state] = [[1, 2, 3, 40_000], model.makeState()];
      model.predict({ x }, state);
      expect([model.diagnose({ x }), model.diagnose({ x }, state)].map(named)).to.deep.equal([
        [],
        ["overflow add sum"],
      ]);
      expect(state.read("total").toArray()).to.deep.equal(x);
    });
  });

  const FAULTS = {
    "an overflow that a later op hides": [["a = square(x = h)", "y = tanh(x = a)"], 300, "overflow square a"],
    "the same below zero": [["a = mul(x = h, y = fp16(-300))", "y = tanh(x = a)"], 300, "overflow mul a"],
    "an overflow that becomes NaN": [["a = exp(x = h)", "y = real_div(x = a, y = a)"], 20, "overflow exp a"],
    "scores that are all too low": [["a = mul(x = h, y = fp16(-300))", "y = softmax(x = a)"], 300, "overflow mul a"],
    "an overflow in float32 too": [["a = exp(x = h)", "y = relu(x = a)"], 100, "overflow exp a"],
    "an input that float16 cannot hold": [["y = relu(x = h)"], 1e5, "overflow cast h"],
    "NaN in float32 too": [["a = sqrt(x = h)", "y = add(x = a, y = h)"], -1, "nan sqrt a"],
    "NaN in an input": [["y = add(x = h, y = h)"], NaN, "nan input x"],
    cancellation: [
      ["a = add(x = h, y = fp16(2048))", "b = sub(x = a, y = fp16(2048))", "y = relu(x = b)"],
      0.7,
      "drift sub b",
    ],
    underflow: [["a = square(x = h)", "y = sqrt(x = a)"], 1e-4, "drift square a"],
    "NaN from an underflow": [
      ["a = square(x = h)", "y = real_div(x = a, y = a)"],
      1e-4,
      "drift square a",
      "nan real_div y",
    ],
  };
  for (const [name, [lines, x, ...expected]] of Object.entries(FAULTS))
    it(`finds ${name}`, async () => expect(await found(lines, [x, x, x, x])).to.deep.equal(expected));

  const BELOW = "tensor<bool, [4]> low = less(x = h, y = fp16(0))";
  const HEALTHY = {
    "a mask of −∞": [BELOW, "m = select(cond = low, a = fp16(-inf), b = h)", "y = softmax(x = m)"],
    "masked logits": [BELOW, "y = select(cond = low, a = fp16(-inf), b = h)"],
    "a mask that the scores push past the lowest float16": [
      BELOW,
      "m = select(cond = low, a = fp16(-65504), b = fp16(0))",
      "s = add(x = m, y = h)",
      "y = softmax(x = s)",
    ],
    "NaN in a branch that is dropped": [BELOW, "r = sqrt(x = h)", "y = select(cond = low, a = h, b = r)"],
    "a near tie": ["int32 y = reduce_argmax(x = h)"],
    "rounding to whole numbers": ["a = sub(x = h, y = fp16(1))", "b = relu(x = a)", "y = ceil(x = b)"],
    "a probability near zero": ["a = sub(x = h, y = fp16(30))", "y = sigmoid(x = a)"],
    "an error that comes to nothing": [
      "a = mul(x = h, y = fp16(0.0001))",
      "b = square(x = a)",
      "y = add(x = h, y = b)",
    ],
    "random numbers": ["r = random_normal(shape = tensor<int32, [1]>([4]))", "y = add(x = h, y = r)"],
  };
  for (const [name, lines] of Object.entries(HEALTHY))
    it(`raises no alarm for ${name}`, async () => expect(await found(lines, [-40, 0.5, 3, 3.0001])).to.deep.equal([]));

  it("raises none for a mask among the inputs", async () => {
    for (const low of [-Infinity, -1e9, -3.4e38])
      expect(await found(["y = softmax(x = h)"], [0, 1, low, low])).to.deep.equal([]);
  });

  it("raises none for a NeuralNetwork's mask, or its random numbers", async () => {
    const layers = [
      { input: ["x"], output: ["mask"], fillLike: { value: -Infinity } },
      { input: ["x"], output: ["draws"], categoricalDistribution: { numSamples: 64, temperature: 1, seed: -1 } },
    ];
    const model = await message({
      description: { input: [arrayFeature("x", 4)], output: [arrayFeature("mask", 4), arrayFeature("draws", 64)] },
      neuralNetwork: { layers, arrayInputShapeMapping: 1 },
    });
    expect(named(model.diagnose({ x: [1, 1, 1, 1] }))).to.deep.equal([]);
  });

  const loop = (type, limit, step) =>
    halves([
      `${type} n, ${H} y = while_loop(loop_vars = (${type}(0), h))
        (${type} i, ${H} v) { bool go = less(x = i, y = ${type}(${limit})); } -> (go)
        (${type} i, ${H} v) { ${type} j = add(x = i, y = ${type}(1)); ${H} w = ${step}; } -> (j, w)`,
    ]);

  it("looks inside a loop, and names an operation once", async () => {
    const model = await loop("int32", 20, "add(x = v, y = v)");
    expect(named(model.diagnose({ x: [1, 2, 3, 4] }))).to.deep.equal(["overflow add w"]);
    expect(model.diagnose({ x: [0.01, 0, 0, 0] }).ok).to.equal(true);
  });

  it("ends a loop whose float16 counter sticks", async () => {
    const model = await loop("fp16", 3000, "identity(x = v)");
    expect(named(model.diagnose({ x: [1, 2, 3, 4] }))).to.deep.equal(["drift add j"]);
  });

  it("finds the ids that float16 changes", async () => {
    const model = await halves(['tensor<int32, [4]> y = cast(x = h, dtype = string("int32"))']);
    expect(named(model.diagnose({ x: tensor([1, 2, 2049, 4099]) }))).to.deep.equal(["drift cast y"]);
  });

  it("looks inside the branch that is taken", async () => {
    const model = await halves([
      "fp16 first = reduce_min(x = h)",
      "bool low = less(x = first, y = fp16(0))",
      `y = cond(pred = low) () { ${H} a = abs(x = h); } -> (a) () { ${H} b = exp(x = h); } -> (b)`,
    ]);
    const found = [-1, 1].map((first) => named(model.diagnose({ x: [first, 1, 1, 20] })));
    expect(found).to.deep.equal([[], ["overflow exp b"]]);
  });

  it("refuses a wrong tolerance", async () => {
    const model = await halves(SQUARES);
    expect(() => model.diagnose({ x: [1, 2, 3, 4] }, { tolerance: 5 })).to.throw(
      "tolerance is a share between 0 and 1",
    );
  });

  it("is mended by loading in float32", async () => {
    const folder = write({ "model.mil": milText(...partsOf(SQUARES)) });
    const model = await coreml.load(folder, { precision: "float32" });
    const x = [0, 0, 0, 1000];
    expect(model.predict({ x }).y.toArray()[3]).to.be.closeTo(1000 / Math.SQRT2, 1e-3);
    expect([model.description.outputs[0].dtype, model.diagnose({ x }).ok]).to.deep.equal(["float32", true]);
    expect(await rejection(coreml.load(folder, { precision: "float64" }))).to.include("precision");
  });
});
