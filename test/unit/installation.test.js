import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect } from "chai";
import { canMount, withDisks } from "../support/disks.js";

const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));
const BUILDER = ["build-native", "native-paths", "native-targets"].map((name) => `dist/backends/host/${name}.js`);
const HEADERS = ["node_modules/node-addon-api/package.json", "node_modules/node-api-headers/package.json"];
const PROGRAM = 'console.log((await import("./package/dist/backends/host/native-paths.js")).hostProgram)';
// It takes long enough for rivals to meet, and notes each file that it makes.
const COMPILER = `#!/bin/sh
[ "$1" = --version ] && exit
for output; do :; done
[ -z "$STALL" ] || { echo half > "$output"; : > "$HOME/stalled"; exec sleep 600; }
sleep 0.2; echo compiled > "$output" && echo "$output" >> "$HOME/compiled"`;
/** Root may write anywhere. */
const NOBODY = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};

describe("a package whose installation ran no scripts", () => {
  let root, home;
  beforeEach(() => {
    root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "metalbook é-")));
    fs.chmodSync(root, 0o755);
    for (const path of ["package.json", "native", "dist/base/installation", ...BUILDER, ...HEADERS]) {
      fs.cpSync(join(CHECKOUT, path), join(root, "package", path), { recursive: true });
    }
    fs.mkdirSync((home = join(root, "home")));
    fs.chmodSync(home, 0o777);
    fs.writeFileSync(join(root, "c++"), COMPILER, { mode: 0o755 });
  });
  afterEach(() => {
    fs.chmodSync(join(root, "package"), 0o755);
    fs.rmSync(root, { recursive: true });
  });

  async function findHost({ before = "", env, ...options } = {}) {
    const all = { cwd: root, env: { HOME: home, CXX: join(root, "c++"), ...env }, ...options };
    const { stdout } = await promisify(execFile)(
      process.execPath,
      ["--input-type=module", "-e", before + PROGRAM],
      all,
    );
    return stdout.trimEnd();
  }
  const refusal = (options) => findHost(options).then(expect.fail, ({ stderr }) => stderr);
  const hostsCompiled = () => fs.readFileSync(join(home, "compiled"), "utf8").match(/metalbook-host/g).length;

  it("compiles on first use, once however many ask, and past the lock of a build that was killed", async () => {
    const folder = join(root, "package/build/native");
    fs.mkdirSync(folder, { recursive: true });
    fs.symlinkSync(String(2 ** 30), join(folder, "lock"));
    const host = join(folder, "metalbook-host");
    expect(await findHost()).to.equal(host);
    fs.rmSync(folder, { recursive: true });
    expect(await Promise.all([findHost(), findHost(), findHost()])).to.deep.equal([host, host, host]);
    expect(hostsCompiled()).to.equal(2);
    expect(await findHost({ env: { CXX: "absent" } })).to.equal(host);
  });

  it("compiles again only what was deleted or cut short", async () => {
    const host = await findHost();
    const addon = join(host, "../stdio.node");
    fs.truncateSync(host, 3);
    fs.rmSync(addon);
    await findHost();
    expect([host, addon].map((path) => fs.readFileSync(path, "utf8"))).to.eql(["compiled\n", "compiled\n"]);
    expect(fs.readFileSync(join(home, "compiled"), "utf8").trim().split("\n")).to.have.length(6);
  });

  it("leaves nothing of a build that was killed, even if its process id has been reused", async () => {
    const options = { cwd: root, env: { HOME: home, CXX: join(root, "c++"), STALL: "1" }, detached: true };
    const killed = spawn(process.execPath, ["--input-type=module", "-e", PROGRAM], options);
    while (!fs.existsSync(join(home, "stalled"))) await sleep(20);
    process.kill(-killed.pid, "SIGKILL");
    await once(killed, "close");
    const folder = join(root, "package/build/native");
    const lock = join(folder, "lock");
    const reused = fs.readlinkSync(lock).replace(/^\d+/, process.pid);
    fs.rmSync(lock);
    fs.symlinkSync(reused, lock);
    const anHourAgo = new Date(Date.now() - 3_601_000);
    for (const name of fs.readdirSync(folder)) fs.lutimesSync(join(folder, name), anHourAgo, anHourAgo);
    const hosts = await Promise.all([findHost(), findHost()]);
    expect(hosts.map((host) => fs.readFileSync(host, "utf8"))).to.eql(["compiled\n", "compiled\n"]);
    expect(fs.readdirSync(folder).filter((name) => name.startsWith("lock"))).to.eql([]);
  });

  it("names a full disk", async function () {
    if (!canMount()) this.skip();
    const command = [process.execPath, "--input-type=module", "-e", PROGRAM];
    const { stderr } = await withDisks({ [join(root, "package/build")]: "no inodes" }, command, {
      cwd: root,
      env: { HOME: home, CXX: join(root, "c++") },
    });
    expect(stderr).to.include("no space left on device").and.include("package/build/native");
  });

  it("compiles into the user's cache if it is read-only, and again when its sources change", async function () {
    // A Node in root's own folder cannot be run by anyone else.
    await promisify(execFile)(process.execPath, ["-v"], NOBODY).catch(() => this.skip());
    fs.chmodSync(join(root, "package"), 0o555);
    const host = await findHost(NOBODY);
    expect(host).to.include(join(home, ".cache/metalbook/native"));
    expect([fs.readFileSync(host, "utf8"), await findHost(NOBODY), hostsCompiled()]).to.eql(["compiled\n", host, 1]);
    fs.appendFileSync(join(root, "package/native/host/main.cc"), "\n");
    expect(await findHost(NOBODY)).to.not.equal(host);
  });

  it("says how to get a compiler that is absent, or only a stub", async () => {
    const advice = process.platform === "darwin" ? "xcode-select --install" : "apt install g++";
    expect(await refusal({ env: { CXX: "absent" } }))
      .to.include('as "absent"')
      .and.include(advice);
    const asMac = `--import=data:text/javascript,Object.defineProperty(process,'platform',{value:'darwin'})`;
    expect(await refusal({ env: { CXX: "false", NODE_OPTIONS: asMac } })).to.include("xcode-select --install");
  });

  it("says what to do on a platform, or a Node, that it cannot run on", async () => {
    const pretend = (name, value) => ({ before: `Object.defineProperty(process, "${name}", { value: ${value} });` });
    const oldNode = { env: { NODE_OPTIONS: "--no-experimental-require-module" } };
    const cases = [pretend("platform", '"win32"'), pretend("arch", '"s390x"'), oldNode];
    const [windows, mainframe, old] = await Promise.all(cases.map(refusal));
    expect(windows).to.include("wsl --install");
    expect(mainframe).to.match(/x64 or arm64.* s390x/);
    expect(old).to.include("Install Node 20.19");
  });
});
