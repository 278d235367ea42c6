// Ends kernels in the middle of things, and looks for what they leave.
import { existsSync, readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "chai";
import { mappings, openFiles, processesIn, survivorsIn } from "../support/processes.js";

export const OCCUPATIONS = {
  "a long shader": "spin.dispatch({ flag }, { threads: 1 }); flag.read(Uint32Array)",
  "an endless loop": "while (true);",
  "a shell command": "\n!sleep 1000",
  "a compiler": 'for (let i = 0; ; i++) metal.compile(`kernel void k(device int* o) { *o = ${i}; }`).kernel("k")',
};

export const ENDINGS = {
  SIGKILL: (kernel) => kernel.process.kill("SIGKILL"),
  shutdown: (kernel) => kernel.send("control", "shutdown_request"),
};

/** `temporary` is the kernel's TMPDIR. */
export async function endAndInspect(kernel, temporary, occupation, ending) {
  // These start the language server, the checker's host, and a child that the cell does not wait for.
  await kernel.request("complete_request", { code: "scratch.byteL" });
  await kernel.evaluate(
    "clash.check({ out: scratch }, { threads: 2 }); require('child_process').exec('sleep 1000'); 0",
  );
  await kernel.begin(`console.log("started"); ${occupation}`).until(({ stdout }) => stdout);
  await sleep(200);
  const running = processesIn(kernel.folder);
  expect(running.map(({ name }) => name)).to.include.members(["metalbook-host", "sleep"]);
  const paths = running.flatMap(({ pid }) => [...mappings(pid), ...openFiles(pid).map(({ path }) => path)]);

  ending(kernel);
  await kernel.exited;
  const survivors = await survivorsIn(kernel.folder);
  for (const { pid } of survivors) process.kill(pid, "SIGKILL");
  expect(
    survivors.map(({ name }) => name),
    "processes left",
  ).to.deep.equal([]);
  const shared = paths.filter((path) => path.startsWith("/dev/shm/") && existsSync(path));
  expect(shared, "shared-memory files left").to.deep.equal([]);
  expect(readdirSync(temporary), "temporary files left").to.deep.equal([]);
}
