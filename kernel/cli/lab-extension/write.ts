// A prebuilt JupyterLab extension is a package.json and a script, in a data folder. It needs no build of JupyterLab.
import { createHash } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { makeFolder } from "../../base/installation/make-folder.js";
import { packageVersion } from "../../base/installation/package-root.js";
import { CONTROLS, VIEW, WIDGET_VIEW } from "../../base/views.js";
import { SHADER_CELL } from "../../jupyter/cells/shader-cell.js";
import type { Entry } from "../../msl/assist/entry.js";
import { keywords, libraryNames, macros, scopes } from "../../msl/assist/language.js";
import { builtInType, textureType } from "../../msl/syntax/vocabulary.js";
import { type Words, metalParser, registerContainer } from "./browser.js";
import { followControls } from "./controls.js";

const NAME = "metalbook";

function metalWords(): Words {
  const named = (entries: readonly Entry[], kind: Entry["kind"]): string[] =>
    entries.filter((entry) => entry.kind === kind).map(({ name }) => name);
  // The library's other types have names such as `level` and `filter`, which are more often variables.
  const isType = (name: string): boolean =>
    builtInType.test(name) ||
    textureType.test(name) ||
    /^(void|sampler|array|vec|atomic|simdgroup_\w+|\w+_vote)$/.test(name);
  return {
    keywords: named(keywords, "keyword"),
    types: named(libraryNames, "class").filter(isType),
    functions: named(libraryNames, "function"),
    constants: named([...libraryNames, ...macros], "constant"),
    scopes: [...scopes.keys()],
  };
}

/** Writes the extension under a Jupyter data folder, and returns its own folder. */
export function writeLabExtension(dataFolder: string): string {
  const types = JSON.stringify({ view: VIEW, controls: CONTROLS, widget: WIDGET_VIEW });
  const script = `(${registerContainer})("${NAME}", (${metalParser})(${JSON.stringify(metalWords())}), ${SHADER_CELL}, ${types}, ${followControls});\n`;
  // Browsers may keep an extension's script for good, so its name changes with it.
  const load = `static/remoteEntry.${createHash("sha256").update(script).digest("hex").slice(0, 16)}.js`;
  const manifest = {
    name: NAME,
    version: packageVersion(),
    description: "Highlights %%metal cells, and draws Metalbook's views and controls",
    license: "MIT",
    dependencies: { "@jupyterlab/codemirror": "^4.0.0" },
    jupyterlab: { extension: true, _build: { load, extension: "./extension" } },
  };
  const folder = join(dataFolder, "labextensions", NAME);
  rmSync(join(folder, "static"), { recursive: true, force: true });
  makeFolder(join(folder, "static"));
  writeFileSync(join(folder, load), script);
  writeFileSync(join(folder, "package.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  return folder;
}
