import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { delimiter } from "node:path";
import { expect } from "chai";
import { chromium } from "playwright-core";
import { CLI, python, useNotebookFolder } from "../support/notebooks.js";

/** Resolves with the address that JupyterLab prints for the user to open. */
function addressOf(lab) {
  return new Promise((resolve, reject) => {
    let log = "";
    lab.stderr.on("data", (chunk) => {
      const address = /http:\/\/127\.0\.0\.1:\d+\/lab\S*token=\w+(?=\s)/.exec((log += chunk));
      if (address) resolve(address[0]);
    });
    lab.on("exit", () => reject(new Error(`JupyterLab ended:\n${log}`)));
  });
}

describe("metalbook lab, in Chromium", function () {
  this.timeout(300_000);
  const inFolder = useNotebookFolder();
  let lab, browser, page;

  before(async () => {
    const scripts = python("import json, sysconfig; print(json.dumps(sysconfig.get_path('scripts')))");
    const env = {
      ...process.env,
      PATH: [scripts, process.env.PATH].join(delimiter),
      JUPYTER_CONFIG_DIR: inFolder(".config"),
      JUPYTER_DATA_DIR: inFolder(".data"),
    };
    const offline = [
      "--LabApp.news_url=None",
      "--LabApp.extension_manager=readonly",
      "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ];
    const args = [CLI, "lab", inFolder("00-tour.ipynb"), "--no-browser", "--expose-app-in-browser", ...offline];
    lab = spawn(process.execPath, args, { env, stdio: ["ignore", "ignore", "pipe"] });
    const address = await addressOf(lab);
    const executablePath = execFileSync("sh", ["-c", "command -v chromium || command -v chromium-browser"], {
      encoding: "utf8",
    });
    browser = await chromium.launch({ executablePath: executablePath.trim() });
    // Tall enough for every cell, since JupyterLab draws only those in view.
    page = await browser.newPage({ viewport: { width: 1280, height: 3600 } });
    page.setDefaultTimeout(120_000);
    await page.goto(address);
  });

  after(async () => {
    await browser?.close();
    if (lab?.kill()) await once(lab, "exit");
  });

  const command = (id, ...args) =>
    page.evaluate((call) => void globalThis.jupyterapp.commands.execute(...call), [id, ...args]);

  it("opens the tour on the Metalbook kernel, and draws its outputs", async () => {
    await page.getByText("Metalbook | Idle").waitFor();
    await command("notebook:run-all-cells");
    const outputs = page.locator(".jp-OutputArea-output");
    await outputs.getByText("14304", { exact: true }).first().waitFor();

    expect(await page.locator('[data-mime-type="application/vnd.jupyter.stderr"]').count()).to.equal(0);
    const heatmap = outputs.getByAltText(/^Heatmap of Tensor float32 \[128, 320\]/);
    expect(await heatmap.evaluate((image) => image.naturalWidth)).to.equal(640);
    const chart = await outputs.filter({ hasText: "4 of 9 tokens kept" }).innerText();
    expect(chart).to.match(/mat[^]*keyboard[^]*cut by top-p[^]*roof[^]*cut by top-k[^]*theorem/);
  });

  it("stops at a breakpoint that was clicked, shows a local's value, and steps", async () => {
    await page.getByTitle("Enable Debugger").first().click();
    const cell = page.locator(".jp-CodeCell", { hasText: "ripple.dispatch" });
    const gutter = cell.locator("div.cm-breakpoint-gutter");
    const line = cell.locator(".cm-line", { hasText: "ripple.dispatch" });
    await line.click();
    // Measured within the editor, since the debugger's panel moves the cells as it opens.
    const y = await line.evaluate(({ offsetTop, offsetHeight }) => offsetTop + offsetHeight / 2);
    await gutter.click({ position: { x: 5, y } });
    await page.locator(".jp-DebuggerBreakpoint").waitFor();

    await command("notebook:run-cell");
    const variables = page.locator(".jp-DebuggerVariables-body");
    await variables.getByText("[ 130, 64 ]").first().waitFor();
    await command("debugger:continue");
    await variables.getByText("[ 190, 64 ]").first().waitFor();
    await command("debugger:next");
    await cell.locator(".jp-DebuggerEditor-highlight", { hasText: "const stone of" }).waitFor();
    await command("debugger:continue");
    await cell.getByAltText(/^Heatmap/).waitFor();
  });
});
