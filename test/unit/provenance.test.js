import { execFileSync } from "node:child_process";
import { readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "chai";
import { coreml, metal, tensor } from "metalbook";
import { SystemCompiler } from "#kernel/backends/cpu/compiler.js";
import { draw } from "#kernel/display/views/draw.js";
import { compareProvenance } from "#kernel/notebook/compare-provenance.js";
import { noteFile } from "#kernel/base/provenance/files.js";
import { adderPackage, useModelFolders } from "../support/coreml.js";
import { expectSafe, textOf } from "../support/displays.js";
import { useRunFolder } from "../support/runs.js";

describe("metal.about()", () => {
  const folder = useRunFolder();
  const write = useModelFolders();
  const sha256sum = (path) => execFileSync("sha256sum", [path], { encoding: "utf8" }).slice(0, 64);
  const hashesOf = (path) =>
    metal
      .about()
      .files.filter((file) => file.path.endsWith(path.split("/").slice(-2).join("/")))
      .map(({ sha256 }) => sha256);

  it("has what a file held each time that it was loaded, and shows its name as text", async () => {
    const path = folder.path("<script>.npy");
    const expected = [];
    for (const number of [1, 2, 2]) {
      await tensor.save(path, tensor([number]));
      await tensor.load(path);
      expected.push(sha256sum(path));
    }
    expect(hashesOf(path)).to.deep.equal(expected.slice(0, 2));
    const bundle = draw(metal.about());
    expectSafe(bundle);
    expect(textOf(bundle)).to.include("<script>.npy").and.include(metal.device.compiler);
  });

  it("tells apart processors of one name, by the instructions that shaders are built for", function () {
    const flags = process.platform === "linux" ? readFileSync("/proc/cpuinfo", "utf8") : "";
    if (!/ avx2 /.test(flags)) this.skip();
    metal.devices();
    const now = metal.about();
    const cpu = now.devices.find(({ backend }) => backend === "cpu");
    expect(cpu.instructions).to.match(/ avx512f /.test(flags) ? /^AVX-512 / : /^AVX2 /);

    const without = (feature) => {
      const command = folder.path(`without-${feature}`);
      writeFileSync(command, `#!/bin/sh\nexec c++ "$@" -mno-${feature}\n`, { mode: 0o700 });
      return new SystemCompiler({ command, platform: "linux", arch: "x64" }).instructions;
    };
    const [narrow, noHalves] = ["avx", "f16c"].map(without);
    expect(narrow).to.match(/^SSE /);
    expect(noHalves).to.not.equal(cpu.instructions);

    const changesFrom = (instructions) =>
      compareProvenance({ ...now, devices: [{ ...cpu, instructions }] }, { ...now, devices: [cpu] }, true);
    expect(changesFrom(narrow)).to.deep.equal([`instructions: ${narrow} → ${cpu.instructions}`]);
    expect(changesFrom(undefined)).to.deep.equal([]);
  });

  it("has a model's weights", async () => {
    const model = write(adderPackage(), "adder.mlpackage");
    await coreml.load(model);
    const weights = join(
      model,
      Object.keys(adderPackage()).find((name) => name.endsWith("weight.bin")),
    );
    expect(hashesOf(weights)).to.include(sha256sum(weights));
  });

  it("hashes a large file before saving over it, and gives no hash of what it never loaded", async () => {
    const [saved, changed] = ["saved.npy", "changed.npy"].map((name) => folder.path(name));
    for (const path of [saved, changed]) {
      execFileSync("truncate", ["--size=65M", path]);
      noteFile(path);
    }
    const expected = sha256sum(saved);
    await tensor.save(saved, tensor([1]));
    truncateSync(changed, 10);
    expect([hashesOf(saved), hashesOf(changed)]).to.deep.equal([[expected], [undefined]]);
  });

  it("gives a default seed that repeats a run", () => {
    const program = `import { metal, tensor } from "metalbook";
console.log(JSON.stringify([tensor.rand([2]).toArray(), tensor.rand([2], { seed: 2n ** 60n }) && metal.about().seeds]));`;
    const run = (METALBOOK_SEED) =>
      JSON.parse(
        execFileSync(process.execPath, ["--input-type=module", "-e", program], {
          env: { ...process.env, METALBOOK_SEED },
        }),
      );
    const [numbers, seeds] = run("");
    expect(seeds).to.deep.include({ defaultWasUsed: true, given: ["1152921504606846976"] });
    expect(run(String(seeds.default))[0]).to.deep.equal(numbers);
    expect(tensor.rand([2], { seed: seeds.default }).toArray()).to.deep.equal(numbers);
  });

  it("is compared fact by fact", () => {
    const file = { path: "hf:a/b/w.npy", bytes: 1, revision: "old" };
    const now = {
      ...metal.about(),
      files: [
        { ...file, revision: "new" },
        { path: "later", bytes: 2 },
      ],
    };
    const was = { ...now, versions: { ...now.versions, metalbook: "0.0.1" }, files: [file] };
    const changes = [
      `Metalbook: 0.0.1 → ${now.versions.metalbook}`,
      "hf:a/b/w.npy: 1 bytes, revision old → 1 bytes, revision new",
    ];
    expect(compareProvenance(was, now, false)).to.deep.equal(changes);
    expect(compareProvenance(was, now, true)).to.deep.equal([...changes, "later: not loaded → 2 bytes"]);
  });
});
