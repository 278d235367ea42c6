// WAV files, put together chunk by chunk.

export const bytesOf = (array) => Buffer.from(array.buffer, array.byteOffset, array.byteLength);

export function chunk(id, body, size = body.length) {
  return Buffer.concat([
    Buffer.from(id),
    bytesOf(Uint32Array.of(size)),
    Buffer.from(body),
    Buffer.alloc(body.length % 2),
  ]);
}

export function format({ encoding = 1, channels = 1, rate = 8000, bits = 16, extensible = false } = {}) {
  const frame = channels * Math.ceil(bits / 8);
  const parts = [
    Uint16Array.of(extensible ? 0xfffe : encoding, channels),
    Uint32Array.of(rate, rate * frame),
    Uint16Array.of(frame, bits),
    ...(extensible
      ? [Uint16Array.of(22, bits, 0, 0, encoding), Buffer.from("000000001000800000aa00389b71", "hex")]
      : []),
  ];
  return chunk("fmt ", Buffer.concat(parts.map(bytesOf)));
}

export function riff(chunks, { id = "RIFF", size } = {}) {
  const body = Buffer.concat([Buffer.from("WAVE"), ...chunks]);
  return chunk(id, body, size).subarray(0, 8 + body.length);
}

export const wav = (samples = Int16Array.of(1), options = {}) =>
  riff([format(options), chunk("data", bytesOf(samples))]);
