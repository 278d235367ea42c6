import { expect } from "chai";
import { metal, sampling, tensor } from "metalbook";
import { drawDraws } from "#kernel/display/views/compare-distributions.js";
import { widgetFor } from "#kernel/display/widgets/controls.js";
import { draw } from "#kernel/display/views/draw.js";
import { createExtras } from "#kernel/display/extras.js";
import { drawHistogram } from "#kernel/display/charts/histogram.js";
import { drawImage } from "#kernel/display/charts/pixels.js";
import { drawPlot } from "#kernel/display/charts/plot.js";
import { metadataFor } from "#kernel/notebook/fingerprint/metadata.js";
import { picturesOf, textOf } from "../support/displays.js";

describe("a chart's options", () => {
  let shown, extras;
  beforeEach(() => {
    const drawings = { plot: drawPlot, histogram: drawHistogram, image: drawImage };
    const update = (bundle, { metadata }) => void (shown = { ...bundle, metadata });
    const display = (...given) => (update(...given), { update });
    extras = createExtras(
      display,
      { registerTarget() {} },
      { draw, metadataFor: (value) => metadataFor(value, () => undefined) },
      drawings,
    );
  });

  it("are obeyed by update, over those of the first call", () => {
    const chart = extras.plot([1, 2], { title: "first", kind: "scatter" });
    chart.update([1, 2, 3], { title: "second" });
    expect(shown["text/plain"]).to.include("Scatter chart of second\n3 values");
    expect(() => chart.update([1], { tilte: "x" })).to.throw('no option "tilte"');
    expect(() => chart.update([1], "x")).to.throw("expected options");
    extras.histogram([1, 2]).update([0, 0, 1], { bins: 2 });
    expect(shown["text/plain"]).to.include("|█▅|");
    extras.image(tensor.zeros([2, 2])).update(tensor.zeros([2, 2]), { width: 8 });
    expect(shown.metadata["image/png"]).to.deep.equal({ width: 8 });
    expect(() => extras.row([1]).update([2], { raw: true })).to.throw("update(values) takes at most 1");
  });

  it("are refused if they are of the wrong type, or cannot apply", () => {
    const cases = [
      [() => drawPlot([1], { logY: "false" }), "logY must be true or false"],
      [() => drawPlot([1], { title: ["a"] }), "title must be a string"],
      [() => drawPlot([1, 2], [3, 4]), "display.plot(y, { x })"],
      [() => drawPlot([1, 2], { kind: "bar", logX: true }), "logX cannot apply"],
      [() => drawPlot({ a: 1 }, { x: ["b"] }), "x cannot apply"],
      [() => drawPlot({ a: [1] }, { x: { a: [1], b: [2] } }), 'no series "b"'],
      [() => drawPlot({ a: [1], b: [2] }, { x: { a: [1] } }), "x has nothing for b"],
      [() => drawPlot(new DataView(new ArrayBuffer(8)), {}), "expected an array of numbers"],
      [() => drawDraws(sampling.distribution([1, 2]), ["1"]), "not a number"],
      [() => widgetFor("n", { min: 0, max: 1, step: 5 }), "could not move"],
      [() => extras.row(Array.from({ length: 1001 })), "from 0 to 1000"],
    ];
    for (const [call, message] of cases) expect(call).to.throw(message);
  });
});

describe("large whole numbers", () => {
  const FIRST = 1_700_000_001;
  // Too many for the host, and all one number in float32.
  const stamps = Int32Array.from({ length: 8000 }, (_, i) => FIRST + [0, 3, 3, 3][i % 4]);

  it("keep their digits on a plot", () => {
    expect(drawPlot({ a: FIRST, b: 1700000002n }, {})["text/plain"]).to.include("a: 1700000001\nb: 1700000002");
    const svg = picturesOf(drawPlot([FIRST, FIRST + 4], {}))[0].toString();
    // The spaces are room for a wide font.
    expect(svg).to.include(">  1700000003</text>");
    expect(() => drawPlot([2n ** 60n, 2n ** 60n + 1n], {})).to.throw("Subtract the least");
    expect(drawPlot([2n ** 60n, 2n ** 61n], {})["text/plain"]).to.include("2 values");
  });

  it("fall in their own bins", () => {
    for (const data of [stamps, tensor(stamps), tensor(stamps, { dtype: "uint64" })])
      expect(drawHistogram(data, { bins: 4 })["text/plain"]).to.include("from 1700000001 to 1700000004\n|▃  █|");
  });

  it("keep their digits in a tensor's summary", () => {
    // The deviation of 0, 3, 3, 3 is √27 / 4.
    expect(draw(tensor(stamps))["text/plain"]).to.match(/min 1700000001, max 1700000004, .* std 1.299 \|▃  █\|/);
  });

  it("come from a slider as they are", () => {
    expect(widgetFor("at", { min: 0, max: 2e12, value: 1_700_000_000_123 }).read()).to.equal(1_700_000_000_123);
  });
});

describe("an image", () => {
  it("refuses integers that it would clip, and says what else it leaves out", () => {
    expect(() => drawImage(tensor([[0, 1000]], { dtype: "int32" }), {})).to.throw(
      "from 0 to 255, but these run from 0 to 1000",
    );
    expect(textOf(drawImage(tensor([[0, 200]]), {}))).to.include("from 0 to 200, and are clipped to [0, 1]");
    expect(textOf(drawImage(metal.device.texture({ width: 1, height: 1, depth: 2 }), {}))).to.include("first slice");
    expect(drawImage(tensor([[0, 1]]), {})).to.have.keys("image/png", "text/plain");
  });
});
