import { announceTiming } from "../../base/provenance/events.js";
import type { Pipeline } from "../backend.js";
import type { Device } from "../device.js";
import { type Planned, copyArguments } from "./observed.js";

const sampleMs = 2;
const totalMs = 200;
const [fewestSamples, mostSamples] = [5, 50];
// Well past any cache.
const peakBytes = 256 << 20;

/** A kernel's time by the device's own clock. */
export class BenchmarkResult {
  /** The median time of a dispatch, in milliseconds. */
  readonly medianMs: number;
  /** The least time of a dispatch, in milliseconds. */
  readonly minMs: number;
  /** The greatest time of a dispatch, in milliseconds. */
  readonly maxMs: number;
  /** In bytes a second, if each byte of the arguments is moved once. Data that fits a cache can beat the peak. */
  readonly bandwidth: number;

  /** @internal */
  constructor(
    /** The kernel's name. */
    readonly kernel: string,
    /** Where it ran. */
    readonly device: Device,
    sorted: readonly number[],
    /** How many dispatches were timed. */
    readonly runs: number,
    /** The size of its buffers and textures. */
    readonly bytes: number,
    /** The bytes a second that a large copy reads and writes on this device. */
    readonly peakBandwidth: number,
  ) {
    [this.minMs, this.medianMs, this.maxMs] = [sorted[0], sorted[sorted.length >> 1], sorted.at(-1)!];
    this.bandwidth = (bytes / this.medianMs) * 1000;
  }
}

/** Milliseconds a run, sorted. Short work is timed in batches, which the clock can resolve. */
function sample({ driver }: Device, work: () => void): { sorted: number[]; runs: number } {
  const time = (count: number): number => {
    const start = driver.mark();
    for (let run = 0; run < count; run++) work();
    const end = driver.mark();
    driver.wait(end);
    return end.time! - start.time!;
  };
  announceTiming();
  time(1);
  let count = 1;
  while (time(count) < sampleMs && count < 2 ** 12) count *= 2;
  const samples: number[] = [];
  for (
    let spent = 0;
    samples.length < fewestSamples || (spent < totalMs && samples.length < mostSamples);
    spent += samples.at(-1)!
  )
    samples.push(time(count));
  return { sorted: samples.map((ms) => ms / count).sort((a, b) => a - b), runs: samples.length * count };
}

const peaks = new WeakMap<Device, number>();

function peakBandwidth(device: Device): number {
  if (!peaks.has(device)) {
    const size = Math.min(peakBytes, Math.floor(device.maxBufferLength / 16));
    const [from, to] = [device.buffer(size), device.buffer(size)];
    peaks.set(device, ((2 * size) / sample(device, () => from.copyTo(to)).sorted[0]) * 1000);
    from.dispose();
    to.dispose();
  }
  return peaks.get(device)!;
}

export function benchmark(planned: Planned, pipeline: Pipeline): BenchmarkResult {
  const { device, source, grid } = planned;
  if (grid.threads.includes(0)) throw new RangeError("A grid with no threads has nothing to time.");
  const { buffers, copies } = copyArguments(
    planned,
    device,
    ({ parameter }) => "writes" in parameter && parameter.writes,
  );
  const bindings = { ...planned.bindings, buffers };
  try {
    const { sorted, runs } = sample(device, () => device.driver.dispatch(pipeline, bindings, grid));
    const bytes = buffers.reduce(
      (sum, { byteLength }, slot) => sum + (slot === source.layout.logSlot ? 0 : byteLength),
      0,
    );
    return new BenchmarkResult(source.kernel.name, device, sorted, runs, bytes, peakBandwidth(device));
  } finally {
    for (const copy of copies) copy.dispose();
  }
}
