// Decodes the weights that a NeuralNetwork holds inline.

import { decode } from "../../graph/host/elements.js";
import { formatShape, sizeOf, type Shape } from "../../graph/shape.js";
import type { Message } from "../format/message.js";

/** The fields that may hold the weights, and how many bits each weight takes there. */
const BITS: Record<string, number | undefined> = {
  floatValue: 32,
  meanImage: 32,
  float16Value: 16,
  int8RawValue: 8,
  rawValue: undefined,
};

/** Levels of a few bits each. Unlike an ML program's, they are packed high bits first. */
function unpack(bytes: Uint8Array, bits: number, count: number): Float32Array {
  const levels = new Float32Array(count);
  for (let index = 0, bit = 0; index < count; index++, bit += bits) {
    const byte = Math.floor(bit / 8);
    levels[index] = (((bytes[byte] << 8) | (bytes[byte + 1] ?? 0)) >> (16 - bits - (bit % 8))) & ((1 << bits) - 1);
  }
  return levels;
}

function dequantize(levels: Float32Array, quantization: Message, shape: Shape, channelAxis: number): Float32Array {
  if (quantization.has("lookupTableQuantization")) {
    const table = quantization.child("lookupTableQuantization").numbers("floatValue");
    if (table.length < 2 ** quantization.number("numberOfBits")) throw new Error("its lookup table is too short");
    return levels.map((level) => table[level]);
  }
  const [scales, biases] = ["scale", "bias"].map((name) => quantization.child("linearQuantization").numbers(name));
  const channels = scales.length;
  if ((channels !== 1 && channels !== shape[channelAxis]) || ![0, 1, channels].includes(biases.length)) {
    throw new Error(`it has ${channels} scales and ${biases.length} biases for weights of ${formatShape(shape)}`);
  }
  const run = sizeOf(shape.slice(channelAxis + 1));
  return levels.map((level, index) => {
    const channel = Math.floor(index / run) % channels;
    return level * scales[channel] + (biases[channel] ?? biases[0] ?? 0);
  });
}

/** With no shape, it gives as many as there are. */
export function decodeWeights(
  params: Message,
  shape: Shape | undefined,
  channelAxis: number,
): { floats: Float32Array; fileBytes: number } {
  const field = Object.keys(BITS).find((name) => params.bytes(name).length > 0);
  const bytes = field ? params.bytes(field) : new Uint8Array();
  const bits = BITS[field ?? "floatValue"] ?? params.child("quantization").number("numberOfBits");
  if (field === "rawValue" && !(bits >= 1 && bits <= 8)) throw new Error(`its weights are quantised to ${bits} bits`);
  const count = shape ? sizeOf(shape) : Math.floor((8 * bytes.length) / bits);
  if (Math.ceil((count * bits) / 8) !== bytes.length || shape?.some((length) => length < 0)) {
    throw new Error(`it has ${bytes.length} bytes for ${formatShape(shape ?? [count])} weights of ${bits} bits`);
  }
  const aligned = (): ArrayBuffer => new Uint8Array(bytes).buffer;
  let floats: Float32Array;
  if (bits === 32) floats = new Float32Array(aligned());
  else if (bits === 16) floats = decode(new Uint16Array(aligned()), "float16") as Float32Array;
  else {
    const levels = field === "rawValue" ? unpack(bytes, bits, count) : new Float32Array(new Int8Array(aligned()));
    floats = dequantize(levels, params.child("quantization"), shape ?? [count], channelAxis);
  }
  return { floats, fileBytes: bytes.length };
}
