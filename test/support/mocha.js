import { spawnSync } from "node:child_process";
import { expect } from "chai";

/** Set by `npm run test:whole`. Otherwise a test that repeats others, on another compiler or a stand-in, takes a part. */
export const IS_WHOLE = Boolean(process.env.METALBOOK_WHOLE_TESTS);

export const conformanceSuites = (...names) => names.map((name) => `test/conformance/${name}.test.js`);

/** All that a back end does with buffers, textures and queues. */
export const DEVICE_SUITES = conformanceSuites(
  ..."binding buffers dispatch linking queues shader-errors textures".split(" "),
);

/** Users' shaders, in the forms that the translator rewrites. */
export const LANGUAGE_SUITES = conformanceSuites(
  ..."bounds clang-dialect conversions library-functions simd".split(" "),
);

/** Between them, these write the main families of our own shaders. */
export const FAMILY_SUITES = conformanceSuites(
  ..."compile-networks coreml-pictures decoding-kernels nn-operations nn-optimizers".split(" "),
  ..."nn-recurrent numerics quantized reproducibility rope".split(" "),
  ..."sampling tensor-elementwise tensor-functions tensor-products tensor-values".split(" "),
);

/** Runs other suites in a process of their own, which must pass. Gives what they printed. */
export function runMocha(args, env = process.env) {
  const command = ["node_modules/mocha/bin/mocha.js", ...args];
  const { status, stdout, stderr } = spawnSync(process.execPath, command, { env, encoding: "utf8" });
  expect(status, stdout + stderr).to.equal(0);
  return stdout;
}
