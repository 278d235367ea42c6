import { spawnSync } from "node:child_process";
import { expect } from "chai";

/** Runs other suites in a process of their own, which must pass. Gives what they printed. */
export function runMocha(args, env = process.env) {
  const { status, stdout, stderr } = spawnSync("npx", ["mocha", ...args], { env, encoding: "utf8" });
  expect(status, stdout + stderr).to.equal(0);
  return stdout;
}
