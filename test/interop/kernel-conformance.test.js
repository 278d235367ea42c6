import { spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect } from "chai";
import { useKernelspec } from "../support/kernelspec.js";

describe("jupyter_kernel_test", () => {
  const jupyter = useKernelspec();

  it("passes with no section skipped", () => {
    const script = fileURLToPath(new URL("kernel_conformance.py", import.meta.url));
    const { stderr } = spawnSync(jupyter.python, [script, "-v"], {
      env: jupyter.env,
      cwd: jupyter.folder,
      encoding: "utf8",
    });
    expect(stderr, stderr).to.match(/Ran 1\d tests.*\s+OK\n/);
  });
});
