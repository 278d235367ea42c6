// Compares operations, and their gradients, with PyTorch's in float64. One Python process answers every suite.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { expect } from "chai";
import { tensor } from "metalbook";
import { onEveryDevice } from "./devices.js";
import { PYTHON } from "./notebooks.js";
import { generator, sizeOf } from "./tensors.js";

const SCRIPT = fileURLToPath(new URL("../interop/torch_reference.py", import.meta.url));

let reference;

function startReference() {
  const child = spawn(PYTHON, [SCRIPT], { stdio: ["pipe", "pipe", "inherit"] });
  // It ends with its input, and so with this process.
  for (const handle of [child, child.stdin, child.stdout]) handle.unref();
  return { input: child.stdin, lines: createInterface({ input: child.stdout })[Symbol.asyncIterator]() };
}

async function askTorch(task) {
  reference ??= startReference();
  reference.input.write(`${JSON.stringify(task)}\n`);
  const { value, done } = await reference.lines.next();
  if (!done) return JSON.parse(value);
  reference = undefined;
  throw new Error("torch_reference.py ended, with the error that it has printed");
}

/** Seeded choices of sizes and data. */
export function chooser(seed) {
  const next = generator(seed * 7919 + 104729);
  const int = (least, most) => least + Math.floor(next() * (most - least + 1));
  const array = (shape, dtype, element) => ({ shape, dtype, data: Array.from({ length: sizeOf(shape) }, element) });
  return {
    int,
    one: (...options) => options[int(0, options.length - 1)],
    shape: (rank, most = 7) => Array.from({ length: rank }, () => int(2, most)),
    floats: (shape, least = -2, most = 2) =>
      array(shape, "float32", () => Math.fround(least + next() * (most - least))),
    doubles: (shape, least = -2, most = 2) => array(shape, "float64", () => least + next() * (most - least)),
    /** Multiples of 1/64, which every float dtype holds exactly. */
    halves: (shape, dtype) => array(shape, dtype, () => int(-128, 128) / 64),
    integers: (shape, least, most, dtype = "int32") => array(shape, dtype, () => int(least, most)),
  };
}

const encode = (numbers) => Buffer.from(Float64Array.from(numbers).buffer).toString("base64");
const decode = (text) => new Float64Array(new Uint8Array(Buffer.from(text, "base64")).buffer);

/** The result is weighed by these before it is summed for a gradient. The Python references have the same. */
export const weightsFor = (shape) =>
  tensor(
    Float32Array.from({ length: sizeOf(shape) }, (_, i) => (((i * 37) % 23) - 11) / 8),
    { shape },
  );

function expectMatch(what, actual, expected, tolerance) {
  expect(actual.shape, `the shape of ${what}`).to.deep.equal(expected.shape);
  const [got, wanted] = [actual.data(), decode(expected.data)];
  // An element near zero may be the difference of terms as large as the others.
  const finite = wanted.filter(Number.isFinite);
  const typical = Math.sqrt(finite.reduce((sum, x) => sum + x * x, 0) / finite.length) || 0.1;
  wanted.forEach((x, i) => {
    const y = Number(got[i]);
    const near = Number.isFinite(x) && Math.abs(y - x) <= tolerance * (Math.abs(x) + typical);
    if (!near && !Object.is(x, y)) expect.fail(`${what}: element ${i} of [${actual.shape}] is ${y}, not ${x}`);
  });
}

function check({ inputs, ours, tolerance = 2e-5, gradients = true }, expected) {
  const tensors = inputs.map(({ data, shape, dtype }) => tensor(Float64Array.from(data), { shape, dtype }));
  const result = ours(...tensors);
  expectMatch("the result", result, expected.result, /int|bool/.test(result.dtype) ? 0 : tolerance);
  if (!gradients || !expected.gradients) return;
  const floats = [...tensors.keys()].filter((index) => tensors[index].dtype.includes("float"));
  const loss = (watched) =>
    ours(...tensors.map((each, index) => watched[floats.indexOf(index)] ?? each))
      .mul(weightsFor(result.shape))
      .sum();
  tensor
    .grad(loss)(floats.map((index) => tensors[index]))
    .forEach((gradient, at) => expectMatch(`gradient ${floats[at]}`, gradient, expected.gradients[at], 2 * tolerance));
}

/**
 * Declares a test for each case: `{ name, inputs, ours, theirs }`. `theirs` is a Python expression of `a`, `b`, `c`… or
 * of their list `x`. `within` may declare the tests several times.
 */
export function compareWithTorch(title, cases, within = (declare) => declare(), backends = undefined) {
  describe(`${title}, against PyTorch`, () => {
    let answers;
    before(async () => {
      const task = cases.map(({ inputs, theirs, gradients = true }) => ({
        inputs: inputs.map(({ data, ...rest }) => ({ ...rest, data: encode(data) })),
        theirs,
        gradients,
      }));
      answers = await askTorch(task);
    });
    onEveryDevice(
      () =>
        within(() =>
          cases.forEach((each, index) => {
            const shapes = each.inputs.map(({ shape }) => `[${shape}]`).slice(0, 4);
            it(`${each.name ?? each.theirs} ${shapes.join(" ")}`, () => check(each, answers[index]));
          }),
        ),
      backends,
    );
  });
}

/** A JavaScript value as Python's. */
export function py(value) {
  if (Array.isArray(value)) return `(${value.map((item) => `${py(item)},`).join("")})`;
  return { true: "True", false: "False", undefined: "None" }[value] ?? JSON.stringify(value);
}
