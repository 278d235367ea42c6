import { mkdirSync, rmSync } from "node:fs";
import { expect } from "chai";
import { tensor } from "metalbook";
import { KernelProcess } from "#kernel/jupyter/kernel-process.js";
import { executeNotebook } from "#kernel/notebook/execute.js";
import { codeOf } from "#kernel/notebook/notebook.js";
import { checksIn, expectRun } from "../support/checks.js";
import { KernelClient, useKernel } from "../support/kernel-client.js";
import { codeCell, notebookOf, useRunFolder } from "../support/runs.js";

describe("metalbook run --check", () => {
  const folder = useRunFolder();
  const { checkWith, filesNow } = checksIn(folder);

  it("compares what is saved, shows it to later cells, and leaves the files as they were", async () => {
    const save = `import fs from "node:fs";
const x = tensor([1.5, 2.5]), image = tensor([[1, 2]], { dtype: "uint8" });
fs.rmSync("cleared", { recursive: true, force: true });
await tensor.save("twice.npy", tensor([0]));
for (const name of ["twice.npy", "cleared/x.npy", "gone/deep/x.npy", "moved.npy"]) await tensor.save(name, x);
for (const name of ["x.npz", "x.safetensors"]) await tensor.save(name, { x });
for (const name of ["x.png", "x.jpg"]) await tensor.save(name, image);
fs.renameSync("moved.npy", "final.npy");`;
    const load = `const { deepEqual } = require("node:assert");
for (const name of ["twice.npy", "cleared/x.npy", "gone/deep/x.npy", "final.npy"])
  deepEqual((await tensor.load(name)).toArray(), x.toArray());
for (const name of ["x.npz", "x.safetensors"]) deepEqual((await tensor.load(name)).x.toArray(), x.toArray());
deepEqual([...(await tensor.fromImage("x.png")).data()], [...image.data()]);
deepEqual(fs.readFileSync("twice.npy").readFloatLE(128), x.toArray()[0]);`;
    folder.write("a.ipynb", notebookOf(save, load));
    await expectRun(folder.run("a.ipynb"), 0);
    rmSync(folder.path("gone"), { recursive: true });
    const before = filesNow();
    await expectRun(checkWith("1.5", "1.500001"), 0, /2 cells match within/);
    expect(filesNow()).to.deep.equal(before);
    const changed = checkWith(/2\.5.*1, 2/, "3.5]), image = tensor([[1, 9");
    await expectRun(changed, 1, /The saved file twice.npy .* was 2.5 and is now 3.5/, /^(?![^]*failed)/);
    expect(filesNow()).to.deep.equal(before);
  });

  it("passes what only chance changes, and names each file that was edited", async () => {
    for (const name of ["lib", "node_modules/reader"]) mkdirSync(folder.path(name), { recursive: true });
    const files = {
      "a.ts": 'import "./lib/b.mjs"; import "./c.json";',
      "lib/b.mjs": "",
      "c.json": "1",
      "d.cjs": 'require("./e.json")',
      "e.json": "1",
      "h.h": "",
      ...Object.fromEntries(["a.json", "b.json", "c.csv"].map((name) => [`node_modules/reader/${name}`, "1"])),
      ...Object.fromEntries(["sync", "promise", "stream", "open", "package"].map((name) => [`${name}.csv`, "1,2"])),
    };
    for (const [name, text] of Object.entries(files)) folder.write(name, text);
    folder.write(".env", "PASSWORD=short");
    folder.write("node_modules/reader/own.json", "1");
    folder.write(
      "node_modules/reader/index.js",
      'require("./own.json"); module.exports = (name) => require("fs").readFileSync(name)',
    );
    const cells = [
      'import "./a.ts"; require("./d.cjs"); ({ us: 331 })',
      `import fs, { readFileSync } from "node:fs"; import { open, readFile } from "node:fs/promises";
readFileSync("sync.csv"); await readFile("promise.csv"); await fs.createReadStream("stream.csv").toArray();
await (await open("open.csv")).close(); require("reader")("package.csv"); readFileSync(".env"); readFileSync("/dev/null");
import "reader/a.json"; require("reader/b.json"); await readFile("node_modules/reader/c.csv");`,
      '%%metal\n#include "h.h"\nkernel void k(uint i [[thread_position_in_grid]]) { os_log_default.log("%u", i); }',
      "k.dispatch({}, { threads: 16384, threadgroup: 32 })",
      'process.emitWarning("careful"); console.log(tensor.rand([2])); Math.random()',
      'const made = fs.mkdtempSync("scratch-"); fs.writeFileSync(`${made}/a`, ""); readFileSync(`${made}/a`); made',
    ];
    folder.write("a.ipynb", notebookOf(...cells));
    await expectRun(folder.run("a.ipynb"), 0);
    const { format, provenance } = folder.read("a.ipynb").metadata.metalbook;
    const [secret, ...hashed] = provenance.files;
    expect([format, secret]).to.deep.equal([2, { path: ".env", bytes: 14 }]);
    expect(hashed.map(({ path }) => path)).to.have.members(Object.keys(files));
    await expectRun(folder.run("a.ipynb", "--check"), 0, /6 cells match exactly/, /provenance is the same/);

    folder.write("lib/b.mjs", " ");
    folder.write("stream.csv", "1,3");
    await expectRun(checkWith("331", "12"), 1, /us differs/, /\n {2}lib\/b.mjs: 0 bytes.*\n {2}stream.csv: .*\n$/);
  });

  it("takes a duration for a timing only in a cell that a clock could have reached", async () => {
    mkdirSync(folder.path("node_modules/watch"), { recursive: true });
    folder.write("node_modules/watch/index.js", "const loaded = Date.now(); exports.lap = () => Date.now() - loaded;");
    const cells = [
      [false, 'const watch = require("watch"), fs = require("node:fs"); new Date(0)'],
      [false, "const size = 3, data = { us: 331 }, log = [];"],
      [false, "function measure() { log.push(performance.now()); }"],
      [false, "%%time\nfor (const _ of display.progress(2));"],
      [true, "const lap = watch.lap() * size * data.us;"],
      [false, "[size, data]"],
      [true, "const doubled = 2 * lap;"],
      [true, "doubled"],
      [true, "measure()"],
      [true, "log"],
      [true, 'require("node:fs").writeFileSync("after.txt", String(process.hrtime.bigint()))'],
      [true, 'require("node:fs").readFileSync("after.txt")'],
      [true, "new Date()"],
      [true, 'require("node:child_process").execSync("true")'],
      [true, 'require("watch")'],
      [false, "tensor([1]).add(1).toArray()"],
      [true, "const commands = metal.device.queue().commandBuffer(); commands.commit(); commands.gpuTime"],
    ];
    const found = [];
    const failure = await executeNotebook(notebookOf(...cells.map(([, code]) => code)), {
      startKernel: () => new KernelProcess(folder.root, {}),
      signal: new AbortController().signal,
      mayThrow: () => false,
      onCell: () => () => {},
      observer: {
        setup: { scratch: folder.root, present: [] },
        formatFor: () => 2,
        observe: (cell, { isTimed }) => found.push([isTimed, codeOf(cell)]),
      },
    });
    expect(failure?.traceback).to.equal(undefined);
    expect(found).to.deep.equal(cells);
  });

  it("has all that it needs of a front end's cells that show no value", async () => {
    const cells = [
      "console.log(tensor.rand([2]), Math.random())",
      "const text = `${tensor(Array.from({ length: 300 }, (_, at) => (at === 150 ? 0.25 : 0.5)))}`; console.log(text)",
      'await tensor.save("x.npy", tensor([7]))',
    ];
    const client = await KernelClient.start();
    const stored = [];
    try {
      for (const code of cells) {
        const exchange = await client.execute(code);
        const outputs = ["stream", "display_data"].flatMap((type) =>
          exchange.ofType(type).map((content) => ({ output_type: type, ...content })),
        );
        stored.push({ ...codeCell(code), execution_count: stored.length + 1, outputs });
      }
    } finally {
      await client.stop();
    }
    folder.write("a.ipynb", notebookOf(...stored));
    await expectRun(checkWith("[7]", "[8]"), 1, /cell 3 .*\nThe saved file x.npy .* was 7 and is now 8/);
    await expectRun(checkWith("0.25", "0.75"), 1, /cell 2 .*\nThe printed value .*\[150\] was 0.25/);
  });

  it("refuses notes in a newer format", async () => {
    const output = { output_type: "display_data", data: {}, metadata: { metalbook: { format: 3 } } };
    folder.write("a.ipynb", notebookOf({ ...codeCell("1"), execution_count: 1, outputs: [output] }));
    await expectRun(folder.run("a.ipynb", "--check"), 1, /in format 3, and this Metalbook reads formats 1 to 2/);
  });
});

