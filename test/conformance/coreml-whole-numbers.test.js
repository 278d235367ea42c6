import { expect } from "chai";
import { tensor } from "metalbook";
import { arrayFeature, ints, useModels } from "../support/coreml.js";
import { onEveryDevice } from "../support/devices.js";

const DATE = 20240131;
const HASH = 2n ** 62n + 1n;
const array = (name, dataType, ...shape) => ({ name, type: { multiArrayType: { shape, dataType } } });
const [DOUBLES, INTEGERS] = [65600, 131104];

describe("Whole numbers in Core ML models", () => {
  const { program, message } = useModels();
  const echo = (type) => program(`tensor<${type}, [2]> x`, `tensor<${type}, [2]> y = identity(x = x);`, "y");

  onEveryDevice(() => {
    it("are refused where an integer input cannot hold them", async () => {
      const model = await echo("int32");
      const wide = (...numbers) => ({ x: tensor(numbers, { dtype: "int64" }) });
      expect(model.predict(wide(DATE, -DATE)).y.toArray()).to.deep.equal([DATE, -DATE]);
      expect(() => model.predict(wide(1, 2 ** 31))).to.throw(/but got the number 2147483648/);
      expect(() => model.predict({ x: [1n, HASH] })).to.throw(`but got the number ${HASH}`);
    });

    it("are refused where a float input would change them, unless they are measurements or magnitudes", async () => {
      const [single, half] = [await echo("fp32"), await echo("fp16")];
      expect(() => single.predict({ x: [1, DATE] })).to.throw(/change the whole number 20240131 to 20240132/);
      expect(() => half.predict({ x: Int32Array.of(1, 2049) })).to.throw(
        /in float16, which would change .* 2049 to 2048/,
      );
      expect(half.predict({ x: [0, -1e9] }).y.toArray()).to.deep.equal([0, -Infinity]);
      expect(half.predict({ x: [0.5, 2049] }).y.toArray()).to.deep.equal([0.5, 2048]);
    });

    it("are refused where a NeuralNetwork's floats would change them", async () => {
      for (const dataType of [INTEGERS, DOUBLES]) {
        const model = await message({
          description: { input: [array("x", dataType, 1)], output: [array("y", INTEGERS, 1)] },
          neuralNetwork: { layers: [{ input: ["x"], output: ["y"], copy: {} }], arrayInputShapeMapping: 1 },
        });
        expect(model.predict({ x: [2 ** 24] }).y.toArray()).to.deep.equal([2 ** 24]);
        for (const x of [[DATE], tensor([DATE], { dtype: "int32" })])
          expect(() => model.predict({ x })).to.throw(/would change the whole number 20240131/);
      }
    });

    it("pass through the 16-bit casts around a gather, while a model's own casts wrap", async () => {
      const body = `
        tensor<int16, [2]> short = cast(x = x, dtype = string("int16"));
        tensor<int16, [2]> picked = gather(x = short, indices = ${ints(1, 0)});
        tensor<int32, [2]> y = cast(x = picked, dtype = string("int32"));
        tensor<int16, [2]> meant = cast(x = x, dtype = string("int16"));
        tensor<int32, [2]> wrapped = cast(x = meant, dtype = string("int32"));`;
      const { y, wrapped } = (await program("tensor<int32, [2]> x", body, "y, wrapped")).predict({ x: [50256, 7] });
      expect([y.toArray(), wrapped.toArray()]).to.deep.equal([
        [7, 50256],
        [50256 - 65536, 7],
      ]);
    });

    it("are divided, averaged and squared as integers", async () => {
      const body = `
        tensor<int32, [2]> quotient = real_div(x = x, y = int32(-3));
        int32 mean = reduce_mean(x = x);
        int32 squares = reduce_sum_square(x = small);`;
      const model = await program("tensor<int32, [2]> x, tensor<int32, [2]> small", body, "quotient, mean, squares");
      const { quotient, mean, squares } = model.predict({ x: [1700000001, 1700000005], small: [4097, 0] });
      expect([quotient.toArray(), mean.item(), squares.item()]).to.deep.equal([
        [-566666667, -566666668],
        1700000003,
        16785409,
      ]);
    });

    it("reach a tree's thresholds, and leave its leaves, exactly", async () => {
      const leaf = (nodeId, evaluationValue) => ({ nodeId, nodeBehavior: 6, evaluationInfo: [{ evaluationValue }] });
      const nodes = [
        { branchFeatureValue: DATE + 0.5, trueChildNodeId: 1, falseChildNodeId: 2 },
        leaf(1, DATE),
        leaf(2, 0.5),
      ];
      const model = await message({
        description: { input: [array("x", DOUBLES, 5000)], output: [array("y", DOUBLES, 1)] },
        treeEnsembleRegressor: { treeEnsemble: { nodes, numPredictionDimensions: 1 } },
      });
      const rowOf = (first) => Array(5000).fill(0).with(0, first);
      for (const x of [rowOf(DATE), tensor(rowOf(DATE), { dtype: "int32" })])
        expect(model.predict({ x }).y.toArray()).to.deep.equal([DATE]);
      expect(model.predict({ x: rowOf(DATE + 1) }).y.toArray()).to.deep.equal([0.5]);
      expect(() => model.predict({ x: rowOf(0).map(BigInt).with(0, HASH) })).to.throw(/float64 would change/);
    });

    it("stay exact as labels and keys, as bigints past 2^53", async () => {
      const keyed = (name) => ({ name, type: { dictionaryType: { int64KeyType: {} } } });
      const vector = [HASH - 1n, HASH].map(String);
      const [input, output] = [[keyed("counts")], [{ name: "label", type: { int64Type: {} } }, keyed("chances")]];
      const named = { output, predictedFeatureName: "label", predictedProbabilitiesName: "chances" };
      const models = [
        { description: { input, output: [arrayFeature("x", 2)] }, dictVectorizer: { int64ToIndex: { vector } } },
        {
          description: { input: [arrayFeature("x", 2)], ...named },
          glmClassifier: { weights: [{ value: [-1, 1] }], offset: [0], int64ClassLabels: { vector } },
        },
      ];
      const model = await message({ description: { input, ...named }, pipeline: { models } });
      const { label, chances } = model.predict({ counts: new Map([[HASH, 1]]) });
      expect([label, Object.keys(chances)]).to.deep.equal([HASH, vector]);
      expect(model.predict({ counts: { [HASH - 1n]: 1 } }).label).to.equal(HASH - 1n);
      expect(() => model.predict({ counts: new Map([[2 ** 62, 1]]) })).to.throw(/give a bigint/);
      for (const counts of [{ "": 1 }, { "0x10": 1 }, new Set([1])])
        expect(() => model.predict({ counts })).to.throw(/dictionary from int64/);
    });

    it("are not made of a scaler's fractions, and no feature is dropped or scaled by another's number", async () => {
      const integer = (name) => ({ name, type: { int64Type: {} } });
      const halving = await message({
        description: { input: [integer("x")], output: [integer("y")] },
        scaler: { scaleValue: [0.5] },
      });
      expect(halving.predict({ x: 2 * DATE }).y).to.equal(DATE);
      expect(() => halving.predict({ x: 3 })).to.throw(/gives integers, but makes 1.5 of 3/);
      const description = { input: [array("x", DOUBLES)], output: [array("y", DOUBLES)] };
      const linear = await message({ description, glmRegressor: { weights: [{ value: [1, 1] }], offset: [0] } });
      expect(() => linear.predict({ x: [1, 2, 3] })).to.throw(/needs 2 features, but was given 3/);
      const scaler = await message({ description, scaler: { scaleValue: [1, 2] } });
      expect(() => scaler.predict({ x: [1, 2, 3] })).to.throw(/2 scales, but was given 3/);
    });
  });
});
