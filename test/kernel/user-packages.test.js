import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "chai";
import { KernelClient } from "../support/kernel-client.js";

const REAL = fileURLToPath(new URL("../..", import.meta.url));

describe("a user's packages, from a notebook inside Metalbook's folder", () => {
  let scratch, root, original;

  function write(path, text) {
    fs.mkdirSync(dirname(path), { recursive: true });
    fs.writeFileSync(path, text);
  }

  /** Metalbook's packages are links here, so that an npm gone astray would remove only those. */
  const ownPackages = () => ({
    manifest: fs.readFileSync(join(root, "package.json"), "utf8"),
    files: fs.readdirSync(root),
    links: fs.readdirSync(join(root, "node_modules")).map((name) => fs.readlinkSync(join(root, "node_modules", name))),
  });

  async function inFolder(folder, work) {
    const left = { npm_package_json: join(root, "package.json"), npm_config_local_prefix: root };
    const quiet = { npm_config_offline: "true", npm_config_audit: "false", npm_config_cache: join(scratch, "cache") };
    const kernel = await KernelClient.start({
      argv: ["sh", "-c", 'cd "$0" && exec "$@"', folder, process.execPath, join(root, "dist/main.js")],
      env: { ...process.env, ...left, ...quiet, npm_config_omit_lockfile_registry_resolved: "true" },
    });
    await work(kernel).finally(() => kernel.stop());
    expect(ownPackages()).to.eql(original);
  }

  before(() => {
    scratch = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "metalbook-packages-")));
    root = join(scratch, "my metalbook");
    for (const name of ["dist", "package.json"]) fs.cpSync(join(REAL, name), join(root, name), { recursive: true });
    for (const name of ["node_modules", "notebooks"]) fs.mkdirSync(join(root, name));
    const packages = fs.readdirSync(join(REAL, "node_modules")).filter((name) => !name.startsWith("."));
    for (const name of ["build", "native", ...packages.map((name) => `node_modules/${name}`)]) {
      fs.symlinkSync(join(REAL, name), join(root, name));
    }
    write(join(scratch, "package/package.json"), '{ "name": "echarts", "version": "5.0.0" }');
    write(join(scratch, "package/index.js"), 'exports.version = "mine";');
    write(join(scratch, "package/index.d.ts"), "export const version: string; export const onlyInMine: 1;");
    execFileSync("tar", ["czf", "echarts.tgz", "package"], { cwd: scratch });
    original = ownPackages();
  });
  afterEach(() => {
    for (const name of fs.readdirSync(join(root, "notebooks")))
      fs.rmSync(join(root, "notebooks", name), { recursive: true });
  });
  after(() => fs.rmSync(scratch, { recursive: true, force: true }));

  const VERSIONS = "import { version } from 'echarts'; [version, require('echarts').version].join()";

  it("are installed apart, and come first for cells alone", () =>
    inFolder(join(root, "notebooks"), async (kernel) => {
      expect(fs.readdirSync(join(root, "notebooks"))).to.eql(["package.json"]);
      expect(await kernel.evaluate(VERSIONS)).to.match(/^'6/);
      expect(await kernel.evaluate("%npm install ../../echarts.tgz", VERSIONS)).to.equal("'mine,mine'");
      const [plot] = (await kernel.execute("display.plot([1, 2])")).ofType("display_data");
      expect(plot.data).to.include.keys("image/png");
      expect(fs.readFileSync(join(root, "notebooks/package-lock.json"), "utf8")).to.include('"resolved"');
    }));

  it("are found, with their types, from the folder that holds Metalbook's own", () =>
    inFolder(root, async (kernel) => {
      expect(await kernel.evaluate("!cd dist && npm i ../../echarts.tgz", VERSIONS)).to.equal("'mine,mine'");
      const code = "import * as charts from 'echarts'; charts.only";
      expect((await kernel.request("complete_request", { code })).matches).to.eql(["onlyInMine"]);
      await kernel.evaluate("%npm uninstall echarts");
      expect(fs.existsSync(join(root, "notebooks/node_modules/echarts"))).to.equal(false);
    }));
});
