import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { metal, tensor } from "metalbook";
import sharp from "sharp";
import { rejection } from "../support/tensors.js";

/** An uncompressed, little-endian TIFF with a page for each of `pages`: { samples, width, bands, tags }. */
function tiff(...pages) {
  const parts = [Buffer.from("II*\0\x08\0\0\0", "latin1")];
  for (const [index, { samples, width = samples.length, bands = 1, tags }] of pages.entries()) {
    const type = samples.constructor.name;
    const entries = Object.entries({
      256: width,
      257: samples.length / width / bands,
      258: 8 * samples.BYTES_PER_ELEMENT,
      262: 1,
      273: "start",
      277: bands,
      279: samples.byteLength,
      339: type.startsWith("Float") ? 3 : type.includes("Uint") ? 1 : 2,
      ...tags,
    });
    const directory = Buffer.alloc(6 + 12 * entries.length);
    const start = Buffer.concat(parts).length + directory.length;
    directory.writeUInt16LE(entries.length);
    for (const [place, [tag, value]] of entries.entries()) {
      // Two tags have a value for each band, and four bytes fit in the entry.
      const isByBand = bands > 1 && ["258", "339"].includes(tag);
      const rest = isByBand ? [1, bands, 0, 257 * value, 257 * value] : [3, 1, 0, value === "start" ? start : value];
      directory.set(new Uint8Array(Uint16Array.of(tag, ...rest).buffer), 2 + 12 * place);
    }
    if (index < pages.length - 1) directory.writeUInt32LE(start + samples.byteLength, directory.length - 4);
    parts.push(directory, Buffer.from(samples.buffer));
  }
  return Buffer.concat(parts);
}

