import { expect } from "chai";
import { DECODER, decoderFiles, milText, useModelFolders } from "../support/coreml.js";
import { useKernel } from "../support/kernel-client.js";
import { noise } from "../support/tensors.js";

const ROUNDS = 4;

describe("interrupting a Core ML model", () => {
  const [kernel, write] = [useKernel(), useModelFolders()];
  const load = (name, files) => kernel().evaluate(`const ${name} = await coreml.load(${JSON.stringify(write(files))})`);

  async function interruptLoop(step) {
    const cell = kernel().begin(`for (let turn = 0; ; turn++) { ${step}; if (turn === 2) console.log("started") }`);
    await cell.until(() => cell.stdout || cell.reply);
    await kernel().interrupt();
    expect((await cell.done()).reply.ename, cell.traceback).to.equal("Interrupted");
  }

  it("leaves all of a state's arrays at the same step", async () => {
    const [ONE, names] = ["tensor<fp32, [1]>", Array.from({ length: 40 }, (_, index) => `count${index}`)];
    const count = (name) => `
      ${ONE} old_${name} = read_state(input = ${name});
      ${ONE} new_${name} = add(x = old_${name}, y = x);
      write_state(data = new_${name}, input = ${name});`;
    const inputs = [`${ONE} x`, ...names.map((name) => `state<${ONE}> ${name}`)].join(", ");
    await load("counter", { "model.mil": milText(inputs, names.map(count).join(""), "new_count0") });
    await kernel().evaluate("const counts = counter.makeState()");
    for (let round = 0; round < ROUNDS; round++) {
      await interruptLoop("counter.predict({ x: [1] }, counts)");
      expect(await kernel().evaluate("new Set(counts.names.map((name) => counts.read(name).item())).size")).to.equal(
        "1",
      );
    }
  });

  it("leaves a generation's state fit for the next", async () => {
    await load("decoder", decoderFiles(noise(DECODER.vocabulary * DECODER.width)));
    await kernel().evaluate(`
      const state = decoder.makeState(), options = { prompt: [2, 0, 1], maxTokens: 8, seed: 5, temperature: 3 };
      const tokensWith = async (state?: State) => (await coreml.generate(decoder, { ...options, state })).tokenIds.join()`);
    const fresh = await kernel().evaluate("await tokensWith()");
    for (let round = 0; round < ROUNDS; round++) {
      await interruptLoop("await coreml.generate(decoder, { ...options, prompt: [2, turn % 11, 1], state })");
      expect(await kernel().evaluate("await tokensWith(state)")).to.equal(fresh);
    }
  });
});
