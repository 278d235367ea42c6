import { expect } from "chai";
import { drawPlot } from "#kernel/display/charts/plot.js";
import { expectSafe, HOSTILE, picturesOf, textOf } from "../support/displays.js";

describe("a scatter plot's labels", () => {
  const scatter = (y, options) => drawPlot(y, { kind: "scatter", ...options });
  /** From top to bottom. */
  const labelsOf = (bundle) =>
    [...String(picturesOf(bundle)[0]).matchAll(/<text[^>]*13px[^>]*translate\(\S+ ([\d.]+)\)[^>]*>([^<]*)/g)]
      .sort((a, b) => a[1] - b[1])
      .map((match) => match[2]);

  it("are beside their points, as text", () => {
    const bundle = scatter([1, NaN, 3, 2, 4, 0], {
      x: [5, 1, 2, 3, 4, 1],
      labels: ["{c}", "gone", "<b>", 7, "", "\n"],
    });
    expect(labelsOf(bundle)).to.deep.equal(["&lt;b&gt;", "7", "{c}", "↵"]);
    expect(textOf(bundle)).to.not.include("No room");
    expect(labelsOf(scatter({ a: [1, 2], b: [3] }, { labels: { b: ["q"] } }))).to.deep.equal(["q"]);
    expectSafe(scatter([1], { labels: [HOSTILE] }));
  });

  it("are counted when they would overlap", () => {
    const bundle = scatter([1, 1, 2], { x: [0, 0, 1], labels: ["a", "b", "c"] });
    expect(labelsOf(bundle)).to.have.length(2);
    expect(textOf(bundle)).to.include("No room for 1 of 3 labels");
  });

  it("are refused where they cannot apply", () => {
    expect(() => scatter([1, 2], { labels: ["a"] })).to.throw("there are 2 points");
    expect(() => scatter({ a: [1] }, { labels: { b: ["q"] } })).to.throw("series");
  });

  it("go on bars, and on a line of any length", () => {
    expect(labelsOf(drawPlot({ slow: 1, fast: 3 }, { labels: { fast: "3×" } }))).to.deep.equal(["3×"]);
    const labels = Array(9000).fill("").with(4321, "here");
    expect(labelsOf(drawPlot(new Float32Array(9000), { labels }))).to.deep.equal(["here"]);
  });
});

describe("lines over a scatter plot", () => {
  const line = { x: [0, 1], y: [1, 3] };

  it("take the colour of the series of their name, or else the next", () => {
    const bundle = drawPlot({ a: [1, 2], b: [3, 1] }, { kind: "scatter", lines: { b: line, fit: line } });
    const svg = String(picturesOf(bundle)[0]);
    const distinct = (pattern) => [...new Set(Array.from(svg.matchAll(pattern), ([, color]) => color))];
    const [dots, strokes] = [distinct(/fill="(rgb[^"]+)"/g), distinct(/stroke="([^"]+)" stroke-width="1.8"/g)];
    expect(dots).to.have.length(2);
    expect(strokes.map((color) => dots.indexOf(color))).to.deep.equal([1, -1]);
    expect(textOf(bundle).trim()).to.equal("a b fit");
  });

  it("are refused where they cannot apply", () => {
    const over =
      (lines, kind = "scatter") =>
      () =>
        drawPlot([1], { kind, lines });
    expect(over({ line }, "bar")).to.throw("cannot apply to bars");
    expect(over(line)).to.throw("{ fit: { x, y } }");
    expect(over({ fit: { x: [1], y: [1, 2] } })).to.throw("x has 1 values, but fit has 2");
  });
});
