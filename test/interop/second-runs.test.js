// Other suites, run once more on the CPU with something watching their shaders.
import { expect } from "chai";
import { FAMILY_SUITES, IS_WHOLE, LANGUAGE_SUITES, conformanceSuites, runMocha } from "../support/mocha.js";

const outside = ["axonml", "spirv-cross", "tinygrad"].map((name) => `test/interop/${name}.test.js`);

const checked = conformanceSuites("language", ...(IS_WHOLE ? ["textures"] : []));

function runWith(hooks, suites, chosen = "on cpu") {
  const required = hooks.flatMap((hook) => ["--require", `./test/support/${hook}.js`]);
  return runMocha([...required, "--grep", chosen, ...suites]);
}

describe("the test shaders", function () {
  this.timeout(900_000);

  // CI has no GPU to run them on. A suite that is for both checks runs once.
  it("compile with NVRTC, and raise no false alarm in the checker", () => {
    const both = runWith(["also-nvrtc", "also-check"], [...checked, ...outside]);
    const suites = IS_WHOLE ? ["test/conformance"] : [...LANGUAGE_SUITES, ...FAMILY_SUITES];
    const ignored = checked.flatMap((file) => ["--ignore", file]);
    const others = runWith(["also-nvrtc"], [...suites, ...ignored], "on cpu(?!.*serial shaders)");
    const [first, second] = [both, others].map((printed) => Number(/NVRTC compiled (\d+)/.exec(printed)[1]));
    expect(first + second).to.be.above(500);
    expect(Number(/checker passed (\d+)/.exec(both)[1])).to.be.above(200);
  });

  it("of our own, as written for a GPU, raise none either", () => {
    const suites = conformanceSuites("sampling", "tensor-reductions");
    const printed = runWith(["also-check-own"], suites, "on cpu.*cooperative");
    expect(Number(/checker passed (\d+)/.exec(printed)[1])).to.be.above(5);
  });
});
