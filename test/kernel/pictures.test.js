import { expect } from "chai";
import { PNG } from "pngjs";
import { useKernel } from "../support/kernel-client.js";

const VIEW = "text/vnd.metalbook+html";

describe("pictures", () => {
  const kernel = useKernel();
  async function shownBy(code) {
    const cell = await kernel().execute(code);
    expect(cell.reply.evalue).to.equal(undefined);
    return [...cell.ofType("display_data"), ...cell.ofType("execute_result")].filter(
      ({ metadata }) => !metadata.metalbook?.incidental,
    );
  }
  const decode = ({ data }) => PNG.sync.read(Buffer.from(data["image/png"], "base64"));
  /** How many pixels are of exactly this colour. */
  const count = ({ data }, color) =>
    new Uint32Array(Uint8Array.from(data).buffer).filter((pixel) => pixel === Buffer.from(color).readUInt32LE()).length;

  it("sends a chart as a view and as a PNG on white, twice as fine as the size that it asks for", async () => {
    const [shown] = await shownBy("display.plot({ a: 1 }, { width: 1200, height: 100 })");
    expect(shown.data).to.have.keys("image/png", "text/plain", VIEW);
    const [png, { width, height }] = [decode(shown), shown.metadata["image/png"]];
    expect([width, png.width, png.height, png.data[3]]).to.eql([1208, 2416, 2 * height, 255]);
    // One bar, 56 wide and over half of the height.
    expect(count(png, [47, 128, 237, 255])).to.be.within(4 * 55 * 50, 4 * 56 * 100);
  });

  it("sends each kind of picture so, with no HTML for an export to prefer", async () => {
    const shown = await shownBy(`const noise = tensor.rand([20, 20], { seed: 1 });
      display(noise);
      display.attention(noise);
      display.heatmap([[1, 2]]);
      display.image(noise, { boxes: [[1, 1, 9, 9]], labels: ["cat"] });
      display.audio([0, 1], { sampleRate: 8000 });
      display.row([noise, 1]);
      sampling.distribution([1, 2])`);
    expect(shown.map(({ data }) => Object.keys(data).sort())).to.eql(Array(7).fill(["image/png", "text/plain", VIEW]));
  });

  it("does not smooth a heatmap's cells, which would make its PNG large", async () => {
    const [{ data }] = await shownBy("display.heatmap(tensor.rand([100, 100], { seed: 1 }))");
    expect(data["image/png"].length).to.be.below(150_000);
  });

  it("writes tables with only the tags that nbconvert's sanitiser keeps, and folds in their views", async () => {
    const shown = await shownBy(`display(tensor.eye(2));
      display([{ a: 1 }, { a: 2 }]);
      Array.from({ length: 17 }, () => tensor.eye(2))`);
    for (const { data } of shown) expect(data["text/html"]).to.not.match(/<(?!\/?(div|span|b|table|tr|td)\b)/);
    expect(shown.map(({ data }) => data[VIEW]?.includes("<details"))).to.eql([undefined, undefined, true]);
  });

  it("draws letters that are not Latin, and not one box for all of them", async () => {
    const shown = await shownBy(`for (const yLabel of "中文🙂🙃") display.plot([1], { yLabel, width: 100 })`);
    expect(new Set(shown.map(({ data }) => data["image/png"])).size).to.equal(4);
  });

  it("leaves the user's own HTML as it is", async () => {
    const shown =
      await shownBy(`const own = { [Symbol.for("Jupyter.display")]: () => ({ "text/html": '<img src="a">' }) };
      display(own); display.row([own, noise]);`);
    expect(shown.map(({ data }) => data["text/html"].includes('<img src="a">'))).to.eql([true, true]);
  });

  it("paints few of a loop's updates, but always the last", async () => {
    const cell = await kernel().execute(`const live = display.plot([0]);
      for (let i = 1; i <= 100; i++) live.update([0, i]);`);
    const updates = cell.ofType("update_display_data");
    expect(updates.length).to.be.below(50);
    expect(updates.at(-1).data).to.have.keys("image/png", "text/plain", VIEW);
    expect(updates.at(-1).data["text/plain"]).to.include("from 0 to 100");
  });
});
