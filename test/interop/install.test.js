// Installs the package in each way that docs/install.md gives, outside the checkout, and uses it there.
import { execFile } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { get } from "node:http";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { expect } from "chai";
import { jupyterEnvironment, startLab } from "../support/jupyterlab.js";
import { KernelClient } from "../support/kernel-client.js";
import { IS_WHOLE } from "../support/mocha.js";

const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));

const PROGRAM = `import { tensor, type Tensor } from "metalbook";
using doubled: Tensor = tensor([1, 2, 3]).mul(2);
const total: number = doubled.sum().item();
// @ts-expect-error It would pass if the types were missing, and everything were any.
const wrong: string = doubled.shape;
console.log(total);`;

// So many builds of the native code would take most of the time. After the first, this compiler only sees that every
// source and header is there, and hands over the first's result.
const THRIFTY_COMPILER = `#!/bin/bash
output="\${!#}"
[[ "$output" == */build/native/* ]] || exec c++ "$@"
kept="$0-$(basename "\${output%.*}")"
if [ -f "$kept" ]; then c++ -M "\${@:1:$#-2}" >/dev/null && cp "$kept" "$output"; else c++ "$@" && cp "$output" "$kept"; fi
`;

/** npm 12 needs a newer Node than Metalbook does. */
const NODE = `node-${process.platform}-${process.arch}`;
const TOOLS = ["npm-11@npm:npm@11.19.1", "npm-12@npm:npm@12.2.3", `${NODE}@24.24.0`];

const MANUAL = fs.readFileSync(join(CHECKOUT, "docs/install.md"), "utf8");
const MANUAL_FLAGS = /^npm install --global (.*?) ?git\+file:/m.exec(MANUAL)[1].split(" ").filter(Boolean);

const WAYS = [
  { name: "a tarball, globally", source: "tarball", isGlobal: true, opensTour: true },
  { name: "a tarball, as a dependency, without scripts", source: "tarball", flags: ["--ignore-scripts"] },
  {
    name: "a git URL, globally, with npm 11",
    source: "git",
    isGlobal: true,
    flags: MANUAL_FLAGS,
    npm: 11,
    isRare: true,
  },
  { name: "a git URL, globally, with npm 12", source: "git", isGlobal: true, flags: MANUAL_FLAGS, npm: 12 },
  { name: "a git URL, as a dependency", source: "git", flags: MANUAL_FLAGS, isRare: true },
].filter(({ isRare }) => IS_WHOLE || !isRare);

