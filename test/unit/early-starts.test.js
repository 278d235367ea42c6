import { expect } from "chai";
import { findDependencies, findEarlyStarts } from "#kernel/backends/host/dependencies.js";
import { BuiltInSource } from "#kernel/device/built-in.js";

const sourceWith = (wait) =>
  new BuiltInSource(
    {},
    "layer",
    `struct Parameters { uint at; };
    kernel void layer(device const float* weight, device const float* x, device float* y, constant Parameters& p) {
      float held = weight[p.at];
      ${wait}
      y[p.at] = held * x[p.at];
    }`,
  );
const [waiting, plain] = ["__cuda_wait_for_earlier_kernels();", ""].map(sourceWith);

/** The letters name its weight, its input and its output. */
const layer = (letters, source = waiting) => ({
  kind: "dispatch",
  pipeline: { source },
  isRoutine: false,
  buffers: [...letters].map((letter) => ({ base: letter.charCodeAt(0), offset: 0, byteLength: 4 })),
  isInput: [true, true, false],
});
const startsOf = (...commands) => findEarlyStarts(commands, findDependencies(commands)).map(Number);

describe("a long graph", () => {
  it("orders a write before a read that comes thousands of commands later", () => {
    const idle = Array.from({ length: 2100 }, (_, at) => layer(`Wx${String.fromCharCode(1000 + at)}`));
    const dependencies = findDependencies([layer("Wxy"), layer("Wab"), ...idle, layer("Wbc")]);
    const ancestors = new Set(dependencies.at(-1));
    for (const command of ancestors) for (const earlier of dependencies[command]) ancestors.add(earlier);
    expect(dependencies).to.have.length(2103);
    expect([ancestors.has(1), ancestors.has(2101)]).to.deep.equal([true, false]);
  });
});

describe("a command of a graph starts early", () => {
  it("if it waits by itself, and is not the first", () => {
    expect(startsOf(layer("Wab"), layer("Wbc"), layer("Wcd", plain), layer("Wde"))).to.deep.equal([0, 1, 0, 1]);
  });

  it("unless a command that may still be running writes what it reads early", () => {
    expect(startsOf(layer("WaV"), layer("Vab"))).to.deep.equal([0, 0]);
    expect(startsOf(layer("WaV"), layer("WVb"), layer("Wbc"), layer("Vcd"), layer("Vde"))).to.deep.equal([
      0, 1, 1, 0, 1,
    ]);
  });

  it("only after our own shaders", () => {
    const clear = { kind: "clear", buffers: layer("b").buffers };
    expect(startsOf(clear, layer("Wbc"))).to.deep.equal([0, 0]);
    expect(startsOf({ ...layer("Wab"), isRoutine: true }, layer("Wbc"))).to.deep.equal([0, 0]);
  });
});
