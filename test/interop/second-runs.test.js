// Other suites, run once more on the CPU with something watching their shaders.
import { expect } from "chai";
import { runMocha } from "../support/mocha.js";

const outside = ["axonml", "spirv-cross", "tinygrad"].map((name) => `test/interop/${name}.test.js`);

const runWith = (hook, suites) => runMocha(["--require", `./test/support/${hook}.js`, "--grep", "on cpu", ...suites]);

describe("the test shaders", function () {
  this.timeout(900_000);

  // CI has no GPU to run them on.
  it("all compile with NVRTC", () => {
    const printed = runWith("also-nvrtc", ["test/conformance", ...outside]);
    expect(Number(/NVRTC compiled (\d+)/.exec(printed)[1])).to.be.above(500);
  });

  it("raise no false alarm in the checker", () => {
    const printed = runWith("also-check", [
      ...["language", "textures"].map((name) => `test/conformance/${name}.test.js`),
      ...outside,
    ]);
    expect(Number(/checker passed (\d+)/.exec(printed)[1])).to.be.above(250);
  });

  it("of our own, as written for a GPU, raise none either", () => {
    const suites = ["sampling", "tensor-reductions"].map((name) => `test/conformance/${name}.test.js`);
    const printed = runMocha([
      "--require",
      "./test/support/also-check-own.js",
      "--grep",
      "on cpu.*cooperative",
      ...suites,
    ]);
    expect(Number(/checker passed (\d+)/.exec(printed)[1])).to.be.above(5);
  });
});
