// What converters leave empty, narrow or unsaid.
import { expect } from "chai";
import { tensor } from "metalbook";
import { arrayFeature, floatBytes, ints, rejection, useModels } from "../support/coreml.js";
import { onEveryDevice } from "../support/devices.js";
import { expectClose } from "../support/tensors.js";

const doubles = (name, ...shape) => ({ name, type: { multiArrayType: { shape, dataType: 65600 } } });
const double = (name) => ({ name, type: { doubleType: {} } });

describe("Core ML's defaults", () => {
  const { program, message } = useModels();
  const network = (input, layers, rest) =>
    message({
      description: { input: [input], output: [arrayFeature("y")] },
      neuralNetwork: { layers, arrayInputShapeMapping: 1, ...rest },
    });

  onEveryDevice(() => {
    describe("recurrent layers", () => {
      const one = { floatValue: floatBytes([1]) };
      const run = async (layer, x) => {
        const model = await network(doubles("x", 1), [{ input: ["x"], output: ["y"], ...layer }], {
          arrayInputShapeMapping: 0,
        });
        return model.predict({ x: x.map((number) => [[number]]) }).y.data();
      };
      const sizes = { inputVectorSize: 1, outputVectorSize: 1 };
      const gates = ["inputGate", "forgetGate", "outputGate", "blockInput"];
      const weightParams = Object.fromEntries(
        gates.flatMap((gate) => [
          [`${gate}WeightMatrix`, one],
          [`${gate}RecursionMatrix`, one],
        ]),
      );
      const lstm = (gate, params) =>
        run(
          { uniDirectionalLSTM: { ...sizes, activations: [gate, { tanh: {} }, { tanh: {} }], params, weightParams } },
          [1, 1],
        );
      const simple = (activation, x) =>
        run({ simpleRecurrent: { ...sizes, activation, weightMatrix: one, recursionMatrix: one } }, x);

      it("give an empty hard sigmoid 0.2 and 0.5", async () =>
        expectClose(await lstm({ sigmoidHard: {} }, {}), [0.60927], 1e-5));

      it("add nothing for forgetBias", async () =>
        expectClose(await lstm({ sigmoid: {} }, { forgetBias: true }), [0.65054], 1e-5));

      it("take an empty linear activation as none, obey a stated one, and clip sums at 50", async () => {
        expectClose(await simple({ linear: {} }, [1, 2]), [3]);
        expectClose(await simple({ linear: { alpha: 2 } }, [1, 2]), [8]);
        expectClose(await simple({ linear: {} }, [70, -20]), [30]);
      });
    });

    describe("masks in float16", () => {
      const SQUARE = "tensor<fp16, [2, 2]>";
      const filled = `${SQUARE} lowest = fill(shape = ${ints(2, 2)}, value = fp16(-inf));`;
      const run = async (body, inputs) => {
        const model = await program(
          Object.keys(inputs)
            .map((name) => `${SQUARE} ${name}`)
            .join(", "),
          body,
          "y",
        );
        return Array.from(model.predict(inputs).y.data());
      };
      const triu = (name) => `
        ${SQUARE} band = band_part(x = ${name}, lower = int32(-1), upper = int32(0));
        ${SQUARE} mask = sub(x = ${name}, y = band);`;
      const zeros = [
        [0, 0],
        [0, 0],
      ];

      it("take a triangle of infinities", async () => {
        const body = `${filled}${triu("lowest")}
          ${SQUARE} scores = add(x = x, y = mask);
          ${SQUARE} y = softmax(x = scores, axis = int32(-1));`;
        expect(await run(body, { x: zeros })).to.deep.equal([1, 0, 0.5, 0.5]);
        const x = [
          [-Infinity, NaN],
          [Infinity, 3],
        ];
        expect(await run(`${triu("x")} ${SQUARE} y = identity(x = mask);`, { x })).to.deep.equal([0, NaN, 0, 0]);
      });

      it("give 0 for 0 times a constant infinity, and keep every other NaN", async () => {
        const x = [
          [0, 1],
          [NaN, 0],
        ];
        const table = `${SQUARE}([[-inf, -inf], [-inf, -2]])`;
        for (const product of ["x = lowest, y = x", "x = x, y = fp16(-inf)", `x = ${table}, y = x`])
          expect(await run(`${filled} ${SQUARE} y = mul(${product});`, { x })).to.deep.equal([-0, -Infinity, NaN, -0]);
        const other = [
          [Infinity, Infinity],
          [1, 1],
        ];
        expect(await run(`${SQUARE} y = mul(x = x, y = other);`, { x, other })).to.deep.equal([NaN, Infinity, NaN, 0]);
        expect(await run(`${SQUARE} y = sub(x = other, y = other);`, { other })).to.deep.equal([NaN, NaN, 0, 0]);
      });

      it("attend evenly where a row is all hidden, as the lowest float32 does", async () => {
        const body = `
          ${SQUARE} mask = mul(x = hide, y = fp16(-inf));
          ${SQUARE} scores = add(x = mask, y = x);
          ${SQUARE} weights = softmax(x = scores, axis = int32(-1));
          ${SQUARE} y = matmul(x = weights, y = x);`;
        expect(
          await run(body, {
            x: [
              [2, 4],
              [6, 8],
            ],
            hide: [
              [1, 1],
              [1, 0],
            ],
          }),
        ).to.deep.equal([4, 6, 6, 8]);
      });
    });

    describe("a detector's pipeline", () => {
      const ranged = (name, width, lowerBound, upperBound) => {
        const sizeRanges = [
          { lowerBound, upperBound },
          { lowerBound: width, upperBound: width },
        ];
        return { name, type: { multiArrayType: { dataType: 65600, shapeRange: { sizeRanges } } } };
      };
      const detector = (least = 0, most = -1) => {
        const description = {
          input: [
            doubles("scores", 3, 1),
            doubles("boxes", 3, 4),
            double("iouThreshold"),
            double("confidenceThreshold"),
          ],
          output: [ranged("confidence", 1, least, most), ranged("coordinates", 4, least, most)],
        };
        const nonMaximumSuppression = {
          iouThreshold: 0.45,
          confidenceThreshold: 0.25,
          confidenceInputFeatureName: "scores",
          coordinatesInputFeatureName: "boxes",
          iouThresholdInputFeatureName: "iouThreshold",
          confidenceThresholdInputFeatureName: "confidenceThreshold",
          confidenceOutputFeatureName: "confidence",
          coordinatesOutputFeatureName: "coordinates",
        };
        const inner = { description, pipeline: { models: [{ description, nonMaximumSuppression }] } };
        return message({ description, pipeline: { models: [inner] } });
      };
      // The first two overlap by 0.6 of their union.
      const boxes = [
        [2, 2, 4, 4],
        [3, 2, 4, 4],
        [20, 20, 1, 1],
      ];
      const found = (model, thresholds) =>
        Array.from(model.predict({ boxes, scores: [[0.75], [0.5], [0.125]], ...thresholds }).confidence.data());

      it("uses its stage's threshold for each that is left out", async () => {
        const model = await detector();
        expect(found(model)).to.deep.equal([0.75]);
        expect(found(model, { iouThreshold: 0.7 })).to.deep.equal([0.75, 0.5]);
        expect(found(model, { confidenceThreshold: 0 })).to.deep.equal([0.75, 0.125]);
        expect(found(model, { confidenceThreshold: 0.9 })).to.deep.equal([]);
        expect(model.description.inputs[2]).to.include({ optional: true, defaultValue: 0.45 });
        expect(() => found(model, { iouThreshold: 45 })).to.throw(/from 0 to 1/);
        expect(() => model.predict({ boxes })).to.throw(/"scores" is missing/);
      });

      it("cuts and pads its boxes to the count that it declares", async () => {
        const model = await detector(2, 2);
        expect(found(model)).to.deep.equal([0.75, 0]);
        expect(found(model, { iouThreshold: 1, confidenceThreshold: 0 })).to.deep.equal([0.75, 0.5]);
      });
    });

    it("gives a pipeline's stage the default of its own optional input", async () => {
      const bias = (floatDefaultValue) => ({
        name: "bias",
        type: { isOptional: true, multiArrayType: { shape: [1], dataType: 65568, floatDefaultValue } },
      });
      const [x, output] = [arrayFeature("x", 1), [arrayFeature("y", 1)]];
      const layers = [{ input: ["x", "bias"], output: ["y"], add: {} }];
      const stage = {
        description: { input: [x, bias(5)], output },
        neuralNetwork: { layers, arrayInputShapeMapping: 1 },
      };
      for (const input of [[x], [x, bias()]]) {
        const model = await message({ description: { input, output }, pipeline: { models: [stage] } });
        expect(model.predict({ x: [1] }).y.toArray()).to.deep.equal([6]);
      }
    });

    it("refuses two ways to prepare one image", async () => {
      const image = { name: "x", type: { imageType: { width: 1, height: 1, colorSpace: 10 } } };
      const layers = [{ input: ["x"], output: ["y"], copy: {} }];
      const scaled = (featureName, channelScale) => ({ featureName, scaler: { channelScale } });
      const twice = network(image, layers, { preprocessing: [scaled("x", 2), scaled("x", 3)] });
      expect(await rejection(twice)).to.include('2 preprocessing entries for "x"');
      const model = await network(image, layers, { preprocessing: [scaled("", 2), scaled("x", 3)] });
      expectClose(model.predict({ x: tensor([[5]], { dtype: "uint8" }) }).y.data(), [15]);
    });
  });
});
