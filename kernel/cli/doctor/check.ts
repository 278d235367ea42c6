import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { Device } from "../../device/device.js";
import type { Kernel } from "../../device/kernel.js";
import type { KernelOptions } from "../../device/library.js";
import { type Tensor, tensor } from "../../index.js";

/** Each throws if the device gets it wrong. */
export type Checks = Readonly<Record<string, (device: Device) => void | Promise<void>>>;

/** `expected` gives each element by plain arithmetic. A long result is sampled. */
export function expectEach(actual: ArrayLike<number | bigint>, count: number, expected: (at: number) => number): void {
  if (actual.length !== count) throw new Error(`the result has ${actual.length} elements, not ${count}`);
  for (let at = 0; at < count; at += count > 4096 ? 97 : 1) {
    const [got, wanted] = [Number(actual[at]), expected(at)];
    if (!(Math.abs(got - wanted) <= 1e-4 * Math.max(Math.abs(wanted), 1)))
      throw new Error(`element ${at} is ${got}, not ${wanted}`);
  }
}

export const expectList = (actual: ArrayLike<number | bigint>, expected: readonly number[]): void =>
  expectEach(actual, expected.length, (at) => expected[at]);

export const pattern = (at: number): number => ((at * 7) % 13) / 8 - 0.75;
export const sum = (count: number, term: (at: number) => number): number =>
  Array.from({ length: count }, (_, at) => term(at)).reduce((a, b) => a + b);

export function patterned(...shape: number[]): Tensor {
  return tensor(
    Float32Array.from({ length: shape.reduce((a, b) => a * b) }, (_, at) => pattern(at)),
    { shape },
  );
}

export function kernelOf(device: Device, source: string, options?: KernelOptions): Kernel {
  return device.compile(`#include <metal_stdlib>\nusing namespace metal;\n${source}`).kernel("k", options);
}

/** Lends a temporary folder of this name, with these files in it. */
export async function withFiles(
  files: Record<string, string | Uint8Array>,
  name: string,
  use: (folder: string) => Promise<void>,
): Promise<void> {
  const root = await mkdtemp(join(tmpdir(), "metalbook-doctor-"));
  try {
    for (const [inner, content] of Object.entries(files)) {
      const path = join(root, name, inner);
      await mkdir(dirname(path), { recursive: true });
      await writeFile(path, content);
    }
    await use(join(root, name));
  } finally {
    await rm(root, { recursive: true });
  }
}
