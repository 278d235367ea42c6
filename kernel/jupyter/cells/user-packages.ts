// A notebook inside Metalbook's own folder has Metalbook's package.json as its nearest, so npm would change the packages
// that Metalbook runs on. Such notebooks share a project of their own instead.
import { existsSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { packageRoot } from "../../base/installation/package-root.js";

const ROOT = resolve(packageRoot);
const USER_PROJECT = join(ROOT, "notebooks");
const USER_PACKAGES = join(USER_PROJECT, "node_modules");
/** Local `.js` files stay ES modules, as they are under Metalbook's package.json. */
const MANIFEST = { private: true, type: "module" };

const isUnderNpmStart = process.env.npm_package_json === join(ROOT, "package.json");
const isInMetalbook = (folder: string): boolean => `${folder}/`.startsWith(`${ROOT}/`);

/** Whether the project that npm would find from the folder is Metalbook, or the one that stands in for it. */
function sharesUserProject(folder: string): boolean {
  if (!isInMetalbook(folder)) return false;
  const isProject = (): boolean => ["package.json", "node_modules"].some((name) => existsSync(join(folder, name)));
  return folder === ROOT || folder === USER_PROJECT || (!isProject() && sharesUserProject(dirname(folder)));
}

/** The name of the package that a specifier is in, if it is in one. */
export function packageOf(specifier: string): string | undefined {
  return /^(@[^/]+\/)?[^./#][^/:]*(?=\/|$)/.exec(specifier)?.[0];
}

/**
 * The file to resolve a specifier from, so that the user's package comes before Metalbook's of the same name, even where
 * Node remembers having found Metalbook's.
 */
export function importerFor(specifier: string, importer: string): string {
  const name = sharesUserProject(dirname(importer)) && packageOf(specifier);
  return name && existsSync(join(USER_PACKAGES, name)) ? join(USER_PROJECT, "package.json") : importer;
}

/** Where a notebook in the folder looks for packages first. */
export function packagesOf(folder: string): string {
  return sharesUserProject(folder) && existsSync(USER_PACKAGES) ? USER_PACKAGES : join(folder, "node_modules");
}

function createUserProject(): void {
  const manifest = join(USER_PROJECT, "package.json");
  if (!existsSync(manifest)) writeFileSync(manifest, `${JSON.stringify(MANIFEST, null, 2)}\n`);
}

/** `npm start` opens the notebooks' folder, where npm may also be run from a terminal or by `execSync`. */
export function prepareUserProject(folder: string): void {
  if (isUnderNpmStart && `${folder}/`.startsWith(`${USER_PROJECT}/`)) createUserProject();
}

/** npm is asked for its project as it is called, since the command may change folder first. */
const NPM_FUNCTION = `npm() {
  case " $* " in *" -g "* | *" --global "* | *" --location"* | *" --prefix"*) command npm "$@"; return ;; esac
  if [ "$(command npm prefix)" = "$METALBOOK_ROOT" ]; then set -- --prefix "$METALBOOK_ROOT/notebooks" "$@"; fi
  command npm "$@"
}
`;

/** What `npm start` leaves in the environment about Metalbook's own project, and from its .npmrc. */
const LEFT_BY_NPM_START = /^npm_(package_|lifecycle_|command$|config_(local_prefix|omit_lockfile_registry_resolved)$)/;

/** The script and environment that run a shell command in the folder, and leave Metalbook's packages alone. */
export function sparingMetalbook(command: string, folder: string): { script: string; env: NodeJS.ProcessEnv } {
  const kept = Object.entries(process.env).filter(([name]) => !(isUnderNpmStart && LEFT_BY_NPM_START.test(name)));
  const env = Object.fromEntries(kept);
  if (!isInMetalbook(folder) || !/\b(p?npm|yarn|bun)\b/.test(command)) return { script: command, env };
  createUserProject();
  return { script: NPM_FUNCTION + command, env: { ...env, METALBOOK_ROOT: ROOT } };
}
