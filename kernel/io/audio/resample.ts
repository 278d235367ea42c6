// A polyphase resampler. It runs on cpu, so that a file gives the same numbers on every device.

import { resolveDevice } from "../../device/metal.js";
import type { Sound } from "./wav.js";

// A sinc under a Kaiser window. Up to 0.9 of the lower Nyquist frequency it is flat, and past that frequency 100 dB down.
const CUTOFF = 0.95;
const HALF_WIDTH = 68;
const BETA = 10.4;
/** For each sample at the lower rate. A ratio that needs more phases interpolates between these. */
const MOST_PHASES = 1024;

const SOURCE = `#include <metal_stdlib>
using namespace metal;

float filtered(device const packed_float4* x, device const packed_float4* filter, uint taps) {
  float4 a = 0, b = 0, c = 0, d = 0;
  for (uint k = 0; k < taps / 4; k += 4) {
    a += float4(x[k]) * float4(filter[k]);
    b += float4(x[k + 1]) * float4(filter[k + 1]);
    c += float4(x[k + 2]) * float4(filter[k + 2]);
    d += float4(x[k + 3]) * float4(filter[k + 3]);
  }
  return dot(a + b + c + d, float4(1));
}

kernel void resample(device const float* x, device const float* filters, device float* out, constant uint& up,
                     constant uint& down, constant uint& phases, constant uint& taps, constant uint& first,
                     uint i [[thread_position_in_grid]]) {
  ulong position = ulong(i) * down + first, phase = position % up * phases;
  device const packed_float4* near = (device const packed_float4*)(x + position / up);
  device const packed_float4* filter = (device const packed_float4*)(filters + phase / up * taps);
  float sum = filtered(near, filter, taps);
  out[i] = phase % up == 0 ? sum : mix(sum, filtered(near, filter + taps / 4, taps), float(phase % up) / up);
}`;

const gcd = (a: number, b: number): number => (b === 0 ? a : gcd(b, a % b));

function besselI0(x: number): number {
  let sum = 1;
  for (let k = 1, term = 1; term > 1e-12 * sum; k++) sum += term *= (x / (2 * k)) ** 2;
  return sum;
}

/** Row p weighs the samples about a point that is p / phases past the middle one. `scale` narrows the band. */
function filtersFor(phases: number, taps: number, scale: number): Float32Array {
  const gain = (CUTOFF * scale) / besselI0(BETA);
  return new Float32Array((phases + 1) * taps).map((_, at) => {
    const distance = ((at % taps) - (taps / 2 - 1) - Math.floor(at / taps) / phases) * scale;
    if (Math.abs(distance) >= HALF_WIDTH) return 0;
    const angle = Math.PI * CUTOFF * distance;
    return gain * (angle ? Math.sin(angle) / angle : 1) * besselI0(BETA * Math.sqrt(1 - (distance / HALF_WIDTH) ** 2));
  });
}

/** The first samples of the two sounds are at the same instant, and there is silence beyond the ends. */
export function resampled(sound: Sound, sampleRate: number): Sound {
  const common = gcd(sampleRate, sound.sampleRate);
  const [up, down] = [sampleRate / common, sound.sampleRate / common];
  const scale = Math.min(up / down, 1);
  const taps = 16 * Math.ceil(HALF_WIDTH / scale / 8);
  const phases = Math.min(up, Math.ceil(MOST_PHASES * scale));
  const device = resolveDevice("cpu");
  const kernel = device.compile(SOURCE).kernel("resample");
  const filters = device.buffer(filtersFor(phases, taps, scale));
  // In bigints, since the product may pass 2^53.
  const placeOf = (frame: number): bigint => BigInt(frame) * BigInt(down);
  const before = (frame: number): number => Number(placeOf(frame) / BigInt(up)) - (taps / 2 - 1);
  return {
    sampleRate,
    channels: sound.channels,
    frames: Math.ceil((sound.frames * up) / down),
    async read(start, end) {
      const [from, to] = [before(start), before(end - 1) + taps];
      const channels = await sound.read(Math.max(from, 0), Math.min(to, sound.frames));
      const [x, out] = [device.buffer(4 * (to - from)), device.buffer(4 * (end - start))];
      const first = Number(placeOf(start) % BigInt(up));
      const results = channels.map((samples) => {
        x.write(samples, 4 * Math.max(-from, 0));
        kernel.dispatch({ x, filters, out, up, down, phases, taps, first }, { threads: end - start });
        return out.read(Float32Array);
      });
      x.dispose();
      out.dispose();
      return results;
    },
  };
}
