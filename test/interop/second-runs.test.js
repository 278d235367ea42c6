// Other suites, run once more on the CPU with something watching their shaders.
import { expect } from "chai";
import { runMocha } from "../support/mocha.js";

const outside = ["axonml", "spirv-cross", "tinygrad"].map((name) => `test/interop/${name}.test.js`);

const checked = ["language", "textures"].map((name) => `test/conformance/${name}.test.js`);

const runWith = (hooks, suites) =>
  runMocha([...hooks.flatMap((hook) => ["--require", `./test/support/${hook}.js`]), "--grep", "on cpu", ...suites]);

describe("the test shaders", function () {
  this.timeout(900_000);

  // CI has no GPU to run them on. A suite that is for both checks runs once.
  it("all compile with NVRTC, and raise no false alarm in the checker", () => {
    const both = runWith(["also-nvrtc", "also-check"], [...checked, ...outside]);
    const others = runWith(["also-nvrtc"], ["test/conformance", ...checked.flatMap((file) => ["--ignore", file])]);
    const [first, second] = [both, others].map((printed) => Number(/NVRTC compiled (\d+)/.exec(printed)[1]));
    expect(first + second).to.be.above(500);
    expect(Number(/checker passed (\d+)/.exec(both)[1])).to.be.above(250);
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
