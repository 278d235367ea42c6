import { expect } from "chai";
import { useKernel } from "../support/kernel-client.js";

const SET_UP = `
const { uninterrupted } = await import(${JSON.stringify(import.meta.resolve("#kernel/base/interrupts.js"))});
const counts = [0, 0];
const work = () => {
  counts[0]++;
  for (let turn = counts[0] % 3; turn >= 0; turn--) if (turn === 0) counts[1]++;
};`;

describe("work that an interrupt waits for", () => {
  const kernel = useKernel();

  it("is done whole or not at all, and leaves later interrupts working, when one comes just before it", async () => {
    await kernel().evaluate(SET_UP);
    for (let round = 0; round < 30; round++) {
      const cell = kernel().begin(`console.log("started"); for (;;) uninterrupted(work)`);
      await cell.until(() => cell.stdout);
      await kernel().interrupt();
      expect((await cell.done()).reply.ename, cell.traceback).to.equal("Interrupted");
      expect(await kernel().evaluate("counts[0] - counts[1]")).to.equal("0");
    }
  });
});
