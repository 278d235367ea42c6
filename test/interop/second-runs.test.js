// Other suites, run once more on the CPU with something watching their shaders.
import { spawnSync } from "node:child_process";
import { expect } from "chai";

const outside = ["axonml", "spirv-cross", "tinygrad"].map((name) => `test/interop/${name}.test.js`);

function runWith(hook, suites) {
  const options = ["--require", `./test/support/${hook}.js`, "--grep", "on cpu"];
  const { status, stdout, stderr } = spawnSync("npx", ["mocha", ...options, ...suites], { encoding: "utf8" });
  expect(status, stdout + stderr).to.equal(0);
  return stdout;
}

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
});
