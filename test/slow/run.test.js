import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, rmSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { KernelClient } from "../support/kernel-client.js";
import { codeCell, notebookOf, shownBy, useRunFolder } from "../support/runs.js";

describe("metalbook run", () => {
  const folder = useRunFolder();

  it("finishes a save that the last cell did not await", async () => {
    folder.write("a.ipynb", notebookOf('void tensor.save("z.png", tensor(new Uint8Array(12), { shape: [2, 2, 3] }))'));
    const { status, text } = await folder.run("a.ipynb");
    expect([status, existsSync(folder.path("z.png"))], text).to.deep.equal([0, true]);
  });

  it("runs cells in the notebook's folder, with no Python, and gathers outputs as a front end does", async () => {
    mkdirSync(folder.path("in"));
    const quoted = '"; process.exit(3); "\n`${1}`';
    folder.write(
      "in/a.ipynb",
      notebookOf(
        codeCell(["const n = 1;\r\n", 'const label = "";'], "parameters"),
        'const handle = display("early"); console.log(n + 1); console.log(label); process.cwd()',
        'console.log("gone"); display.clear({ wait: true }); display.html("<b>ключ</b>"); handle.update("late")',
        codeCell('throw new RangeError("meant")', "raises-exception"),
        codeCell("process.abort()", "skip-execution"),
        " \n",
        "%%time\r\n1 + 1",
      ),
    );
    const before = folder.text("in/a.ipynb");
    const args = ["run", "in/a.ipynb", "-o", "out/b.ipynb", "-p", "n", "-5", "-p", "label", quoted, "--seed", "7"];
    const { status, text } = await folder.start(args, { PATH: "" }).done;
    expect(status, text).to.equal(0);
    expect(text).to.include("[3/6] cell 3: const handle");
    expect(folder.text("in/a.ipynb")).to.equal(before);
    const { cells, metadata } = folder.read("out/b.ipynb");
    expect(cells.map((cell) => cell.execution_count)).to.deep.equal([1, 2, 3, 4, 5, null, null, 6]);
    expect(cells.slice(2, 5).map(shownBy)).to.deep.equal([
      `'late'-4\n${quoted}\n'${folder.path("in")}'`,
      "<b>ключ</b>",
      "RangeError",
    ]);
    expect(shownBy(cells[7])).to.match(/^Wall time.*\n2$/);
    const { versions, devices, seeds } = metadata.metalbook.provenance;
    expect([versions.node, seeds.default, metadata.kernelspec.name]).to.deep.equal([
      process.versions.node,
      7,
      "metalbook",
    ]);
    expect(devices[0].compiler).to.match(/\d+\.\d/);
  });

  describe("leaves the stored outputs alone, and saves the run beside them,", () => {
    const STARTS = 'console.log("begun"); require("fs").writeFileSync("pid", String(process.pid));';
    async function expectFailure(code, args, act, wantedStatus, message, ename) {
      const stored = {
        ...codeCell("3"),
        execution_count: 9,
        outputs: [{ output_type: "stream", name: "stdout", text: "old" }],
      };
      folder.write("a.ipynb", notebookOf("1", STARTS + code, stored));
      const before = folder.text("a.ipynb");
      const { child, done } = folder.start(["run", "a.ipynb", ...args]);
      while (!existsSync(folder.path("pid")) && child.exitCode === null) await sleep(10);
      act(child);
      const { status, text } = await done;
      expect(status, text).to.equal(wantedStatus);
      expect(text).to.include(`cell 2 (id c2) ${message}`).and.include("a.failed.ipynb");
      expect(folder.text("a.ipynb")).to.equal(before);
      const { cells, metadata } = folder.read("a.failed.ipynb");
      expect(cells.map(shownBy)).to.deep.equal(["1", `begun\n${ename}`, ""]);
      expect(metadata.metalbook.provenance.seeds.default).to.be.a("number");
      expect(() => process.kill(Number(folder.text("pid")), 0)).to.throw("ESRCH");
      expect(readdirSync(folder.root).sort()).to.deep.equal(["a.failed.ipynb", "a.ipynb", "pid"]);
    }
    const wait = () => {};

    it("when a cell throws", () => expectFailure("null.x", [], wait, 1, "failed", "TypeError"));
    it("on a timeout", () =>
      expectFailure("for (;;);", ["--timeout=2"], wait, 1, "timed out after 2 s", "Interrupted"));
    it("on Ctrl-C", () =>
      expectFailure(
        "await new Promise(() => {})",
        [],
        (child) => child.kill("SIGINT"),
        130,
        "was interrupted",
        "Interrupted",
      ));
    it("when the kernel dies", () => {
      const code = 'await new Promise((end) => setTimeout(end, 200)); process.kill(process.pid, "SIGKILL")';
      return expectFailure(code, [], wait, 1, "ended the kernel", "KernelDied");
    });
  });

  it("does not overwrite a notebook that was edited during the run", async () => {
    folder.write("a.ipynb", notebookOf('require("fs").writeFileSync("a.ipynb", "edited"); 5'));
    expect((await folder.run("a.ipynb")).text).to.include("was edited during the run");
    expect([folder.text("a.ipynb"), shownBy(folder.read("a.run.ipynb").cells[0])]).to.deep.equal(["edited", "5"]);
  });

  it("refuses, before it runs anything, what it could not finish", async () => {
    const cell = { ...codeCell('require("fs").writeFileSync("ran", "")'), execution_count: 1 };
    folder.write("a.ipynb", notebookOf(cell));
    folder.write("new.ipynb", notebookOf("1"));
    const refusals = {
      "never overwrites": ["a.ipynb", "--check", "-o", "./a.ipynb"],
      "it is a folder": ["a.ipynb", "-o", "."],
      "no stored outputs": ["new.ipynb", "--check"],
    };
    for (const [message, args] of Object.entries(refusals)) {
      const { status, text } = await folder.run(...args);
      expect([status, text.includes(message)], text).to.deep.equal([1, true]);
    }
    expect(existsSync(folder.path("ran"))).to.equal(false);
  });

  describe("--check", () => {
    /** NumPy's format, version 1. */
    function npy(floats) {
      const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (${floats.length},), }`.padEnd(117) + "\n";
      return Buffer.concat([Buffer.from(`\x93NUMPY\x01\x00v\x00${header}`, "latin1"), Buffer.from(floats.buffer)]);
    }
    const ramp = () => Float32Array.from({ length: 5000 }, (_, i) => i / 100);
    const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

    it("repeats the default seed, ignores timings, and finds one element that was not printed", async () => {
      const [data, changed] = [npy(ramp()), npy(ramp().with(2500, 25.1))];
      folder.write("x.npy", data);
      const cells = [
        "%%time\nfor (const _ of display.progress(3)); tensor.rand([2]).toArray()",
        codeCell("process.pid", "ignore-output"),
        'console.log(await tensor.load("x.npy"))',
      ];
      folder.write("a.ipynb", notebookOf(...cells));
      await folder.run("a.ipynb");
      const stored = folder.text("a.ipynb");
      const { files } = JSON.parse(stored).metadata.metalbook.provenance;
      expect(files).to.deep.equal([{ path: "x.npy", bytes: data.length, sha256: sha256(data) }]);
      const same = await folder.run("a.ipynb", "--check");
      expect(same.status, same.text).to.equal(0);
      expect(same.text).to.include("2 cells match exactly").and.include("ignore-output: cell 2");

      folder.write("x.npy", changed);
      const { status, text } = await folder.run("a.ipynb", "--check");
      expect(status).to.equal(1);
      expect(text).to.match(/cell 3 \(id c3\) differs.*\nThe printed value .* between \[2500\] and \[2509\]/);
      expect(text).to.match(new RegExp(`x.npy: .*${sha256(data)} → .*${sha256(changed)}`));
      expect(folder.text("a.ipynb")).to.equal(stored);
    });

    it("runs a result that was saved elsewhere beside its notebook, while that is there", async () => {
      folder.write("x.npy", npy(ramp()));
      folder.write("a.ipynb", notebookOf('require("node:fs").statSync("x.npy").size'));
      await folder.run("a.ipynb", "-o", "runs/b.ipynb");
      const check = async (...args) => (await folder.run("runs/b.ipynb", "--check", ...args)).status;
      expect(await check()).to.equal(0);
      rmSync(folder.path("a.ipynb"));
      expect(await Promise.all([check(), check("--cwd", ".")])).to.deep.equal([1, 0]);
    });

    it("takes a notebook that a front end saved, whose seed is only with its outputs", async () => {
      const code = "tensor.rand([2]).toArray()";
      const client = await KernelClient.start();
      const [result] = (await client.execute(code).finally(() => client.stop())).ofType("execute_result");
      const cell = { ...codeCell(code), execution_count: 1, outputs: [{ output_type: "execute_result", ...result }] };
      folder.write("a.ipynb", notebookOf(cell));
      const [same, other] = await Promise.all(
        [[], ["--seed", "1"]].map((args) => folder.run("a.ipynb", "--check", ...args)),
      );
      expect([same.status, other.status], same.text).to.deep.equal([0, 1]);
      expect(other.text).to.match(/differs in 2 of 2 elements[^]*default seed: \d+ → 1/);
    });
  });
});
