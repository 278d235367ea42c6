import { expect } from "chai";
import { useKernel } from "../support/kernel-client.js";

const WALK = new URL("../support/api/walk.js", import.meta.url).href;

describe("what a cell has besides the library", () => {
  const kernel = useKernel();

  it("refuses a surplus argument in a kernel from %%metal, before the library is loaded", async () => {
    await kernel().evaluate("%%metal\nkernel void k() {}");
    const { traceback } = await kernel().execute("k.dispatch({}, { threads: 1 }, 1)");
    expect(traceback).to.match(
      /^TypeError: Kernel.dispatch\(args, grid\) takes at most 2 .*\n +at In \[2\]:1:3\n.*\n.*\^$/,
    );
  });

  it("refuses a surplus argument and an unknown option in every function", async () => {
    const { stdout, traceback } = await kernel().execute(`
      const { walk } = await import("${WALK}");
      const distribution = sampling.distribution([1, 2]);
      const byName = {
        "display.interact": [{ on: true }, () => {}],
        "display.progress": [1],
        "display.image": [tensor.zeros([1, 1])],
        "display.image().update": [tensor.zeros([1, 1])],
        "display.attention": [[[1]], ["a"]],
        "display.attention().update": [[[1]], ["a"]],
        "display.audio": [[0], { sampleRate: 8000 }],
        "display.table": [[{ a: 1 }]],
        "display.table().update": [[{ a: 1 }]],
        "comms.open": ["target", { n: 1 }],
        "comms.open().send": [{ n: 1 }],
        "comms.open().close": [{ n: 1 }],
        "comms.registerTarget": ["target", () => {}],
      };
      const byParameter = { value: "a", first: "a", source: "a", data: [1], values: [1], distribution, tokenIds: [1] };
      const { faults, called } = await walk({ display, comms }, new Map(), { byName, byParameter });
      console.log(JSON.stringify([faults, called.includes("display.plot().update")]));`);
    expect(traceback).to.equal("");
    expect(JSON.parse(stdout)).to.deep.equal([[], true]);
    expect((await kernel().execute(`prompt("a", "b", "c")`)).traceback).to.include("takes at most 2");
    expect((await kernel().execute(`comms.open("target").onmessage = () => {}`)).traceback).to.include("onmessage");
  });

  it("can be given to forEach", async () => {
    expect((await kernel().execute("[1, 2].forEach(display)")).ofType("display_data")).to.have.length(2);
  });

  it("shows the source of the function itself", async () => {
    for (const [code, source] of [
      ["tensor.eye", "function eye(size"],
      ["nn.Linear", "class Linear extends"],
    ]) {
      const { data } = await kernel().request("inspect_request", { code, cursor_pos: code.length, detail_level: 1 });
      expect(data["text/plain"]).to.include(source);
    }
  });
});
