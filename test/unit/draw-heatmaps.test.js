import { expect } from "chai";
import { tensor } from "metalbook";
import { PNG } from "pngjs";
import { drawAttention } from "#kernel/display/charts/attention.js";
import { drawHeatmap } from "#kernel/display/charts/labelled-heatmap.js";
import { expectSafe, HOSTILE, picturesOf, textOf } from "../support/displays.js";

const labelsOf = (svg) => Array.from(String(svg).matchAll(/>([^<]*)<\/text>/g), ([, label]) => label);

/** The opacity at a place in a picture's cells, each coordinate from 0 to 1. */
function opacityAt(svg, down, across) {
  const { data, width, height } = PNG.sync.read(picturesOf({ "text/html": String(svg) })[0]);
  return data[4 * (Math.floor(down * height) * width + Math.floor(across * width)) + 3] / 255;
}

describe("display.heatmap", () => {
  const matrix = [
    [1, NaN],
    [-Infinity, 40],
  ];

  it("writes a small matrix's numbers, or the text that it is given, under their labels", () => {
    const labels = { rowLabels: ["layer 0", " b\n"], columnLabels: [7, "y"] };
    expect(textOf(drawHeatmap(matrix, labels))).to.include("7 y layer 0 1 NaN ␣b↵ -Infinity 40");
    const bundle = drawHeatmap(matrix, {
      ...labels,
      text: [
        ["p", "q"],
        ["r", "s"],
      ],
      min: 0,
      max: 20,
    });
    expect(textOf(bundle)).to.include("layer 0 p q ␣b↵ r s ≥20 10 0");
    expect(bundle["text/plain"]).to.match(/layer 0 +p +q/);
  });

  it("keeps labels as text, in a table and in a picture", () => {
    const labels = { rowLabels: [HOSTILE, "\0"], columnLabels: ["\ud800", HOSTILE], title: HOSTILE, xLabel: HOSTILE };
    expectSafe(drawHeatmap(matrix, { ...labels, text: [HOSTILE, 1, 2, 3] }));
    for (const bundle of [
      drawHeatmap(matrix, { ...labels, text: false }),
      drawAttention(matrix, labels.rowLabels, {}),
    ]) {
      expectSafe(bundle);
      expect(String(picturesOf(bundle)[0]))
        .to.include("&#60;script")
        .and.not.include("<script")
        .and.not.include("\0");
    }
  });

  it("makes a scale of round numbers when evenly spaced ones are too many to write", () => {
    const falling = tensor.linspace(0.512, 0, 257);
    const bundle = drawHeatmap(tensor.zeros([257, 1]), { rowLabels: falling });
    const svg = String(picturesOf(bundle)[0]);
    expect(labelsOf(svg).join(" ")).to.equal("0 0.05 0.1 0.15 0.2 0.25 0.3 0.35 0.4 0.45 0.5 0");
    // 0.5 is row 6, whose middle is 6.5 cells of 3 pixels below a margin of 4.
    expect(Number(/y="([\d.]+)" dy="0.35em">0.5</.exec(svg)[1])).to.be.closeTo(23.5, 0.01);
    expect(textOf(bundle)).to.not.include("can be named");
    expect(textOf(drawHeatmap(tensor.zeros([257, 1]), { rowLabels: falling.square() }))).to.include("can be named");
    expect(textOf(drawHeatmap(matrix, { rowLabels: tensor([0.1, 0.7]) }))).to.include("0.1 1 NaN 0.7 -Infinity");
  });

  it("refuses labels that do not fit", () => {
    expect(() => drawHeatmap(matrix, { rowLabels: ["a"] })).to.throw("rowLabels has 1 entries, but there are 2 rows");
    expect(() => drawHeatmap(matrix, { columnLabels: "ab" })).to.throw("columnLabels must be an array");
    expect(() => drawHeatmap(matrix, { text: [["a", "b"], ["c"]] })).to.throw("text[1] has 1 entries");
    expect(() => drawHeatmap(matrix, { min: 2, max: 1 })).to.throw("min must be below max");
  });
});

describe("display.attention", () => {
  const pattern = tensor([
    [
      [
        [1, 0],
        [0.25, 0.75],
      ],
      [
        [1, 0],
        [1, 0],
      ],
    ],
  ]);

  it("draws each head, with a row for each query", () => {
    const bundle = drawAttention(pattern, ["a", " b"], {});
    const [first, second] = picturesOf(bundle);
    expect(labelsOf(first)).to.deep.equal(["a", "␣b", "a", "␣b"]);
    expect(opacityAt(first, 0.75, 0.25)).to.be.closeTo(0.5, 0.02);
    expect(opacityAt(first, 0.25, 0.75)).to.be.below(0.03);
    expect(opacityAt(second, 0.75, 0.25)).to.equal(1);
    expect(bundle["text/plain"]).to.include("head 0: the last query gives 75.0% to key 1, ␣b");
    expect(picturesOf(drawAttention(pattern, ["a", " b"], { heads: [1] }))).to.deep.equal([second]);
  });

  it("takes fewer queries as the last tokens, or tokens for each side", () => {
    const labels = (tokens) => labelsOf(picturesOf(drawAttention([[0.5, 0.5]], tokens, {}))[0]);
    expect(labels(["a", "b"])).to.deep.equal(["b", "a", "b"]);
    expect(labels({ queries: ["q"], keys: ["a", "b"] })).to.deep.equal(["q", "a", "b"]);
    expect(() => labels(["q"])).to.throw("{ queries, keys }");
    expect(() => drawAttention(pattern.reshape(2, 1, 2, 2), ["a", "b"], {})).to.throw("pattern.slice(0)");
  });

  it("keeps a thin line in a long input, and says what it leaves out", () => {
    const bundle = drawAttention(
      tensor.eye(1000),
      Array.from({ length: 1000 }, (_, at) => `t${at}`),
      {},
    );
    const [picture] = picturesOf(bundle);
    expect(opacityAt(picture, 0.501, 0.501)).to.equal(1);
    expect(labelsOf(picture).slice(0, 2)).to.deep.equal(["t0 0", "t16 16"]);
    expect(textOf(bundle)).to.include("greatest of 4 × 4").and.include("one row in 16");
    expect(bundle["text/html"].length).to.be.below(60_000);
  });
});
