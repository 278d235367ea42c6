// The kinds of cell that the soak mixes. Each makes a cell from a number and a source of randomness, and says what the
// cell must print and return. `variables` maps an expression to the value that it must have from then on.

import * as ofModels from "./model-cells.js";

const lines = (count, line) => Array.from({ length: count }, (_, index) => `${line(index)}\n`).join("");
/** A new name each time would be a leak of the notebook's own. */
const TENSORS = 12;
const BUFFERS = 6;
const STARTED = 'console.log("started")';

export const SHADERS = `%%metal
kernel void fill(device int* out, constant int& first, uint i [[thread_position_in_grid]]) { out[i] = first + int(i); }
kernel void stray(device int* out, constant uint& stride, uint i [[thread_position_in_grid]]) { out[i * stride] = 1; }
kernel void clash(device int* out, uint i [[thread_position_in_grid]]) { out[0] = int(i); }
// Bounded, so that a GPU is never left spinning, but far longer than any wait here.
kernel void spin(device uint* flag) {
  uint x = *flag;
  for (ulong i = 0; i < 20000000000ul; i++) x = (x ^ (x >> 7)) * 1664525 + 1;
  *flag = x;
}`;

export const OPENING = `import { writeSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
const scratch = metal.device.buffer(1024), flag = metal.device.buffer(4);
// A kernel's first dispatch is checked, and a finding would be one more output.
stray.dispatch({ out: scratch, stride: 1 }, { threads: 8 });
let total = 0;
${ofModels.MODELS}`;

/** Makes `t<slot>` hold first, first + 1, …, and reads its ends and a checksum of the whole. */
function ramp(id, { below }, variables) {
  const [name, count] = [`t${below(TENSORS)}`, 1 + below(2 ** (4 + below(17)))];
  const code = `const ${name} = tensor.arange(${count}).astype("int32").add(${id});`;
  const misplaced = `${name}.sub(tensor.arange(${count}).astype("int32")).sub(${id}).abs().max().item()`;
  variables.set(name, [`[${name}.shape[0], ${misplaced}]`, [count, 0]]);
  return { code, name, count };
}

const ordinary = {
  declare: [
    20,
    (id, _, variables) => {
      variables.set(`n${id}`, [`n${id}`, 3 * id]);
      return { code: `const n${id}: number = ${id} * 3; n${id}`, result: String(3 * id) };
    },
  ],
  assign: [
    8,
    (id, _, variables) => {
      const sum = (variables.get("total")?.[1] ?? 0) + 10 * id;
      variables.set("total", ["total", sum]);
      return { code: `for (let i = 0; i < 10; i++) total += ${id}; total`, result: String(sum) };
    },
  ],
  redeclare: [
    6,
    (id, { below }, variables) => {
      const name = `Shape${below(8)}`;
      variables.set(name, [`new ${name}().sides[999]`, id]);
      return { code: `class ${name} { sides: number[] = Array(1000).fill(${id}); }` };
    },
  ],
  print: [
    10,
    (id, { below }) => {
      const count = 1 + below(2 ** below(12));
      const code = `for (let i = 0; i < ${count}; i++) console.log("é ${id} " + i);
      writeSync(1, "native ${id}\\n"); console.error("last ${id}");`;
      return { code, stdout: `${lines(count, (i) => `é ${id} ${i}`)}native ${id}\n`, stderr: `last ${id}\n` };
    },
  ],
  printLater: [
    3,
    (id, { below }) => ({
      code: `void setTimeout(() => console.log("late ${id}"), ${below(20)})`,
      stdout: `late ${id}\n`,
      isLate: true,
    }),
  ],
  shell: [1, (id) => ({ code: `!echo child ${id}`, stdout: `child ${id}\n` })],
  display: [
    4,
    (id, { below }) => ({
      code: `display.html("<b>${id}</b>"); void display(tensor.arange(${64 * (2 + below(30))}).reshape([-1, 64]))`,
      displays: [`<b>${id}</b>`, "image/png"],
    }),
  ],
  throws: [
    3,
    (id, _, variables) => {
      variables.set(`n${id}`, [`n${id}`, id]);
      return { code: `const n${id} = ${id}; await 0; throw new RangeError("no ${id}")`, error: `RangeError: no ${id}` };
    },
  ],
  syntaxError: [1, () => ({ code: "const total = ;", error: "SyntaxError" })],
  keepTensor: [
    12,
    (id, random, variables) => {
      const { code, name, count } = ramp(id, random, variables);
      return { code: `${code} ${name}.max().item()`, result: String(id + count - 1) };
    },
  ],
  dropTensors: [
    6,
    (id, { below }) => {
      const size = 8 << below(6);
      const code = `tensor.ones([${size}, ${size}]).matmul(tensor.full([${size}, ${size}], ${id % 100})).max().item()`;
      return { code, result: String(size * (id % 100)) };
    },
  ],
  sample: [
    2,
    (id, { below }) => {
      const token = below(1000);
      const code = `sampling.sample(tensor.arange(1000).sub(${token}).abs().neg(), { topK: 1, seed: ${id} }).item()`;
      return { code, result: String(token) };
    },
  ],
  keepBuffer: [
    8,
    (id, { below }, variables) => {
      const [name, count] = [`b${below(BUFFERS)}`, 1 + below(2 ** (4 + below(17)))];
      variables.set(name, [`${name}.read(Int32Array).filter((value, i) => value === ${id} + i).length`, count]);
      const code = `const ${name} = metal.device.buffer(${4 * count});
      fill.dispatch({ out: ${name}, first: ${id} }, { threads: ${count} })`;
      return { code };
    },
  ],
  dropBuffers: [
    3,
    (id, { below }) => {
      const code = `{
      using disposed = metal.device.buffer(new Int32Array(${1 + below(1 << 20)}).fill(${id}));
      const collected = metal.device.buffer(disposed.byteLength);
      disposed.copyTo(collected);
      new Int32Array(collected.contents()).at(-1);
    }`;
      return { code, result: String(id) };
    },
  ],
  tooLarge: [0.5, () => ({ code: "metal.device.buffer(2 ** 45)", error: "RangeError" })],
  compile: [
    0.5,
    (id, _, variables) => {
      const run = "(stamp.dispatch({ out: scratch }, { threads: 1 }), scratch.read(Int32Array)[0])";
      variables.set("stamp", [run, id]);
      return { code: `%%metal\nkernel void stamp(device int* out) { *out = ${id}; }` };
    },
  ],
  compileError: [
    0.2,
    () => ({ code: "%%metal\nkernel void fill(device int* out) { *out = no; }", error: "ShaderError" }),
  ],
  check: [0.5, () => ({ code: "clash.check({ out: scratch }, { threads: 4 }).findings[0].kind", result: "'race'" })],
  shaderFault: [
    3,
    (id, random, variables) => {
      // The tensor is queued ahead of the fault and must survive it.
      const { code, name } = ramp(id, random, variables);
      const fault = `stray.dispatch({ out: scratch, stride: ${256 << random.below(12)} }, { threads: 8 })`;
      return { code: `${code} const pending = ${name}.max(); ${fault}; pending.item()`, error: "out of bounds" };
    },
  ],
};