describe("image files", () => {
  let folder;
  before(() => (folder = mkdtempSync(join(tmpdir(), "metalbook-images-"))));
  after(() => rmSync(folder, { recursive: true }));

  function write(bytes) {
    writeFileSync(join(folder, "image"), bytes);
    return join(folder, "image");
  }
  const read = (bytes, options) => tensor.fromImage(write(bytes), options);
  const valuesOf = async (bytes, options) => [...(await read(bytes, options)).data()];

  it("takes a file's bytes", async () => {
    expect([...(await tensor.fromImage(tiff({ samples: Uint8Array.of(1, 2) }))).data()]).to.deep.equal([1, 2]);
  });

  it("refuses a fit that is unknown, or has no box to fit", async () => {
    const file = tiff({ samples: Uint8Array.of(1, 2) });
    expect(await rejection(read(file, { width: 2, height: 2, fit: "crop" }))).to.include("cover");
    expect(await rejection(read(file, { width: 2, fit: "cover" }))).to.include("both a width and a height");
  });

  for (const [dtype, samples] of [
    ["float32", Float32Array.of(-1.5, 0.25, 1e6, NaN)],
    ["float32", Float64Array.of(-1.5, 0.25, 1e6, Infinity)],
    ["int8", Int8Array.of(-128, 127)],
    ["int16", Int16Array.of(-1024, 3071)],
    ["int32", Int32Array.of(-20240101, 2 ** 31 - 1)],
    ["uint32", Uint32Array.of(256, 2 ** 32 - 1)],
  ]) {
    it(`gives the values of a TIFF of ${samples.constructor.name}, and makes no texture of it`, async () => {
      const image = await read(tiff({ samples }));
      expect([image.dtype, image.shape, [...image.data()]]).to.deep.equal([
        dtype,
        [1, samples.length, 1],
        [...samples],
      ]);
      expect(await rejection(read(tiff({ samples }), { width: 9 }))).to.include("only a picture can be resized");
      expect(await rejection(read(tiff({ samples }), { channels: 3 }))).to.include("other channels");
      expect(await rejection(read(tiff({ samples }).subarray(0, -1)))).to.include("truncated");
      expect(await rejection(metal.loadTexture(write(tiff({ samples }))))).to.match(/holds \w+\d+ \[1, .*fromImage/);
    });
  }

  it("keeps every band, and whole numbers in float64", async () => {
    const samples = Uint8Array.from({ length: 12 }, (_, index) => index);
    for (const bands of [3, 4]) expect(await valuesOf(tiff({ samples, width: 1, bands }))).to.deep.equal([...samples]);
    const ids = tiff({ samples: Float64Array.of(20240101, 20240102) });
    expect(await rejection(read(ids))).to.include('{ dtype: "int32" }');
    expect(await valuesOf(ids, { dtype: "int32" })).to.deep.equal([20240101, 20240102]);
    expect(await rejection(read(tiff({ samples: BigInt64Array.of(1n) })))).to.include("its samples are int64");
  });

  it("turns measurements as it turns a picture", async () => {
    for (let orientation = 1; orientation <= 8; orientation++) {
      const turned = async (type) =>
        (await read(tiff({ samples: type.of(1, 2, 3, 4, 5, 6), width: 3, tags: { 274: orientation } }))).toArray();
      expect(await turned(Int16Array), String(orientation)).to.deep.equal(await turned(Uint8Array));
    }
  });

  it("asks which of several pages or frames, and counts no thumbnail", async () => {
    for (const type of [Uint8Array, Float32Array]) {
      const pages = [0, 1, 2, 3, 4].map((page) => ({ samples: type.of(page, 9) }));
      const thumbnail = { samples: type.of(7, 7), tags: { 254: 1 } };
      const file = tiff(...pages.toSpliced(1, 0, thumbnail));
      expect(await rejection(read(file))).to.match(/5 pages.*\{ page \}/);
      expect(await rejection(metal.loadTexture(write(file)))).to.include("5 pages");
      expect(await valuesOf(file, { page: 3 })).to.deep.equal([3, 9]);
      expect(await rejection(read(file, { page: 5 }))).to.include("no page 5");
      expect(await valuesOf(tiff(pages[2], thumbnail))).to.deep.equal([2, 9]);
    }
    const frames = sharp(Buffer.of(0, 0, 0, 255, 0, 0), { raw: { width: 1, height: 2, channels: 3, pageHeight: 1 } });
    for (const format of ["gif", "webp"]) {
      const file = await frames.toFormat(format, { lossless: true }).toBuffer();
      expect(await rejection(read(file))).to.include("2 frames");
      expect(await valuesOf(file, { page: 1, channels: 3 })).to.deep.equal([255, 0, 0]);
    }
  });

  it("stops at a chain of pages that is a loop", async () => {
    const file = tiff({ samples: Int16Array.of(-1) });
    file.writeUInt32LE(8, file.length - 6);
    expect(await rejection(read(file))).to.include("pages");
  });

  it("converts to a dtype without scaling or clipping, and saves nothing that does not fit", async () => {
    const file = tiff({ samples: Uint16Array.of(3, 40000) });
    expect(await valuesOf(file, { dtype: "float32" })).to.deep.equal([3, 40000]);
    expect(await rejection(read(file, { dtype: "uint8" }))).to.include("40000 does not fit in uint8");
    const [path, floats] = [join(folder, "a.png"), tensor([[-1, 0.2, 2]])];
    const advice = /write x(.+);/.exec(await rejection(tensor.save(path, floats)))[1];
    await tensor.save(path, new Function("x", `return x${advice}`)(floats));
    expect(await valuesOf(readFileSync(path))).to.deep.equal([0, 51, 255]);
  });

  it("says in one line what a HEIC photo is", async () => {
    for (const [brand, load] of [
      ["heic", tensor.fromImage],
      ["mif1", metal.loadTexture],
    ]) {
      const start = Buffer.from(`\0\0\0\x18ftyp${brand}\0\0\0\0mif1heic`, "latin1");
      expect(await rejection(load(write(start)))).to.match(/^[^\n]*HEIC photo[^\n]*JPEG[^\n]*$/);
      expect(await load(write(start)).catch((error) => error)).to.not.have.property("cause");
    }
  });
});
