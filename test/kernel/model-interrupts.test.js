import { expect } from "chai";
import { useKernel } from "../support/kernel-client.js";
import { LLAMA } from "../support/models.js";

const ROUNDS = 5;

describe("interrupting a model's generation", () => {
  const kernel = useKernel();

  it("stops it, and leaves its state fit for the next", async () => {
    await kernel().evaluate(`
      const model = models.fromConfig(${JSON.stringify(LLAMA)}, { seed: 1 }), state = model.makeState();
      const options = { prompt: [2, 0, 1], maxTokens: 12, seed: 5, endTokens: [] };
      const tokensWith = async (kept?: typeof state) => (await model.generate({ ...options, state: kept })).tokenIds.join()`);
    const fresh = await kernel().evaluate("await tokensWith()");
    for (let round = 0; round < ROUNDS; round++) {
      const cell = kernel().begin(`for (let turn = 0; ; turn++) {
        await model.generate({ ...options, prompt: [2, turn % 11, 1], state });
        if (turn === 2) console.log("started");
      }`);
      await cell.until(() => cell.stdout || cell.reply);
      await kernel().interrupt();
      expect((await cell.done()).reply.ename, cell.traceback).to.equal("Interrupted");
      expect(await kernel().evaluate("await tokensWith(state)")).to.equal(fresh);
    }
  });
});
