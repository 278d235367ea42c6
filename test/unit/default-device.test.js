import { spawnSync } from "node:child_process";
import { expect } from "chai";

/** What choosing the default prints, when the search for a GPU throws this. */
function choose(error) {
  const input = `
    import { metal } from "metalbook";
    import { findDevices } from "#kernel/backends/cpu/backend.js";
    import { NeedsSetup } from "#kernel/device/backend.js";
    import { provideBackends } from "#kernel/device/metal.js";
    const failing = (error) => () => { throw error; };
    provideBackends({ cpu: findDevices, cuda: failing(${error}), metal: failing(new Error("No Mac.")) });
    console.log(metal.device.backend, metal.device.backend);`;
  const env = { ...process.env, METALBOOK_DEVICE: "" };
  const { stdout, stderr } = spawnSync(process.execPath, ["--input-type=module"], { input, env, encoding: "utf8" });
  return stderr + stdout;
}

describe("the default device", () => {
  it("says once why a GPU that is there goes unused", () => {
    expect(choose('new NeedsSetup("Get NVRTC.")')).to.equal("Metalbook is using cpu, not cuda. Get NVRTC.\ncpu cpu\n");
  });

  it("says nothing of a GPU that is not there", () => {
    expect(choose('new Error("No driver.")')).to.equal("cpu cpu\n");
  });
});
