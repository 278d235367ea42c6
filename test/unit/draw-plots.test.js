import { expect } from "chai";
import { tensor } from "metalbook";
import { drawPlot } from "#kernel/display/charts/plot.js";
import { drawGivenTable } from "#kernel/display/views/given-table.js";
import { expectSafe, HOSTILE, picturesOf, textOf } from "../support/displays.js";

const count = (length, make) => Array.from({ length }, (_, at) => make(at));
const svgOf = (bundle) => String(picturesOf(bundle)[0]);
const textsOf = (bundle) => Array.from(svgOf(bundle).matchAll(/>([^<>]+)<\/text>/g), ([, text]) => text.trim());
/** The corners of each path that has this attribute. */
const pathsOf = (bundle, attribute) =>
  Array.from(svgOf(bundle).matchAll(new RegExp(`<path d="([^"]*)"[^>]*${attribute}`, "g")), ([, path]) =>
    Array.from(path.matchAll(/(-?[\d.]+) (-?[\d.]+)/g), ([, x, y]) => ({ x: Number(x), y: Number(y) })),
  );
const LINE = 'stroke-width="1.8"';

describe("a plot's dates", () => {
  const zone = process.env.TZ;
  before(() => (process.env.TZ = "America/Los_Angeles"));
  after(() => (zone ? (process.env.TZ = zone) : delete process.env.TZ));

  it("are as far apart as their times", () => {
    const bundle = drawPlot([1, 2, 3], { x: ["2024-01-01", "2024-01-02", "2024-01-05"].map((day) => new Date(day)) });
    const [[a, b, c]] = pathsOf(bundle, LINE);
    expect((c.x - a.x) / (b.x - a.x)).to.be.closeTo(4, 0.01);
    expect(textsOf(bundle)).to.include("Jan 5");
    expect(textOf(bundle)).to.include("From 2024-01-01 to 2024-01-05.");
  });

  it("keep their day, whether they are midnights of UTC or of the local zone", () => {
    for (const x of [new Date("2024-03-31"), new Date(2024, 2, 31)])
      expect(drawPlot([7], { kind: "bar", x: [x] })["text/plain"]).to.include("2024-03-31: 7");
  });

  it("name their zone if they have hours, and are left out if they are missing", () => {
    const x = [new Date("2024-07-01T18:30Z"), null, new Date(NaN), new Date("2024-07-01T20:00Z")];
    expect(textOf(drawPlot([1, 2, 3, 4], { x }))).to.include(
      "From 2024-07-01 11:30 to 2024-07-01 13:00 (America/Los_Angeles). 2 left out",
    );
  });
});

describe("a plot's names", () => {
  it("may be any number on a line", () => {
    for (const length of [730, 100_000]) {
      const bundle = drawPlot(new Float32Array(length), { x: count(length, (at) => `day ${at}`) });
      expect(textsOf(bundle).filter((text) => /^day \d+$/.test(text))).to.have.length.within(3, 12);
    }
  });

  it("are all written under bars, on a slant if need be", () => {
    const x = count(20, (at) => `a rather long name ${at}`);
    expect(textsOf(drawPlot(new Float32Array(20), { kind: "bar", x }))).to.include.members(x);
  });

  it("are one place each in a scatter plot, and among series", () => {
    const strip = drawPlot([1, 2, 3], { kind: "scatter", x: ["cat", "dog", "cat"] });
    expect(textsOf(strip).filter((text) => text === "cat")).to.have.length(1);
    const bars = drawPlot({ a: [1, 2], b: [3] }, { kind: "bar", x: { a: ["p", "q"], b: ["q"] } });
    expect(bars["text/plain"]).to.include("p: 1, none\nq: 2, 3");
  });
});

describe("a plot's errors", () => {
  const BAND = 'fill-opacity="0.22"';

  it("are a band round a line, by distance or by edges", () => {
    const band = { lower: [9, 17], upper: tensor([11, 23]) };
    for (const options of [{ error: [1, 3] }, { band }]) {
      const bundle = drawPlot([10, 20], options);
      const [[[start, end]], [outline]] = [pathsOf(bundle, LINE), pathsOf(bundle, BAND)];
      const heights = outline.map(({ y }) => Math.round(10 + (10 * (y - start.y)) / (end.y - start.y)));
      expect(heights).to.deep.equal([11, 23, 17, 9]);
      expect(bundle["text/plain"]).to.include("with errors from 9 to 23");
    }
  });

  it("take their series' colour, and leave its gaps", () => {
    const bundle = drawPlot({ a: [1, 2, 3, 4, 5], b: [1, 2, NaN, 4, 5] }, { error: { b: 0.5 } });
    const [, outline, fill] = svgOf(bundle).match(new RegExp(`d="([^"]*)" fill="([^"]*)" ${BAND}`));
    expect(outline.match(/M/g)).to.have.length(2);
    expect(fill).to.equal([...svgOf(bundle).matchAll(new RegExp(`stroke="([^"]*)" ${LINE}`, "g"))][1][1]);
  });

  it("are in the middle of their own bar", () => {
    const bundle = drawPlot({ a: [2], b: [4] }, { kind: "bar", error: { b: 1 } });
    const [[[bottom]], [, [corner]]] = [pathsOf(bundle, 'stroke-width="1.6"'), pathsOf(bundle, 'fill-opacity="0.5"')];
    expect(bottom.x - corner.x).to.be.closeTo(56 / 2, 0.5);
    expect(bundle["text/plain"]).to.include("0: 2, 4 (3 to 5)");
  });
});

