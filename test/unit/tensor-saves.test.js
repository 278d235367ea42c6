import { execFileSync } from "node:child_process";
import { chmodSync, lstatSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { statSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect } from "chai";
import { tensor } from "metalbook";
import { allSaves } from "#kernel/io/save-order.js";
import { useInterrupts } from "../support/pretend-interrupts.js";
import { rejection } from "../support/tensors.js";

describe("saves", () => {
  const interrupt = useInterrupts();
  let folder;
  const at = (...names) => join(folder, ...names);
  beforeEach(() => (folder = mkdtempSync(join(tmpdir(), "metalbook-saves-"))));
  afterEach(() => rmSync(folder, { recursive: true }));

  const filled = (shape, value) => tensor.full(shape, value, { dtype: "uint8" });
  // Too large to be written within the call.
  const LARGE = [8200, 8200];
  const contentsFor = (name, x) => (/npz|safetensors/.test(name) ? { x } : x);
  async function read(name) {
    const loaded = await (/png|jpg/.test(name) ? tensor.fromImage : tensor.load)(at(name));
    return loaded.x ?? loaded;
  }

  for (const name of ["a.npy", "a.safetensors", "a.npz", "a.png", "a.jpg"]) {
    const shape = /npy|safetensors/.test(name) ? LARGE : [300, 300];
    const save = (...size) => tensor.save(at(name), contentsFor(name, filled(...size)));

    it(`ends at an interrupt, and leaves the old ${name}`, async () => {
      writeFileSync(at(name), "old");
      const saving = rejection(save(shape, 1));
      interrupt();
      expect([readdirSync(folder), readFileSync(at(name), "utf8")]).to.deep.equal([[name], "old"]);
      expect(await saving).to.equal(`The save of ${at(name)} was interrupted.`);
      await save([1, 1], 2);
      expect((await read(name)).item()).to.equal(2);
    });

    it(`leaves the last of several that are not awaited in ${name}`, async () => {
      const saves = [save(shape, 1), save([2, 2], 2), save([1, 1], 3)];
      expect((await read(name)).item()).to.equal(3);
      await Promise.all(saves);
      expect([(await read(name)).item(), readdirSync(folder)]).to.deep.equal([3, [name]]);
    });
  }

  it("knows one file by any of its names, and is not undone by a later save that fails", async () => {
    symlinkSync("real.npy", at("link.npy"));
    await Promise.all([tensor.save(at("link.npy"), filled(LARGE, 1)), tensor.save(at("real.npy"), tensor(2))]);
    expect([(await read("link.npy")).item(), lstatSync(at("link.npy")).isSymbolicLink()]).to.deep.equal([2, true]);
    const first = tensor.save(at("b.npz"), { x: tensor(1) });
    expect(await rejection(tensor.save(at("b.npz"), { x: tensor(1, { dtype: "bfloat16" }) }))).to.include("bfloat16");
    await first;
    expect((await read("b.npz")).item()).to.equal(1);
  });

  it("holds the values of the call, and the folder", async () => {
    const [record, before] = [{ x: tensor([1, 2]) }, process.cwd()];
    process.chdir(folder);
    const saving = tensor.save("a.npz", record);
    process.chdir(before);
    record.x.dispose();
    record.x = tensor([8, 9]);
    await saving;
    expect((await read("a.npz")).toArray()).to.deep.equal([1, 2]);
  });

  it("writes a small file within the call, so that an interrupted loop keeps its checkpoints", async () => {
    const saves = [1, 2].map((step) => tensor.save(at(`${step}.safetensors`), { x: tensor(step) }));
    interrupt();
    expect(readdirSync(folder)).to.deep.equal(["1.safetensors", "2.safetensors"]);
    await Promise.all(saves);
  });

  it("can all be waited for", async () => {
    void tensor.save(at("a.png"), filled([2, 2], 1));
    void tensor.save(at("b.npz"), { x: tensor(1) });
    await allSaves();
    expect(readdirSync(folder)).to.deep.equal(["a.png", "b.npz"]);
  });

  it("writes the same .npz whenever and wherever it runs", async () => {
    await tensor.save(at("a.npz"), { x: tensor(1) });
    const bytes = readFileSync(at("a.npz"));
    // Midnight on 1 January 1980, and no field for the time in UTC.
    expect([bytes.readUInt32LE(10), bytes.includes("UT\x05")]).to.deep.equal([0x21 << 16, false]);
  });

  it("keeps a file's mode, which an unfinished one never exceeds", async () => {
    for (const mode of [0o600, 0o666]) {
      writeFileSync(at("a.npz"), "");
      chmodSync(at("a.npz"), mode);
      const saving = tensor.save(at("a.npz"), { x: tensor(1) });
      expect(readdirSync(folder).map((name) => statSync(at(name)).mode & 0o777 & ~mode)).to.deep.equal([0, 0]);
      await saving;
      expect(statSync(at("a.npz")).mode & 0o777).to.equal(mode);
    }
  });

  it("replaces nothing but a file that may be written", async () => {
    mkdirSync(at("folder.npy"));
    execFileSync("mkfifo", [at("pipe.npy")]);
    writeFileSync(at("kept.npy"), "", { mode: 0o444 });
    const saving = (...names) => rejection(tensor.save(at(...names), tensor(1)));
    for (const name of ["folder.npy", "pipe.npy"]) expect(await saving(name)).to.include("it is not a file");
    expect(await saving("kept.npy", "a.npy")).to.match(/Cannot save .*a.npy: ENOTDIR/);
    // Root may write anything.
    if (process.getuid() !== 0) expect(await saving("kept.npy")).to.include("permission denied");
  });

  it("ends a load at an interrupt", async () => {
    await tensor.save(at("a.npy"), filled([4, 4], 1));
    await tensor.save(at("a.png"), filled([4, 4], 1));
    const loads = [rejection(read("a.npy")), rejection(read("a.png"))];
    interrupt();
    await nextTurn();
    for (const message of await Promise.all(loads)) expect(message).to.match(/^The load of .* was interrupted/);
  });
});
