// Stops the library wherever V8 can, which is on entry to any function, built-in ones too, and at each turn of a loop.
import { setImmediate as nextTurn } from "node:timers/promises";
import { Script } from "node:vm";
import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "../support/devices.js";
import { hostsOf } from "../support/processes.js";
import { kernelOf, range } from "../support/shaders.js";

const ROUNDS = 150;
const STORE = "kernel void store(device int* out, constant int& at) { out[at] = at; }";

const call = new Script("work()");
/** A wait that never ends fails the test too, which Mocha's own timeout could not do. */
const within = (timeout, work) => call.runInNewContext({ work }, { timeout });

describe("an interrupt at any point", () =>
  onEveryDevice((device) => {
    const one = { threads: 1 };
    let store, kept;
    before(() => (store = kernelOf(device(), STORE)));
    beforeEach(() => (kept = range(4, (i) => device().buffer(new Int32Array(4).fill(i)))));

    function expectToWork() {
      const fresh = range(4, () => device().buffer(16));
      for (const [at, out] of fresh.entries()) store.dispatch({ out, at }, one);
      device().finish();
      const read = (buffers) => buffers.map((buffer) => [...buffer.read(Int32Array)]);
      expect(read(fresh)).to.eql(range(4, (at) => range(4, (i) => (i === at ? at : 0))));
      expect(read(kept)).to.eql(range(4, (i) => [i, i, i, i]));
    }

    async function interruptOften(step, { check = () => {}, rounds = ROUNDS, longest = 3 } = {}) {
      step(0);
      for (let round = 0; round < rounds; round++) {
        const endless = () => {
          for (let lap = 1; ; lap++) step(lap);
        };
        expect(() => within(1 + ((7 * round) % longest), endless)).to.throw("timed out");
        device().cancel();
        await nextTurn();
        // As the end of a cell does, with nothing new queued.
        within(20_000, () => [device().finish(), check(), expectToWork()]);
      }
    }

    it("of a dispatch leaves the device working", () =>
      interruptOften(() => {
        const out = device().buffer(16);
        store.dispatch({ out, at: 1 }, one);
        out.dispose();
      }));

    it("of a command buffer leaves the device working", () => {
      const [queue, out, copied] = [device().queue(), device().buffer(16), device().buffer(16)];
      return interruptOften((lap) => {
        const commands = queue.commandBuffer();
        commands.dispatch(store, { out, at: 2 }, one);
        commands.copy(out, copied);
        commands.commit();
        if (lap % 8 === 0) commands.waitUntilCompleted();
      });
    });

    it("of a wait keeps what a shader wrote to a buffer's contents", () => {
      const source = "kernel void k(device int* viewed, device int* plain, constant int& n) { *viewed = *plain = n; }";
      const [both, viewed, plain] = [kernelOf(device(), source), device().buffer(1 << 16), device().buffer(4)];
      const view = new Int32Array(viewed.contents());
      let n = 0;
      const step = () => {
        both.dispatch({ viewed, plain, n: ++n }, one);
        device().synchronize();
      };
      return interruptOften(step, { check: () => expect(view[0]).to.equal(plain.read(Int32Array)[0]) });
    });

    it("of a tensor operation leaves each tensor whole", () => {
      const start = tensor.arange(64).astype("int32");
      const results = [];
      const step = (lap) => {
        const shifted = start.add(lap % 100);
        results[lap % 4] = [lap % 100, shifted, shifted.sum()];
        results[lap % 4][2].item();
      };
      const check = () => {
        for (const [shift, shifted, sum] of results.filter(Boolean)) {
          expect([shifted.toArray(), sum.item()]).to.eql([range(64, (i) => i + shift), 2016 + 64 * shift]);
        }
      };
      return interruptOften(step, { check });
    });

    it("of a host's start leaves no other host behind", async function () {
      if (device().backend === "metal") this.skip();
      const out = device().buffer(16);
      const step = () => {
        device().driver.stream.stop();
        store.dispatch({ out, at: 3 }, one);
        device().synchronize();
      };
      const before = hostsOf(device()).length;
      await interruptOften(step, { rounds: 8, longest: 20 });
      expect(hostsOf(device()).length).to.be.at.most(before);
    });
  }));
