// NeuralNetworks that branch, loop or draw, and compiled pipelines. test/interop has those that coremltools writes.
import { expect } from "chai";
import { coreml, tensor } from "metalbook";
import {
  arrayFeature,
  blob,
  encodeModel,
  floatBytes,
  imageFeature,
  milText,
  OURS,
  rejection,
} from "../support/coreml.js";
import { suppressionStage, useModels, weightFile } from "../support/coreml.js";
import { onEveryDevice } from "../support/devices.js";
import { expectClose } from "../support/tensors.js";

const layer = (input, output, kind) => ({ input: [input].flat(), output: [output].flat(), ...kind });
const addOne = (blob) => [layer(blob, "next", { add: { alpha: 1 } }), layer("next", blob, { copy: {} })];

/** A coremldata.bin, laid out as Apple's compiler does. `parts` are bytes, or 64-bit numbers. */
function archive(kind, name, ...parts) {
  const words = (...numbers) => Buffer.from(BigUint64Array.from(numbers, BigInt).buffer);
  const rest = parts.map((part) => (typeof part === "number" ? words(part) : part));
  const start = Buffer.from(Uint32Array.of(kind, 1, 0, 0, 0, 0, 0).buffer);
  return Buffer.concat([start, words(name.length), Buffer.from(name), words(5, 0, 0, 0), ...rest]);
}

function described(description) {
  const bytes = encodeModel(description, "ModelDescription");
  return [bytes.length, bytes];
}

describe("Core ML's control flow", () => {
  const { message } = useModels();
  const network = (...layers) =>
    message({
      description: { input: [arrayFeature("x", 1)], output: [arrayFeature("y")] },
      neuralNetwork: { layers, arrayInputShapeMapping: 1 },
    });

  onEveryDevice(() => {
    it("stops a loop at its condition or at its count, whichever is first", async () => {
      const loop = {
        maxLoopIterations: 3,
        conditionVar: "small",
        conditionNetwork: { layers: [layer("y", "small", { lessThan: { alpha: 10 } })] },
        bodyNetwork: { layers: addOne("y") },
      };
      const model = await network(layer("x", "y", { copy: {} }), { loop });
      expect([0, 8, 20, 0].map((x) => model.predict({ x: [x] }).y.item())).to.deep.equal([3, 10, 20, 3]);
      expect(model.operationCounts).to.include({ loop: 1, lessThan: 1, copy: 2 });
      const long = { maxLoopIterations: 2000, bodyNetwork: loop.bodyNetwork };
      const counter = await network(layer("x", "y", { copy: {} }), { loop: long });
      expect([1, 5].map((x) => counter.predict({ x: [x] }).y.item())).to.deep.equal([2001, 2005]);
    });

    it("names a blob that only the other branch makes", async () => {
      const model = await network(
        layer("x", [], { branch: { ifBranch: { layers: [layer("x", "y", { floor: {} })] } } }),
      );
      expect(model.predict({ x: [-2.5] }).y.item()).to.equal(-3);
      expect(() => model.predict({ x: [0] })).to.throw('it reads "y", which only a branch or a loop that did not run');
      expect(await rejection(network({ loopBreak: {} }))).to.include("it is not in a loop's body");
      expect(await rejection(network({ loop: { bodyNetwork: { layers: [{ custom: {} }] } } }))).to.match(/: custom\.$/);
    });

    it("draws from the distribution that a layer states", async () => {
      const count = 4000;
      const moments = async (...layers) => {
        const { y } = (await network(...layers)).predict({ x: [count] });
        expect(y.size).to.equal(count);
        return [y.mean().item(), y.std().item()];
      };
      const normal = { randomNormalStatic: { seed: 1, mean: 3, stdDev: 2, outputShape: [count] } };
      expectClose(await moments(layer([], "y", normal)), [3, 2], 0.05);
      const uniform = { randomUniformDynamic: { seed: 2, minVal: 1, maxVal: 7 } };
      expectClose(await moments(layer("x", "y", uniform)), [4, Math.sqrt(3)], 0.05);
      const coin = { randomBernoulliLike: { seed: 3, prob: 0.2 } };
      expectClose(await moments(layer([], "z", normal), layer("z", "y", coin)), [0.2, 0.4], 0.03);
      // At this temperature, the odds of 1 to 2 become 1 to 4.
      const odds = layer([], "p", { loadConstantND: { shape: [2], data: { floatValue: floatBytes([1 / 3, 2 / 3]) } } });
      const choice = { categoricalDistribution: { seed: 4, numSamples: count, temperature: 0.5 } };
      expectClose(await moments(odds, layer("p", "y", choice)), [0.8, 0.4], 0.03);
    });
  });
});

describe("compiled pipelines", () => {
  const { write, message } = useModels();
  const [image, threshold] = [imageFeature("image", 1, 1), { name: "least", type: { doubleType: {} } }];
  const suppression = suppressionStage(1);
  // As in real detectors, only the pipeline declares the threshold.
  suppression.nonMaximumSuppression.confidenceThresholdInputFeatureName = "least";
  /** Its output is the one weight in its own file. */
  const stage = (folder, name, numbers) => {
    const [type, description] = [
      `tensor<fp32, [1, ${numbers.length}]>`,
      { input: [image], output: [arrayFeature(name)] },
    ];
    const body = `${type} ${name} = identity(x = ${blob([1, numbers.length], 64)});`;
    return {
      [`${folder}/coremldata.bin`]: archive(502, "generic", ...described(description)),
      [`${folder}/model.mil`]: milText("tensor<fp32, [1, 3, 1, 1]> image", body, name),
      [`${folder}/weights/weight.bin`]: weightFile(numbers).bytes,
    };
  };
  const whole = { input: [image, threshold], output: suppression.description.output };
  const layout = "generic.model0v5.0.0generic.model1v5.0.0generic.model2v1.0.0spec";
  const files = {
    "coremldata.bin": archive(202, layout, ...described(whole), 3, 202),
    ...stage("model0", "boxes", [0.5, 0.5, 0.5, 0.5]),
    ...stage("model1", "scores", [0.5, 0.25]),
    "model2/coremldata.bin": archive(610, "spec", encodeModel(suppression)),
  };
  const load = (changed) => coreml.load(write(changed), OURS);

  it("run programs that have their own weights, and a suppression stage", async () => {
    const [model, picture] = [await load(files), tensor.zeros([8, 8], { dtype: "uint8" })];
    expect(model.kind).to.equal("pipeline");
    const found = { boxes: [[2, 2, 6, 6]], labels: ["cat"], scores: [0.5] };
    expect(model.detect({ image: picture }, { fit: "fill" })).to.deep.equal(found);
    expect(model.detect({ image: picture, least: 0.6 }, { fit: "fill" }).boxes).to.deep.equal([]);
  });

  it("name a stage that is missing, or that only a Mac can run", async () => {
    const { "model2/coremldata.bin": _, ...cut } = files;
    expect(await rejection(load(cut))).to.include("its stage model2 has no coremldata.bin");
    const last = (kind) => rejection(load({ ...files, "model2/coremldata.bin": archive(kind, "generic") }));
    expect(await last(500)).to.include(
      "its stage model2 has no model.mil, so it is not an ML program but a neuralNetwork",
    );
    expect(await last(2002)).to.match(/built-in image feature extractor \(visionFeaturePrint\).* runs only on a Mac/);
    const models = [{ audioFeaturePrint: {} }, { kNearestNeighborsClassifier: {} }];
    expect(await rejection(message({ pipeline: { models } }))).to.match(/sound feature extractor.* only on a Mac/);
  });
});
