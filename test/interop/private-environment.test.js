// Real virtual environments and a real pip, with tiny wheels in place of JupyterLab's.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { expect } from "chai";
import { canMount, withDisks } from "../support/disks.js";

const DIST = new URL("../../dist/", import.meta.url);
const LAB = [process.execPath, fileURLToPath(new URL("cli/main.js", DIST)), "lab", "."];
const program = (module, code) => [
  process.execPath,
  "--input-type=module",
  "-e",
  `import * as it from "${new URL(module, DIST)}"; ${code}`,
];

const MAKE_WHEELS = String.raw`
import base64, hashlib, sys, zipfile
LAB = """import helper, os, sys
if os.environ.get("BAD_MACHINE"): raise ImportError
def main():
    print("lab", helper.VERSION, "in", sys.prefix, flush=True)
    if os.environ.get("STAY"): sys.stdin.read()
"""
def wheel(name, version, files={}, needs=[]):
    info = f"{name}-{version}.dist-info"
    files = {f"{name}/__init__.py": f"VERSION = '{version}'\n", **{k.replace("INFO", info): v for k, v in files.items()}}
    files[info + "/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n" + "".join(f"Requires-Dist: {need}\n" for need in needs)
    files[info + "/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    digest = lambda text: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    files[info + "/RECORD"] = "".join(f"{k},sha256={digest(v)},{len(v)}\n" for k, v in files.items()) + info + "/RECORD,,\n"
    with zipfile.ZipFile(f"{sys.argv[1]}/{name}-{version}-py3-none-any.whl", "w") as archive:
        for path, text in files.items(): archive.writestr(path, text)
wheel("jupyterlab", "4.0", {"jupyterlab/labapp.py": LAB, "INFO/entry_points.txt": "[console_scripts]\njupyter-lab = jupyterlab.labapp:main\n"},
      ["helper", "absent; extra == 'docs'", "absent; sys_platform == 'win32'"])
wheel("helper", "1.0", {"helper/data.json": "{}", "helper/lazy.py": "LAZY = True\n"})
wheel("jupyterlab_widgets", "3.0")
`;

// ensurepip takes seconds. This one links to the pip of an environment that the real one made.
const QUICK_ENSUREPIP = `import os, sysconfig
os.symlink(os.environ["PIP_FOLDER"], os.path.join(sysconfig.get_path("purelib"), "pip"))
if os.environ.get("STALL"):
    open(os.environ["STALL"], "w").close()
    while os.path.exists(os.environ["STALL"]): __import__("time").sleep(0.02)
os._exit(0)`;
const HOOK = `import sys; "ensurepip" in getattr(sys, "orig_argv", []) and exec(${JSON.stringify(QUICK_ENSUREPIP)})\n`;
const QUICK_PYTHON = `import os, sys, venv
create = venv.EnvBuilder.create
def hooked(self, folder):
    create(self, folder)
    with open(f"{folder}/lib/python3.{sys.version_info[1]}/site-packages/quick.pth", "w") as file: file.write(${JSON.stringify(HOOK)})
if "PIP_FOLDER" in os.environ: venv.EnvBuilder.create = hooked
`;

