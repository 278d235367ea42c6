import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { Subscriber } from "zeromq";
import { useKernel } from "../support/kernel-client.js";

const numbersTo = (count) => Array.from({ length: count }, (_, i) => `${i}\n`).join("");

describe("output", () => {
  // pace.test.js has the pace that is kept by default.
  const kernel = useKernel({ env: { ...process.env, METALBOOK_PACE_OUTPUT: "0" } });
  before(() => kernel().evaluate("import fs from 'node:fs'; import { execSync, spawn } from 'node:child_process'"));

  it("prints lines under one session id", async () => {
    const cell = await kernel().execute("for (const i of [1, 2, 3]) console.log(i)");
    expect(cell.stdout).to.equal("1\n2\n3\n");
    expect(new Set([...cell.messages, cell.replyMessage].map(({ header }) => header.session)).size).to.equal(1);
  });

  it("delivers 100,000 lines, in batches, before idle", async () => {
    const cell = await kernel().execute("for (let i = 0; i < 100_000; i++) console.log(i)");
    expect(cell.stdout === numbersTo(100_000)).to.equal(true);
    expect(cell.ofType("stream").length).to.be.below(1000);
    expect(cell.messages.at(-1).content).to.eql({ execution_state: "idle" });
  });

  it("shows prints, native writes and display updates while the cell is still busy", async () => {
    const cell = kernel().begin("console.log('a'); display(1).update(2); fs.writeSync(1, 'b'); while (true);");
    await cell.until(() => cell.stdout === "a\nb" && cell.ofType("update_display_data").length);
    await kernel().interrupt();
    await cell.done();
  });

  it("keeps order across the console, streams, displays, children and descriptors", async () => {
    const cell = await kernel()
      .execute(`console.log(1); console.error(2); display(3); execSync("echo 4", { stdio: "inherit" });
      fs.writeSync(1, "5\\n"); process.stderr.write("6\\n"); fs.writeSync(2, "7\\n"); 8`);
    const shown = cell.messages.flatMap(({ content: { name, text, data } }) =>
      text
        ? text
            .trim()
            .split("\n")
            .map((line) => `${name} ${line}`)
        : (data?.["text/plain"] ?? []),
    );
    expect(shown).to.eql(["stdout 1", "stderr 2", "3", "stdout 4", "stdout 5", "stderr 6", "stderr 7", "8"]);
  });

  it("keeps order when native and ordinary writes alternate quickly", async () => {
    const cell = await kernel().execute(
      "for (let i = 0; i < 3000; i++) i % 3 ? console.log(i) : fs.writeSync(1, `${i}\\n`)",
    );
    expect(cell.stdout === numbersTo(3000)).to.equal(true);
  });

  it("joins characters that are split between writes, and takes more than a pipe holds", async () => {
    const cell = await kernel().execute(`for (const byte of Buffer.from("😀")) process.stdout.write(Buffer.of(byte));
      for (const byte of Buffer.from("é")) { fs.writeSync(1, Buffer.of(byte)); process.stdout.write("") }
      fs.writeFileSync(1, "€".repeat(200_000)); console.log("x" + "😀".repeat(600_000))`);
    expect(cell.stdout === `😀é${"€".repeat(200_000)}x${"😀".repeat(600_000)}\n`).to.equal(true);
    expect(cell.ofType("stream").every(({ text }) => text.isWellFormed())).to.equal(true);
  });

  it("still prints after a stream was piped to stdout and ended", async () => {
    const cell = await kernel().execute(`await require("stream/promises").pipeline(["a"], process.stdout);
      process.stdout.end("b"); console.log("c")`);
    expect(cell.stdout).to.equal("abc\n");
  });

  it("gives late output to the cell that started the work", async () => {
    const timer = await kernel().execute(`let open = false;
      const poll = setInterval(() => { if (open) { clearInterval(poll); console.log("A"); display("shown") } }, 5); 0`);
    const child = await kernel().execute(
      `const child = spawn("head", ["-n1"], { stdio: ["pipe", "inherit", "inherit"] })`,
    );
    const later = await kernel().execute(
      "open = true; child.stdin.end('B\\n'); await new Promise((done) => child.on('exit', done)); fs.writeSync(1, 'C')",
    );
    await kernel().until(() => timer.ofType("display_data").length && child.stdout);
    expect([timer.stdout, child.stdout, later.stdout]).to.eql(["A\n", "B\n", "C"]);
  });

  it("makes a cell wait for a slow client, and loses nothing", async () => {
    const slow = new Subscriber({ receiveHighWaterMark: 1, receiveBufferSize: 1 << 16, linger: 0 });
    slow.connect(kernel().address("iopub"));
    slow.subscribe();
    await slow.receive();
    const cell = kernel().begin(`for (let i = 1; i <= 200; i++) {
      process.stdout.write("x".repeat(300_000)); fs.writeFileSync("progress", String(i)) }`);
    await cell.until(() => cell.stdout);
    await sleep(1000);
    expect(Number(readFileSync(join(kernel().folder, "progress"), "utf8"))).to.be.below(150);

    let received = 0;
    while (received < 200 * 300_000) received += kernel().decode(await slow.receive()).content.text?.length ?? 0;
    slow.close();
    expect((await cell.done()).stdout.length).to.equal(200 * 300_000);
  });

  describe("display", () => {
    const shownBy = async (code) => (await kernel().execute(code)).ofType("display_data").map(({ data }) => data);

    it("shows values, markup and raw bundles", async () => {
      expect(await shownBy("display({ a: [1] })")).to.eql([{ "text/plain": "{ a: [ 1 ] }" }]);
      expect(
        await shownBy("display({ 'image/png': Uint8Array.of(1, 2, 3), 'application/json': { a: 1 } }, { raw: true })"),
      ).to.eql([{ "image/png": "AQID", "application/json": { a: 1 } }]);
      const markup = await shownBy(
        "display.html('<b>'); display.markdown('*a*'); display.latex('x^2'); display.svg('<svg/>')",
      );
      expect(markup.map((data) => Object.entries(data)[0])).to.eql([
        ["text/html", "<b>"],
        ["text/markdown", "*a*"],
        ["text/latex", "$$x^2$$"],
        ["image/svg+xml", "<svg/>"],
      ]);
    });

    it("updates an output from a later cell, and does not show the handle", async () => {
      const first = await kernel().execute("const handle = display.html('a'); handle");
      const [update] = (await kernel().execute("handle.update('b')")).ofType("update_display_data");
      expect([first.result, update.data["text/html"]]).to.eql([undefined, "b"]);
      expect(update.transient).to.eql(first.ofType("display_data")[0].transient);
    });

    it("lets an object draw itself, now or later", async () => {
      for (const prefix of ["", "async"]) {
        const cell = await kernel().execute(
          `({ ${prefix} [Symbol.for("Jupyter.display")]() { return { "text/html": "me" } } })`,
        );
        expect(cell.ofType("execute_result")[0].data)
          .to.have.keys("text/html", "text/plain")
          .and.include({ "text/html": "me" });
      }
    });

    it("clears", async () => {
      const cell = await kernel().execute("display.clear(); display.clear({ wait: true })");
      expect(cell.ofType("clear_output")).to.eql([{ wait: false }, { wait: true }]);
    });

    it("refuses a bundle that would corrupt the notebook", async () => {
      const refusal = async (code) => (await kernel().execute(code)).reply.evalue;
      expect(await refusal("display({ html: 'a' }, { raw: true })")).to.include(
        '"html" in a MIME bundle is not a MIME type',
      );
      expect(await refusal("display({ 'text/html': 5 }, { raw: true })")).to.include("must be a string or bytes");
      expect(await refusal("display('a', { raw: true })")).to.include("A MIME bundle is an object");
    });

    it("delivers 20 MB whole, whatever its characters", async () => {
      const piece = '<a b="\\">\n\0é😀😀';
      const [data] = await shownBy(`display.html(${JSON.stringify(piece)}.repeat(1e6))`);
      expect(data["text/html"] === piece.repeat(1e6)).to.equal(true);
      expect(data["text/plain"]).to.include("text/html");
    });
  });
});
