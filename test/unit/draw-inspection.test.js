import { expect } from "chai";
import { metal, tensor } from "metalbook";
import { PNG } from "pngjs";
import { draw } from "#kernel/display/views/draw.js";
import { expectSafe, HOSTILE, picturesOf, textOf } from "../support/displays.js";

describe("drawing what a kernel did", () => {
  let gather;
  const args = (step, length) => ({ from: tensor.zeros([length]), to: tensor.zeros([length]), step });

  before(() => {
    const source = `
      kernel void gather(device const float* from, device float* to, constant uint& step, uint i [[thread_position_in_grid]]) {
        if (i >= 200000 / step) return; to[i] = from[i * step]; // ${HOSTILE}
      }`;
    gather = metal.compile(source).kernel("gather");
  });

  /** A picture of square cells as letters: r for blue, w for orange. */
  function cellsOf(bytes, columns) {
    const { width, height, data } = PNG.sync.read(bytes);
    const side = width / columns;
    const letter = (row, column) =>
      ({ 47: "r", 240: "w" })[data[4 * ((row * side + 2) * width + column * side + 2)]] ?? ".";
    return Array.from({ length: height / side }, (_, row) =>
      Array.from({ length: columns }, (_, c) => letter(row, c)).join(""),
    );
  }

  it("puts each access in its thread's row and its element's column", () => {
    const bundle = draw(gather.trace(args(2, 8), { threads: 4, threadgroup: 2 }));
    expect(
      picturesOf(bundle)
        .slice(0, 4)
        .map((picture) => cellsOf(picture, 8)),
    ).to.deep.equal([
      ["r.......", "..r....."],
      ["w.......", ".w......"],
      ["....r...", "......r."],
      ["..w.....", "...w...."],
    ]);
    expect(bundle["text/plain"])
      .to.match(/device reads +1 +4/)
      .and.match(/3 +read from +25%/);
    expectSafe(bundle);
  });

  it("gives a row to each thread that a guard sent home, and names a threadgroup that is all idle", () => {
    // The guard lets three threads through, of which only the first reads inside `from`.
    const trace = gather.trace(args(60_000, 8), { threads: 12, threadgroup: 6 });
    expect(trace.idle).to.deep.equal([3, 4, 5, 6, 7, 8, 9, 10, 11]);
    const bundle = draw(trace);
    expect(cellsOf(picturesOf(bundle)[1], 8).join(" ")).to.equal(
      "w....... .w...... ..w..... ........ ........ ........",
    );
    expect(textOf(bundle)).to.include("9 idle").and.include("idle: 3–5").and.include("threads are idle: 6–11");
  });

  it("stays small for a large grid, and draws an empty one", () => {
    const bundle = draw(gather.trace(args(1, 110_000), { threads: 110_000, threadgroup: 1024 }));
    expect(bundle["text/html"].length).to.be.below(60_000);
    expect(textOf(bundle)).to.include("device reads 1 110,000").and.include("only the first accesses");
    expect(textOf(draw(gather.trace(args(1, 1), { threads: 0 })))).to.include("No thread touched memory");
  });

  it("marks the access at fault in the source, which stays text", () => {
    const bundle = draw(gather.check(args(3, 8), { threads: 4 }));
    expect(bundle["text/html"]).to.include(">from[i * step]</span>");
    expect(textOf(bundle)).to.include("Out of bounds").and.include(HOSTILE).and.include("thread 3");
    expectSafe(bundle);
  });

  it("marks the argument at fault, and not the function that reads it", () => {
    const source = "kernel void k(device float* a, device float* b) { b[0] = metal::max(b[1], a[2]); }";
    const checked = metal
      .compile(source)
      .kernel("k")
      .check({ a: tensor.zeros([2]), b: tensor.zeros([2]) }, { threads: 1 });
    expect(draw(checked)["text/html"]).to.match(/border-bottom[^>]*>a\[2\]</);
  });

  it("sets benchmarks beside the first, and beside the peak", () => {
    const measured = gather.benchmark(args(1, 8), { threads: 8 });
    const timed = (medianMs) =>
      Object.assign(Object.create(measured), { medianMs, bandwidth: 8e9 / medianMs, peakBandwidth: 1e10 });
    const bundle = draw({ slow: timed(4), [HOSTILE]: timed(1) });
    expect(bundle["text/plain"]).to.match(/^slow .* 4 ms +1× .* 2 GB\/s +20%\n.* 1 ms +4× .* 8 GB\/s +80%$/m);
    expectSafe(bundle);
  });
});
