// What others have reported to go wrong on some Macs, at the sizes at which MPSGraph takes over.
import { release } from "node:os";
import { join } from "node:path";
import type { Device } from "../../device/device.js";
import type { ExportOptions } from "../../coreml/export/options.js";
import { coreml, nn, tensor, type Tensor } from "../../index.js";
import type { Model } from "../../coreml/model.js";
import { type Checks, expectEach, expectList, kernelOf, pattern, patterned, sum, withFiles } from "./check.js";

const DARWIN_OF_MACOS_15 = 24;
/** The watchdog is reported to allow about 10 s at most. */
const LONGEST_PROVOCATION_MS = 20_000;

/** Every element, since only a few may be wrong. */
function expectSame(actual: ArrayLike<number | bigint>, expected: (at: number) => number): void {
  for (let at = 0; at < actual.length; at++)
    if (Number(actual[at]) !== expected(at) && !Object.is(actual[at], expected(at)))
      throw new Error(`element ${at} is ${actual[at]}, not ${expected(at)}`);
}

/** Twice, since the M5's results are reported to change between runs. Each sum is exact in either type. */
function checkProduct(dtype: "float16" | "bfloat16", batch: number[], rows: number, length: number): void {
  const stack = patterned(...batch, rows, length).astype(dtype);
  const column = (k: number): number => (k + 1) % length;
  const ones = Float32Array.from({ length: length ** 2 }, (_, at) =>
    Number(at % length === column(Math.floor(at / length))),
  );
  const shift = tensor(ones, { shape: [length, length] }).astype(dtype);
  const expected = (at: number): number => pattern(at - (at % length) + column(at % length));
  const matrices = shift.transpose().broadcastTo([...batch, length, length]);
  for (let run = 0; run < 2; run++) expectSame(stack.matmul(matrices).astype("float32").data(), expected);
}

/** Writes a package, and loads it in the default runtime, which is Apple's. */
function withExported(
  forward: (...inputs: Tensor[]) => unknown,
  options: ExportOptions,
  use: (model: Model) => void,
): Promise<void> {
  return withFiles({}, "models", async (folder) => {
    const path = join(folder, "Check.mlpackage");
    await coreml.export(forward, path, options);
    using model = await coreml.load(path);
    use(model);
  });
}

const EXPORT_CHECKS: Checks = {
  "an exported Core ML model"() {
    // Quantising leaves each row's one number as it is.
    const [width, weight] = [64, tensor.eye(64).mul(127)];
    const options = { inputs: { x: patterned(1, width) }, shapes: { x: [[1, 8], width] }, weights: "int8" } as const;
    return withExported(
      (x) => nn.linear(x, weight).relu(),
      options,
      (model) =>
        expectEach(model.predict({ x: patterned(3, width) }).output.data(), 3 * width, (at) =>
          Math.max(127 * pattern(at), 0),
        ),
    );
  },

  "a Core ML model with state"() {
    // No multiple of 32, which the Neural Engine is reported to need.
    const width = 270;
    const options = { inputs: { x: patterned(1, width) }, states: { total: tensor.zeros([1, width]) } };
    const accumulate = (x: Tensor, total: Tensor): object => ({ y: total.add(x), total: total.add(x) });
    return withExported(accumulate, options, (model) => {
      using state = model.makeState();
      const step = (): ArrayLike<number | bigint> => model.predict({ x: patterned(1, width) }, state).y.data();
      for (const count of [1, 2]) expectEach(step(), width, (at) => count * pattern(at));
    });
  },
};

export const APPLE_CHECKS: Checks = {
  "half-precision products"() {
    checkProduct("bfloat16", [], 26, 1024);
    checkProduct("bfloat16", [2], 13, 1024);
    checkProduct("float16", [1], 36, 634);
    checkProduct("float16", [1, 3], 28, 315);
  },

  "NaN and infinity in products, pooling and normalisation"() {
    const odd = [NaN, Infinity, -Infinity];
    const image = tensor(
      Float32Array.from({ length: 1 << 20 }, (_, at) => (at % 2048 === 0 ? (odd[at / 2048] ?? 1) : 1)),
      { shape: [512, 2048] },
    );
    const sums = image.matmul(tensor.ones([2048, 2]));
    expectSame(sums.data(), (at) => odd[at >> 1] ?? 2048);
    const pooled = nn.maxPool2d(image.reshape(1, 1, 512, 2048), 2);
    expectSame(pooled.data(), (at) => (at === 0 ? NaN : 1));
    const normal = nn.rmsNorm(image).data();
    expectSame(normal.slice(0, 3 * 2048), (at) => (at < 2048 || at % 2048 === 0 ? NaN : 0));
  },

  "attention with rows that see nothing"() {
    const [zeros, values] = [tensor.zeros([1, 1, 256, 16]), patterned(1, 1, 256, 16)];
    const sees = tensor.arange(256).mod(2).astype("bool").reshape(256, 1);
    const means = Array.from({ length: 16 }, (_, column) => sum(256, (key) => pattern(16 * key + column)) / 256);
    for (const mask of [sees, tensor.where(sees, 0, -Infinity)])
      expectEach(nn.attention(zeros, zeros, values, { mask }).data(), 4096, (at) => (at & 16 ? means[at & 15] : 0));
  },

  "large work, in several command buffers"(device) {
    const [count, rounds] = [1 << 22, 16];
    const step = kernelOf(
      device,
      "kernel void k(device uint* n, constant uint& round, uint i [[thread_position_in_grid]]) { n[i] = 2 * n[i] + round % 2; }",
    );
    using n = device.buffer(4 * count);
    for (let round = 0; round < rounds; round++) step.dispatch({ n, round }, { threads: count });
    expectEach(n.read(Uint32Array), count, () => 0b0101_0101_0101_0101);
  },

  ...(process.platform === "darwin" && parseInt(release()) < DARWIN_OF_MACOS_15 ? {} : EXPORT_CHECKS),
};

/** Runs ever longer dispatches, each of which ends by itself, until macOS ends one. */
function provokeWatchdog(device: Device): void {
  const spin = kernelOf(
    device,
    `kernel void k(device uint* n, constant uint& steps, uint i [[thread_position_in_grid]]) {
      uint x = n[i];
      for (uint step = 0; step < steps; step++) x = x * x + step;
      n[i] = x;
    }`,
  );
  using n = device.buffer(4 << 16);
  for (let steps = 1 << 10, ms = 0; ms < LONGEST_PROVOCATION_MS / 2 && steps < 2 ** 32; steps *= 2) {
    const started = performance.now();
    spin.dispatch({ n, steps }, { threads: 1 << 16 });
    device.synchronize();
    ms = performance.now() - started;
  }
}

/** Only when asked for: the display may freeze. */
export const WATCHDOG_CHECKS: Checks = {
  "the watchdog is named, and work goes on after it"(device) {
    try {
      provokeWatchdog(device);
    } catch (error) {
      if (!(error as Error).message.includes("watchdog")) throw error;
      return expectList(tensor([1, 2]).mul(2).data(), [2, 4]);
    }
    throw new Error("macOS ended no dispatch, so nothing was shown. Try it with the display awake");
  },
};
