// Which compute units Core ML is given. The stand-in fails a model with state if it may use the Neural Engine.
import { expect } from "chai";
import { coreml, metal } from "metalbook";
import { standIn } from "../../support/apple/stand-in.js";
import { adderPackage, arrayFeature, encodeModel, milText, useModelFolders } from "../../support/coreml.js";
import { rejection } from "../../support/tensors.js";

const tensorType = { tensorType: { dataType: 11, rank: 1, dimensions: [{ constant: { size: 2 } }] } };
const named = (key, name) => ({ key, value: { arguments: [{ name }] } });
const operation = (type, output, ...inputs) => ({ type, inputs, outputs: [{ name: output, type: tensorType }] });
const functionOf = (inputs, ...operations) => ({
  inputs: [{ name: "x", type: tensorType }, ...inputs],
  opset: "CoreML8",
  block_specializations: [{ key: "CoreML8", value: { outputs: ["y"], operations } }],
});

const PLAIN = { input: [arrayFeature("x", 2)], output: [arrayFeature("y", 2)] };
const STATEFUL = {
  ...PLAIN,
  state: [{ name: "kept", type: { stateType: { arrayType: { dataType: 65568, shape: [2] } } } }],
};
const doubles = functionOf([], operation("add", "y", named("x", "x"), named("y", "x")));
const addsState = functionOf(
  [{ name: "kept", type: { stateType: { wrappedType: tensorType } } }],
  operation("read_state", "old", named("input", "kept")),
  operation("add", "y", named("x", "x"), named("y", "old")),
);
const PROGRAM = { description: STATEFUL, mlProgram: { functions: [{ key: "main", value: addsState }] } };
const PIPELINE = { description: STATEFUL, pipeline: { models: [PROGRAM] } };
const FUNCTIONS = {
  description: {
    defaultFunctionName: "adds",
    functions: [
      { name: "doubles", ...PLAIN },
      { name: "adds", ...STATEFUL },
    ],
  },
  mlProgram: {
    functions: [
      { key: "doubles", value: doubles },
      { key: "adds", value: addsState },
    ],
  },
};
const PROGRAM_TEXT = milText(
  "tensor<fp32, [2]> x, state<tensor<fp32, [2]>> kept",
  "tensor<fp32, [2]> old = read_state(input = kept); tensor<fp32, [2]> y = add(x = x, y = old);",
  "y",
);

describe("Core ML's compute units on metal", () => {
  const write = useModelFolders();
  before(() => metal.use("metal"));
  const packaged = (model) =>
    write({ ...adderPackage(), "Data/com.apple.CoreML/model.mlmodel": encodeModel(model) }, "model.mlpackage");
  const lastUnits = () => standIn.calls.at(-1).split(" ")[1];

  function compiledProgram() {
    const [header, described] = [Buffer.alloc(0x53), encodeModel(STATEFUL, "ModelDescription")];
    header.writeUInt32LE(described.length, 0x4b);
    return write({ "model.mil": PROGRAM_TEXT, "coremldata.bin": Buffer.concat([header, described]) });
  }

  const MODELS = {
    "a package": () => packaged(PROGRAM),
    "a compiled program": compiledProgram,
    "a model's default function": () => packaged(FUNCTIONS),
    "a pipeline": () => packaged(PIPELINE),
    // The stand-in runs the source.
    "a compiled pipeline": () =>
      write({ "coremldata.bin": "?", "model0/model.mil": PROGRAM_TEXT, "source.mlmodel": encodeModel(PIPELINE) }),
  };
  for (const [title, make] of Object.entries(MODELS)) {
    it(`are the CPU and GPU for ${title} with state`, async () => {
      const model = await coreml.load(make());
      expect([model.runtime, lastUnits()]).to.deep.equal(["apple", "cpuAndGPU"]);
      const state = model.makeState();
      state.write("kept", [10, 20]);
      expect(model.predict({ x: [1, 2] }, state).y.toArray()).to.deep.equal([11, 22]);
    });
  }

  it("are all for a model or a function without state", async () => {
    await coreml.load(write(adderPackage(), "model.mlpackage"));
    expect(lastUnits()).to.equal("all");
    await coreml.load(packaged(FUNCTIONS), { functionName: "doubles" });
    expect(lastUnits()).to.equal("all");
  });

  it("are those that the caller names, with advice if that fails", async () => {
    const path = packaged(PROGRAM);
    await coreml.load(path, { computeUnits: "cpuOnly" });
    expect(lastUnits()).to.equal("cpuOnly");
    for (const computeUnits of ["all", "cpuAndNeuralEngine"]) {
      const message = await rejection(coreml.load(path, { computeUnits }));
      expect(message).to.match(/error code: -14.*Neural Engine.*"cpuAndGPU"/);
      expect(lastUnits()).to.equal(computeUnits);
    }
  });
});
