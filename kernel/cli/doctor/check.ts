import type { Device } from "../../device/device.js";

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
