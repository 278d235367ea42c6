import { expect } from "chai";
import { useKernel } from "../support/kernel-client.js";
import { notebookOf, shownBy, useRunFolder } from "../support/runs.js";

const SHADER = `
kernel void share(device float* data, constant uint& n, constant uint& rounds, uint i [[thread_position_in_grid]]) {
  float x = 0;
  for (uint k = 0; k < rounds; k++) x += data[k % 8];
  float unsure;
  if (data[i] != 0) unsure = 1;
  if (i >= n) data[i] = x + unsure;
}`;
// Thread `at` finds a zero, and so uses a variable that has no value. The zero is gone before the cell ends.
const dispatch = (at, { threads = 64, rounds = 0, grid = `{ threads: ${threads} }` } = {}) =>
  `data.write(new Float32Array(${threads}).fill(1).fill(0, ${at}, ${at} + 1));
   fresh.dispatch({ data, n: 8, rounds: ${rounds} }, ${grid});
   data.write(new Float32Array(${threads}).fill(1))`;
const FRESH = `var fresh = metal.compile(${JSON.stringify(SHADER)}).kernel("share");`;
const findingsOf = (cell) =>
  cell.ofType("display_data").flatMap(({ data }) => data["text/plain"].match(/^share, checked.*/s) ?? []);

describe("a kernel's first dispatch in a notebook", () => {
  const kernel = useKernel();
  before(() => kernel().evaluate("const data = metal.device.buffer(4 << 17)"));

  /** Checks are done in order, so once a later one has been shown, this cell's would have been. */
  async function run(code) {
    const cell = await kernel().execute(code);
    expect(cell.traceback).to.equal("");
    const later = await kernel().execute(`metal.autoCheck = true; { ${FRESH.replace("var", "const")} ${dispatch(9)} }`);
    await later.until(() => findingsOf(later).length > 0);
    return cell;
  }

  it("is checked on its arguments as they were, and only once", async () => {
    const [found, ...rest] = findingsOf(await run(`${FRESH} ${dispatch(20)}; ${dispatch(21)}`));
    expect(rest).to.deep.equal([]);
    expect(found).to.include("uninitialized, line 7: Thread 20 reads").and.include("metal.autoCheck = false");
    expect(findingsOf(await run(dispatch(22)))).to.deep.equal([]);
  });

  it("shows nothing for right code, and takes none of the device's memory", async () => {
    const cell = await run(
      `${FRESH} const before = metal.device.allocatedSize; ${dispatch(0)}; metal.device.allocatedSize - before`,
    );
    expect([cell.result, cell.ofType("display_data")]).to.deep.equal(["0", []]);
  });

  it("waits for a dispatch that is small", async () => {
    expect(findingsOf(await run(`${FRESH} ${dispatch(20, { threads: 2 ** 17 })}`))).to.deep.equal([]);
    expect(findingsOf(await run(dispatch(23))).join()).to.include("Thread 23");
  });

  it("covers the last threadgroup of a long dispatch", async () => {
    const cell = await run(`${FRESH} ${dispatch(65535, { threads: 2 ** 16, rounds: 200 })}`);
    expect(findingsOf(cell).join()).to.include("first dispatch, in part").and.include("Thread 65535");
  });

  it("covers an indirect grid, and a command buffer", async () => {
    const grid = "{ threadgroups: metal.device.buffer(Uint32Array.of(2, 1, 1)), threadgroup: 32 }";
    expect(findingsOf(await run(`${FRESH} ${dispatch(40, { grid })}`)).join()).to.include("Thread 40");
    const cell = await run(`${FRESH} const commands = metal.device.queue().commandBuffer();
      commands.dispatch(fresh, { data, n: 8, rounds: 0 }, { threads: 9 });
      data.write(new Float32Array(9)); commands.commit()`);
    expect(findingsOf(cell).join()).to.include("Thread 8");
  });

  it("covers textures, arguments at an offset, and a kernel that logs", async () => {
    const source = `#include <metal_stdlib>
      kernel void share(metal::texture2d<float> image, device float* out, uint i [[thread_position_in_grid]]) {
        metal::os_log_default.log("once");
        out[i] = image.read(uint2(uint(image.read(uint2(0)).x + out[i]), 0)).x;
      }`;
    const cell =
      await run(`const image = metal.device.texture({ width: 2, height: 1, format: "r32Float", data: Float32Array.of(5, 0) });
      data.write(Float32Array.of(1, 2));
      metal.compile(${JSON.stringify(source)}).kernel("share").dispatch({ image, out: data.at(4) }, { threads: 1 })`);
    expect(findingsOf(cell).join()).to.include('reads pixel 7 of "image"');
    expect(cell.stdout).to.equal("once\n");
  });

  it("is not checked when that is switched off, or the cell asks for a check itself", async () => {
    expect(findingsOf(await run(`metal.autoCheck = false; ${FRESH} ${dispatch(20)}`))).to.deep.equal([]);
    const asked = `${FRESH} ${dispatch(20)}; fresh.check({ data, n: 8, rounds: 0 }, { threads: 1 }).ok`;
    expect(findingsOf(await run(asked))).to.deep.equal([]);
    expect((await kernel().execute("metal.autoCheck = 'no'")).traceback).to.include("must be true or false");
  });

  it("is checked though the cell throws", async () => {
    const cell = await kernel().execute(`${FRESH} ${dispatch(24)}; throw new Error("later")`);
    await cell.until(() => findingsOf(cell).length > 0);
    expect([cell.reply.evalue, findingsOf(cell)[0].includes("Thread 24")]).to.deep.equal(["later", true]);
  });

  describe("under `metalbook run`", () => {
    const folder = useRunFolder();

    it("has its findings saved, which `--check` ignores", async () => {
      const code = `const data = metal.device.buffer(256), fresh = share; ${dispatch(20)}; data.read(Float32Array)[0]`;
      folder.write("a.ipynb", notebookOf(`%%metal${SHADER}`, code));
      expect((await folder.run("a.ipynb")).status).to.equal(0);
      expect(shownBy(folder.read("a.ipynb").cells[1])).to.match(/Thread 20 reads.*1$/s);
      const { status, text } = await folder.run("--check", "a.ipynb");
      expect(status, text).to.equal(0);
    });
  });
});
