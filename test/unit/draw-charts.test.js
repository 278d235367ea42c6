import { expect } from "chai";
import { metal, nn, sampling, tensor, Tensor } from "metalbook";
import { PNG } from "pngjs";
import { countElements } from "#kernel/display/charts/bins.js";
import { drawDraws } from "#kernel/display/views/compare-distributions.js";
import { drawRecords } from "#kernel/display/views/records.js";
import { draw } from "#kernel/display/views/draw.js";
import { drawHistogram } from "#kernel/display/charts/histogram.js";
import { drawImage } from "#kernel/display/charts/pixels.js";
import { drawPlot } from "#kernel/display/charts/plot.js";
import { forceStyle } from "#kernel/graph/shaders/style.js";
import { expectSafe, HOSTILE, picturesOf, textOf } from "../support/displays.js";

describe("histograms", () => {
  afterEach(() => forceStyle(undefined));

  for (const style of ["serial", "cooperative"]) {
    it(`count every finite element on the device, in the ${style} style`, () => {
      forceStyle(style);
      const numbers = Float32Array.from({ length: 100_003 }, (_, i) => (i % 1000 === 7 ? NaN : (i * i) % 17));
      numbers[0] = Infinity;
      const expected = [0, 0, 0, 0];
      for (const x of numbers) if (Number.isFinite(x)) expected[Math.min(x >> 2, 3)]++;
      expect(countElements(Tensor.valueFor("test", tensor(numbers)), 0, 16, 4)).to.deep.equal(expected);
    });
  }

  it("span the whole range of float32, or none of it, and say what they leave out", () => {
    const wide = tensor(Float32Array.from({ length: 6000 }, (_, i) => [-3e38, 3e38, 3e38][i % 3]));
    expect(drawHistogram(wide, { bins: 4 })["text/plain"]).to.include("|▅  █|");
    expect(drawHistogram([5, 5, NaN], { bins: 3 })["text/plain"]).to.include("| █ |\n1 left out");
    expect(drawHistogram([], {})["text/plain"]).to.include("0 values");
  });
});

describe("plots", () => {
  const svgOf = (bundle) => picturesOf(bundle)[0].toString();

  it("keep one spike in a million points, in a small picture", () => {
    const bundle = drawPlot(new Float32Array(1e6).with(654_321, 700), {});
    expect(svgOf(bundle)).to.include(">700</text>");
    expect(bundle["text/html"].length).to.be.below(60_000);
  });

  it("draw bars in proportion", () => {
    const svg = svgOf(drawPlot({ one: 1, three: 3 }, {}));
    const [one, three] = Array.from(svg.matchAll(/l0 -([\d.]+)l-/g), ([, height]) => Number(height));
    expect(three / one).to.be.closeTo(3, 0.01);
  });

  it("keep names as text, in the page and in the picture", () => {
    const names = { title: HOSTILE, xLabel: HOSTILE, x: [HOSTILE, "\0"] };
    const bundle = drawPlot({ [HOSTILE]: [1, 2] }, { kind: "bar", ...names });
    expectSafe(bundle);
    expect(svgOf(bundle)).to.include("&lt;script").and.not.include("<script").and.not.include("\0");
  });

  it("leave out what a log scale cannot show, and say so", () => {
    const bundle = drawPlot(tensor([1, 0, 100, NaN]), { logY: true, kind: "scatter" });
    expect(bundle["text/plain"]).to.include("2 left out");
    expect(svgOf(bundle)).to.not.include("NaN");
  });

  it("name what is wrong with their input", () => {
    expect(() => drawPlot([1, 2], { x: [1] })).to.throw("x has 1 values, but y has 2");
    expect(() => drawPlot([1, "2"], {})).to.throw("element 1 is '2'");
    expect(() => drawPlot(tensor.eye(2), {})).to.throw("one axis");
    expect(() => drawPlot([1], { log: true })).to.throw('no option "log"');
  });
});

