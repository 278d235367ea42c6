import { cpSync, existsSync, mkdirSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { tensor } from "metalbook";
import { checksIn, expectRun } from "../support/checks.js";
import { useKernelspec } from "../support/kernelspec.js";
import { python } from "../support/notebooks.js";
import { notebookOf, useRunFolder } from "../support/runs.js";

describe("metalbook run --check, on whole notebooks", () => {
  const folder = useRunFolder();
  const jupyter = useKernelspec();
  const { checkWith, filesNow } = checksIn(folder);

  describe("on the notes of Metalbook 0.1.0", () => {
    async function useFixture(name) {
      cpSync(new URL(`../support/format-1/${name}.ipynb`, import.meta.url), folder.path("a.ipynb"));
      await tensor.save(folder.path("saved.npy"), tensor([0.5, 1.5]));
    }

    it("passes the same, and fails other values, in a notebook that it ran", async () => {
      await useFixture("run");
      await expectRun(folder.run("a.ipynb", "--check"), 0, /7 cells match/);
      await expectRun(checkWith("50256", "50257"), 1, /cell 4 .*\n.* other whole numbers/);
    });

    it("does so in one that nbclient saved, and goes by the file that it saved", async () => {
      await useFixture("nbclient");
      await expectRun(folder.run("a.ipynb", "--check"), 0, /7 cells match/);
      await expectRun(checkWith(/Pass/g, "Fail"), 1, /stored: Pass\n +now: +Fail/);
      const before = filesNow();
      await expectRun(checkWith("[0.5, 1.5]", "[0.5, 2.5]"), 1, /cell 6 .*\nThe saved file saved.npy .* was 1.5/);
      expect(filesNow()).to.deep.equal(before);
    });
  });

  it("passes what nbclient saved with no output but text, and names a large file that has changed", async () => {
    mkdirSync(folder.path("package"));
    folder.write("package/package.json", '{ "name": "local", "version": "1.0.0" }');
    folder.write("huge.bin", "a");
    truncateSync(folder.path("huge.bin"), 2 ** 34);
    const cells = [
      "%npm install --offline ./package",
      "console.log(tensor.randn([3]), Math.random())",
      'const fs = require("node:fs"); fs.closeSync(fs.openSync("huge.bin"))',
      'try { fs.statSync("none") } catch (error) { console.log(error, [error.stack]); display([error.stack, Date]) }',
    ];
    folder.write("package.json", "{}");
    folder.write("a.ipynb", notebookOf(...cells));
    const program = `
import nbclient, nbformat
nbformat.write(nbclient.execute(nbformat.read("a.ipynb", as_version=4), kernel_name="metalbook"), "a.ipynb")`;
    python(program, folder.root, jupyter.env);
    writeFileSync(folder.path("huge.bin"), "b", { flag: "r+" });
    await expectRun(folder.run("a.ipynb", "--check"), 0, /4 cells match exactly/, /changed:\n {2}huge.bin: .*\n$/);
  });

  it("leaves the files as they were when it is killed", async () => {
    const code = `for (const name of ["kept.npy", "gone/x.npy"]) await tensor.save(name, tensor([1]));
if (process.env.WAIT) await new Promise(() => {});`;
    folder.write("a.ipynb", notebookOf(code));
    await folder.run("a.ipynb");
    rmSync(folder.path("gone"), { recursive: true });
    await tensor.save(folder.path("kept.npy"), tensor([2]));
    const before = filesNow();
    const { child, done } = folder.start(["run", "a.ipynb", "--check"], { WAIT: "1" });
    while (!existsSync(folder.path("gone/x.npy"))) await sleep(10);
    child.kill("SIGKILL");
    await done;
    while (existsSync(folder.path("gone"))) await sleep(10);
    expect(filesNow()).to.deep.equal(before);
  });
});
