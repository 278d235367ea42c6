import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CLI } from "./notebooks.js";

export function codeCell(source, ...tags) {
  return { cell_type: "code", execution_count: null, metadata: tags.length ? { tags } : {}, outputs: [], source };
}

/** Of cells or of their code. The ids are c1, c2 and so on. */
export function notebookOf(...cells) {
  const withIds = cells.map((cell, at) => ({ id: `c${at + 1}`, ...(cell.cell_type ? cell : codeCell(cell)) }));
  return { cells: withIds, metadata: {}, nbformat: 4, nbformat_minor: 5 };
}

/** The text of a cell's outputs. */
export function shownBy({ outputs }) {
  return outputs.flatMap((output) => output.text ?? output.data?.["text/plain"] ?? output.ename).join("");
}

/** Gives each test of a suite an empty folder, and ways to run `metalbook` in it. */
export function useRunFolder() {
  const folder = {
    path: (...parts) => join(folder.root, ...parts),
    write: (name, content) => writeFileSync(folder.path(name), content.cells ? JSON.stringify(content) : content),
    text: (name) => readFileSync(folder.path(name), "utf8"),
    read: (name) => JSON.parse(folder.text(name)),
    /** `done` resolves to the exit status and all that was printed. */
    start(args, env = {}) {
      const child = spawn(process.execPath, [CLI, ...args], { cwd: folder.root, env: { ...process.env, ...env } });
      let text = "";
      for (const stream of [child.stdout, child.stderr]) stream.on("data", (piece) => (text += piece));
      return { child, done: once(child, "close").then(([status]) => ({ status, text })) };
    },
    run: (...args) => folder.start(["run", ...args]).done,
  };
  beforeEach(() => (folder.root = realpathSync(mkdtempSync(join(tmpdir(), "metalbook-run-")))));
  afterEach(() => rmSync(folder.root, { recursive: true, force: true }));
  return folder;
}
