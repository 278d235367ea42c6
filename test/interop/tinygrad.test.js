// Kernels that tinygrad renders for Apple's GPUs, against NumPy's answers.
import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect } from "chai";
import { decodeHalf } from "#kernel/device/half.js";
import { onEveryDevice } from "../support/devices.js";
import { expectClose } from "../support/tensors.js";

const ARRAYS = {
  float32: Float32Array,
  float16: Uint16Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
};

function renderPrograms() {
  const script = fileURLToPath(new URL("tinygrad_kernels.py", import.meta.url));
  const printed = execFileSync(process.env.METALBOOK_PYTHON ?? "python3", [script], {
    encoding: "utf8",
    maxBuffer: 1 << 28,
  });
  return printed.trim().split("\n").map(JSON.parse);
}

function runProgram(device, { steps, sizes, dtype }) {
  const buffers = [];
  const buffer = (number) => (buffers[number] ??= device.buffer(sizes[number]));
  for (const { source, buffers: numbers, threadgroups, threadgroup, ...step } of steps) {
    if (step.data !== undefined) buffer(step.buffer).write(Buffer.from(step.data, "base64"));
    if (!source) continue;
    const library = device.compile(source);
    const kernel = library.kernel(library.functionNames[0]);
    const args = Object.fromEntries(kernel.parameters.map(({ name }, i) => [name, buffer(numbers[i])]));
    kernel.dispatch(args, { threadgroups, threadgroup });
  }
  const values = Array.from(buffer(steps.at(-1).result).read(ARRAYS[dtype]), Number);
  return dtype === "float16" ? values.map((bits) => decodeHalf(bits, "float16")) : values;
}

describe("tinygrad's kernels", function () {
  this.timeout(600_000);
  let programs;
  before(() => (programs = renderPrograms()));

  it("are at least 200, and use barriers and SIMD-group matrices", () => {
    const sources = [...new Set(programs.flatMap(({ steps }) => steps.flatMap(({ source }) => source ?? [])))];
    expect(sources.length).to.be.at.least(200);
    expect(sources.join()).to.contain("threadgroup_barrier").and.to.contain("simdgroup_multiply_accumulate");
  });

  onEveryDevice((device) => {
    it("give NumPy's answers", () => {
      const failures = programs.flatMap((program) => {
        try {
          expectClose(runProgram(device(), program), program.expected, program.halves ? 2e-2 : 1e-4);
          return [];
        } catch (error) {
          return [`${program.title}: ${error.message}`];
        }
      });
      expect(failures).to.deep.equal([]);
    });
  });
});
