// Lesson 13 as it asks to be taken: interrupted, and resumed in a new kernel. It needs no Python.
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { KernelClient } from "../support/kernel-client.js";

const { cells } = JSON.parse(readFileSync(new URL("../../notebooks/13-train-a-gpt.ipynb", import.meta.url), "utf8"));
const code = cells.filter((cell) => cell.cell_type === "code").map((cell) => cell.source.join(""));
const SET_UP = code.slice(0, 3);
const bitsOf = (run) => `(await import("node:crypto")).createHash("sha256")
  .update(Buffer.concat(Object.values(${run}.model.state()).map((t) => Buffer.from(t.data().buffer)))).digest("hex")`;

describe("the lesson that trains a GPT", function () {
  this.timeout(300_000);
  const kernels = [];
  before(async () => kernels.push(await KernelClient.start(), await KernelClient.start()));
  after(() => Promise.all(kernels.map((kernel) => kernel.stop())));

  it("draws its loss as it goes, and after an interrupt resumes in a new kernel to the same bits and text", async () => {
    const [first, second] = kernels;
    await first.evaluate(...SET_UP, "const first = begin(), seen: number[] = [];");
    const cell = first.begin("await train(first, seen, Infinity)");
    await cell.until(
      () =>
        cell.reply ||
        cell.ofType("update_display_data").some(({ data }) => /^(?:1[2-9]|[2-9]\d)\d values/m.test(data["text/plain"])),
    );
    await first.interrupt();
    expect((await cell.done()).reply.ename, cell.traceback).to.equal("Interrupted");
    copyFileSync(join(first.folder, "gpt.safetensors"), join(second.folder, "gpt.safetensors"));
    const until = Number(await first.evaluate("seen.length")) + 50;

    await second.evaluate(...SET_UP, code.find((text) => text.includes("loadCheckpoint")).replace("STEPS", until));
    const outcome = (kernel, run) => kernel.evaluate(`[${bitsOf(run)}, write(${run}.model, "\\n", 60)].join()`);
    const resumed = await outcome(second, "run");

    // The same seed again, with no stop.
    await first.evaluate(...SET_UP, `const whole = begin(); await train(whole, [], ${until})`);
    expect(resumed).to.equal(await outcome(first, "whole"));
    expect(resumed).to.match(/ plus .* is /);
  });
});
