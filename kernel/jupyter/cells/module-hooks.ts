// Node's module hooks, for TypeScript, JSON and the reloading of local files. They run on the main thread where Node
// has `registerHooks`, and otherwise on a thread of their own, where the next hook answers with a promise.
import { existsSync, readFileSync, statSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { BroadcastChannel, type MessagePort } from "node:worker_threads";
import { distUrl } from "../../base/installation/package-root.js";
import { guardFile } from "./guards.js";
import { ParseError, parses, transpile } from "./syntax.js";
import { importerFor, packageOf } from "./user-packages.js";

export interface HookSetup {
  /** The URL that cells import from. */
  notebook: string;
  /** From package names to the URLs that they mean in any folder. */
  aliases: Record<string, string>;
  /** Counts the imports from cells that have failed. */
  failures: Int32Array;
  /** Receives each file that is rewritten. */
  port: MessagePort;
}

export interface CompiledFile {
  url: string;
  path: string;
  text: string;
  /** Undefined for JavaScript. */
  map: string | undefined;
}

interface Context {
  parentURL?: string;
  conditions?: Iterable<string>;
  importAttributes?: Record<string, string>;
}

interface Result {
  url?: string;
  format?: string;
  source?: string;
  shortCircuit?: boolean;
}

type Next = (specifier: string, context: Context) => Result | Promise<Result>;

interface LocalFile {
  stamp: string;
  /** Node never loads a URL twice, so each edit gets a new one. */
  url: string;
  imports: Map<string, LocalFile>;
}

const OUR_FOLDER = fileURLToPath(distUrl);
const files = new Map<string, LocalFile>();
/** Files first loaded by a cell's latest import. If that fails they need new URLs, since Node caches the failure. */
const unproven = new Set<LocalFile>();
const versions = new Map<string, number>();
let setup: HookSetup;
let failuresSeen = 0;
/** Carries the path of each local file that is loaded, to kernel/base/provenance/files.ts. */
let imports: BroadcastChannel;

export function initialize(given: HookSetup): void {
  setup = given;
  imports = new BroadcastChannel("metalbook.imports");
  imports.unref();
}

export function isLocal(path: string): boolean {
  return path.startsWith("/") && !path.includes("/node_modules/") && !path.startsWith(OUR_FOLDER);
}

export function stampOf(path: string): string {
  const stats = statSync(path, { bigint: true, throwIfNoEntry: false });
  return `${stats?.ctimeNs} ${stats?.size}`;
}

/** TypeScript lets an import leave out its extension, or say `.js` for `.ts`. */
export function findFile(path: string): string | undefined {
  const endings = ["", ".ts", ".js", "/index.ts", "/index.js"];
  const candidates = [...endings.map((ending) => path + ending), path.replace(/\.([cm]?)js$/, ".$1ts")];
  return candidates.find((candidate) => {
    try {
      return statSync(candidate).isFile();
    } catch {
      return false;
    }
  });
}

/**
 * Throws if a package is not installed. Node must not be the one to find that out: it would remember that the package
 * has no package.json, and misread it once it was installed.
 */
export function checkInstalled(specifier: string, importer: string, code: string): void {
  const name = packageOf(specifier);
  if (!name || isBuiltin(specifier)) return;
  for (const folder of createRequire(importer).resolve.paths(name) ?? []) {
    if (existsSync(join(folder, name)) || findFile(join(folder, name))) return;
    // A package may also import itself by name.
    const manifest = join(folder, "../package.json");
    if (existsSync(manifest) && JSON.parse(readFileSync(manifest, "utf8").trim()).name === name) return;
  }
  throw Object.assign(new Error(`Cannot find package '${name}'. To install it, run: %npm install ${name}`), { code });
}

export function compileFile(path: string, url: string, commonjs: boolean): { code: string; file: CompiledFile } {
  const text = readFileSync(path, "utf8");
  try {
    const { code, map } = transpile(guardFile(text).text, { commonjs });
    return { code, file: { url, path, text, map } };
  } catch (error) {
    if (!(error instanceof ParseError)) throw error;
    throw new SyntaxError(`${error.message} (${path}:${error.position.line + 1}:${error.position.column + 1})`);
  }
}

export function resolve(specifier: string, context: Context, next: Next): Result | Promise<Result> {
  if (isRequire(context)) return next(specifier, context);
  if (Object.hasOwn(setup.aliases, specifier)) return { url: setup.aliases[specifier], shortCircuit: true };
  const parent = context.parentURL?.startsWith("file:") ? fileURLToPath(context.parentURL) : "";
  if (context.parentURL === setup.notebook) forgetFailures();
  const importer = isLocal(parent) || context.parentURL === setup.notebook ? importerFor(specifier, parent) : parent;
  if (importer !== parent) context = { ...context, parentURL: pathToFileURL(importer).href };
  if (isLocal(importer)) checkInstalled(specifier, importer, "ERR_MODULE_NOT_FOUND");
  if (isLocal(parent) && /^\.{0,2}\/[^?#]*$/.test(specifier)) {
    const found = findFile(fileURLToPath(new URL(specifier, context.parentURL)));
    if (found) specifier = pathToFileURL(found).href;
  }

  const withVersion = (result: Result): Result => {
    const path = /^file:[^?#]*$/.test(result.url!) ? fileURLToPath(result.url!) : "";
    // JSON that the user imports from a package is data, and so belongs in the provenance.
    if (isLocal(importer) && path.endsWith(".json")) imports.postMessage(path);
    if (!isLocal(path)) return result;
    const file = currentVersion(path);
    files.get(parent)?.imports.set(path, file);
    return { ...result, url: file.url };
  };
  return andThen(next(specifier, context), withVersion);
}

export function load(url: string, context: Context, next: Next): Result | Promise<Result> {
  if (!url.startsWith("file:") || isRequire(context)) return next(url, context);
  const path = fileURLToPath(url);
  if (isLocal(path)) imports.postMessage(path);
  if (path.endsWith(".json") && !context.importAttributes?.type) {
    return next(url, { ...context, importAttributes: { type: "json" } });
  }
  if (path.endsWith(".cts")) {
    const source = `import { createRequire as from } from "node:module";
      export default from(import.meta.url)(${JSON.stringify(path)});`;
    return { format: "module", source, shortCircuit: true };
  }
  if (!/\.m?ts$/.test(path)) return andThen(next(url, context), (result) => guardJavaScript(result, url, path));
  const { code, file } = compileFile(path, url, false);
  setup.port.postMessage(file);
  return { format: "module", source: code, shortCircuit: true };
}

function guardJavaScript(result: Result, url: string, path: string): Result {
  if (result.format !== "module" || !isLocal(path)) return result;
  const text = readFileSync(path, "utf8");
  // Node reports a syntax error itself.
  if (!parses(text)) return result;
  setup.port.postMessage({ url, path, text, map: undefined } satisfies CompiledFile);
  return { ...result, source: guardFile(text).text };
}

function andThen(result: Result | Promise<Result>, finish: (result: Result) => Result): Result | Promise<Result> {
  return result instanceof Promise ? result.then(finish) : finish(result);
}

function isRequire({ conditions = [] }: Context): boolean {
  return [...conditions].includes("require");
}

function forgetFailures(): void {
  const failures = Atomics.load(setup.failures, 0);
  if (failures !== failuresSeen) for (const file of unproven) file.stamp = "failed";
  failuresSeen = failures;
  unproven.clear();
}

function currentVersion(path: string): LocalFile {
  if (isFresh(path, new Set())) return files.get(path)!;
  const version = (versions.get(path) ?? 0) + 1;
  const url = pathToFileURL(path).href + (version > 1 ? `?version=${version}` : "");
  const file = { stamp: stampOf(path), url, imports: new Map() };
  versions.set(path, version);
  files.set(path, file);
  unproven.add(file);
  return file;
}

/** Whether neither a file nor anything that it imports has changed since it was loaded. */
function isFresh(path: string, visited: Set<string>): boolean {
  if (visited.has(path)) return true;
  visited.add(path);
  const file = files.get(path);
  if (file?.stamp !== stampOf(path)) return false;
  return [...file.imports].every(([other, linked]) => files.get(other) === linked && isFresh(other, visited));
}