describe("a plot of a table", () => {
  const rows = count(4, (at) => ({ step: at % 2, seed: at >> 1, loss: 10 * at, [HOSTILE]: 1 }));

  it("takes columns by name, and a series for each value of one", () => {
    const bundle = drawPlot(rows, { x: "step", y: "loss", by: "seed", error: HOSTILE });
    expect(bundle["text/plain"]).to.match(
      /seed 0: 2 values from 0 to 10, with errors from -1 to 11\n.*\nseed 1: .* 20 to 30/,
    );
    expect(textsOf(bundle)).to.include.members(["step", "loss"]);
    expectSafe(drawPlot(rows, { y: ["loss", HOSTILE], by: HOSTILE }));
    expect(drawPlot({ a: tensor([1, 2]), b: ["p", "q"] }, { x: "b", y: "a" })["text/plain"]).to.include("p: 1\nq: 2");
  });

  const runs = [
    { lr: 1, seed: 0, last: 2, losses: [4, 3, 2], steps: [0, 500, 1000] },
    { lr: 1, seed: 1, last: 5, losses: tensor([6, 5]), steps: [0, 500] },
    { lr: 2, seed: 0, last: 7, losses: [9, 7], steps: [0, 500] },
  ];
  const seriesOf = (table, options) => drawPlot(table, options)["text/plain"].match(/^.*: \d+ values?.*/gm);

  it("splits the rows by several columns", () => {
    const names = seriesOf(runs, { y: "last", by: ["lr", "seed"] }).map((line) => line.split(":")[0]);
    expect(names).to.deep.equal(["lr 1, seed 0", "lr 1, seed 1", "lr 2, seed 0"]);
  });

  it("draws a line for each row that holds a curve", () => {
    expect(seriesOf([...runs, { lr: 3, seed: 0 }], { y: "losses", by: "lr" })).to.deep.equal([
      "lr 1, row 0: 3 values from 2 to 4",
      "lr 1, row 1: 2 values from 5 to 6",
      "lr 2: 2 values from 7 to 9",
    ]);
    expect(textsOf(drawPlot(runs, { x: "steps", y: "losses" }))).to.include.members(["steps", "800"]);
  });
});

describe("a plot's series", () => {
  it("each have a colour of their own in the legend", () => {
    const html = drawPlot(Object.fromEntries(count(24, (at) => [`s${at}`, [at]])), {})["text/html"];
    expect(new Set(html.match(/background:rgb[^)]*/g)).size).to.equal(24);
  });
});

describe("a plot's options", () => {
  it("set the ends of the axes", () => {
    expect(textsOf(drawPlot([1, 2], { yRange: [null, 50], xRange: [-7, 7] }))).to.include.members(["50", "-7", "7"]);
  });

  it("say what is wrong, or what to write", () => {
    const day = new Date(0);
    const cases = [
      [[1], { yerr: 1 }, "Write error"],
      [[1], { ylim: [0, 1] }, "Write yRange"],
      [[1], { yRange: [1, 0] }, "must be [least, most]"],
      [[1], { yRange: [0, 1], logY: true }, "above 0"],
      [[1], { error: -1 }, "a distance"],
      [[1], { error: [1, 2] }, "error has 2 values, but y has 1"],
      [[1], { band: { lower: [2], upper: [1] } }, "lower is above"],
      [[1], { band: { low: [0], upper: [1] } }, 'no edge "low"'],
      [[1], { error: 1, band: { lower: [0], upper: [2] } }, "not both"],
      [[1, 2], { x: [day, 5] }, "element 1 is 5"],
      [[1], { x: [day], logX: true }, "cannot apply to dates"],
      [{ a: [1], b: [1] }, { x: { a: [day], b: [1] } }, "both dates and numbers"],
      [[[1, 2]], {}, "several series by name"],
      [[{ a: 1, b: 2 }], {}, '{ x: "a", y: "b" }'],
      [[{ loss: 1 }], { y: "los" }, 'Did you mean "loss"?'],
      [[1], { x: "step" }, "not a table"],
      [new Float32Array(2001), { kind: "bar" }, "limit of 2,000"],
    ];
    for (const [data, options, message] of cases) expect(() => drawPlot(data, options)).to.throw(message);
  });
});

describe("display.table", () => {
  it("takes objects or columns, and shows the rows and columns that are asked for", () => {
    const rows = count(100, (at) => ({ a: at, b: 2 * at }));
    expect(
      drawGivenTable(rows, { columns: ["b"], rows: 2 })
        ["text/plain"].split(/\s+/)
        .join(" "),
    ).to.equal(" b 0 0 ⋮ ⋮ 99 198 100 rows × 1 columns");
    expect(textOf(drawGivenTable({ [HOSTILE]: tensor([0.1]) }, {})).trim()).to.equal(`${HOSTILE} 0 0.1`);
    expect(() => drawGivenTable(rows, { columns: ["c"] })).to.throw("no column 'c'");
    expect(() => drawGivenTable([1], {})).to.throw("row 0 is 1");
    expect(() => drawGivenTable({ a: [1], b: [] }, {})).to.throw("1 and 0 values");
  });
});
