import { bytesOf, checkFlag, checkInteger, checkOptions, isBytes } from "../base/validate.js";
import { resolveDevice } from "../device/metal.js";
import { writeBits } from "../graph/evaluate.js";
import { checkShape } from "../graph/shape.js";
import { allocate } from "../graph/value.js";
import { Tensor, type DeviceLike } from "../tensor/tensor.js";
import { resampled } from "./audio/resample.js";
import type { Sound } from "./audio/wav.js";
import { Source } from "./entry.js";
import { locateFile } from "./hub.js";
import { interruptible } from "./interruptible.js";
import type { Location } from "./location.js";
import { withFile } from "./open.js";

export interface AudioOptions {
  /** Resamples to this many samples a second. By default, the file's. */
  readonly sampleRate?: number;
  /** Takes the mean of the channels. */
  readonly mono?: boolean;
  /** `metal.device` by default. */
  readonly device?: DeviceLike;
}

export interface Audio {
  /** float32, from -1 to 1: [frames] for one channel, and otherwise [channels, frames]. */
  readonly samples: Tensor;
  /** Samples a second. */
  readonly sampleRate: number;
}

const MOST_RATE = 100_000_000;
const MOST_DECIMATION = 50_000;
/** So many samples are in hand at once, beside the result. */
const BLOCK = 2 ** 20;

/** Reads a WAV file, or its bytes. */
export async function fromAudio(location: Location | Uint8Array, options: AudioOptions = {}): Promise<Audio> {
  checkOptions("fromAudio", options, ["sampleRate", "mono", "device"]);
  if (options.sampleRate !== undefined) checkInteger("fromAudio", "sampleRate", options.sampleRate, 1, MOST_RATE);
  const isMono = checkFlag("fromAudio", "mono", options.mono);
  const device = resolveDevice(options.device);
  const name = isBytes(location) ? "the bytes" : String(location);

  async function read(source: Source, signal: AbortSignal): Promise<Audio> {
    const { openWav } = await import("./audio/wav.js");
    const stored = await openWav(source);
    const { sampleRate = stored.sampleRate } = options;
    const decimation = stored.sampleRate / sampleRate;
    if (decimation > MOST_DECIMATION)
      throw source.fault(`its ${stored.sampleRate} Hz is over ${MOST_DECIMATION} times the sampleRate, which is in Hz`);
    const mixed = isMono ? meanOfChannels(stored) : stored;
    const sound = decimation === 1 ? mixed : resampled(mixed, sampleRate);
    const { channels, frames } = sound;
    const shape = checkShape("fromAudio", channels === 1 ? [frames] : [channels, frames]);
    const samples = Tensor.build(() => allocate(device, "float32", shape));
    const step = Math.ceil(BLOCK / stored.channels / Math.max(decimation, 1));
    for (let start = 0; start < frames; start += step) {
      const block = await sound.read(start, Math.min(start + step, frames));
      signal.throwIfAborted();
      block.forEach((bits, channel) =>
        writeBits(Tensor.valueFor("fromAudio", samples), bits, channel * frames + start),
      );
    }
    return { samples, sampleRate };
  }

  return interruptible(`The load of ${name}`, async (signal) => {
    if (!isBytes(location))
      return withFile(await locateFile("fromAudio", location), name, signal, (source) => read(source, signal));
    const file = Buffer.from(bytesOf("fromAudio", location));
    return read(new Source(name, file.length, async (bytes, at) => file.copy(bytes, 0, at)), signal);
  });
}

function meanOfChannels(sound: Sound): Sound {
  async function read(start: number, end: number): Promise<Float32Array[]> {
    const [sum, ...others] = await sound.read(start, end);
    for (const other of others) for (let at = 0; at < sum.length; at++) sum[at] += other[at];
    for (let at = 0; at < sum.length; at++) sum[at] /= sound.channels;
    return [sum];
  }
  return { ...sound, channels: 1, read };
}
