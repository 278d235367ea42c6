// npm runs this in a checkout, and in the temporary clone that it packs for an installation from a git URL.
import { existsSync, mkdirSync, realpathSync, unlinkSync } from "node:fs";
import { join, sep } from "node:path";
import { isCheckout, node } from "./checkout.js";

const { npm_execpath: npm, npm_config_cache: cache, npm_config_global_prefix: prefix } = process.env;
const here = process.cwd();
const onlyHere = ["--global=false", "--location=project", "--prefix", here, "--no-dry-run"];
const compiler = "node_modules/typescript/bin/tsc";

/**
 * To install the clone's dependencies, npm starts another npm. That one inherits `--global`, and so installs nothing
 * here, and puts a link to the clone, which is about to be deleted, where the package should go.
 *
 * Dependencies that were being unpacked there would be lost too. That is why package.json bundles one: npm finishes a
 * package with a bundle before it starts on the others.
 */
function undoGlobalLink() {
  const destination = join(prefix, "lib", "node_modules", "metalbook");
  if (!existsSync(destination) || realpathSync(destination) !== here) return;
  unlinkSync(destination);
  mkdirSync(destination);
}

if (isCheckout) {
  const isTemporary = cache !== undefined && existsSync(cache) && here.startsWith(realpathSync(cache) + sep);
  if (isTemporary) undoGlobalLink();
  // The build needs no development dependency.
  if (!existsSync(compiler)) node(npm, "ci", ...onlyHere, "--omit=dev", "--ignore-scripts");
  node(compiler);
  if (!isTemporary && process.env.npm_command !== "pack") node("dist/backends/host/build-native.js");
}
