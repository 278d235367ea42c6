// Finds the sound in a WAV file, and reads any stretch of it. The codec's own search for chunks is not used, since it
// needs the whole file in memory, and knows neither RF64 nor the byte that pads a chunk of odd size.

import { type BitDepth, bufferToFloat32Channels, SampleFormat } from "@echogarden/wave-codec";
import { lookalikeOf, START_BYTES } from "../../base/lookalikes.js";
import type { Source } from "../entry.js";

export interface Sound {
  readonly sampleRate: number;
  readonly channels: number;
  readonly frames: number;
  /** The frames from `start` up to `end`, as an array for each channel. */
  read(start: number, end: number): Promise<Float32Array[]>;
}

const CONVERT = "Convert it, as with `ffmpeg -i FILE sound.wav`";
const OTHER_FILES: [RegExp, string][] = [
  [/^fLaC/, "FLAC"],
  [/^OggS/, "Ogg"],
  [/^FORM.{4}AIF/s, "AIFF"],
  [/^caff/, "CAF"],
  [/^\.snd/, "AU"],
  [/^RIFX/, "big-endian RIFX"],
  [/^riff/, "Wave64"],
  [/^.{4}ftyp/s, "MP4 or M4A"],
  [/^\p{Cc}E\xdf\xa3/u, "WebM or Matroska"],
  [/^\xff[\xe2\xe3\xf0-\xfd]/, "MP3 or AAC"],
];
const OTHER_ENCODINGS: Record<number, string> = { 2: "ADPCM", 0x11: "ADPCM", 0x31: "GSM", 0x50: "MP2", 0x55: "MP3" };
const DEPTHS: Record<number, readonly number[]> = {
  [SampleFormat.PCM]: [8, 16, 24, 32],
  [SampleFormat.Float]: [32, 64],
  [SampleFormat.Alaw]: [8],
  [SampleFormat.Mulaw]: [8],
};
const EXTENSIBLE = 0xfffe;
const MOST_CHUNKS = 10_000;

/** A writer that cannot go back to its header leaves about 2 or 4 GiB there for a length, or in RF64 far more. */
const isPlaceholder = (size: number): boolean =>
  size >= 2 ** 62 || [2 ** 31, 2 ** 32].some((limit) => size <= limit && size >= limit - 2 ** 16);

/** Where the RIFF header is: at the start, or after the ID3 tag that some taggers put before it. */
async function findHeader(source: Source): Promise<number> {
  const startAt = (at: number): Promise<Buffer> =>
    source.read(at, Math.max(Math.min(START_BYTES, source.size - at), 0), "the ID3 tag");
  const tag = await startAt(0);
  const hasTag = tag.toString("latin1", 0, 3) === "ID3";
  const at = hasTag ? 10 + tag.subarray(6, 10).reduce((size, byte) => size * 128 + byte, 0) : 0;
  const start = hasTag ? await startAt(at) : tag;
  const text = start.toString("latin1");
  if (/^(RIFF|RF64|BW64).{4}WAVE/s.test(text)) return at;
  const other = OTHER_FILES.find(([pattern]) => pattern.test(text))?.[1];
  if (other) throw source.fault(`it is ${other}, and only WAV is read. ${CONVERT}`);
  throw source.fault(lookalikeOf(tag) ?? "it does not start as a WAV file does");
}

async function findChunks(source: Source): Promise<{ format: Buffer; offset: number; length: number }> {
  const header = await findHeader(source);
  let riffSize = (await source.read(header + 4, 4, "the header")).readUInt32LE();
  let format: Buffer | undefined;
  let data: { offset: number; length: number } | undefined;
  let longSize: number | undefined;
  for (let at = header + 12, count = 0; at + 8 <= source.size && count < MOST_CHUNKS; count++) {
    const head = await source.read(at, 8, "a chunk's header");
    const [id, offset] = [head.toString("latin1", 0, 4), at + 8];
    let length = head.readUInt32LE(4);
    if (id === "data") {
      if (length === 2 ** 32 - 1) length = longSize ?? length;
      const rest = source.size - offset;
      // A length of 0 is true only if the header was finished, and counts the chunks that follow.
      const isUnknown = length === 0 ? header + 8 + riffSize !== source.size : length > rest && isPlaceholder(length);
      if (isUnknown || length === 2 ** 32 - 1) length = rest;
      data = { offset, length };
    }
    source.need(offset + length, id === "data" ? "the sound" : `the chunk ${JSON.stringify(id)}`);
    if (id === "fmt ") format = await source.read(offset, Math.min(length, 40), "the format");
    if (id === "ds64") {
      const sizes = await source.read(offset, 16, "the table of sizes");
      [riffSize, longSize] = [0, 8].map((place) => Number(sizes.readBigUInt64LE(place)));
    }
    if (format && data) return { format, ...data };
    at = offset + length;
    // An odd chunk is padded with a zero, which some writers forget.
    if (length % 2 === 1 && at + 5 <= source.size) {
      const next = (await source.read(at, 4, "a chunk's header")).toString("latin1");
      if (!/^(fmt |data|fact|LIST|JUNK|bext|iXML|id3 )/i.test(next)) at++;
    }
  }
  throw source.fault(`it is truncated or damaged: it has no "${format ? "data" : "fmt "}" chunk`);
}

export async function openWav(source: Source): Promise<Sound> {
  const { format, offset, length } = await findChunks(source);
  const isExtensible = format.length >= 2 && format.readUInt16LE(0) === EXTENSIBLE;
  if (format.length < (isExtensible ? 40 : 16)) throw source.fault("it is damaged: its format chunk is too short");
  const encoding = format.readUInt16LE(isExtensible ? 24 : 0);
  const [channels, frameBytes, bits] = [2, 12, 14].map((at) => format.readUInt16LE(at));
  const sampleRate = format.readUInt32LE(4);
  if (!DEPTHS[encoding]) {
    const name = OTHER_ENCODINGS[encoding] ?? `format 0x${encoding.toString(16)}`;
    throw source.fault(`it is compressed as ${name}, and only PCM, floats, A-law and µ-law are read. ${CONVERT}`);
  }
  // Samples of 12 or 20 bits fill whole bytes from the top.
  const depth = (8 * Math.ceil(bits / 8)) as BitDepth;
  if (!sampleRate || !channels || !DEPTHS[encoding].includes(depth) || frameBytes !== (channels * depth) / 8) {
    const stated = `channels ${channels}, bits ${bits}, bytes a frame ${frameBytes}, sample rate ${sampleRate}`;
    throw source.fault(`its format is damaged or unknown (${stated})`);
  }
  return {
    sampleRate,
    channels,
    frames: Math.floor(length / frameBytes),
    async read(start, end) {
      const bytes = await source.read(offset + start * frameBytes, (end - start) * frameBytes, "the sound");
      return bufferToFloat32Channels(bytes, channels, depth, encoding);
    },
  };
}
