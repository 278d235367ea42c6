import { execFileSync } from "node:child_process";
import { expect } from "chai";
import { metal, tensor } from "metalbook";
import { missingDevices } from "#kernel/device/metal.js";
import { plainDataOf } from "#kernel/notebook/fingerprint/plain-data.js";
import { sketchOf } from "#kernel/notebook/fingerprint/numbers.js";
import { onEveryDevice } from "../support/devices.js";
import { difference } from "../support/fingerprints.js";
import { EXACT, hashes, ROUNDED, sampleTokens, WORKLOADS } from "../support/workloads.js";

describe("the fingerprint of a large tensor", () => {
  const LENGTH = 2 ** 19 + 77;

  onEveryDevice((device) => {
    it("has the sums that the host computes, and shows one changed element", () => {
      const floats = Float32Array.from({ length: LENGTH }, (_, i) => 3 * Math.sin(i));
      floats.set([NaN, -Infinity, Infinity, -0, -1e30], 5000);
      const [onDevice, onHost] = [plainDataOf(tensor(floats)).sketch(100), sketchOf(floats, 100)];
      expect(onDevice.scale).to.be.closeTo(onHost.scale, 1e-6);
      expect(onDevice.sums).to.have.length(100);
      onDevice.sums.forEach((sum, block) => expect(sum).to.be.closeTo(onHost.sums[block], 2e-4));
      const changed = (by) => difference(tensor(floats), tensor(floats.with(-1, floats.at(-1) + by)));
      expect([changed(0), changed(1e-6)]).to.deep.equal(["same", "close"]);
      expect(changed(1e-3)).to.match(new RegExp(`differs by .* and \\[${LENGTH - 1}\\]`));
    });

    it("shows one changed bit of an integer or a buffer", () => {
      const longs = new BigInt64Array(LENGTH).fill(5n);
      for (const make of [tensor, (data) => device().buffer(data)]) {
        expect(difference(make(longs), make(longs))).to.equal("same");
        expect(difference(make(longs), make(longs.with(9, 5n + 2n ** 40n)))).to.include("has other elements");
      }
    });
  });
});

// test/interop/core-counts.test.js holds the cpu device to the same, on any number of cores.
describe("with a GPU", function () {
  this.timeout(600_000);
  let previous;
  before(function () {
    if (missingDevices().some(({ backend }) => backend === "cuda")) this.skip();
    previous = metal.device;
  });
  after(() => previous && metal.use(previous));

  const onBoth = (make) =>
    ["cpu", "cuda"].map((name) => {
      metal.use(name);
      const result = make();
      expect(result.device.backend).to.equal(name);
      return result.data();
    });

  it("cuda gives the same bits again, and in another process", () => {
    metal.use("cuda");
    const env = { ...process.env, METALBOOK_DEVICE: "cuda" };
    const elsewhere = JSON.parse(execFileSync(process.execPath, [WORKLOADS], { env, encoding: "utf8" }));
    for (let round = 0; round < 3; round++) expect(hashes()).to.deep.equal(elsewhere);
  });

  for (const [name, make] of Object.entries(EXACT)) {
    it(`cpu and cuda give the same bits for ${name}`, () => {
      const [cpu, cuda] = onBoth(make);
      expect(cpu.findIndex((x, at) => !Object.is(x, cuda[at]))).to.equal(-1);
    });
  }

  for (const [name, make] of Object.entries(ROUNDED)) {
    it(`cpu and cuda differ by rounding for ${name}`, () => {
      const [cpu, cuda] = onBoth(make);
      const largest = (measure) => cpu.reduce((most, x, at) => Math.max(most, Math.abs(measure(x, at))), 0);
      expect(largest((x, at) => x - cuda[at])).to.be.below(1e-5 * largest((x) => x));
    });
  }

  it("cpu and cuda sample the same tokens, but for a near tie", () => {
    const [cpu, cuda] = onBoth(sampleTokens);
    expect(cpu.filter((token, row) => token !== cuda[row]).length).to.be.at.most(2);
  });
});
