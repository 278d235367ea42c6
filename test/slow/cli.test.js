import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "chai";

const root = fileURLToPath(new URL("../..", import.meta.url));

describe("the command line", () => {
  let home;
  beforeEach(() => {
    home = mkdtempSync(join(tmpdir(), "metalbook cli é-"));
    mkdirSync(join(home, "bin"));
  });
  afterEach(() => rmSync(home, { recursive: true }));

  const metalbook = (args, env = {}) =>
    spawnSync(process.execPath, [join(root, "dist/cli/main.js"), ...args], {
      encoding: "utf8",
      cwd: home,
      env: { HOME: home, XDG_CACHE_HOME: join(home, "cache"), PATH: join(home, "bin"), ...env },
    });
  const script = (body) => `#!/bin/sh\n${body}\n`;
  const program = (name, body) => writeFileSync(join(home, "bin", name), script(body), { mode: 0o755 });
  const pythonReport = (facts) =>
    `echo '${JSON.stringify({ executable: join(home, "bin/python3"), prefix: home, version: [3, 12], hasVenv: true, ...facts })}'`;
  const echoingLab = `[ "$1" = --version ] && exit 0
    [ -f "\${JUPYTER_PATH%%:*}/kernels/metalbook/kernel.json" ] || exit 9
    printf '%s\\n' "$JUPYTER_PATH" "$@"`;

  it("names an unknown command, and lists the real ones", () => {
    const { status, stderr } = metalbook(["constructor"]);
    expect(status).to.equal(1);
    expect(stderr).to.include('no command "constructor"').and.include("metalbook install");
  });

  describe("doctor", () => {
    // The first fills it, and spares the second its compiling.
    let XDG_CACHE_HOME;
    before(() => (XDG_CACHE_HOME = mkdtempSync(join(tmpdir(), "metalbook cache é-"))));
    after(() => rmSync(XDG_CACHE_HOME, { recursive: true }));
    const doctor = (env) => metalbook(["doctor"], { PATH: process.env.PATH, XDG_CACHE_HOME, ...env });

    it("tests each device, and gives a reason for each that is absent", () => {
      const { status, stdout } = doctor();
      expect(stdout)
        .to.match(/^ +ok +.*ran a shader[^]*^cpu +ok +(\d+) of \1 checks passed/m)
        .and.match(/^(metal|cuda) +absent +\w+/m);
      expect(status).to.equal(0);
    });

    it("fails when the chosen device cannot be used", () => {
      const { status, stdout } = doctor({ METALBOOK_DEVICE: "abacus" });
      expect(stdout).to.match(/^default +FAILED .*abacus/m);
      expect(status).to.equal(1);
    });
  });

  describe("install", () => {
    it("writes absolute paths and the logos", () => {
      expect(metalbook(["install", "--prefix", "env"]).status).to.equal(0);
      const folder = join(home, "env/share/jupyter/kernels/metalbook");
      const { argv } = JSON.parse(readFileSync(join(folder, "kernel.json"), "utf8"));
      expect(argv).to.deep.equal([
        join(folder, "metalbook-listen"),
        process.execPath,
        join(root, "dist/main.js"),
        "{connection_file}",
      ]);
      expect(readdirSync(folder)).to.have.members([
        "kernel.json",
        "logo-32x32.png",
        "logo-64x64.png",
        "logo-svg.svg",
        "metalbook-listen",
      ]);
    });

    it("puts the JupyterLab extension beside it, in place of an older one", () => {
      const folder = join(home, "lab/share/jupyter/labextensions/metalbook");
      mkdirSync(join(folder, "static"), { recursive: true });
      writeFileSync(join(folder, "static/remoteEntry.old.js"), "");
      metalbook(["install", "--prefix", "lab"]);
      const { load } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8")).jupyterlab._build;
      expect(readdirSync(join(folder, "static")).map((name) => `static/${name}`)).to.deep.equal([load]);
    });

    it("installs for the user by default, and in Python's prefix on request", () => {
      metalbook(["install"], { JUPYTER_DATA_DIR: join(home, "data") });
      expect(existsSync(join(home, "data/kernels/metalbook/kernel.json"))).to.equal(true);
      program("python3", pythonReport({ prefix: join(home, "venv") }));
      metalbook(["install", "--sys-prefix"]);
      expect(existsSync(join(home, "venv/share/jupyter/kernels/metalbook/kernel.json"))).to.equal(true);
    });

    it("refuses two places at once, and an unknown option", () => {
      expect(metalbook(["install", "--user", "--sys-prefix"]).stderr).to.include("Choose one");
      expect(metalbook(["install", "--usr"]).stderr).to.include("--usr");
    });
  });

  describe("lab", () => {
    it("opens a notebook with a kernelspec that lasts for the run, and passes options on", () => {
      program("jupyter-lab", echoingLab);
      writeFileSync(join(home, "my #1.ipynb"), "{}");
      const { status, stdout } = metalbook(["lab", "--port", "9999", "my #1.ipynb"], { JUPYTER_PATH: "/theirs" });
      const [searchPath, ...args] = stdout.trim().split("\n");
      expect(status).to.equal(0);
      expect(args).to.include("--LabApp.default_url=/lab/tree/my%20%231.ipynb");
      expect(args.slice(-2)).to.deep.equal(["--port", "9999"]);
      expect(args.includes("--allow-root")).to.equal(process.getuid() === 0);
      expect(searchPath).to.match(/:\/theirs$/);
      expect(existsSync(searchPath.split(":")[0])).to.equal(false);
    });

    it("gives way to the user's own root folder, and returns JupyterLab's status", () => {
      program("jupyter-lab", `${echoingLab}; exit 3`);
      const { status, stdout } = metalbook(["lab", "--notebook-dir=/data"]);
      expect(stdout).to.not.include("root_dir");
      expect(status).to.equal(3);
    });

    it("names a path that does not exist", () => {
      expect(metalbook(["lab", "missing.ipynb"]).stderr).to.match(/no notebook or folder at .*missing\.ipynb/);
    });

    it("says what to install when Python is missing, old, or has no venv", () => {
      expect(metalbook(["lab", "."]).stderr)
        .to.include("PATH has none")
        .and.include("apt install python3");
      program("python3", pythonReport({ version: [3, 6] }));
      expect(metalbook(["lab", "."]).stderr).to.include("PATH has 3.6");
      program("python3", pythonReport({ hasVenv: false }));
      expect(metalbook(["lab", "."]).stderr).to.include("apt install python3.12-venv");
    });
  });
});
