// The longest files start first, so that no core waits for one at the end. `.ci/run` prints which they are.
const { readdirSync } = require("node:fs");

const LONGEST =
  "notebooks install apple second-runs clang manual macos-build coreml-models cuda-stand-in torch-attention lab";
const first = LONGEST.split(" ").map((name) => `${name}.test.js`);
const all = readdirSync(__dirname).filter((name) => name.endsWith(".test.js"));

const interop = [...new Set([...first, ...all])].map((name) => `test/interop/${name}`);

module.exports = { spec: [...interop, "test/slow"] };
