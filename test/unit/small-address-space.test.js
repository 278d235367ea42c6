import { execFileSync } from "node:child_process";
import { totalmem } from "node:os";
import { expect } from "chai";

const PROGRAM = `
import { metal } from "metalbook";
const source = \`#include <metal_stdlib>
kernel void shift(device const float* in, device float* out, constant uint& by, uint i [[thread_position_in_grid]]) {
  threadgroup float kept[64];
  kept[i] = in[i];
  out[i + by] = kept[i];
}\`;
const shift = metal.compile(source).kernel("shift");
const buffers = { in: metal.device.buffer(new Float32Array(64).fill(3)), out: metal.device.buffer(256) };
const findings = [0, 1].map((by) => shift.check({ ...buffers, by }, { threads: 64 }).findings.map(({ message }) => message));
shift.dispatch({ ...buffers, by: 0 }, { threads: 64 });
console.log(JSON.stringify([findings, buffers.out.read(Float32Array)[63]]));`;

describe("the cpu device", () => {
  // As on Arm kernels with 39-bit addresses, such as a Raspberry Pi's.
  it("runs and checks shaders in 512 GB of addresses, beside those of its own memory", function () {
    if (process.platform !== "linux") this.skip();
    const kilobytes = 2 ** 29 + Math.ceil((3 * totalmem()) / 1024);
    const command = ["-c", `ulimit -v ${kilobytes} && exec "$0" --input-type=module`, process.execPath];
    const env = { ...process.env, METALBOOK_THREADS: "8", METALBOOK_DEVICE: "cpu" };
    expect(JSON.parse(execFileSync("sh", command, { input: PROGRAM, env }))).to.deep.equal([
      [[], ['Thread 63 writes out[64], but "out" has 64 elements.']],
      3,
    ]);
  });
});
