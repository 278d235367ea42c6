import { execFile } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect } from "chai";
import { canMount, withDisks } from "../support/disks.js";

const PROGRAM = `import { metal } from "metalbook";
  const out = metal.device.buffer(4);
  const source = "kernel void k(device int* out) { *out = VALUE; }";
  metal.compile(source, JSON.parse(process.argv[1])).kernel("k").dispatch({ out }, { threads: 1 });
  console.log(out.read(Int32Array)[0]);`;

/** Prints a result of one of our own shaders, and whether any shader was parsed. */
const OWN_PROGRAM = `import { tensor } from "metalbook";
  import { Shader } from "#kernel/msl/shader.js";
  const { signature } = Shader.prototype;
  let wasParsed = false;
  Shader.prototype.signature = function (name) { return (wasParsed = true), signature.call(this, name); };
  console.log(tensor([20]).add(1).item(), wasParsed);`;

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

  describe("on a disk that cannot take it", () => {
    let temporary, spare;
    before(function () {
      if (!canMount()) this.skip();
    });
    beforeEach(() => {
      fs.mkdirSync((temporary = join(root, "tmp")));
      spare = join(temporary, `metalbook-shaders-${process.getuid()}`);
    });

    function runOn(disks, value, variables = {}) {
      const env = { ...process.env, METALBOOK_CACHE_DIR: root, METALBOOK_DEVICE: "cpu", TMPDIR: temporary };
      const args = ["--input-type=module", "-e", PROGRAM, JSON.stringify({ defines: { VALUE: value } })];
      return withDisks(disks, [process.execPath, ...args], { env: { ...env, ...variables } });
    }
    const gives = (value) => ({ status: 0, stdout: `${value}\n`, stderr: "" });

    it("serves what it has when read-only, and keeps the rest in a private folder of TMPDIR", async () => {
      expect(await runOn({ [temporary]: "full" }, 6)).to.eql(gives(6));
      fs.chmodSync(folder, 0o755);
      expect(await runOn({ [folder]: "read-only", [temporary]: "read-only" }, 6)).to.eql(gives(6));
      expect(await runOn({ [folder]: "read-only" }, 7)).to.eql(gives(7));
      expect(fs.statSync(spare).mode & 0o777).to.equal(0o700);
      // Others could have written these, and they cannot be removed.
      fs.chmodSync(folder, 0o777);
      expect((await runOn({ [folder]: "read-only" }, 6)).stderr).to.match(/cache cannot be used: EROFS/);
    });

    for (const disk of ["full", "nearly full", "noexec"]) {
      it(`runs a shader when it is ${disk}`, async () => {
        expect(await runOn({ [folder]: disk }, 8)).to.eql(gives(8));
      });
    }

    it("keeps our own shaders in TMPDIR too, and finds them again without parsing them", async () => {
      const env = { ...process.env, METALBOOK_CACHE_DIR: root, METALBOOK_DEVICE: "cpu", TMPDIR: temporary };
      const command = [process.execPath, "--input-type=module", "-e", OWN_PROGRAM];
      expect(await withDisks({ [folder]: "full" }, command, { env })).to.eql(gives("21 true"));
      expect(await withDisks({ [folder]: "read-only" }, command, { env })).to.eql(gives("21 false"));
      expect(await withDisks({ [folder]: "noexec" }, command, { env })).to.eql(gives("21 true"));
    });

    it("runs a shader with a home that cannot be written", async () => {
      const HOME = join(root, "home");
      const variables = { HOME, METALBOOK_CACHE_DIR: "", XDG_CACHE_HOME: "" };
      expect(await runOn({ [HOME]: "read-only" }, 9, variables)).to.eql(gives(9));
    });

    it("blames the disks if neither has room, and the shader only for its own mistakes", async () => {
      const { stderr } = await runOn({ [folder]: "nearly full", [temporary]: "read-only" }, 10);
      expect(stderr)
        .to.match(/shaders: ENOSPC: no space left on device.*TMPDIR \(EROFS.*METALBOOK_CACHE_DIR/)
        .and.not.include("ShaderError");
      expect((await runOn({ [folder]: "full" }, "absent")).stderr).to.match(/ShaderError.*absent/);
    });

    it("follows no link in TMPDIR", async () => {
      fs.mkdirSync(join(root, "elsewhere"), 0o700);
      fs.symlinkSync(join(root, "elsewhere"), spare);
      expect((await runOn({ [folder]: "full" }, 11)).stderr).to.include(`${spare} is not a folder`);
    });

    it("uses no folder of another user's", async function () {
      if (process.getuid() !== 0) this.skip();
      for (const path of [folder, spare]) {
        fs.mkdirSync(path, 0o700);
        fs.chownSync(path, 65534, 65534);
      }
      expect((await runOn({}, 12)).stderr).to.include(`${folder} belongs to another user`);
      const HOME = "/dev/null";
      const { stderr } = await runOn({}, 12, { HOME, METALBOOK_CACHE_DIR: "", XDG_CACHE_HOME: "" });
      expect(stderr).to.include(`${spare} belongs to another user`);
    });
  });
});
