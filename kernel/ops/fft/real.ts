// A real signal of even length, read as pairs, is a complex one of half the length. Its spectrum follows from that
// one's, by a step on each frequency and its mirror image. Here the signal lies along the last axis.

import { stored } from "../../graph/evaluate.js";
import { Shader } from "../../graph/shaders/shader.js";
import { allocate, constant, positions, tidily, Value, type Stored } from "../../graph/value.js";
import { OF_COMPLEX } from "../elementwise/functions.js";
import { twiddles } from "./roots.js";
import { RUN, stockham } from "./stockham.js";

/** `root` is e^(−2πi k / n). The first element of either spectrum has no mirror image, and is made by the `edge` functions. */
export const OF_REAL = `
inline float2 mirrored(float2 a, float2 b, float2 root) {
  return float2(a.x + b.x, a.y - b.y) + complex_product(root, float2(a.y + b.y, b.x - a.x));
}

inline float2 from_pairs(float2 own, float2 mirror, float2 root) { return 0.5f * mirrored(own, mirror, root); }
inline float2 edge_from_pairs(float2 first, float sign) { return float2(first.x + sign * first.y, 0.0f); }

inline float2 to_pairs(float2 own, float2 mirror, float2 root) { return mirrored(own, mirror, float2(-root.x, root.y)); }
inline float2 edge_to_pairs(float2 first, float2 last) { return float2(first.x + last.x, first.x - last.x); }`;

function bodyOf(isInverse: boolean, isSerial: boolean): string {
  const edges = isInverse
    ? "out[to] = edge_to_pairs(from[start], from[start + p.pairs]);"
    : "out[to] = edge_from_pairs(from[start], 1.0f);\nout[to + p.pairs] = edge_from_pairs(from[start], -1.0f);";
  // A compiler vectorises a backward run only of single words.
  const step = `
    ulong bits = ((device const ulong*)from)[start + p.pairs - k];
    float2 mirror = float2(as_type<float>(uint(bits)), as_type<float>(uint(bits >> 32)));
    out[to + k] = ${isInverse ? "to_pairs" : "from_pairs"}(from[start + k], mirror, roots[k]);`;
  const lines = `start = line * (p.pairs + ${Number(isInverse)}), to = line * (p.pairs + ${Number(!isInverse)})`;
  if (!isSerial) {
    return `
      uint line = id / p.pairs, k = id - line * p.pairs, ${lines};
      if (k == 0) {\n${edges}\n} else {${step}\n}`;
  }
  return `
    long line = id / uint(p.runs), first = (id - line * p.runs) * ${RUN}, ${lines};
    long end = min(first + ${RUN}, p.pairs);
    if (first == 0) {\n${edges}\nfirst = 1;\n}
    #pragma clang loop vectorize(assume_safety)
    for (long k = first; k < end; k++) {${step}\n}`;
}

/** From the spectrum of the pairs to that of the signal, or back. */
function mirror(x: Value, pairs: number, isInverse: boolean): Value {
  const { device, shape, size } = x;
  const shader = new Shader(device, "fft");
  shader.include(OF_COMPLEX);
  shader.include(OF_REAL);
  shader.input("from", stored(x));
  shader.input("roots", stored(twiddles(positions(device, [pairs], [1]), constant(device, "int64", [], 1), 2 * pairs)));
  const result = shader.result("out", "complex64", shape.with(-1, isInverse ? pairs : pairs + 1));
  const runs = shader.serial ? Math.ceil(pairs / RUN) : pairs;
  shader.positions({ pairs, runs });
  shader.runThreads(bodyOf(isInverse, shader.serial), (size / shape.at(-1)!) * runs, 4 * Math.min(pairs, RUN));
  return result;
}

/** The same memory. */
function asPairs(signal: Value): Value {
  const { device, shape, checks } = signal;
  const owner = stored(signal);
  const form: Stored = { kind: "stored", buffer: (owner.form as Stored).buffer, owner };
  return new Value(device, "complex64", shape.with(-1, shape.at(-1)! / 2), form, checks);
}

/** `radices` are those of half the signal's length. */
export function spectrumByPairs(signal: Value, scale: number, radices: readonly number[]): Value {
  const [axis, pairs] = [signal.shape.length - 1, asPairs(signal)];
  return tidily(() => mirror(stockham(pairs, { axis, isInverse: false, scale }, radices), pairs.shape[axis], false));
}

export function signalByPairs(spectrum: Value, scale: number, radices: readonly number[]): Value {
  const { device, shape } = spectrum;
  const [axis, pairs] = [shape.length - 1, shape.at(-1)! - 1];
  return tidily(() => {
    const paired = mirror(spectrum, pairs, true);
    const signal = allocate(device, "float32", shape.with(-1, 2 * pairs), paired.checks);
    signal.source = stockham(paired, { axis, isInverse: true, scale }, radices, asPairs(signal)).source;
    return signal;
  });
}
