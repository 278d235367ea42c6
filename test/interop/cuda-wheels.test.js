import { execFileSync } from "node:child_process";
import { expect } from "chai";
import { python, useNotebookFolder } from "../support/notebooks.js";

const PROGRAM = `import { Nvrtc } from ${JSON.stringify(import.meta.resolve("#kernel/backends/cuda/nvrtc.js"))};
import { readFileSync } from "node:fs";
const compilation = new Nvrtc(13).compile("__global__ void k(int* out) { *out = 1; }", ["-arch=sm_90"]);
while (!compilation.hasEnded()) await new Promise((resolve) => setTimeout(resolve, 10));
compilation.write("k.cubin");
console.log(compilation.log ?? readFileSync("k.cubin").toString("latin1", 1, 4));`;

describe("NVIDIA's wheels, in a Python that is not on PATH", () => {
  const inFolder = useNotebookFolder();

  it("are found by a process that Jupyter started, and compile for a GPU", () => {
    const launcher = `
import json, os, subprocess
env = {"PATH": "/nowhere", "HOME": os.getcwd(), "JPY_PARENT_PID": str(os.getpid())}
command = [os.environ["NODE"], "--input-type=module", "-e", os.environ["PROGRAM"]]
print(json.dumps(subprocess.check_output(command, env=env, text=True)))`;
    const executable = python("import json, sys; print(json.dumps(sys.executable))");
    const env = { NODE: process.execPath, PROGRAM };
    const printed = execFileSync(executable, ["-c", launcher], { cwd: inFolder(), env, encoding: "utf8" });
    expect(JSON.parse(printed)).to.equal("ELF\n");
  });
});
