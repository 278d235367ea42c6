import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect } from "chai";
import { tensor } from "metalbook";
import { rejection } from "../support/tensors.js";
import { bytesOf, chunk, format, riff, wav } from "../support/wav.js";

const valuesOf = async (file, options) => (await tensor.fromAudio(file, options)).samples.toArray();

describe("tensor.fromAudio", () => {
  let folder;
  before(() => (folder = mkdtempSync(join(tmpdir(), "metalbook-sounds-"))));
  after(() => rmSync(folder, { recursive: true }));

  const pcm = bytesOf(Int16Array.of(-32768, 16384, 8192));
  const [data, values] = [chunk("data", pcm), [-1, 0.5, 0.25]];
  const sizes = (dataBytes) => chunk("ds64", bytesOf(BigUint64Array.of(0n, dataBytes, 3n, 0n)).subarray(0, 28));
  const tags = chunk("LIST", "INFOISFT\x03\0\0\0ab\0");

  it("finds the sound among the chunks that recorders and editors write", async () => {
    const files = {
      broadcast: riff([chunk("JUNK", Buffer.alloc(28)), chunk("bext", "x".repeat(603)), format(), data, tags]),
      "tags after": Buffer.concat([riff([format(), data, chunk("id3 ", "ID3")]), Buffer.from("TAG".padEnd(128))]),
      "tag before": Buffer.concat([Buffer.from("ID3\x03\0\0\0\0\x01\x02"), Buffer.alloc(130), riff([format(), data])]),
      "no padding": riff([format(), tags.subarray(0, -1), data]),
      "format last": riff([data, format()]),
      extensible: riff([format({ extensible: true }), data]),
      "12 bits": riff([format({ bits: 12 }), data]),
      RF64: riff([sizes(6n), format(), chunk("data", pcm, -1), tags], { id: "RF64", size: -1 }),
      "streamed RF64": riff([sizes(0n), format(), chunk("data", pcm, -1)], { id: "RF64", size: -1 }),
      "half a last frame": riff([format(), chunk("data", pcm, -1), Buffer.of(1)], { size: -1 }),
    };
    for (const size of [0, 0x7ffff000, 2 ** 31, 2 ** 32 - 1])
      files[`length ${size}`] = riff([format(), chunk("data", pcm, size)], { size: size || 36 });
    for (const [name, file] of Object.entries(files)) expect(await valuesOf(file), name).to.deep.equal(values);
    for (const sampleRate of [8000, 16000])
      expect(await valuesOf(riff([format(), chunk("data", ""), tags]), { sampleRate })).to.deep.equal([]);
  });

  it("expands A-law and µ-law as SoX does", async () => {
    const codes = Uint8Array.of(0, 42, 85, 127, 128, 213, 255);
    for (const [encoding, expected] of [
      [6, [-5504, -32256, -8, -848, 5504, 8, 848]],
      [7, [-32124, -5372, -716, 0, 32124, 716, 0]],
    ]) {
      const read = await valuesOf(wav(codes, { encoding, bits: 8 }));
      expect(read.map((x) => x * 32768 + 0)).to.deep.equal(expected);
    }
  });

  it("gives a row for each channel, or their mean", async () => {
    const file = wav(Float32Array.of(1, 2, 6, -4, 5, 8), { encoding: 3, bits: 32, channels: 3, extensible: true });
    expect(await valuesOf(file)).to.deep.equal([
      [1, -4],
      [2, 5],
      [6, 8],
    ]);
    expect(await valuesOf(file, { mono: true })).to.deep.equal([3, 3]);
  });

  for (const [rate, sampleRate, frames] of [
    [44100, 16000, 600_000],
    [48000, 8000, 9000],
    [8000, 22050, 3000],
    [44101, 16000, 9000],
    [11127, 48000, 3000],
  ]) {
    it(`keeps a tone from ${rate} to ${sampleRate} Hz, with no alias or image`, async () => {
      const nyquist = Math.min(rate, sampleRate) / 2;
      const tone = (share, seconds) => Math.sin(2 * Math.PI * share * nyquist * seconds);
      // The second channel is too high for the lower rate.
      const stored = new Float32Array(2 * frames).map((_, at) => tone(at % 2 ? 1.01 : 0.89, (at >> 1) / rate));
      const sound = await tensor.fromAudio(wav(stored, { encoding: 3, bits: 32, channels: 2, rate }), { sampleRate });
      const length = Math.ceil((frames * sampleRate) / rate);
      expect([sound.sampleRate, sound.samples.shape]).to.deep.equal([sampleRate, [2, length]]);
      const read = sound.samples.data();
      let worst = 0;
      for (let at = 400; at < length - 400; at++) {
        const alias = sampleRate < rate ? Math.abs(read[length + at]) : 0;
        worst = Math.max(worst, Math.abs(read[at] - tone(0.89, at / sampleRate)), alias);
      }
      expect(worst).to.be.below(1e-5);
    });
  }

  it("takes a file's URL as text, and is where load sends a sound", async () => {
    const path = join(folder, "a sound.wav");
    writeFileSync(path, riff([format(), data]));
    expect(await valuesOf(pathToFileURL(path).href)).to.deep.equal(values);
    expect(await rejection(tensor.load(path))).to.include("fromAudio");
  });

  it("names what is wrong with a file", async () => {
    for (const [file, cause] of [
      ["", "it is empty"],
      ["fLaC\0\0\0\x22", "it is FLAC"],
      ["ID3\x03\0\0\0\0\0\0\xff\xfb\x90\0", "it is MP3"],
      ["\0\0\0\x20ftypM4A ", "M4A"],
      ["version https://git-lfs", "Git LFS pointer"],
      ["RIFF\0\0\0\0WEBP", "does not start as a WAV"],
      [wav(pcm, { encoding: 0x11, bits: 4 }), "ADPCM"],
      [wav(pcm, { channels: 0 }), "channels 0"],
      [wav(pcm, { rate: 0 }), "sample rate 0"],
      [wav(pcm, { encoding: 3 }), "bits 16"],
      [riff([data]), 'no "fmt " chunk'],
      [riff([chunk("fmt ", "\x01\0"), data]), "too short"],
    ]) {
      expect(await rejection(tensor.fromAudio(Buffer.from(file, "latin1")))).to.include(cause);
    }
    const whole = riff([tags, format(), data]);
    for (let end = 12; end < whole.length; end++)
      expect(await rejection(tensor.fromAudio(whole.subarray(0, end))), `${end}`).to.include("truncated");
    expect(await rejection(tensor.fromAudio(whole, { sampleRate: 44.1 }))).to.include("sampleRate must be an integer");
  });
});
