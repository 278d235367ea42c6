// CI has no GPU, so the suites run once more on the CPU while NVRTC compiles every kernel that they build.
import { spawnSync } from "node:child_process";
import { expect } from "chai";

const SUITES = [
  "test/conformance",
  ...["axonml", "spirv-cross", "tinygrad"].map((name) => `test/interop/${name}.test.js`),
];

describe("NVRTC", () => {
  it("compiles every test shader", () => {
    const options = ["--require", "./test/support/also-nvrtc.js", "--grep", "on cpu"];
    const { status, stdout, stderr } = spawnSync("npx", ["mocha", ...options, ...SUITES], { encoding: "utf8" });
    expect(status, stdout + stderr).to.equal(0);
    expect(Number(/NVRTC compiled (\d+)/.exec(stdout)[1])).to.be.above(500);
  }).timeout(900_000);
});
