import { execFileSync } from "node:child_process";
import { expect } from "chai";

// On a heap this small, ten million elements stand for a hundred million and more.
const PROGRAM = `
import { metal, sampling, tensor } from "metalbook";
import { drawDraws } from "#kernel/display/views/compare-distributions.js";
import { drawHistogram } from "#kernel/display/charts/histogram.js";
import { drawPlot } from "#kernel/display/charts/plot.js";
const numbers = new Float32Array(1e7).fill(1, 5e6);
const texture = metal.device.texture({ width: 4000, height: 2500, format: "r16Float", data: numbers });
const bundles = [
  drawPlot(tensor(numbers), { x: numbers }),
  drawHistogram(texture.read(), {}),
  drawDraws(sampling.distribution([0, 0], { labels: ["x".repeat(2e7), "y"] }), numbers),
];
console.log(bundles.map((bundle) => bundle["text/plain"]).join("\\n"));`;

describe("long series", () => {
  it("are drawn without putting their elements on the heap", () => {
    const flags = ["--max-old-space-size=80", "--input-type=module", "-e", PROGRAM];
    expect(execFileSync(process.execPath, flags, { encoding: "utf8" }))
      .to.include("Line chart\n10,000,000 values from 0 to 1")
      .and.include("Histogram of 10,000,000 values from 0 to 1")
      .and.match(/y +5000000 +5000000/);
  });
});
