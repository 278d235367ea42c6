// An indirect dispatch takes its numbers of threadgroups from device memory, where earlier work may have put them.
import type { Backend, Bindings, Grid, Memory, Pipeline, Size } from "./backend.js";
import { type Bindable, bind, isBindable } from "./bindable.js";
import { Buffer } from "./buffer.js";
import { BufferOffset } from "./buffer-offset.js";
import type { Device } from "./device.js";
import { type Extent, type GridOptions, resolveGrid } from "./grid.js";

/** Three `uint`s, for x, y and z, that are read when the dispatch runs. `threadgroup` is 256 by default. */
export interface IndirectGrid {
  /** Three `uint`s on the device, which are read when the dispatch runs, and count its threadgroups. */
  readonly threadgroups: Buffer | BufferOffset | Bindable;
  /** Not for an indirect dispatch. */
  readonly threads?: undefined;
  /** The threads in each group. By default 256, or 32 × 8 for a grid of more than one row. */
  readonly threadgroup?: Extent;
}

const what = "An indirect grid";
export const countBytes = 12;

const isOnDevice = (value: unknown): boolean =>
  value instanceof Buffer || value instanceof BufferOffset || isBindable(value);

export function isIndirect(options: unknown): options is IndirectGrid {
  const { threads, threadgroups } = (options ?? {}) as { threads?: unknown; threadgroups?: unknown };
  if (isOnDevice(threads))
    throw new TypeError(`${what} counts whole threadgroups, as in Metal. Write { threadgroups: buffer }.`);
  return isOnDevice(threadgroups);
}

/** Binding a tensor may run its pending operations. */
export function bindCounts({ threadgroups: counts }: IndirectGrid, device: Device): BufferOffset {
  if (counts.device !== device)
    throw new TypeError(`${what} is on ${counts.device.backend}, but the kernel is on ${device.backend}.`);
  if (isBindable(counts) && !/^u?int32$/.test(counts.dtype))
    throw new TypeError(`${what} needs a uint32 tensor, not ${counts.dtype}. Convert it with .astype("uint32").`);
  if (counts instanceof Buffer && counts.disposed) throw new Error(`${what}: the buffer has been disposed.`);
  const place = (isBindable(counts) ? counts[bind]({ device, writes: false }) : counts).at(0);
  if (place.byteOffset % 4 !== 0)
    throw new RangeError(`${what} needs an offset that is a multiple of 4 bytes, not ${place.byteOffset}.`);
  if (place.byteLength < countBytes) {
    throw new RangeError(
      `${what} needs three uints, the threadgroups along x, y and z, which take ${countBytes} bytes, but has ${place.byteLength}.`,
    );
  }
  return place;
}

/** Waits for the device. */
export function readGrid(driver: Backend, counts: Memory, byteOffset: number, threadgroup: Size): Grid {
  const threadgroups = new Uint32Array(3);
  driver.read(counts, byteOffset, new Uint8Array(threadgroups.buffer));
  return resolveGrid({ threadgroups: [...threadgroups], threadgroup }, driver.capabilities);
}

/** What can be checked and compiled for beforehand. */
export const oneGroupOf = (options: IndirectGrid): GridOptions => ({ ...options, threadgroups: 1 });

/** The grid as it is once queued work is done. */
export function currentGrid(options: IndirectGrid, device: Device): Grid {
  const { threadgroup } = resolveGrid(oneGroupOf(options), device.driver.capabilities);
  const { buffer, byteOffset } = bindCounts(options, device);
  device.scheduler.settle();
  return readGrid(device.driver, buffer.use(what, false), byteOffset, threadgroup);
}

export function dispatchIndirect(
  device: Device,
  pipeline: Pipeline,
  bindings: Bindings,
  { threadgroup }: Grid,
  counts: Memory,
  byteOffset: number,
): void {
  const { driver } = device;
  if (driver.dispatchIndirect) return driver.dispatchIndirect(pipeline, bindings, threadgroup, counts, byteOffset);
  const grid = readGrid(device.driver, counts, byteOffset, threadgroup);
  if (!grid.threads.includes(0)) driver.dispatch(pipeline, bindings, grid);
}
