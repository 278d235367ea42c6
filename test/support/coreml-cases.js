// Checks one of the cases that test/interop/coreml/cases.py writes.
import { expect } from "chai";
import { coreml, tensor } from "metalbook";
import { expectClose } from "./tensors.js";

function toInput(given) {
  if (!given.$tensor) return given;
  return tensor(given.data.map(Number), { shape: given.shape, dtype: given.$tensor.replace("float64", "float32") });
}

function expectOutput(actual, expected, tolerance) {
  if (expected.$tensor) {
    // Core ML gives a scalar as a vector of one element.
    if (expected.shape.length > 0) expect(actual.shape).to.deep.equal(expected.shape);
    expectClose(actual.data(), expected.data, tolerance);
  } else if (typeof expected === "object") {
    expect(Object.keys(actual)).to.have.members(Object.keys(expected));
    for (const label of Object.keys(expected)) expectOutput(actual[label], expected[label], tolerance);
  } else if (typeof expected === "number") expectClose([actual], [expected], tolerance);
  else expect(actual).to.equal(expected);
}

export async function checkCase({ path, runs, tolerance, options }) {
  const model = await coreml.load(path, options);
  for (const state of [model.makeState(), model.makeState()]) {
    for (const { inputs, outputs } of runs) {
      const given = Object.entries(inputs).map(([name, input]) => [name, toInput(input)]);
      const results = model.predict(Object.fromEntries(given), state);
      if (outputs.gradient)
        results.gradient = tensor.grad((x) => model.predict({ x }).y.sin().sum())(toInput(inputs.x));
      for (const name of Object.keys(outputs)) expectOutput(results[name], outputs[name], tolerance);
    }
  }
  model.dispose();
}