describe("an installed package", function () {
  this.timeout(600_000);
  const sources = {};
  let root, base;

  async function run([command, ...args], cwd, env = base) {
    const { stdout } = await promisify(execFile)(command, args, { cwd, env }).catch((error) => {
      throw new Error(`${error.message}${error.stdout}`);
    });
    return stdout;
  }

  /** A repository of the working tree, so that what is tested is what would be committed. */
  async function commitCopy(repository) {
    const git = (...args) => run(["git", `--git-dir=${repository}`, `--work-tree=${CHECKOUT}`, ...args], CHECKOUT);
    await run(["git", "init", "--bare", repository], root);
    await git("add", "--all");
    await git("-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--no-gpg-sign", "-m", "Test");
  }

  /** The environment of someone with that npm, who has followed its advice to allow some package's scripts. */
  function withNpm(major) {
    const bin = join(root, `npm-${major}`);
    if (!fs.existsSync(bin)) {
      fs.mkdirSync(bin);
      fs.symlinkSync(join(root, `tools/node_modules/npm-${major}/bin/npm-cli.js`), join(bin, "npm"));
      if (major >= 12) fs.symlinkSync(join(root, "tools/node_modules", NODE, "bin/node"), join(bin, "node"));
      fs.writeFileSync(join(bin, "npmrc"), "allow-scripts=another-package\nprefer-offline=true\naudit=false\n");
    }
    return { ...base, PATH: bin + delimiter + base.PATH, npm_config_globalconfig: join(bin, "npmrc") };
  }

  before(async () => {
    root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "metalbook install ")));
    // Without what `npm run` adds, which a user's shell does not have.
    base = Object.fromEntries(Object.entries(jupyterEnvironment(root)).filter(([name]) => !name.startsWith("npm_")));
    base.PATH = base.PATH.replace(/[^:]*node_modules[^:]*:/g, "");
    base.CXX = join(root, "c++");
    fs.writeFileSync(base.CXX, THRIFTY_COMPILER, { mode: 0o755 });
    // Other tests are using `dist`, so it is packed as it stands.
    const packed = await run(["npm", "pack", "--silent", "--ignore-scripts", "--pack-destination", root], CHECKOUT);
    sources.tarball = join(root, packed.trim());
    const quickly = ["--prefer-offline", "--no-audit", "--ignore-scripts", "--no-bin-links"];
    await run(["npm", "install", ...quickly, "--prefix", join(root, "tools"), ...TOOLS], root);
    await commitCopy(join(root, "repository.git"));
    sources.git = `git+${pathToFileURL(join(root, "repository.git"))}`;
  });
  after(() => fs.rmSync(root, { recursive: true, force: true }));

  it("has nothing compiled for this machine in its tarball, and no registry in its lockfile", async () => {
    expect(await run(["tar", "-tf", sources.tarball], root)).to.not.match(/^package\/(build|test)\/|\.node$/m);
    expect(fs.readFileSync(join(CHECKOUT, "package-lock.json"), "utf8")).to.not.include('"resolved"');
  });

  for (const major of IS_WHOLE ? [11, 12] : [12]) {
    it(`opens the tour with \`npm start\` in a clone, with npm ${major}, where a cell's npm works too`, async () => {
      const [clone, env] = [join(root, `clone-${major}`), withNpm(major)];
      expect(await run(["npm", "--version"], root, env)).to.match(new RegExp(`^${major}\\.`));
      await run(["git", "clone", join(root, "repository.git"), clone], root);
      // In JupyterLab's place, and with the environment that it would give a kernel.
      const lab = join(clone, "../stand-in", String(major));
      fs.mkdirSync(lab, { recursive: true });
      const script = '#!/bin/sh\n[ "$1" = --version ] || { npm install --no-save ms && echo "$@"; }\n';
      fs.writeFileSync(join(lab, "jupyter-lab"), script, { mode: 0o755 });
      const printed = await run(["npm", "start"], clone, { ...env, PATH: lab + delimiter + env.PATH });
      expect(printed).to.include("default_url=/lab/tree/00-tour.ipynb");
      expect(await run(["git", "status", "--short"], clone)).to.equal("");
    });
  }

  for (const [index, { name, source, isGlobal, flags = [], npm, opensTour }] of WAYS.entries()) {
    describe(`from ${name}`, () => {
      let project, installed, bin, env;
      const metalbook = (...args) => run([bin, ...args], project, env);

      before(async () => {
        const prefix = join(root, `prefix-${index}`);
        project = join(root, `project-${index}`);
        env = { ...(npm ? withNpm(npm) : base), JUPYTER_DATA_DIR: join(project, ".data") };
        fs.mkdirSync(project);
        fs.writeFileSync(join(project, "package.json"), '{ "type": "module" }');
        const where = isGlobal ? ["--global", "--prefix", prefix] : [];
        await run(
          ["npm", "install", "--prefer-offline", "--no-audit", ...where, ...flags, sources[source]],
          project,
          env,
        );
        installed = join(isGlobal ? join(prefix, "lib") : project, "node_modules/metalbook");
        bin = isGlobal ? join(prefix, "bin/metalbook") : join(project, "node_modules/.bin/metalbook");
        // Node does not look among global packages, so a project links to the one that it wants.
        if (isGlobal) await run(["npm", "install", "--no-audit", installed], project, env);
      });

      it("passes the doctor's tests", async () => {
        expect(await metalbook("doctor")).to.match(/^cpu +ok/m);
      });

      it("is imported by plain Node, with types", async () => {
        fs.writeFileSync(join(project, "main.ts"), PROGRAM);
        const tsc = join(CHECKOUT, "node_modules/typescript/bin/tsc");
        await run(
          [process.execPath, tsc, "--strict", "--module", "nodenext", "--target", "es2022", "main.ts"],
          project,
        );
        expect(await run([process.execPath, "main.js"], project)).to.equal("12\n");
      });

      it("registers a kernel that knows the library's types", async () => {
        await metalbook("install");
        const { argv } = JSON.parse(fs.readFileSync(join(project, ".data/kernels/metalbook/kernel.json"), "utf8"));
        expect(argv.at(-2)).to.equal(join(installed, "dist/main.js"));
        const kernel = await KernelClient.start({ argv: argv.slice(0, -1), env });
        try {
          const { data } = await kernel.request("inspect_request", { code: "tensor([1]).sum().item" });
          expect(data["text/plain"]).to.match(/Tensor\.item\b/);
        } finally {
          await kernel.stop();
        }
      });

      it("has the Python files that its commands need", () => {
        const programs = (folder) =>
          fs.readdirSync(join(folder, "kernel"), { recursive: true }).filter((file) => file.endsWith(".py"));
        expect(programs(installed)).to.have.members(programs(CHECKOUT)).and.include("cli/papermill_translator.py");
      });

      if (!IS_WHOLE && !opensTour) return;

      it("opens a copy of the tour in JupyterLab, which starts the kernel", async () => {
        const lab = await startLab([bin, "lab"], { cwd: project, env: base });
        try {
          const { origin, search } = new URL(lab.address);
          const api = async (path, options) => (await fetch(`${origin}/api/${path}${search}`, options)).json();
          expect((await api("contents/00-tour.ipynb")).writable).to.equal(true);
          const { id } = await api("kernels", { method: "POST", body: '{ "name": "metalbook" }' });
          // The server opens the socket once the kernel has answered it.
          const key = Buffer.alloc(16).toString("base64");
          const headers = {
            Connection: "Upgrade",
            Upgrade: "websocket",
            "Sec-WebSocket-Version": 13,
            "Sec-WebSocket-Key": key,
          };
          const [, socket] = await once(get(`${origin}/api/kernels/${id}/channels${search}`, { headers }), "upgrade");
          for await (const frames of socket) if (frames.includes('"execution_state": "idle"')) break;
        } finally {
          await lab.stop();
        }
      });

      it("runs that copy of the tour", async () => {
        await metalbook("run", "metalbook-notebooks/00-tour.ipynb", "-o", "ran.ipynb");
        const { cells } = JSON.parse(fs.readFileSync(join(project, "ran.ipynb"), "utf8"));
        const outputs = JSON.stringify(cells.flatMap(({ outputs = [] }) => outputs));
        expect(outputs).to.include("4 of 9 tokens kept").and.include("[120, 376]").and.not.include('"stderr"');
      });
    });
  }
});
