import { inspect } from "node:util";
import { expect } from "chai";
import { sampling, metal, tensor } from "metalbook";
import { PNG } from "pngjs";
import { draw } from "#kernel/display/views/draw.js";
import { createProgress } from "#kernel/display/widgets/progress.js";
import { expectSafe, picturesOf, textOf } from "../support/displays.js";
import { expectClose, noise } from "../support/tensors.js";

describe("drawing", () => {
  it("leaves other values alone", () => {
    expect([1, null, { shape: [1] }].map(draw)).to.deep.equal([undefined, undefined, undefined]);
  });

  it("shows a small tensor's numbers and statistics", () => {
    const bundle = draw(
      tensor(
        [
          [1, -3],
          [NaN, 8],
        ],
        { device: "cpu" },
      ),
    );
    expect(textOf(bundle)).to.include("min -3 max 8 mean 2 std 4.546 1 NaN").and.include("1 NaN 8");
    expect(bundle["text/plain"]).to.match(
      /^Tensor float32 \[2, 2\] on cpu, 16 B, min -3, .*1 NaN \|█ █ {2}█\|\n\[\[ {2}1, {2}-3\]/,
    );
  });

  it("shows float64 past float32's range, and complex numbers with their magnitudes", () => {
    const huge = tensor(
      Float64Array.from({ length: 5000 }, (_, at) => (at % 2 ? 1e200 : 3e200)),
      { dtype: "float64", device: "cpu" },
    );
    expect(textOf(draw(huge))).to.include("max 3e+200 mean 2e+200 std 1e+200");
    expect(textOf(draw(tensor.complex([3, 0], [4, -1]))))
      .to.include("max |z| 5")
      .and.include("3+4i 0-1i");
  });

  it("marks one NaN in millions, where it is, in a small picture", () => {
    const bundle = draw(tensor(noise(1024 * 1536).with(512 * 1536 + 768, NaN), { shape: [1024, 1536] }));
    const { width, height, data } = PNG.sync.read(picturesOf(bundle).at(-1));
    const centre = 4 * ((height / 2) * width + width / 2);
    expect([...data.subarray(centre + 8, centre + 12)]).to.deep.equal([235, 30, 150, 255]);
    expect(bundle["text/html"].length).to.be.below(300_000);
  });

  it("gives a busy texture as much room as a plain one, in few bytes", () => {
    const data = Uint8Array.from(noise(4 * 480 * 320), (value) => value * 1e5);
    const html = draw(metal.device.texture({ width: 480, height: 320, data }))["text/html"];
    expect(html).to.include('width="480"').and.have.length.below(300_000);
  });

  it("draws any shape and any values, with only what an untrusted notebook keeps", () => {
    const shapes = [[], [0], [3], [1000], [1, 1, 500], [500, 1], [2, 3, 2], [40, 20, 20], [2, 3, 30, 30]];
    for (const shape of shapes) {
      for (const value of [0, NaN, -Infinity, 3e38]) {
        const bundle = draw(tensor.full(shape, value));
        expect(bundle["text/plain"]).to.include(`[${shape.join(", ")}]`);
        expectSafe(bundle);
      }
    }
  });

  it("says why each token was cut, and accounts for all the probability", () => {
    const weights = Array.from({ length: 1000 }, (_, id) => 1 / (id + 1));
    const total = weights.reduce((sum, weight) => sum + weight);
    const share = (from, to) => weights.slice(from, to).reduce((sum, weight) => sum + weight) / total;
    const result = sampling.distribution([...weights.map(Math.log), -Infinity], { topK: 200, topP: 0.5, draw: 0.95 });
    const { lines } = result.explanation;
    const totals = (field) =>
      ["kept", "cut by top-p", "cut by top-k", "impossible"].map((fate) =>
        lines.reduce((sum, line) => sum + (line.fate === fate ? line[field] : 0), 0),
      );
    expect(totals("count")).to.deep.equal([24, 176, 800, 1]);
    expectClose(totals("before"), [share(0, 24), share(24, 200), share(200, 1000), 0]);
    expect(lines.filter((line) => line.token?.drawn).map((line) => line.token.id)).to.deep.equal([result.token]);
    for (const text of [textOf(draw(result)), inspect(result)]) {
      expect(text).to.include("24 of 1,001 tokens kept").and.include("sum to 50.4%").and.include("the 200 likeliest");
    }
  });

  it("keeps labels as text, with their spaces visible", () => {
    const html = draw(sampling.distribution([2, 1], { labels: ["<b>&", " a\n\u202e"] }))["text/html"];
    expect(html).to.include("&#60;b&#62;&#38;").and.include("␣a↵\\u{202e}").and.not.include("<b>");
  });
});

describe("display.progress", () => {
  let shown;
  beforeEach(() => (shown = []));
  const record = (bundle) => shown.push(bundle["text/plain"]);
  const progress = createProgress(
    (bundle) => (record(bundle), { update: record }),
    () => ({}),
  );

  it("passes the items through, and draws far less often than it steps", () => {
    expect([...progress(new Set("ab"), { label: "letters" })]).to.deep.equal(["a", "b"]);
    expect(shown.at(-1)).to.match(/^letters █{20} 2 of 2, in /);
    expect([...progress(100_000)]).to.have.length(100_000);
    expect(shown.length).to.be.below(200);
  });

  it("says where a loop stopped", async () => {
    async function* endless() {
      for (let index = 0; ; index++) yield index;
    }
    for await (const index of progress(endless(), { total: 10 })) if (index === 5) break;
    expect(shown.at(-1)).to.match(/^█{10}░{10} 5 of 10, stopped/);
  });

  it("refuses what cannot be looped over", () => {
    expect(() => progress({})).to.throw("something to loop over");
  });
});
