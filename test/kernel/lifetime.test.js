import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { nativeBuild } from "#kernel/backends/host/native-paths.js";
import { KERNEL_MAIN, KernelClient } from "../support/kernel-client.js";

const START_CHILD = "require('child_process').spawn('sleep', ['100']).pid";

/** A process that has ended but has not been waited for counts as gone. */
function isRunning(pid) {
  try {
    process.kill(pid, 0);
    const stat =
      process.platform === "linux" ? readFileSync(`/proc/${pid}/stat`) : execFileSync("ps", ["-ostat=", "-p", pid]);
    return !/(^|\) )Z/.test(stat);
  } catch {
    return false;
  }
}

async function allEnd(pids) {
  for (let waited = 0; waited < 10_000 && pids.some(isRunning); waited += 20) await sleep(20);
  expect(pids.filter(isRunning)).to.eql([]);
}

describe("a kernel's life", () => {
  let kernel;
  afterEach(() => kernel.stop());

  it("starts with an empty PATH, over ipc, without a key", async () => {
    kernel = await KernelClient.start({ env: { PATH: "" }, transport: "ipc", key: "" });
    expect(await kernel.evaluate("const n: number = 1; n + 1")).to.equal("2");
  });

  it("shuts down during a busy cell, runs exit listeners, and takes its children", async () => {
    kernel = await KernelClient.start();
    const child = Number(
      await kernel.evaluate(`process.on("exit", () => require("fs").writeFileSync("bye", "bye")); ${START_CHILD}`),
    );
    const cell = kernel.begin("console.log(0); while (true);");
    await cell.until(() => cell.stdout);
    const { reply } = await kernel.send("control", "shutdown_request", { restart: false }).until(({ reply }) => reply);
    expect([reply, await kernel.exited]).to.eql([{ status: "ok", restart: false }, [0, null]]);
    expect(readFileSync(join(kernel.folder, "bye"), "utf8")).to.equal("bye");
    await allEnd([child]);
  });

  it("answers the busy cell, and those behind it, before it shuts down", async () => {
    kernel = await KernelClient.start({ env: { ...process.env, METALBOOK_DEVICE: "cpu" } });
    // A running shader is given a moment to end, so this cell answers well after the interrupt is heard.
    await kernel.evaluate("%%metal\nkernel void spin(volatile device int* flag) { while (*flag == 0); }");
    const busy = "spin.dispatch({ flag: metal.device.buffer(4) }, { threads: 1 }); console.log(0); while (true);";
    const cells = [busy, "1", "2"].map((code) => kernel.begin(code));
    await cells[0].until(({ stdout }) => stdout);
    kernel.send("control", "shutdown_request", { restart: false });
    expect(await kernel.exited).to.eql([0, null]);
    for (let waited = 0; waited < 5000 && !cells[2].reply; waited += 20) await sleep(20);
    expect(cells.map(({ reply }) => reply?.ename ?? reply?.status)).to.eql(["Interrupted", "aborted", "aborted"]);
    expect(kernel.log).to.equal("");
  });

  it("restarts on the same ports with a clean slate", async () => {
    kernel = await KernelClient.start({ transport: "tcp" });
    await kernel.evaluate("const old = 1");
    const { reply } = await kernel.send("control", "shutdown_request", { restart: true }).until(({ reply }) => reply);
    expect(reply.restart).to.equal(true);
    await kernel.exited;
    kernel.launch();
    const cell = await kernel.execute("typeof old");
    expect([cell.result, cell.reply.execution_count]).to.eql(["'undefined'", 1]);
  });

  it("takes over the ports that were opened before Node started, and passes them to no child", async () => {
    // Standing where Node would, this fails unless the shell's port is open already.
    const isOpen =
      'exec 9<>/dev/tcp/127.0.0.1/$(grep -o \'"shell_port":[0-9]*\' "$2" | cut -d: -f2) && exec 9<&- "$0" "$@"';
    const argv = [join(nativeBuild, "metalbook-listen"), "bash", "-c", isOpen, process.execPath, KERNEL_MAIN];
    kernel = await KernelClient.start({ transport: "tcp", argv });
    expect(await kernel.evaluate("typeof process.env.METALBOOK_LISTENERS")).to.equal("'undefined'");
    const sockets = "for n in 3 4 5 6 7; do [ ! -S /dev/fd/$n ] || echo $n; done";
    expect(await kernel.evaluate(`String(require("child_process").execSync(${JSON.stringify(sockets)}))`)).to.equal(
      "''",
    );
  });

  it("exits with its children when Jupyter dies, even while busy", async () => {
    const jupyter = `require("child_process").spawn(process.execPath, process.argv.slice(1),
      { detached: true, stdio: "inherit", env: { ...process.env, JPY_PARENT_PID: process.pid } })`;
    kernel = await KernelClient.start({ argv: [process.execPath, "-e", jupyter, KERNEL_MAIN] });
    const pids = JSON.parse(await kernel.evaluate(`[process.pid, ${START_CHILD}]`));
    const cell = kernel.begin("console.log(0); while (true);");
    await cell.until(() => cell.stdout);
    kernel.process.kill("SIGKILL");
    await allEnd(pids);
  });

  it("leaves no child and no temporary file when it is killed, and touches no others", async () => {
    const TMPDIR = mkdtempSync(join(tmpdir(), "metalbook $* '"));
    writeFileSync(join(TMPDIR, "metalbook-types-another"), "");
    kernel = await KernelClient.start({ env: { ...process.env, TMPDIR } });
    const child = Number(await kernel.evaluate(START_CHILD));
    await kernel.request("complete_request", { code: "Math.si" });
    expect(readdirSync(TMPDIR)).to.have.length(2);
    kernel.process.kill("SIGKILL");
    await allEnd([child]);
    for (let waited = 0; waited < 10_000 && readdirSync(TMPDIR).length > 1; waited += 20) await sleep(20);
    expect(readdirSync(TMPDIR)).to.eql(["metalbook-types-another"]);
    rmSync(TMPDIR, { recursive: true });
  });

  it("keeps little of each cell, and still shows the line of an early one that throws", async () => {
    // From Node 22, V8's own cache keeps each script until it has aged.
    kernel = await KernelClient.start({
      argv: [process.execPath, "--expose-gc", "--no-compilation-cache", KERNEL_MAIN],
    });
    await kernel.evaluate("function early(): never {\n  throw new Error('é');\n}");
    // Each user expression is compiled and kept as a cell is, without a round trip of its own.
    const cells = Array.from({ length: 512 }, (_, i) => [i, `const a = ${i}, b = [a, a + 1]; let c = b.length; c`]);
    async function heapAfterCells() {
      await kernel.execute("", { user_expressions: Object.fromEntries(cells) });
      return Number(await kernel.evaluate("gc(); gc(); process.memoryUsage().heapUsed"));
    }
    const before = await heapAfterCells();
    expect(((await heapAfterCells()) - before) / cells.length).to.be.below(1000);
    expect((await kernel.execute("early()")).traceback)
      .to.include("In [1]:2:9")
      .and.include("2 |   throw new Error('é');");
  });

  it("gives freed memory back, though live arrays lie among it", async function () {
    if (!process.report.getReport().header.glibcVersionRuntime) this.skip();
    kernel = await KernelClient.start({ argv: [process.execPath, "--expose-gc", KERNEL_MAIN] });
    const megabytes = async () => Number(await kernel.evaluate("process.memoryUsage.rss() / 2 ** 20"));
    // Blocks of 100 KB are too small for mappings of their own.
    await kernel.evaluate("let arrays = Array.from({ length: 2000 }, () => new Uint8Array(100_000).fill(1));");
    const full = await megabytes();
    await kernel.evaluate("arrays = arrays.filter((_, i) => i % 100 === 99); gc(); gc();");
    for (let waited = 0; waited < 20_000 && (await megabytes()) > full - 150; waited += 100) await sleep(100);
    expect(await megabytes()).to.be.below(full - 150);
  });

  it("says why it cannot start", async () => {
    kernel = await KernelClient.start({ transport: "tcp" });
    function refusal(connection) {
      const path = join(kernel.folder, "other.json");
      writeFileSync(path, JSON.stringify(connection));
      const { status, stderr } = spawnSync(process.execPath, [KERNEL_MAIN, path], { encoding: "utf8" });
      expect(status).to.be.oneOf([1, 2]);
      return stderr;
    }
    expect(refusal({ ...kernel.connection, key: undefined })).to.include("key is missing");
    expect(refusal({ ...kernel.connection, hb_port: "x" })).to.include("hb_port");
    expect(refusal(kernel.connection)).to.match(/Cannot listen on tcp:.*in use/);
  });
});
