import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { packagesOf } from "../user-packages.js";
import { WORKSPACE_PREFIX } from "./workspace-prefix.js";

/** What JavaScript allows, and the standard types do not. */
const LENIENT_GLOBALS = `
interface Response { json: () => Promise<any> }
interface Array<T> {
  fill(): this;
  reduce(add: (list: any[], item: T, index: number, array: T[]) => any, empty: never[]): any[];
}
declare function isNaN(text: string): boolean;
declare function isFinite(text: string): boolean;
declare function parseInt(number: number, radix?: number): number;
declare function parseFloat(number: number): number;`;

/**
 * A temporary project for the language server, which wants its configuration on disk. It mirrors the path of the
 * notebook's folder, so that imports resolve as they would from there, and nothing is written beside the notebook.
 */
export class Workspace {
  readonly document: string;
  readonly #root = mkdtempSync(WORKSPACE_PREFIX);
  readonly #folder: string;
  readonly #written = new Set<string>();

  /** `aliases` maps package names to the paths that they mean. */
  constructor(notebookFolder: string, aliases: Record<string, string>) {
    this.#folder = join(this.#root, notebookFolder);
    mkdirSync(this.#folder, { recursive: true });
    for (let folder = notebookFolder; ; folder = dirname(folder)) {
      if (!notebookFolder.startsWith(join(folder, "node_modules"))) {
        const packages = folder === notebookFolder ? packagesOf(folder) : join(folder, "node_modules");
        symlinkSync(packages, join(this.#root, folder, "node_modules"));
      }
      if (folder === dirname(folder)) break;
    }

    this.document = join(this.#folder, "ǂcell.ts");
    const compilerOptions = {
      target: "esnext",
      lib: ["esnext"],
      module: "preserve",
      moduleDetection: "force",
      strict: true,
      useUnknownInCatchVariables: false,
      strictPropertyInitialization: false,
      allowJs: true,
      allowImportingTsExtensions: true,
      allowUnreachableCode: true,
      allowUnusedLabels: true,
      noEmit: true,
      skipLibCheck: true,
      rootDirs: [this.#root, "/"],
      paths: Object.fromEntries(Object.entries(aliases).map(([name, path]) => [name, [path]])),
      types: ["node"],
      typeRoots: [dirname(dirname(createRequire(import.meta.url).resolve("@types/node/package.json")))],
    };
    const globals = join(this.#folder, "ǂglobals.d.ts");
    writeFileSync(
      join(this.#folder, "tsconfig.json"),
      JSON.stringify({ compilerOptions, files: [this.document, globals] }),
    );
    writeFileSync(globals, LENIENT_GLOBALS);
    writeFileSync(this.document, "");
  }

  has(module: string): boolean {
    return this.#written.has(module);
  }

  write(module: string, text: string): void {
    writeFileSync(join(this.#folder, `${module}.ts`), text);
    this.#written.add(module);
  }

  remove(): void {
    rmSync(this.#root, { recursive: true, force: true });
  }
}
