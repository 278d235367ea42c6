import { setTimeout as sleep } from "node:timers/promises";
import { runInNewContext } from "node:vm";
import { expect } from "chai";
import { provideCheckOutlets } from "#kernel/base/check-outlet.js";
import { firstChecks } from "#kernel/device/inspection/first-checks.js";

describe("the checks of first dispatches", () => {
  before(() => provideCheckOutlets(() => () => {}));
  after(() => provideCheckOutlets(undefined));

  it("drop a task that an interrupt stopped in mid-step, though their timer comes before the news of it", async () => {
    const checks = Object.assign(new firstChecks.constructor(), { isOn: true });
    const source = (name) => ({ name, library: { shader: { program: { code: { tokens: [] } } } } });
    const finished = [];
    let spins = false;
    checks.findChecker = () => ({
      *prepareToObserve({ name }) {
        yield;
        for (const end = Date.now() + 5000; spins && Date.now() < end;);
        finished.push(name);
      },
      cancel() {},
    });
    checks.prepare({}, source("stopped"));
    spins = true;
    // A timeout ends JavaScript as an interrupt does, with no `finally`.
    expect(() => runInNewContext("checks.finish(0)", { checks }, { timeout: 20 })).to.throw(/timed out/);
    spins = false;
    await sleep(30);
    checks.prepare({}, source("later"));
    checks.finish(0);
    expect(finished).to.deep.equal(["later"]);
  });
});
