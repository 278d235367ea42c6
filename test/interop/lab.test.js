import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect } from "chai";
import { jupyterEnvironment, openLab, startLab } from "../support/jupyterlab.js";
import { CLI, useNotebookFolder } from "../support/notebooks.js";

describe("npm start", function () {
  this.timeout(120_000);
  const inFolder = useNotebookFolder();

  it("takes JupyterLab with it when it is ended", async () => {
    const options = { env: jupyterEnvironment(inFolder()), cwd: fileURLToPath(new URL("../..", import.meta.url)) };
    // Without its `prestart`, which would rebuild what other tests are using.
    const lab = await startLab(["npm", "start", "--ignore-scripts", "--", inFolder()], options);
    await lab.stop();
    expect(await fetch(`${lab.origin}/api`).catch(() => "refused")).to.equal("refused");
  });
});

describe("metalbook lab, in Chromium", function () {
  this.timeout(300_000);
  const inFolder = useNotebookFolder();
  let lab, browser, page, command, typeCell, interruptLoop, idle;

  before(async () => {
    const env = jupyterEnvironment(inFolder());
    lab = await startLab([process.execPath, CLI, "lab", inFolder("00-tour.ipynb")], { env });
    // Tall enough for every cell.
    ({ browser, page, command, typeCell, interruptLoop, idle } = await openLab(lab.address, 6000));
  });

  async function save() {
    await page.evaluate(() => globalThis.jupyterapp.commands.execute("docmanager:save").then(() => {}));
    return readFileSync(inFolder("00-tour.ipynb"), "utf8");
  }

  after(async () => {
    await browser?.close();
    await lab?.stop();
  });

  it("shows the saved tour, which it does not trust, with its pictures and layout", async () => {
    await idle();
    const outputs = page.locator(".jp-OutputArea-output");
    const map = outputs.getByAltText("16 accesses to numbers after 0 barriers").first();
    expect(await map.evaluate((image) => image.complete && image.naturalWidth)).to.be.above(100);
    expect(await page.locator(".jp-RenderedHTML.jp-mod-trusted").count()).to.equal(0);
    const [numbers, partial] = await Promise.all(
      [map, outputs.getByAltText("16 accesses to partial after 0").first()].map((each) => each.boundingBox()),
    );
    expect([partial.y, partial.x > numbers.x]).to.deep.equal([numbers.y, true]);
  });

  it("runs the tour on the Metalbook kernel, and draws its outputs", async () => {
    await command("notebook:clear-all-cell-outputs");
    await command("notebook:run-all-cells");
    const outputs = page.locator(".jp-OutputArea-output");
    await page.locator(".jp-RenderedHTML.jp-mod-trusted", { hasText: "Out of bounds" }).waitFor();

    expect(await page.locator('[data-mime-type="application/vnd.jupyter.stderr"]').count()).to.equal(0);
    const heatmap = outputs.getByAltText(/^Heatmap of Tensor float32 \[128, 320\]/);
    expect(await heatmap.evaluate((image) => image.naturalWidth)).to.equal(640);
    const chart = await outputs.filter({ hasText: "4 of 9 tokens kept" }).innerText();
    expect(chart).to.match(/mat[^]*keyboard[^]*cut by top-p[^]*roof[^]*cut by top-k[^]*theorem/);
  });

  it("redraws the distribution as a slider is dragged, and after a reload still does, and saves it", async () => {
    const drag = async (pixels) => {
      const handle = page.locator(".widget-slider", { hasText: "topP" }).locator(".noUi-handle");
      await handle.hover();
      const { x, y } = await handle.boundingBox();
      await page.mouse.down();
      await page.mouse.move(x + pixels, y, { steps: 8 });
      await page.mouse.up();
    };
    await drag(-300);
    await page.getByText("1 of 9 tokens kept").waitFor();
    expect(await page.getByText("4 of 9 tokens kept").count()).to.equal(0);

    await save();
    await page.reload();
    await idle();
    await drag(300);
    await page.getByText("7 of 9 tokens kept").waitFor();
    expect(await page.getByText("1 of 9 tokens kept").count()).to.equal(0);
    expect(await save())
      .to.include("topP = 1,")
      .and.include("7 of 9 tokens kept")
      .and.not.match(/1 of 9 tokens kept|widget-view/);
  });

  it("interrupts an endless loop, and keeps its variables", () => interruptLoop());

  it("completes a name", async () => {
    const cell = await typeCell("water.arg");
    await page.keyboard.press("Tab");
    await page.locator(".jp-Completer-item", { hasText: "argsort" }).click();
    expect(await cell.locator(".cm-content").innerText()).to.equal("water.argsort");
  });

  it("highlights a cell as Metal for as long as it starts with %%metal, and completes in it", async () => {
    // The colour of a word, by the name that the theme has for it.
    const isColoured = (cell, word, colour) =>
      cell.locator(".cm-content").evaluate(
        (content, [text, name]) => {
          const probe = content.parentElement.appendChild(globalThis.document.createElement("i"));
          probe.style.color = `var(--jp-mirror-editor-${name}-color)`;
          const wanted = globalThis.getComputedStyle(probe).color;
          probe.remove();
          const spans = [...content.querySelectorAll("span")].filter(({ textContent }) => textContent === text);
          return spans.some((span) => globalThis.getComputedStyle(span).color === wanted);
        },
        [word, colour],
      );
    // The page has been reloaded by now.
    expect(
      await isColoured(page.locator(".jp-CodeCell", { hasText: "%%metal" }).first(), "kernel", "keyword"),
    ).to.equal(true);

    const cell = await typeCell("kernel float4 let threadgroup_barrier(mem_flags::mem_");
    const colours = () =>
      Promise.all(
        [
          ["kernel", "keyword"],
          ["float4", "variable-2"],
          ["let", "keyword"],
        ].map((each) => isColoured(cell, ...each)),
      );
    await page.keyboard.press("Control+Home");
    await page.keyboard.type("%%metal\n");
    expect(await colours()).to.deep.equal([true, true, false]);
    await page.keyboard.press("Control+End");
    await page.keyboard.press("Tab");
    await page.locator(".jp-Completer-item", { hasText: "mem_device" }).click();
    expect(await cell.locator(".cm-content").innerText()).to.include("(mem_flags::mem_device");
    await page.keyboard.press("Control+Home");
    await page.keyboard.press("Delete");
    expect((await colours()).slice(0, 2)).to.deep.equal([false, false]);
  });

  async function breakAt(cell, text) {
    const count = await page.locator(".jp-DebuggerBreakpoint").count();
    const gutter = cell.locator("div.cm-breakpoint-gutter");
    const line = cell.locator(".cm-line", { hasText: text });
    await line.click();
    // Measured within the editor, since the debugger's panel moves the cells as it opens.
    const y = await line.evaluate(({ offsetTop, offsetHeight }) => offsetTop + offsetHeight / 2);
    await gutter.click({ position: { x: 5, y } });
    await page.locator(".jp-DebuggerBreakpoint").nth(count).waitFor();
  }

  it("stops at a breakpoint that was clicked, shows a local's value, and steps", async () => {
    await page.getByTitle("Enable Debugger").first().click();
    const cell = page.locator(".jp-CodeCell", { hasText: "ripple.dispatch" });
    await breakAt(cell, "ripple.dispatch");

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

  it("stops at a breakpoint in a %%metal cell, with each thread's values", async () => {
    const cell = await typeCell(
      "%%metal\nkernel void squares(uint i [[thread_position_in_grid]]) {\nuint y = i * i;\ny++;\n}",
    );
    await command("notebook:run-cell");
    const shader = page.locator(".jp-CodeCell", { hasText: "void squares" });
    await breakAt(cell, "uint y =");
    await typeCell("squares.dispatch({}, { threads: 4 })");
    await command("notebook:run-cell");
    const variables = page.locator(".jp-DebuggerVariables-body");
    await variables.getByText("threads 0–3").waitFor();
    await command("debugger:next");
    await variables.getByText("0, 1, 4, 9").waitFor();
    await shader.locator(".jp-DebuggerEditor-highlight", { hasText: "y++" }).waitFor();
    await command("debugger:continue");
    await idle();
  });

  it("shows the last settings and picture, and no slider or error, once the kernel has gone", async () => {
    const cell = page.locator(".jp-CodeCell", { hasText: "display.interact" });
    await cell.locator(".widget-slider").first().waitFor();
    await page.evaluate(() => globalThis.jupyterapp.shell.currentWidget.sessionContext.shutdown());
    await cell.getByText("Run this cell in JupyterLab").waitFor();
    expect(await cell.locator(".widget-slider").count()).to.equal(0);
    expect(await cell.locator(".jp-OutputArea").innerText()).to.match(/^Run this.*\s+topP 1\s[^]*7 of 9 tokens kept/);
  });
});
