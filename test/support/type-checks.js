// Checks cells' types as the kernel does, without running them.
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { DECLARATIONS } from "#kernel/jupyter/assistance.js";
import { isObjectLiteral, rewrite } from "#kernel/jupyter/cells/rewrite.js";
import { SHADER_CELL } from "#kernel/jupyter/cells/shader-cell.js";
import { typescriptOf } from "#kernel/jupyter/cells/steps.js";
import { CellModules } from "#kernel/jupyter/cells/types/cell-modules.js";
import { Changes } from "#kernel/jupyter/cells/types/changes.js";
import { isFalseAlarm } from "#kernel/jupyter/cells/types/false-alarms.js";
import { Project } from "#kernel/jupyter/cells/types/project.js";
import { warningsAbout } from "#kernel/jupyter/cells/types/warnings.js";
import { Variables } from "#kernel/jupyter/cells/variables.js";
import { ROOT } from "./manual.js";

function checkedCell(text) {
  const kernels = SHADER_CELL.test(text) && [...text.matchAll(/kernel\s+void\s+(\w+)/g)];
  const code = kernels
    ? kernels.map(([, name]) => `const ${name} = null! as import("metalbook").Kernel;`).join("\n")
    : typescriptOf(text, () => false);
  return {
    ...rewrite(code, new Variables()),
    source: { name: "cell", text },
    code,
    isObjectLiteral: isObjectLiteral(code),
  };
}

/** One language server for any number of notebooks. A failure of the server throws. */
export function startTypeChecks() {
  const log = (line) => {
    throw new Error(line);
  };
  const project = new Project({ folder: ROOT, aliases: DECLARATIONS.aliases, log });

  /** The compiler's errors in each, from one program. Opening each in turn, as the kernel does, is far slower. */
  const complaintsAbout = (modules) =>
    project.use(
      { text: modules.map(({ name }) => `import "./${name}";`).join(""), imports: modules },
      "typing",
      async (server) => {
        await server.ask("diagnostic");
        const folder = await server.withChecker(async ({ file }) => dirname(file.fileName));
        const reports = modules.map(({ name }) => {
          const textDocument = { uri: pathToFileURL(join(folder, `${name}.ts`)).href };
          return server.request("textDocument/diagnostic", { textDocument });
        });
        return (await Promise.all(reports)).map(({ items }) => items.filter(({ severity }) => severity === 1));
      },
    );

  return {
    /** The warnings under each cell of a new notebook. */
    async warningsOf(texts) {
      const [cells, linker] = [texts.map(checkedCell), new CellModules(DECLARATIONS.preloaded)];
      const modules = cells.map((cell) => linker.add(cell));
      const complaints = await complaintsAbout(modules);
      const [warnings, changes] = [[], new Changes()];
      for (const [at, cell] of cells.entries()) {
        const isSuspect = complaints[at].some(({ code, message }) => !isFalseAlarm(code, message, cell));
        if (!isSuspect) changes.note(cell);
        const check = (server) => warningsAbout(server, cell, changes);
        warnings.push(isSuspect ? await project.use(modules[at], "typing", check) : "");
      }
      return warnings;
    },
    /** Lends the compiler's view of a cell. */
    withChecker: (code, work, milliseconds) =>
      project.use(new CellModules(DECLARATIONS.preloaded).draft(code), "typing", async (server) => {
        await server.ask("diagnostic");
        return server.withChecker(work, milliseconds);
      }),
    close: () => project.close(),
  };
}
