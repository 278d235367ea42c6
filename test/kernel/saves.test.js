import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { KernelClient } from "../support/kernel-client.js";
import { MockHub, stallAfter } from "../support/mock-hub.js";

const FOLDER = "it's $a \\n\n* folder";
/** Leaves a save half done: the loop keeps it from its next turn. */
const HALF_A_SAVE = `const saving = tensor.save(${JSON.stringify(`${FOLDER}/a.npy`)}, tensor.zeros([17e6]));
console.log(0); while (true);`;

describe("unfinished files in a kernel", () => {
  let kernel;
  const files = () => readdirSync(join(kernel.folder, FOLDER));
  afterEach(() => kernel.stop());

  async function beginSave() {
    const cell = kernel.begin(HALF_A_SAVE);
    await cell.until(() => cell.stdout);
    expect(files().filter((name) => name.endsWith(".incomplete"))).to.have.length(1);
    return cell;
  }

  it("go at an interrupt, and a later save stays; and at a shutdown", async () => {
    kernel = await KernelClient.start();
    const cell = await beginSave();
    await kernel.interrupt();
    expect([(await cell.done()).reply.ename, files()]).to.deep.equal(["Interrupted", []]);
    const path = JSON.stringify(`${FOLDER}/a.npy`);
    const later = `await tensor.save(${path}, tensor(7)); await saving.catch(() => {}); (await tensor.load(${path})).item()`;
    expect(await kernel.evaluate(later)).to.equal("7");

    await beginSave();
    kernel.send("control", "shutdown_request", { restart: true });
    await kernel.exited;
    expect(files()).to.deep.equal(["a.npy"]);
  });

  for (const signal of ["SIGTERM", "SIGKILL"]) {
    it(`go after ${signal} to its whole group, and no others do`, async () => {
      kernel = await KernelClient.start();
      await beginSave();
      writeFileSync(join(kernel.folder, FOLDER, "other.incomplete"), "");
      process.kill(-kernel.process.pid, signal);
      await kernel.exited;
      for (let waited = 0; waited < 10_000 && files().length > 1; waited += 20) await sleep(20);
      expect(files()).to.deep.equal(["other.incomplete"]);
    });
  }

  it("go when a download is interrupted, which can then be made again", async () => {
    const hub = await MockHub.start();
    try {
      kernel = await KernelClient.start({ env: { PATH: process.env.PATH, ...hub.env } });
      let closed;
      hub.faults.GET = [
        (response, answer) => {
          closed = new Promise((resolve) => response.on("close", resolve));
          stallAfter(5)(response, answer);
        },
      ];
      const code = 'await sampling.loadTokenizer("hf:org/model/config.json")';
      const cell = await kernel.begin(code).until((exchange) => exchange.ofType("display_data").length > 0);
      await kernel.interrupt();
      await Promise.all([cell.done(), closed]);
      await kernel.execute(code);
      expect(readFileSync(hub.inRepo("snapshots", hub.commit, "config.json"), "utf8")).to.equal('{"layers": 2}');
      expect([cell.stderr, hub.leftovers]).to.deep.equal(["", []]);
    } finally {
      hub.stop();
    }
  });
});
