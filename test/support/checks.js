import { readdirSync, readFileSync, statSync } from "node:fs";
import { expect } from "chai";
import { codeOf } from "#kernel/notebook/notebook.js";

export async function expectRun(run, wantedStatus, ...patterns) {
  const { status, text } = await run;
  expect(status, text).to.equal(wantedStatus);
  for (const pattern of patterns) expect(text).to.match(pattern);
}

/** For a folder of `useRunFolder`'s, with a notebook a.ipynb. */
export function checksIn(folder) {
  return {
    /** Checks the notebook with one piece of each cell's code replaced. */
    checkWith(from, to) {
      const notebook = folder.read("a.ipynb");
      for (const cell of notebook.cells) cell.source = codeOf(cell).replace(from, to);
      folder.write("edited.ipynb", notebook);
      return folder.run("edited.ipynb", "--check");
    },
    filesNow: () =>
      readdirSync(folder.root, { recursive: true })
        .filter((name) => !name.endsWith(".ipynb"))
        .sort()
        .map((name) => [name, statSync(folder.path(name)).isFile() && readFileSync(folder.path(name), "hex")]),
  };
}