/** What never ends by itself. Those that count keep `laps` and `echo` within one of each other. */
const endless = [
  "while (true) { laps++; echo++; }",
  "while (true) { laps++; await 0; echo++; }",
  "while (true) { laps++; await sleep(1); echo++; }",
  "await new Promise(() => {})",
  "await new Promise(() => setImmediate(() => { while (true); }))",
  "\n!sleep 1000",
  "spin.dispatch({ flag }, { threads: 1 }); flag.read(Uint32Array)",
  "while (true) { laps++; tensor.arange(50_000 + laps).mul(2).sum().item(); echo++; }",
  "while (true) { laps++; using b = metal.device.buffer(1 << 20); fill.dispatch({ out: b, first: 0 }, { threads: 1 << 18 }); echo++; }",
  ...ofModels.ENDLESS,
];

const interrupted = {
  interrupt: [
    5,
    (id, random, variables) => {
      const { code } = ramp(id, random, variables);
      variables.set("laps", ["laps - echo === 0 || laps - echo === 1", true]);
      return {
        code: `${code} let laps = 0, echo = 0; ${STARTED}; ${endless[random.below(endless.length)]}`,
        stdout: "started\n",
        error: "Interrupted",
        interruptAfter: random.below(30),
      };
    },
  ],
  interruptPrinting: [
    0.5,
    (id, { below }) => ({
      code: `let printed = 0; while (true) { console.log("${id} " + printed); printed++; }`,
      // The last line may have gone out just before it was counted.
      stdoutAfter: async (evaluate) => {
        const printed = Number(await evaluate("printed"));
        return [printed, printed + 1].map((count) => lines(count, (i) => `${id} ${i}`));
      },
      error: "Interrupted",
      interruptAfter: below(30),
    }),
  ],
  interruptCompiling: [
    0.3,
    (id, { below }) => ({
      code: `${STARTED}; for (let i = 0; ; i++) metal.compile(\`kernel void k(device int* out) { *out = ${id} + \${i}; }\`).kernel("k")`,
      stdout: "started\n",
      error: "Interrupted",
      interruptAfter: below(300),
    }),
  ],
};

const KINDS = Object.entries({ ...ordinary, ...ofModels.KINDS, ...interrupted });
const TOTAL_WEIGHT = KINDS.reduce((sum, [, [weight]]) => sum + weight, 0);

export function randomCell(id, random, variables) {
  let left = random.fraction() * TOTAL_WEIGHT;
  const [kind, [, make]] = KINDS.find(([, [weight]]) => (left -= weight) < 0);
  return { kind, ...make(id, random, variables) };
}
