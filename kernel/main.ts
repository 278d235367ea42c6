// The kernel: `node main.js CONNECTION_FILE`. The socket thread is started before anything else is loaded, so that the
// two threads load side by side. Each uses `require`, which loads a module in less time than `import` does.
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";

const worker = new Worker(new URL("./jupyter/worker.js", import.meta.url), {
  stdout: true,
  stderr: true,
  trackUnmanagedFds: false,
  resourceLimits: { maxYoungGenerationSizeMb: 8 },
});
const { start } = createRequire(import.meta.url)("./jupyter/start.js") as typeof import("./jupyter/start.js");
start(worker);
