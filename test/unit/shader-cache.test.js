import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect } from "chai";

const PROGRAM = `import { metal } from "metalbook";
  const out = metal.device.buffer(4);
  const source = "kernel void k(device int* out) { *out = VALUE; }";
  metal.compile(source, JSON.parse(process.argv[1])).kernel("k").dispatch({ out }, { threads: 1 });
  console.log(out.read(Int32Array)[0]);`;

describe("the shader cache", () => {
  let root, folder;
  beforeEach(() => (folder = join((root = fs.mkdtempSync(join(tmpdir(), "metalbook-"))), "shaders")));
  afterEach(() => fs.rmSync(root, { recursive: true }));

  async function run(value, options = {}) {
    const env = { ...process.env, METALBOOK_CACHE_DIR: root, METALBOOK_DEVICE: "cpu" };
    const args = ["--input-type=module", "-e", PROGRAM, JSON.stringify({ defines: { VALUE: value }, ...options })];
    return Number((await promisify(execFile)(process.execPath, args, { env })).stdout);
  }
  const inodes = () => fs.readdirSync(folder).map((name) => fs.statSync(join(folder, name)).ino);

  it("is private, shared by processes at once, and keyed by content and options", async () => {
    expect(await Promise.all([run(1), run(1), run(1), run(2)])).to.deep.equal([1, 1, 1, 2]);
    expect(fs.statSync(folder).mode & 0o777).to.equal(0o700);
    const before = inodes();
    expect(await run(1)).to.equal(1);
    expect(inodes()).to.deep.equal(before);
    await run(1, { fastMath: true });
    expect(inodes()).to.have.length(before.length + 1);
  });

  it("rebuilds an entry that was cut short", async () => {
    await run(3);
    for (const name of fs.readdirSync(folder)) fs.truncateSync(join(folder, name), 1000);
    expect(await run(3)).to.equal(3);
  });

  it("trusts nothing that others could have written", async () => {
    await run(4);
    const [four] = fs.readdirSync(folder);
    await run(5);
    for (const name of fs.readdirSync(folder))
      if (name !== four) fs.copyFileSync(join(folder, four), join(folder, name));
    fs.chmodSync(folder, 0o777);
    expect(await run(5)).to.equal(5);
  });
});
