import Module, { createRequire, isBuiltin } from "node:module";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { constants, Script } from "node:vm";
import { MessageChannel, receiveMessageOnPort } from "node:worker_threads";
import { guardFile } from "./guards.js";
import * as hooks from "./module-hooks.js";
import type { Scripts } from "./scripts.js";
import { importerFor, prepareUserProject } from "./user-packages.js";

type Namespace = Record<string, unknown>;
type Import = (specifier: string, options?: ImportCallOptions) => Promise<Namespace>;

/** The parts of Node's CommonJS loader that every TypeScript runner patches, or that its types leave out. */
interface Loader {
  _resolveFilename(request: string, parent: Module | undefined, ...rest: unknown[]): string;
  _extensions: Record<string, (module: Module & { _compile(code: string, path: string): void }, path: string) => void>;
  _pathCache: Record<string, string>;
  registerHooks?(hooks: object): void;
}

/** `import` and `require` for cells, as if from a file in the notebook's folder. */
export class Modules {
  readonly require: NodeJS.Require;
  readonly meta: { url: string; dirname: string; filename: string; resolve(specifier: string): string };
  readonly #notebook: string;
  readonly #aliases: Record<string, string>;
  readonly #scripts: Scripts;
  readonly #failures = new Int32Array(new SharedArrayBuffer(4));
  readonly #stamps = new WeakMap<Module, string>();
  #import?: Import;
  #pending = 0;

  constructor(folder: string, aliases: Record<string, string>, scripts: Scripts) {
    this.#notebook = join(folder, "notebook");
    this.#aliases = aliases;
    this.#scripts = scripts;
    const require = createRequire(this.#notebook);
    this.require = Object.assign((specifier: string): unknown => {
      if (isBuiltin(specifier)) return require(specifier);
      this.#forgetEditedModules();
      // A package may have been installed since, nearer than the one that Node remembers.
      (Module as unknown as Loader)._pathCache = Object.create(null);
      try {
        return require(require.resolve(specifier));
      } finally {
        this.#stampNewModules();
      }
    }, require);
    const url = pathToFileURL(this.#notebook).href;
    const resolveUrl = (specifier: string): string => {
      if (/^\.{0,2}\//.test(specifier)) return new URL(specifier, url).href;
      return isBuiltin(specifier)
        ? specifier.replace(/^(node:)?/, "node:")
        : pathToFileURL(require.resolve(specifier)).href;
    };
    this.meta = { url, dirname: folder, filename: this.#notebook, resolve: resolveUrl };
    this.#teachRequire();
    prepareUserProject(folder);
  }

  async import(specifier: string, options?: ImportCallOptions): Promise<Namespace> {
    if (isBuiltin(specifier)) return import(specifier, options);
    this.#import ??= this.#teachImport();
    this.#forgetEditedModules();
    this.#pending++;
    try {
      return await this.#import(specifier, options);
    } catch (error) {
      Atomics.add(this.#failures, 0, 1);
      throw error;
    } finally {
      this.#pending = Math.max(this.#pending - 1, 0);
      this.#stampNewModules();
    }
  }

  /** After an interrupt: lets modules that it caught loading be loaded again. */
  recover(): void {
    if (this.#pending > 0) Atomics.add(this.#failures, 0, 1);
    this.#pending = 0;
    for (const [path, module] of Object.entries(this.require.cache))
      if (!module!.loaded) delete this.require.cache[path];
  }

  #add({ url, path, text, map }: hooks.CompiledFile): void {
    this.#scripts.add(url, { source: { name: path, text }, map, rewritten: guardFile(text) });
  }

  #teachRequire(): void {
    const loader = Module as unknown as Loader;
    for (const extension of [".ts", ".cts", ".mts"]) {
      loader._extensions[extension] = (module, path) => {
        const { code, file } = hooks.compileFile(path, path, true);
        this.#add(file);
        module._compile(code, path);
      };
    }
    const resolveFilename = loader._resolveFilename.bind(Module);
    loader._resolveFilename = (request, parent, ...rest) => {
      if (Object.hasOwn(this.#aliases, request)) return fileURLToPath(this.#aliases[request]);
      const importer = parent?.filename ?? "";
      const isUsers = hooks.isLocal(importer) || importer === this.#notebook;
      if (!isUsers || (rest[1] as { paths?: string[] })?.paths) return resolveFilename(request, parent, ...rest);
      const nearer = importerFor(request, importer);
      if (nearer !== importer) return createRequire(nearer).resolve(request);
      hooks.checkInstalled(request, importer, "MODULE_NOT_FOUND");
      const found = /^\..*\.[cm]?js$/.test(request) ? hooks.findFile(resolve(dirname(importer), request)) : undefined;
      return resolveFilename(found ?? request, parent, ...rest);
    };
  }

  #teachImport(): Import {
    const { port1, port2 } = new MessageChannel();
    const data: hooks.HookSetup = {
      notebook: this.meta.url,
      aliases: this.#aliases,
      failures: this.#failures,
      port: port2,
    };
    const { registerHooks } = Module as unknown as Loader;
    if (registerHooks) {
      hooks.initialize(data);
      registerHooks({ resolve: hooks.resolve, load: hooks.load });
    } else {
      Module.register("./module-hooks.js", import.meta.url, { data, transferList: [port2] });
    }
    this.#scripts.refresh = () => {
      for (let next; (next = receiveMessageOnPort(port1));) this.#add(next.message as hooks.CompiledFile);
    };

    // Silences Node's warnings that this loader and JSON modules are experimental, since the user chose neither.
    const { emitWarning } = process;
    process.emitWarning = (warning, ...rest) => {
      if (!/USE_MAIN_CONTEXT_DEFAULT_LOADER|Importing JSON/.test(String(warning))) {
        Reflect.apply(emitWarning, process, [warning, ...rest]);
      }
    };
    return new Script("(specifier, options) => import(specifier, options)", {
      filename: this.#notebook,
      importModuleDynamically: constants.USE_MAIN_CONTEXT_DEFAULT_LOADER,
    }).runInThisContext() as Import;
  }

  #localModules(): Module[] {
    return Object.values(this.require.cache).filter((module) => hooks.isLocal(module?.filename ?? "")) as Module[];
  }

  #stampNewModules(): void {
    for (const module of this.#localModules()) {
      if (!this.#stamps.has(module)) this.#stamps.set(module, hooks.stampOf(module.filename));
    }
  }

  /** Drops edited CommonJS files from the cache, and the files that required them. */
  #forgetEditedModules(): void {
    this.#stampNewModules();
    const local = this.#localModules().filter(({ filename }) => !filename.endsWith(".node"));
    const stale = new Set(local.filter((module) => this.#stamps.get(module) !== hooks.stampOf(module.filename)));
    for (const module of stale) {
      delete this.require.cache[module.filename];
      for (const parent of local) if (parent.children.includes(module)) stale.add(parent);
    }
  }
}