describe("images", () => {
  const pixelsOf = (bytes) => [...PNG.sync.read(bytes).data];

  it("show floats from 0 to 1, with NaN marked", () => {
    const png = drawImage(tensor([[-1, 0.2, NaN]]), {})["image/png"];
    expect(pixelsOf(png)).to.deep.equal([0, 0, 0, 255, 51, 51, 51, 255, 235, 30, 150, 255]);
    expect(drawImage(png, {})).to.include({ "image/png": png });
  });

  it("put a texture's channels in order, and average when they shrink", () => {
    const data = Uint8Array.of(10, 20, 30, 255, 30, 40, 50, 255);
    const texture = metal.device.texture({ width: 2, height: 1, format: "bgra8Unorm", data });
    expect(pixelsOf(drawImage(texture, { width: 1 })["image/png"])).to.deep.equal([40, 30, 20, 255]);
    expect(pixelsOf(picturesOf(draw(texture))[0]).slice(0, 4)).to.deep.equal([30, 20, 10, 255]);
  });

  it("are drawn opaque, with a note, when their alpha would hide them", () => {
    const textureOf = (...data) =>
      metal.device.texture({ width: data.length / 4, height: 1, data: Uint8Array.from(data) });
    const unseen = textureOf(10, 20, 30, 0, 10, 20, 30, 1);
    const bytes = tensor([10, 20, 30, 0], { dtype: "uint8" }).broadcastTo([8, 8, 4]);
    for (const bundle of [draw(unseen), drawImage(unseen, {}), draw(bytes), drawImage(bytes.div(255), {})]) {
      expect(textOf(bundle)).to.include("alpha is 0");
      expect(pixelsOf(picturesOf(bundle).at(-1)).slice(0, 4)).to.deep.equal([10, 20, 30, 255]);
    }
    expect(draw(textureOf(0, 0, 0, 0))["text/plain"]).to.include("Every pixel is 0");
    const half = drawImage(textureOf(10, 20, 30, 0, 10, 20, 30, 255), {});
    expect([half["text/plain"].split("\n")[1], pixelsOf(half["image/png"])[3]]).to.deep.equal([
      "50% of the pixels are transparent: their alpha is 0, or nearly.",
      0,
    ]);
  });

  it("are what a tensor of bytes with channels last draws as", () => {
    const orange = tensor([255, 128, 0], { dtype: "uint8" }).broadcastTo([9, 12, 3]);
    expect(pixelsOf(picturesOf(draw(orange)).at(-1)).slice(-4)).to.deep.equal([255, 128, 0, 255]);
  });

  it("refuse what is not a picture", () => {
    expect(() => drawImage(tensor.zeros([3, 8, 8]), {})).to.throw("transpose(1, 2, 0)");
    expect(() => drawImage(Uint8Array.of(1, 2), {})).to.throw("not a PNG");
  });
});

describe("collections", () => {
  it("show each tensor within as its summary line", () => {
    const state = { step: 3, [HOSTILE]: [tensor([1, 3, NaN])], nested: new Map([["w", tensor([2, 4])]]) };
    state.self = state;
    const bundle = draw(state);
    expect(bundle["text/plain"]).to.match(/\.0: +Tensor float32 \[3\] .*mean 2, std 1, 1 NaN/);
    expect(bundle["text/plain"])
      .to.match(/nested\.w: +Tensor .*mean 3/)
      .and.match(/step: +3/);
    expectSafe(bundle);
    expect(textOf(draw(new nn.Linear(3, 2))))
      .to.include("2 tensors 8 elements")
      .and.include("weight float32 [2, 3]");
  });

  it("call no getter", () => {
    const record = Object.defineProperty({ t: tensor([1, 2]) }, "g", { get: expect.fail, enumerable: true });
    expect(draw(record)["text/plain"]).to.include("[Getter]");
    expect(textOf(drawRecords([record, record]))).to.include("[Getter]");
  });

  it("show records as a table, with both ends of a long one", () => {
    const records = Array.from({ length: 1000 }, (_, i) => (i % 2 ? { i } : { i, [HOSTILE]: HOSTILE }));
    expectSafe(drawRecords(records));
    expect(textOf(drawRecords(records)))
      .to.include("19 19 ⋮")
      .and.include("999 999 1,000 rows × 2 columns");
  });

  const logits = [0.5, 0.3, 0.2].map(Math.log);
  const labels = ["a", HOSTILE, "c"];

  it("compare distributions token by token", () => {
    const bundle = draw({
      whole: sampling.distribution(logits, { labels }),
      [HOSTILE]: sampling.distribution(logits, { labels, topK: 2 }),
    });
    expect(bundle["text/plain"])
      .to.match(/^a +50\.0% +62\.5%$/m)
      .and.match(/^c +20\.0% +cut by top-k$/m);
    expectSafe(bundle);
  });

  it("lay draws over their distribution, and expose those that it forbids", () => {
    const draws = [...Array(70).fill(0), ...Array(29).fill(1), 2];
    const bundle = drawDraws(sampling.distribution(logits, { labels, topK: 2 }), draws);
    // 7.5 over the square root of 100 × 0.625 × 0.375.
    expect(bundle["text/plain"])
      .to.match(/^a +62\.5 +70 +\+1\.5 σ$/m)
      .and.match(/were cut +0 +1 +impossible$/);
    expectSafe(bundle);
  });
});

describe("a device's objects", () => {
  it("show their facts and contents", () => {
    const { device } = metal;
    expect(textOf(draw(metal.devices())))
      .to.include(device.name)
      .and.include("threadgroup memory");
    expect(textOf(draw(device.buffer(Float32Array.of(1.5, -2)))))
      .to.include("float 1.5 -2")
      .and.include("0000c03f");
    expect(textOf(draw(device.buffer(Uint8Array.of(1, 2, 255))))).to.include("0102ff");
    const library = metal.compile("kernel void scale(device float* x, constant float& by [[buffer(3)]]) { *x *= by; }");
    expect(textOf(draw(library.kernel("scale")))).to.include("by constant float& buffer(3) a number");
    expect(textOf(draw(library))).to.include("scale device float* x, constant float& by");
  });
});
