import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect } from "chai";
import { usableCores } from "#kernel/base/installation/cores.js";

describe("the cpu device's cores", () => {
  let folder;
  beforeEach(() => (folder = mkdtempSync(join(tmpdir(), "metalbook cores-"))));
  afterEach(() => rmSync(folder, { recursive: true }));

  const mount = (root, name, type, options) =>
    `31 24 0:27 ${root} ${join(folder, name).replaceAll(" ", "\\040")} rw,nosuid shared:9 - ${type} cgroup ${options}\n`;
  const version2 = (root = "/") => mount(root, "unified", "cgroup2", "rw,nsdelegate");

  function coresWith(files, allowed = 64) {
    for (const [name, text] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), text);
    }
    return usableCores(folder, allowed);
  }

  it("are all that are allowed where there are no control groups, as on macOS", () => {
    expect(coresWith({})).to.equal(64);
  });

  it("keep to a version 2 quota, rounded down but never to none", () => {
    const within = (limit, allowed) =>
      coresWith({ cgroup: "0::/\n", mountinfo: version2(), "unified/cpu.max": `${limit}\n` }, allowed);
    expect(["400000 100000", "125000 50000", "10000 100000", "max 100000"].map((limit) => within(limit))).to.deep.equal(
      [4, 2, 1, 64],
    );
    expect(within("400000 100000", 3)).to.equal(3);
  });

  it("keep to the least quota of any enclosing group", () => {
    const files = {
      cgroup: "0::/pods/pod:1/kernel\n",
      mountinfo: version2(),
      "unified/pods/cpu.max": "800000 100000\n",
      "unified/pods/pod:1/cpu.max": "300000 100000\n",
      "unified/pods/pod:1/kernel/cpu.max": "max 100000\n",
      "unified/pods/other/cpu.max": "100000 100000\n",
    };
    expect(coresWith(files)).to.equal(3);
  });

  it("keep to a version 1 quota, in a container that sees only its own group", () => {
    const files = (quota) => ({
      cgroup: "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/abc\n0::/\n",
      mountinfo:
        version2() +
        mount("/", "cpuset", "cgroup", "rw,cpuset") +
        mount("/docker/abc", "cpu", "cgroup", "rw,cpu,cpuacct"),
      "cpu/cpu.cfs_quota_us": `${quota}\n`,
      "cpu/cpu.cfs_period_us": "100000\n",
    });
    expect([coresWith(files(200000)), coresWith(files(-1))]).to.deep.equal([2, 64]);
  });

  it("ignore a mounted group that the process is not in", () => {
    const files = { cgroup: "0::/ours\n", mountinfo: version2("/theirs"), "unified/cpu.max": "100000 100000\n" };
    expect(coresWith(files)).to.equal(64);
  });

  it("keep to the affinity mask", function () {
    if (process.platform !== "linux") this.skip();
    const [, core] = /^Cpus_allowed_list:\s+(\d+)/m.exec(readFileSync("/proc/self/status", "utf8"));
    const program =
      'import("#kernel/base/installation/cores.js").then(({ threadCount }) => console.log(threadCount()))';
    const env = { ...process.env, METALBOOK_THREADS: "", FORCE_COLOR: "0" };
    expect(execFileSync("taskset", ["-c", core, process.execPath, "-e", program], { env }).toString()).to.equal("1\n");
  });
});