describe("a private environment", function () {
  this.timeout(300_000);
  let root, base, template, cache, folder, pipFolder;
  const packagesOf = (environment) =>
    join(environment, "lib", fs.readdirSync(join(environment, "lib"))[0], "site-packages");
  const entries = () => fs.readdirSync(join(cache, "metalbook")).filter((name) => !name.endsWith(".lock"));
  const installs = (...runs) => runs.filter(({ output }) => output.includes("Installing JupyterLab")).length;
  const variables = (more) => ({
    PATH: `${join(root, "bin")}:/usr/bin:/bin`,
    HOME: root,
    XDG_CACHE_HOME: cache,
    PIP_CONFIG_FILE: "/dev/null",
    PIP_NO_INDEX: "1",
    PIP_FIND_LINKS: "wheels",
    ...(pipFolder && { PIP_FOLDER: pipFolder }),
    ...more,
  });

  function start([command, ...args], more) {
    const child = spawn(command, args, { cwd: root, env: variables(more), detached: true });
    const run = { child, output: "" };
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (run.output += chunk));
    // Its descendants share the pipes, so they have ended too.
    run.ended = once(child, "close").then(([status]) => ({ status, output: run.output }));
    return run;
  }
  const finish = (command, more) => start(command, more).ended;
  async function until(condition) {
    while (!condition()) await sleep(20);
  }
  async function expectLab(count, where = folder, more = {}) {
    const run = await finish(LAB, more);
    expect(run.output).to.include(`lab 1.0 in ${where}\n`);
    expect(installs(run), run.output).to.equal(count);
    return run.output;
  }
  /** As an earlier Metalbook left it, and with scripts that name a folder it is no longer in. */
  function copyTemplate(to = folder) {
    fs.cpSync(template, to, { recursive: true, verbatimSymlinks: true });
    fs.rmSync(join(to, "checked"));
    fs.writeFileSync(join(to, "finished"), "");
  }
  async function startStalled() {
    const STALL = join(cache, "stalled");
    const run = start(LAB, { STALL });
    await until(() => fs.existsSync(STALL));
    return { ...run, resume: () => fs.rmSync(STALL) };
  }

  before("installs with the real ensurepip, whatever pip's variables say of where to", async () => {
    root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "metalbook é ")));
    for (const name of ["bin", "wheels"]) fs.mkdirSync(join(root, name));
    const python = process.env.METALBOOK_PYTHON ?? "python3";
    execFileSync(python, ["-c", MAKE_WHEELS, join(root, "wheels")]);
    execFileSync(python, ["-m", "venv", "--without-pip", (base = join(root, "base"))]);
    fs.writeFileSync(join(packagesOf(base), "quick.pth"), `import sys; exec(${JSON.stringify(QUICK_PYTHON)}, {})\n`);
    fs.writeFileSync(join(root, "bin/python3"), `#!/bin/sh\nexec "${base}/bin/python" "$@"\n`, { mode: 0o755 });
    fs.writeFileSync(join(root, "bin/jupyter-lab"), "#!/bin/sh\nexit 127\n", { mode: 0o755 });
    // A notebook's neighbours are not Python's modules.
    for (const name of ["venv.py", "pip.py"]) fs.writeFileSync(join(root, name), "raise SystemExit(9)");
    cache = join(root, "first");
    template = join(cache, "metalbook/jupyterlab");
    await expectLab(1, template, { PIP_USER: "1", PIP_TARGET: join(root, "target") });
    fs.renameSync(join(packagesOf(template), "pip"), (pipFolder = join(root, "base/pip")));
    fs.symlinkSync(pipFolder, join(packagesOf(template), "pip"));
    fs.rmSync(join(packagesOf(template), "setuptools"), { recursive: true, force: true });
  });
  beforeEach(() => (folder = join((cache = fs.mkdtempSync(join(root, "cache-"))), "metalbook/jupyterlab")));
  after(() => fs.rmSync(root, { recursive: true, force: true }));

  it("is installed once for five first uses at once", async () => {
    const runs = await Promise.all(Array.from({ length: 5 }, () => finish(LAB)));
    for (const { output } of runs) expect(output).to.include(`lab 1.0 in ${folder}\n`);
    expect([installs(...runs), entries()]).to.eql([1, ["jupyterlab"]]);
  });

  it("is not blamed for an import that the machine breaks", async () => {
    copyTemplate();
    const find = program("cli/jupyterlab.js", "console.log(it.findOrInstallJupyterLab().command[0])");
    expect(await finish(find, { BAD_MACHINE: "1" })).to.eql({ status: 0, output: `${join(folder, "bin/python")}\n` });
  });

  it("leaves nothing when pip fails, or at Ctrl-C", async () => {
    const { status, output } = await finish(LAB, { PIP_FIND_LINKS: "bin" });
    expect(output).to.match(/No matching distribution[^]*JupyterLab could not be installed/);
    expect([status, entries()]).to.eql([1, []]);
    const { child, ended } = await startStalled();
    process.kill(-child.pid, "SIGINT");
    expect((await ended).output).to.not.include("Traceback");
    expect(entries()).to.eql([]);
  });

  it("starts again after an installation that was killed", async () => {
    const { child, ended } = await startStalled();
    process.kill(-child.pid, "SIGKILL");
    await ended;
    await expectLab(1);
  });

  it("waits for an installation that has outlived its command, and uses it", async () => {
    const { child, resume } = await startStalled();
    child.kill("SIGKILL");
    const second = start(LAB);
    await until(() => second.output.includes("Waiting"));
    resume();
    expect((await second.ended).output)
      .to.include("lab 1.0")
      .and.not.include("Installing");
  });

  it("keeps a good one that an earlier version made, with what the user added, and checks it in full once", async () => {
    copyTemplate();
    fs.writeFileSync(join(packagesOf(folder), "extension.py"), "");
    await expectLab(0);
    // Only the full check needs pip, and the link hides this from the quick one.
    fs.renameSync(pipFolder, `${pipFolder}-aside`);
    await expectLab(0).finally(() => fs.renameSync(`${pipFolder}-aside`, pipFolder));
  });

  const remove = (path) => fs.rmSync(path, { recursive: true });
  const DAMAGE = {
    "helper is missing": (packages) => ["helper", "helper-1.0.dist-info"].map((name) => remove(join(packages, name))),
    "helper/data.json is missing": (packages) => remove(join(packages, "helper/data.json")),
    "helper is half installed": (packages) => remove(join(packages, "helper-1.0.dist-info/RECORD")),
    "helper/lazy.py is cut short": (packages) => fs.truncateSync(join(packages, "helper/lazy.py"), 4),
    "helper/__init__.py is damaged": (packages) =>
      fs.writeFileSync(join(packages, "helper/__init__.py"), "(".repeat(99)),
    "bin/jupyter-lab is missing": () => remove(join(folder, "bin/jupyter-lab")),
    // Another release of Python looks in another folder.
    "No module named 'pip'": (packages) => fs.renameSync(join(packages, ".."), join(folder, "lib/python3.1")),
    "its Python does not run": () => {
      remove(join(folder, "bin/python"));
      fs.symlinkSync(join(root, "uninstalled"), join(folder, "bin/python"));
    },
  };
  for (const [fault, damage] of Object.entries(DAMAGE)) {
    it(`is made again when ${fault}`, async () => {
      copyTemplate();
      if (fault.includes("data.json")) await expectLab(0);
      damage(packagesOf(folder));
      expect(await expectLab(1)).to.include(fault);
      expect(entries()).to.eql(["jupyterlab"]);
    });
  }

  it("is made again when its requirements have changed", async () => {
    copyTemplate();
    await expectLab(0);
    const recipe = { name: "jupyterlab", requirements: ["helper>=2"], modules: ["helper"] };
    const use = `it.privateEnvironment({ ...${JSON.stringify(recipe)}, basePython() { throw Error("No Python") } })`;
    const { output } = await finish(program("cli/private-environment.js", use));
    expect(output).to.include("it has helper 1.0, and needs >=2").and.include("No Python");
    expect(entries()).to.eql(["jupyterlab"]);
  });

  it("is replaced beside one that is in use, which goes once it no longer is", async () => {
    copyTemplate();
    const user = start(LAB, { STAY: "1" });
    await until(() => user.output.includes("lab 1.0"));
    remove(join(packagesOf(folder), "helper/data.json"));
    await expectLab(1, `${folder}.replacement-1`);
    expect(fs.existsSync(join(packagesOf(folder), "helper/lazy.py"))).to.equal(true);
    user.child.stdin.end();
    await user.ended;
    await expectLab(0, `${folder}.replacement-1`);
    expect(entries()).to.eql(["jupyterlab.replacement-1"]);
  });

  it("works on a read-only disk, and names a disk that cannot take it", async function () {
    if (!canMount()) this.skip();
    const on = (disks, more) => withDisks(disks, LAB, { cwd: root, env: variables(more) });
    expect((await on({ [cache]: "read-only" })).stderr).to.match(/read-only file system[^]*XDG_CACHE_HOME/);
    expect((await on({ [cache]: "nearly full" })).stderr).to.match(/No space left on device[^]*XDG_CACHE_HOME/);
    copyTemplate();
    expect((await on({ [cache]: "read-only" })).stdout).to.equal(`lab 1.0 in ${folder}\n`);
    const TMPDIR = join(root, "tmp");
    expect((await on({ [TMPDIR]: "full" }, { TMPDIR })).stderr).to.match(/tmp cannot be written: ENOSPC.*Set TMPDIR/);
  });
});
