import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect } from "chai";

export const PRELUDE = "#include <metal_stdlib>\nusing namespace metal;\n";

/** The only kernel of a source, whose first line becomes line 3. */
export function kernelOf(device, source, options) {
  const library = device.compile(PRELUDE + source, options);
  return library.kernel(library.functionNames[0]);
}

/** Dispatches with a buffer for each typed array, and gives back what each then holds. */
export function run(kernel, args, grid) {
  const arrays = Object.entries(args).filter(([, value]) => ArrayBuffer.isView(value));
  const buffers = Object.fromEntries(arrays.map(([name, array]) => [name, kernel.device.buffer(array)]));
  kernel.dispatch({ ...args, ...buffers }, grid);
  return Object.fromEntries(arrays.map(([name, array]) => [name, Array.from(buffers[name].read(array.constructor))]));
}

export const range = (length, value = (index) => index) => Array.from({ length }, (_, index) => value(index));
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * Checks many snippets with one compile. A case is an expression, or statements that end in one, and the numbers that
 * its lanes must hold. `one` is 1 and `zero` is 0, but the compiler does not know that.
 */
export function expectValues(device, cases, declarations = "") {
  const blocks = cases.map(([code], index) => {
    const last = code.lastIndexOf(";") + 1;
    return `{ ${code.slice(0, last)} put(out + ${4 * index}, (${code.slice(last)})); }`;
  });
  const source = `${declarations}
    template <typename T> void put(device float* out, T value) { *out = float(value); }
    template <typename T, int N> void put(device float* out, vec<T, N> value) {
      for (int i = 0; i < N; i++) out[i] = float(value[i]);
    }
    kernel void cases(device float* out, constant int& one, constant int& zero) {\n${blocks.join("\n")}\n}`;
  const args = { out: new Float32Array(4 * cases.length), one: 1, zero: 0 };
  const { out } = run(kernelOf(device, source), args, { threads: 1 });
  const wrong = cases.flatMap(([code, expected, tolerance = 0], index) => {
    const wanted = [expected].flat().map((value) => Math.fround(Number(value)));
    const got = out.slice(4 * index, 4 * index + wanted.length);
    const agrees = (value, lane) => Object.is(value, got[lane]) || Math.abs(value - got[lane]) <= tolerance;
    return wanted.every(agrees) ? [] : [`${code} gave ${got}, not ${wanted}`];
  });
  expect(wrong).to.deep.equal([]);
}

export function thrownBy(work) {
  try {
    work();
  } catch (error) {
    return error;
  }
  return expect.fail("nothing was thrown");
}

/** Runs a module in a Node of its own, with `metal` and `tensor` imported, and gives what it prints. */
export function inChild(device, code, env = {}) {
  const input = `import { metal, tensor } from "metalbook";\n${code}`;
  return execFileSync(process.execPath, ["--input-type=module"], {
    input,
    cwd: fileURLToPath(new URL(".", import.meta.url)),
    env: { ...process.env, METALBOOK_DEVICE: device.backend, ...env },
    encoding: "utf8",
  });
}
