import { expect } from "chai";
import * as metalbook from "metalbook";
import { publicClasses } from "../support/api/declarations.js";
import { samplesOfTheLibrary } from "../support/api/samples.js";
import { walk } from "../support/api/walk.js";
import { useModelFolders } from "../support/coreml.js";

describe("every public function, method and constructor", () => {
  const write = useModelFolders();
  const { HF_HUB_CACHE } = process.env;
  after(() => (HF_HUB_CACHE ? (process.env.HF_HUB_CACHE = HF_HUB_CACHE) : delete process.env.HF_HUB_CACHE));

  it("refuses a surplus argument and an unknown option", async function () {
    // With an empty cache, it compiles a shader for most operations.
    this.timeout(180_000);
    // A class's methods are tried on the first instance that turns up.
    const roots = { tensor: metalbook.tensor, ...metalbook };
    const { faults, called } = await walk(roots, await publicClasses(), await samplesOfTheLibrary(write));
    expect(faults, `${faults.join("\n")}\nThe samples are in test/support/api/samples.js`).to.have.length(0);
    expect(called).to.include.members(["Tensor.exp", "nn.Linear", "Kernel.dispatch", "Generation.alternatives"]);
  });

  it("is found out by the walk if it does not", async () => {
    class Hidden {}
    const api = { loose: (x, options = {}) => ({ x, options, inner: (y) => y }), fussy: (z) => z.length };
    const classes = new Map([[Hidden.prototype, { name: "Hidden", members: [] }]]);
    const { faults } = await walk({ api }, classes, { byName: { "api.gone": [] }, byParameter: {} });
    expect(faults.map((fault) => fault.split(":")[0])).to.deep.equal([
      "api.loose does not refuse a surplus argument",
      "api.loose does not refuse an unknown key in argument 2",
      "api.loose().inner does not refuse a surplus argument",
      "api.fussy(z) needs a sample",
      "api.fussy does not refuse a surplus argument",
      "api.gone has a sample, but was not met",
      "No sample gives a Hidden",
    ]);
  });
});
