import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { parseSync } from "@swc/core";
import { expect } from "chai";
import { packageRoot } from "#kernel/base/installation/package-root.js";
import { LIBRARY_TYPES, LIBRARY_VALUES } from "#kernel/jupyter/library-names.js";

describe("the layers", () => {
  const ALLOWED = {
    "nn/down.ts": 'export { x } from "../tensor/x.js";',
    "nn/layers/own.ts": 'export { x } from "../x.js";',
    "tensor/index.ts": 'export { x } from "../io/x.js";',
    "jupyter/cells/base.ts": 'export { x } from "../../base/x.js";',
  };
  const REFUSED = {
    "tensor/up.ts": 'import "../nn/x.js";',
    "tensor/files.ts": 'export { x } from "../io/x.js";',
    "nn/layers/sideways.ts": 'export * from "../../sampling/x.js";',
    "base/late.ts": 'await import("../device/x.js");',
    "base/type.ts": 'export type X = typeof import("../device/x.js");',
    "coreml/entry.ts": 'import "../index.js";',
    "jupyter/cells/protocol.ts": 'import "../protocol/x.js";',
    "jupyter/protocol/library.ts": 'import "../../tensor/x.js";',
    "unlisted/x.ts": "export const x = 1;",
  };

  it("are enforced by the linter", () => {
    const folder = realpathSync(mkdtempSync(join(tmpdir(), "metalbook-layers-")));
    try {
      for (const file of ["package.json", ".oxlintrc.json", "scripts/layers.js"])
        cpSync(join(packageRoot, file), join(folder, file));
      for (const [name, text] of Object.entries({ ...ALLOWED, ...REFUSED })) {
        mkdirSync(dirname(join(folder, "kernel", name)), { recursive: true });
        writeFileSync(join(folder, "kernel", name), text);
      }
      const oxlint = join(packageRoot, "node_modules/.bin/oxlint");
      const { status, stdout } = spawnSync(oxlint, ["--format=json"], { cwd: folder, encoding: "utf8" });
      const refused = JSON.parse(stdout).diagnostics.filter(({ code }) => code === "layers(imports)");
      expect(refused.map(({ filename }) => filename.replace("kernel/", ""))).to.have.members(Object.keys(REFUSED));
      expect(status).to.equal(1);
    } finally {
      rmSync(folder, { recursive: true });
    }
  });
});

describe("kernel/jupyter/library-names.ts", () => {
  it("lists every name that the library exports, apart from Node's own", () => {
    const { body } = parseSync(readFileSync(join(packageRoot, "kernel/index.ts"), "utf8"), { syntax: "typescript" });
    const exported = body
      .filter(({ type }) => type === "ExportNamedDeclaration")
      .flatMap(({ specifiers }) => specifiers.map(({ name, exported, orig }) => (name ?? exported ?? orig).value));
    expect([...LIBRARY_VALUES, ...LIBRARY_TYPES]).to.have.members(exported.filter((name) => !(name in globalThis)));
  });
});
