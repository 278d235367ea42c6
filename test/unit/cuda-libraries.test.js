import { execFileSync, spawn } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect } from "chai";
import { missingNvrtc, nvrtcCandidates } from "#kernel/backends/cuda/find-libraries.js";

describe("the search for CUDA's libraries", () => {
  const original = process.env;
  let home;
  beforeEach(() => {
    home = fs.mkdtempSync(join(tmpdir(), "metalbook it's $é-"));
    process.env = { HOME: home, XDG_DATA_HOME: join(home, "data"), PATH: join(home, "bin") };
  });
  afterEach(() => {
    process.env = original;
    fs.rmSync(home, { recursive: true });
  });

  function put(path, text = "") {
    fs.mkdirSync(dirname(join(home, path)), { recursive: true });
    fs.writeFileSync(join(home, path), text, { mode: 0o755 });
    return join(home, path);
  }
  const python = (path, ...folders) =>
    put(path, `#!/bin/sh\necho\n${folders.map((folder) => `echo "$HOME/${folder}"`).join("\n")}`);
  /** Without what this machine may have of its own. */
  const found = (major) => [...nvrtcCandidates(major)].filter(([library]) => library.startsWith(home));

  it("finds pip's wheels with their companions, and none too new for the driver", () => {
    python("bin/python3", "python.zip", "broken", "site-packages", "target");
    put("python.zip");
    put("broken/nvidia");
    const old = ["libnvrtc.so.12", "libnvrtc-builtins.so.12.9"].map((name) =>
      put(`target/nvidia/cuda_nvrtc/lib/${name}`),
    );
    const fresh = [put("site-packages/nvidia/cu13/lib/libnvrtc.so.13")];
    expect(found(13)).to.deep.equal([fresh, old]);
    expect(found(12)).to.deep.equal([old]);
  });

  it("prefers a toolkit, then conda, and needs no Python", () => {
    const paths = ["toolkit/lib", "conda/lib", "data/metalbook/cuda/nvidia/cu13/lib"];
    const libraries = paths.map((folder) => put(`${folder}/libnvrtc.so.13`));
    Object.assign(process.env, { CUDA_HOME: join(home, "toolkit"), CONDA_PREFIX: join(home, "conda") });
    expect(found(13).flat()).to.deep.equal(libraries);
  });

  it("asks the Python that runs Jupyter, though it is not on PATH", function () {
    if (process.platform !== "linux") this.skip();
    const library = put("venv/site-packages/nvidia/cu13/lib/libnvrtc.so.13");
    const jupyter = spawn("/bin/sh", [], { argv0: python("venv/bin/python3.12", "venv/site-packages") });
    process.env.JPY_PARENT_PID = String(jupyter.pid);
    // Linux fills this in just after `spawn` returns.
    while (!fs.readFileSync(`/proc/${jupyter.pid}/cmdline`, "utf8").includes("python3.12"));
    try {
      expect(found(13)).to.deep.equal([[library]]);
    } finally {
      jupyter.kill();
    }
  });

  it("looks only where METALBOOK_CUDA_LIBRARIES says, and names it when nothing is there", () => {
    put("data/metalbook/cuda/nvidia/cu13/lib/libnvrtc.so.13");
    process.env.METALBOOK_CUDA_LIBRARIES = join(home, "empty");
    expect([...nvrtcCandidates(13)]).to.deep.equal([]);
    expect(missingNvrtc(13)).to.include(`METALBOOK_CUDA_LIBRARIES is "${join(home, "empty")}"`);
  });

  it("gives a command for the driver's wheel that a shell reads rightly", () => {
    put("bin/python3", '#!/bin/sh\nprintf "%s\\n" "$@"');
    const wordsOf = (major) => {
      const [command] = /python3 .*/.exec(missingNvrtc(major));
      return execFileSync("/bin/sh", ["-c", command], { encoding: "utf8" }).trimEnd().split("\n").slice(-2);
    };
    expect(wordsOf(12)).to.deep.equal([join(home, "data/metalbook/cuda"), "nvidia-cuda-nvrtc-cu12"]);
    expect(wordsOf(13)[1]).to.equal("nvidia-cuda-nvrtc==13.*");
    expect(missingNvrtc(11)).to.include("Update the driver");
  });
});
