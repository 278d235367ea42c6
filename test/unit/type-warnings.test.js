// No cell runs here. test/kernel/types.test.js follows a warning from a cell to its front end.
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { PAGES, ROOT, cellsOf } from "../support/manual.js";
import { startTypeChecks } from "../support/type-checks.js";
import { RIGHT, SETUP, WRONG } from "../support/typed-cells.js";

const NOTEBOOKS = ["notebooks", "notebooks/solutions"].flatMap((folder) =>
  readdirSync(join(ROOT, folder)).flatMap((name) => (name.endsWith(".ipynb") ? join(folder, name) : [])),
);

function cellsOfNotebook(path) {
  const { cells } = JSON.parse(readFileSync(join(ROOT, path), "utf8"));
  return cells.filter(({ cell_type }) => cell_type === "code").map(({ source }) => [source].flat().join(""));
}

describe("type warnings", () => {
  const checks = startTypeChecks();
  after(() => checks.close());
  const expectNone = async (cells) => expect((await checks.warningsOf(cells)).join("")).to.equal("");

  for (const page of ["../README.md", ...PAGES])
    it(`are none in the examples of ${page}`, () => expectNone(cellsOf(page)));
  for (const path of NOTEBOOKS) it(`are none in ${path}`, () => expectNone(cellsOfNotebook(path)));
  for (const [kind, cells] of Object.entries(RIGHT)) it(`are none for ${kind}`, () => expectNone([SETUP, ...cells]));

  it("are given for mistakes", async () => {
    // In blocks, so that one's declarations are not another's.
    const cells = WRONG.map(([code]) => (code.startsWith("import") ? code : `if (x) { ${code}; }`));
    const [, ...warnings] = await checks.warningsOf([SETUP, ...cells]);
    for (const [at, [code, part]] of WRONG.entries())
      expect(warnings[at].split(/^ +\d+ \|/m)[0], code).to.include(part);
  });
});
