import { expect } from "chai";
import { Nursery } from "#kernel/device/nursery.js";

const MB = 1 << 20;

describe("the collection of dropped results", () => {
  it("comes after a few megabytes, or later if it is slow", () => {
    const [quick, slow] = [new Nursery(), new Nursery()];
    quick.noteMinor(0.05, 8 * MB, 8 * MB);
    slow.noteMinor(2, 8 * MB, 8 * MB);
    expect([MB, 20 * MB].map((bytes) => quick.isFull(bytes))).to.deep.equal([false, true]);
    expect(slow.isFull(100 * MB)).to.equal(false);
  });

  it("waits longer while results stay alive, and not once they die again", () => {
    const nursery = new Nursery();
    for (let turn = 0; turn < 3; turn++) nursery.noteMinor(0.05, 8 * MB, 0);
    expect(nursery.isFull(20 * MB)).to.equal(false);
    nursery.noteMinor(0.05, 50 * MB, 50 * MB);
    expect(nursery.isFull(20 * MB)).to.equal(true);
  });

  it("rests when full collections come close together", () => {
    const nursery = new Nursery();
    nursery.noteFull(1e4);
    expect(nursery.isFull(20 * MB)).to.equal(true);
    nursery.noteFull(1e4);
    expect(nursery.isFull(20 * MB)).to.equal(false);
  });
});
