// Checks cells' types as the kernel does, without running them.
import { DECLARATIONS } from "#kernel/jupyter/assistance.js";
import { isObjectLiteral, rewrite } from "#kernel/jupyter/cells/rewrite.js";
import { SHADER_CELL } from "#kernel/jupyter/cells/shader-cell.js";
import { typescriptOf } from "#kernel/jupyter/cells/steps.js";
import { CellModules } from "#kernel/jupyter/cells/types/cell-modules.js";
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
  return {
    /** The warnings under each cell of a new notebook. */
    async warningsOf(cells) {
      const modules = new CellModules(DECLARATIONS.preloaded);
      const warnings = [];
      for (const cell of cells.map(checkedCell)) {
        const check = (server) => warningsAbout(server, cell, modules.assignedProperties);
        warnings.push(await project.use(modules.add(cell), "typing", check));
      }
      return warnings;
    },
    /** Lends the compiler's view of a cell. */
    withChecker: (code, work) =>
      project.use(new CellModules(DECLARATIONS.preloaded).draft(code), "typing", async (server) => {
        await server.ask("diagnostic");
        return server.withChecker(work);
      }),
    close: () => project.close(),
  };
}