describe("Math.random in cells", () => {
  const kernel = useKernel();
  const valueOf = async (code) => JSON.parse((await kernel().execute(code)).result);

  it("follows tensor.seed, whatever the kernel and tensors draw meanwhile", async () => {
    const [first, tensors] = await valueOf("tensor.seed(5); [Math.random(), tensor.rand([1]).item()]");
    expect(tensors).to.equal(tensor.rand([1], { seed: 5 }).item());
    const busy = `tensor.seed(5); display.plot([1, 2]); display(tensor.randn([3, 3])); Math.random()`;
    expect(await valueOf(busy)).to.equal(first);
    expect(await valueOf("tensor.seed(6); Math.random()")).to.not.equal(first);
  });

  it("is uniform in its high and low bits, and from one number to the next", async () => {
    const statistics = await valueOf(`tensor.seed(1);
const bins = [(x) => x * 256, (x) => (x * 2 ** 53) % 256, (x, y) => Math.floor(x * 16) * 16 + y * 16];
bins.map((binOf) => {
  const counts = new Array(256).fill(0);
  for (let n = 0; n < 256_000; n++) counts[Math.floor(binOf(Math.random(), Math.random()))]++;
  return counts.reduce((sum, count) => sum + (count - 1000) ** 2 / 1000, 0);
})`);
    // Chi-squared with 255 degrees of freedom has a mean of 255 and a deviation of 22.6.
    for (const statistic of statistics) expect(statistic).to.be.within(175, 335);
  });
});
