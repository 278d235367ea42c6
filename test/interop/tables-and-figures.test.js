// Other packages' tables and figures, with the packages themselves.
import { execFileSync } from "node:child_process";
import { expect } from "chai";
import { PNG } from "pngjs";
import { expectSafe, HOSTILE, textOf } from "../support/displays.js";
import { useKernel } from "../support/kernel-client.js";

const PACKAGES = [
  "arquero@8.0.3",
  "nodejs-polars@0.26.1",
  // It asks for Node 22, so on 20 npm installs it only by name, and by force.
  `nodejs-polars-${process.platform}-${process.arch}${process.platform === "linux" ? "-gnu" : ""}@0.26.1`,
  "@observablehq/plot@0.6.19",
  "linkedom@0.18.15",
  "vega@6.4.0",
  "vega-lite@6.4.3",
];

describe("other packages", function () {
  this.timeout(180_000);
  const kernel = useKernel();
  before(async () => {
    const flags = ["--prefix", kernel().folder, "--force", "--ignore-scripts", "--no-audit", "--prefer-offline"];
    execFileSync("npm", ["install", ...flags, ...PACKAGES], { stdio: "pipe" });
    await shown(`import * as aq from "arquero"; import pl from "nodejs-polars";
      const text = ${JSON.stringify(HOSTILE)};
      const frame = pl.readCSV(Buffer.from("id,height,day,ok\\n9007199254740993,1.5,2024-01-31,true\\n,2,,false"), { tryParseDates: true });`);
  });

  async function shown(code) {
    const cell = await kernel().execute(code);
    expect(cell.reply.evalue).to.equal(undefined);
    return cell.ofType("execute_result")[0];
  }
  const plain = async (code) => (await shown(code)).data["text/plain"];
  const pixelsOf = ({ data }, color) => {
    const pixels = new Uint32Array(
      Uint8Array.from(PNG.sync.read(Buffer.from(data["image/png"], "base64")).data).buffer,
    );
    return pixels.filter((pixel) => pixel === Buffer.from(color).readUInt32LE()).length;
  };

  it("draw their tables, as text and in their own order", async () => {
    const { data } = await shown(
      `aq.table({ n: [1, 2, 3], [text]: [0, text, null] }).filter("d.n > 1").orderby(aq.desc("n"))`,
    );
    expectSafe(data);
    expect(textOf(data).trim()).to.equal(`n ${HOSTILE} 0 3 null 1 2 ${HOSTILE}`);
    expect(textOf((await shown("frame")).data).trim()).to.equal(
      "id height day ok 0 9007199254740993 1.5 2024-01-31 true 1 null 2 null false",
    );
    expect(await plain("pl.DataFrame({ n: new Int32Array(1e6) })")).to.match(/⋮[^]*999999 +0\n1,000,000 rows/);
  });

  it("give tables a fingerprint of rows that are not drawn", async () => {
    for (const make of ["aq.table", "pl.DataFrame"]) {
      const fingerprint = async (x) =>
        (await shown(`${make}({ n: Array(99).fill(0).with(50, ${x}) })`)).metadata.metalbook.fingerprint;
      expect(await fingerprint(1))
        .to.equal(await fingerprint(1))
        .and.not.equal(await fingerprint(2));
    }
  });

  it("make tensors of their columns, or are told what to write", async () => {
    const cases = {
      'frame.getColumn("id").dropNulls()': "int64 9007199254740993",
      'frame.getColumn("ok")': "bool true,false",
      'frame.select("height", "ok")': "float32 1.5,1,2,0",
      'aq.fromArrow(aq.table({ n: [0.5, 2] }).toArrowIPC()).column("n")': "float32 0.5,2",
      'aq.fromArrow(aq.table({ n: [1, null] }).toArrowIPC()).column("n")': "x ?? NaN",
      'Array.from(frame.getColumn("day").dropNulls(), Number), { dtype: "int64" }': "int64 1706659200000",
      'frame.getColumn("day")': "Array.from(dates, Number)",
      'pl.Series(["a"])': "names.indexOf(x)",
      frame: "in the column id",
    };
    for (const [data, expected] of Object.entries(cases)) {
      const code = `(async () => tensor(${data}))().then((t) => t.dtype + " " + t.toArray(), String)`;
      expect(await plain(`await ${code}`)).to.include(expected);
    }
  });

  it("read a CSV file with gaps, as the manual and tensor.load say to", async () => {
    await shown(`require("node:fs").writeFileSync("days.csv", "day,heat\\n2024-03-01,1.5\\n2024-03-02,\\n");
      const days = await aq.loadCSV("days.csv");`);
    expect(await plain('await tensor.load("days.csv").catch(String)')).to.include("aq.loadCSV(path)");
    expect(await plain('tensor(Array.from(days.array("heat"), (x) => x ?? NaN)).toArray()')).to.equal("[ 1.5, NaN ]");
    expect(await plain('days.array("day")[1]')).to.equal("2024-03-02T00:00:00.000Z");
    expect(await plain("days.toCSV()")).to.include("2024-03-01,1.5");
    const { reply } = await kernel().execute(
      'display.plot(days, { x: "day", y: "heat", xRange: ["2024-03-01", null] })',
    );
    expect(reply.evalue).to.include("For a date, write new Date(");
  });

  it("say how to draw a bare Observable Plot mark", async () => {
    for (const mark of ["dot([[1, 2]])", "boxY([1, 2, 3])"])
      expect(await plain(`(await import("@observablehq/plot")).${mark}`)).to.match(/^An Observable Plot mark.*\.$/);
  });

  it("draw an Observable Plot figure with its legend, and a Vega-Lite chart, as pictures", async () => {
    const figure = await shown(`import * as Plot from "@observablehq/plot"; import { parseHTML } from "linkedom";
      Plot.barY([1], { x: () => text, fill: () => text, ariaLabel: () => text })
        .plot({ document: parseHTML("<html></html>").document, width: 200, height: 200, color: { range: ["red"], legend: true } })`);
    // More than the legend's square of 15, at two pixels for each.
    expect(pixelsOf(figure, [255, 0, 0, 255])).to.be.above(20 * 30 * 30);
    const chart = await shown(`({ toSpec: () => ({ $schema: "https://vega.github.io/schema/vega-lite/v6.json",
      data: { values: aq.table({ n: [2n] }) }, mark: { type: "bar", color: "red" }, encoding: { y: { field: "n", type: "quantitative" } } }) })`);
    expect(chart.data["application/vnd.vegalite.v5+json"].data).to.eql({ values: [{ n: 2 }] });
    expect(pixelsOf(chart, [255, 0, 0, 255])).to.be.above(10_000);
    const remote =
      '({ $schema: "https://vega.github.io/schema/vega-lite/v5.json", data: { url: "a.csv" }, mark: "bar" })';
    expect(await plain(remote)).to.include("no picture: its data is at a URL");
    // It is drawn before its cell ends, though it is not the result.
    const [update] = (await kernel().execute(`display(${remote})`)).ofType("update_display_data");
    expect(update.data).to.include.keys("application/vnd.vegalite.v5+json");
    const { data } = await shown(`parseHTML('<p><img src="a.png"></p>').document.querySelector("p")`);
    expect(data["text/html"]).to.equal('<p><img src="a.png"></p>');
  });
});
