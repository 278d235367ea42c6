import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect } from "chai";
import { startServer } from "../support/jupyterlab.js";
import { KERNEL_MAIN, useKernel } from "../support/kernel-client.js";
import { useKernelspec } from "../support/kernelspec.js";
import { shownBy } from "../support/output-area.js";

const CLIENT = fileURLToPath(new URL("output-floods.py", import.meta.url));
const lines = (count, line = String) => Array.from({ length: count }, (_, i) => line(i));

/** Each is past the server's limits. */
const FLOODS = [
  ["const h = display(-1); for (let i = 0; i < 8000; i++) h.update(i)", ["7999"]],
  ["for (let i = 0; i < 4000; i++) { display.clear({ wait: true }); display(i) }", ["3999"]],
  ["for (let i = 0; i < 3300; i++) [console.log, console.error, display][i % 3](i)", lines(3300)],
  ["console.log('語'.repeat(1_100_000))", ["語".repeat(1_100_000)]],
];

describe("through Jupyter Server, with its default rate limits", function () {
  this.timeout(300_000);
  const jupyter = useKernelspec();
  const token = randomUUID();
  let server;
  before(async () => {
    const command = [
      jupyter.python,
      "-m",
      "jupyter_server",
      "--allow-root",
      "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ];
    server = await startServer(command, { env: { ...jupyter.env, JUPYTER_TOKEN: token }, cwd: jupyter.folder });
  });
  after(() => server?.stop());

  it("no flood of output is cut short", async () => {
    const cells = JSON.stringify(FLOODS.map(([code]) => `${code}\nconsole.log("end")`));
    const call = [CLIENT, server.origin, token, cells];
    const { stdout } = await promisify(execFile)(jupyter.python, call, { maxBuffer: 1 << 28 });
    expect(server.log()).not.to.include("rate exceeded");
    for (const [i, messages] of JSON.parse(stdout).entries()) {
      const [code, expected] = FLOODS[i];
      expect(shownBy(messages).join() === [...expected, "end"].join(), code).to.equal(true);
    }
  });
});

describe("in a heap of several gigabytes", function () {
  this.timeout(300_000);
  const kernel = useKernel({ argv: [process.execPath, "--max-old-space-size=4096", KERNEL_MAIN] });

  it("an array that outgrows V8's largest fails its cell, and is kept", async () => {
    const { reply } = await kernel().execute("const numbers = []; for (;;) numbers.push(0.5)");
    expect(reply.evalue).to.equal("Invalid array length");
    expect(Number(await kernel().evaluate("numbers.length"))).to.be.above(1e8);
  });
});
