import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdirSync, realpathSync } from "node:fs";
import { expect } from "chai";
import { jupyterEnvironment, openLab, startLab, startServer } from "../support/jupyterlab.js";
import { CLI, useNotebookFolder } from "../support/notebooks.js";
import { processesIn, survivorsIn } from "../support/processes.js";

// The recipe in docs/deployment.md. This JupyterLab has no kernelspec of ours, and learns of it from the gateway.
describe("behind Jupyter Kernel Gateway, with JupyterLab elsewhere", function () {
  this.timeout(300_000);
  const inFolder = useNotebookFolder();
  let far, gateway, lab, ui;

  before(async () => {
    mkdirSync(inFolder("far"));
    far = realpathSync(inFolder("far"));
    const token = randomUUID();
    const env = {
      ...jupyterEnvironment(far),
      KG_AUTH_TOKEN: token,
      KG_ENV_PROCESS_WHITELIST: "HOME,XDG_CACHE_HOME,METALBOOK_DEVICE",
      METALBOOK_DEVICE: "cpu",
    };
    execFileSync(process.execPath, [CLI, "install"], { env });
    const command = ["jupyter-kernelgateway", "--JupyterWebsocketPersonality.list_kernels=True"];
    gateway = await startServer(command, { env, cwd: far });

    const near = { ...jupyterEnvironment(inFolder()), JUPYTER_GATEWAY_AUTH_TOKEN: token };
    const options = ["--allow-root", `--gateway-url=${gateway.origin}`, "--LabApp.default_url=/lab/tree/00-tour.ipynb"];
    lab = await startLab(["jupyter-lab", ...options], { env: near, cwd: inFolder() });
    ui = await openLab(lab.address, 6000);
    await ui.idle();
  });

  after(async () => {
    await ui?.browser.close();
    await lab?.stop();
    await gateway?.stop();
  });

  async function resultOf(code) {
    const cell = await ui.typeCell(code);
    await ui.command("notebook:run-cell");
    // The element is there a moment before its text.
    return cell.locator(".jp-OutputArea-executeResult .jp-OutputArea-output", { hasText: /\S/ }).innerText();
  }

  it("refuses a client without the token", async () => {
    expect((await fetch(`${gateway.origin}/api/kernels`, { method: "POST" })).status).to.equal(401);
  });

  it("runs the tour, and draws its pictures and controls", async () => {
    await ui.command("notebook:clear-all-cell-outputs");
    await ui.command("notebook:run-all-cells");
    await ui.page.locator(".jp-RenderedHTML.jp-mod-trusted", { hasText: "Out of bounds" }).waitFor();
    // Without Metalbook's extension, views are their PNGs.
    const pictureIn = (code) => ui.page.locator(".jp-CodeCell", { hasText: code }).locator(".jp-RenderedImage img");
    expect(await pictureIn("ripple.dispatch").evaluate((image) => image.naturalWidth)).to.be.above(2 * 640);
    const before = await pictureIn("display.interact").getAttribute("src");
    await ui.page.locator(".widget-slider", { hasText: "topP" }).locator(".noUi-handle").press("Home");
    await ui.page.locator(`img[src="${before}"]`).waitFor({ state: "detached" });
    const outputs = await ui.page.evaluate(() => globalThis.jupyterapp.shell.currentWidget.model.toString());
    expect(outputs).to.include("1 of 9 tokens kept");
  });

  it("runs cells in the gateway's folder, with the variables that it passes on", async () => {
    const code = "[process.cwd(), process.env.METALBOOK_DEVICE, process.env.KG_AUTH_TOKEN].join()";
    expect(await resultOf(code)).to.equal(`'${far},cpu,'`);
  });

  it("interrupts an endless loop, and keeps its variables", () => ui.interruptLoop());

  it("restarts with a clean slate, and ends the old kernel's host", async () => {
    const hosts = () => processesIn(far).filter(({ name }) => name === "metalbook-host");
    const old = hosts().map(({ pid }) => pid);
    expect(old).to.not.have.length(0);
    await ui.page.evaluate(() => globalThis.jupyterapp.shell.currentWidget.sessionContext.restartKernel());
    // Behind a gateway, a page's connection does not always survive a restart, with ipykernel either.
    await ui.page.reload();
    await ui.idle();
    expect(await resultOf("`${typeof laps} ${tensor([1, 2]).sum().item()}`")).to.equal("'undefined 3'");
    expect(hosts().filter(({ pid }) => old.includes(pid))).to.deep.equal([]);
  });

  it("leaves no process when the servers stop", async () => {
    // In this order, because JupyterLab never exits once it has lost its gateway.
    await lab.stop();
    await gateway.stop();
    expect(await survivorsIn(far)).to.deep.equal([]);
  });
});
