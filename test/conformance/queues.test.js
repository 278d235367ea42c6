import { expect } from "chai";
import { onEveryDevice } from "../support/devices.js";
import { kernelOf } from "../support/shaders.js";

const APPEND = "kernel void append(device uint* digits, constant uint& digit) { *digits = *digits * 10 + digit; }";
const CHURN = `kernel void churn(device uint* state, constant uint& rounds) {
  uint x = *state;
  for (uint i = 0; i < rounds; i++) x = (x ^ (x >> 7)) * 1664525 + 1;
  *state = x;
}`;

describe("queues", () =>
  onEveryDevice((device) => {
    let digits, append;
    beforeEach(() => ([digits, append] = [device().buffer(4), kernelOf(device(), APPEND)]));
    const written = () => digits.read(Uint32Array)[0];

    /** A command buffer on a queue of its own. A number among the steps appends that digit. */
    function encode(...steps) {
      const commands = device().queue().commandBuffer();
      for (const step of steps) {
        if (typeof step === "number") commands.dispatch(append, { digits, digit: step }, { threads: 1 });
        else step(commands);
      }
      return commands;
    }

    it("runs nothing before commit(), and then all in order", () => {
      const copy = device().buffer(4);
      const commands = encode(1, 2, (c) => c.copy(digits, copy), 3);
      expect([written(), commands.status]).to.deep.equal([0, "notEnqueued"]);
      commands.commit();
      commands.waitUntilCompleted();
      expect([written(), copy.read(Uint32Array)[0], commands.status]).to.deep.equal([123, 12, "completed"]);
      expect(() => commands.commit()).to.throw(/already been committed/);
      expect(() => encode(1).waitUntilCompleted()).to.throw(/not been committed/);
    });

    it("returns from commit() while the work runs, and times it on the device", () => {
      const churn = kernelOf(device(), CHURN);
      const [short, long] = [1, 30_000_000].map((rounds) =>
        encode((c) => c.dispatch(churn, { state: digits, rounds }, { threads: 1 })),
      );
      long.commit();
      short.commit();
      expect(short.status).to.equal("committed");
      expect(short.gpuTime).to.be.within(0, long.gpuTime);
      // No processor does a dependent multiplication in under a tenth of a nanosecond.
      expect(long.gpuTime).to.be.above(3);
    });

    it("orders queues by events, whatever the order of their commits", () => {
      const event = device().event();
      const second = encode(
        (c) => c.wait(event, 1),
        2,
        (c) => c.signal(event, 2),
      );
      const first = encode(
        1,
        (c) => c.signal(event, 1),
        (c) => c.wait(event, 2),
        3,
      );
      second.commit();
      first.commit();
      first.waitUntilCompleted();
      expect(written()).to.equal(123);
    });

    it("orders queues by fences", () => {
      const fence = device().fence();
      const producer = encode(1, (c) => c.updateFence(fence));
      const consumer = encode((c) => c.waitForFence(fence), 2);
      consumer.commit();
      producer.commit();
      consumer.waitUntilCompleted();
      expect(written()).to.equal(12);
    });

    it("lets JavaScript hold and release one queue, while others go on", () => {
      const gate = device().sharedEvent();
      const held = encode(
        (c) => c.wait(gate, 5),
        2,
        (c) => c.signal(gate, 6),
      );
      held.commit();
      encode(1).commit();
      expect([written(), gate.signaledValue]).to.deep.equal([1, 0]);
      gate.signaledValue = 5;
      gate.wait(6);
      expect([written(), gate.signaledValue]).to.deep.equal([12, 6]);
    });

    it("fails a wait that nothing will signal, and can still finish it later", () => {
      const gate = device().sharedEvent();
      const stuck = encode((c) => c.wait(gate, 1), 7);
      stuck.commit();
      expect(() => stuck.waitUntilCompleted()).to.throw(/nothing that can run signals it/);
      expect(() => device().synchronize()).to.throw(/nothing that can run signals it/);
      gate.signaledValue = 1;
      stuck.waitUntilCompleted();
      expect(written()).to.equal(7);
    });

    it("fails a command buffer whose buffer was disposed before its commit", () => {
      const commands = encode(1);
      digits.dispose();
      expect(() => commands.commit()).to.throw(/disposed/);
      expect(commands.status).to.equal("error");
      device().synchronize();
    });
  }));
