// Jupyter's servers and a browser, for the interoperability tests.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";
import { freePorts } from "./kernel-client.js";
import { python } from "./notebooks.js";

let scripts;

/** Puts the tests' Jupyter on PATH, and keeps what it reads and writes within `folder`. */
export function jupyterEnvironment(folder) {
  scripts ??= python("import json, sysconfig; print(json.dumps(sysconfig.get_path('scripts')))");
  return {
    ...process.env,
    PATH: [scripts, process.env.PATH].join(delimiter),
    JUPYTER_CONFIG_DIR: join(folder, ".config"),
    JUPYTER_DATA_DIR: join(folder, ".data"),
  };
}

/** Resolves, once the server listens on the free port that it is given, to its origin and a way to stop it. */
export async function startServer([command, ...args], options) {
  const [port] = await freePorts();
  const server = spawn(command, [...args, `--port=${port}`], { ...options, stdio: ["ignore", "ignore", "pipe"] });
  let log = "";
  server.stderr.on("data", (chunk) => (log += chunk));
  await once(server, "spawn");
  const origin = `http://127.0.0.1:${port}`;
  while (!(await fetch(`${origin}/api`).catch(() => {}))) {
    if (server.exitCode !== null) throw new Error(`${command} ended:\n${log}`);
    await sleep(100);
  }
  return { origin, log: () => log, stop: async () => server.kill() && (await once(server, "exit")) };
}

/** `command` starts JupyterLab, which is kept off the network. `address` is what it prints for the user to open. */
export async function startLab(command, options) {
  const settings = [
    "--no-browser",
    "--expose-app-in-browser",
    // It spends seconds looking for language servers.
    "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
  ];
  const lab = await startServer([...command, ...settings], options);
  return { ...lab, address: /http:\/\/127\.0\.0\.1:\d+\/lab\S*token=\w+/.exec(lab.log())[0] };
}

/** Opens JupyterLab in Chromium. It draws only the cells that are within `height`. */
export async function openLab(address, height) {
  const found = execFileSync("sh", ["-c", "command -v chromium || command -v chromium-browser"], { encoding: "utf8" });
  const browser = await chromium.launch({ executablePath: found.trim() });
  const page = await browser.newPage({ viewport: { width: 1280, height } });
  page.setDefaultTimeout(60_000);
  await page.goto(address);

  const command = (...call) => page.evaluate((args) => void globalThis.jupyterapp.commands.execute(...args), call);

  /** Types into a new cell at the end, and gives the cell. */
  async function typeCell(code) {
    await page.evaluate(() => {
      const notebook = globalThis.jupyterapp.shell.currentWidget.content;
      notebook.activeCellIndex = notebook.widgets.length - 1;
    });
    await command("notebook:insert-cell-below");
    const cell = page.locator(".jp-CodeCell.jp-mod-active");
    await cell.locator(".cm-content").click();
    await page.keyboard.insertText(code);
    return cell;
  }

  /** Runs an endless loop, stops it with the toolbar's button, and reads its variable in the next cell. */
  async function interruptLoop() {
    const cell = await typeCell('let laps = 0; console.log("off"); while (true) laps++;');
    await command("notebook:run-cell");
    await cell.locator(".jp-OutputArea").getByText("off").waitFor();
    await page.getByRole("button", { name: "Interrupt the kernel" }).click();
    await cell.getByText("The cell was stopped").waitFor();
    const next = await typeCell("`ran: ${laps > 0}`");
    await command("notebook:run-cell");
    await next.getByText("ran: true").waitFor();
  }

  const idle = () => page.getByText("Metalbook | Idle").waitFor();
  return { browser, page, command, typeCell, interruptLoop, idle };
}
