// These scripts are JavaScript because they run before anything has been compiled.
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";

/** False in a packed copy, which has `dist` in place of the TypeScript. */
export const isCheckout = existsSync("tsconfig.json");

/** Runs a Node program. If it fails, so does this one, and adds nothing to its message. */
export function node(...args) {
  // npm 11 passes an .npmrc's allow-scripts on in this variable, where another npm refuses it.
  const env = { ...process.env, npm_config_allow_scripts: undefined };
  // Standard output is left to `npm pack`, which prints the tarball's name there.
  const { status } = spawnSync(process.execPath, args, { stdio: ["ignore", 2, 2], env });
  if (status !== 0) process.exit(status ?? 1);
}
