import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "chai";
import { nn, sampling, tensor } from "metalbook";
import { loadAsSaved } from "#kernel/io/load.js";
import { rejection } from "../support/tensors.js";

const bytesOf = (array) => Buffer.from(array.buffer);

function npy(descr, shape, data, fortran = "False") {
  const header = `{'descr': ${descr}, 'fortran_order': ${fortran}, 'shape': ${shape}, }\n`;
  return Buffer.concat([
    Buffer.from("\x93NUMPY\x01\x00", "latin1"),
    bytesOf(Uint16Array.of(header.length)),
    Buffer.from(header),
    data,
  ]);
}

function safetensors(header, data) {
  const json = Buffer.from(JSON.stringify(header));
  return Buffer.concat([bytesOf(BigUint64Array.of(BigInt(json.length))), json, data]);
}

describe("tensor files", () => {
  let folder;
  beforeEach(() => (folder = mkdtempSync(join(tmpdir(), "metalbook-files-"))));
  afterEach(() => rmSync(folder, { recursive: true }));

  function load(bytes, options) {
    writeFileSync(join(folder, "file"), bytes);
    return tensor.load(join(folder, "file"), options);
  }

  it("reads .npy in either byte order, in Fortran order, and with NumPy's default dtypes", async () => {
    const big = await load(npy("'>i2'", "(2L, 2L)", Buffer.of(0, 1, 0, 2, 1, 0, 255, 255), "True"));
    expect(big.toArray()).to.deep.equal([
      [1, 256],
      [2, -1],
    ]);
    const double = await load(npy("'<f8'", "()", bytesOf(Float64Array.of(0.5))));
    expect([double.dtype, double.toArray()]).to.deep.equal(["float32", 0.5]);
    const long = await load(npy("'<i8'", "(1,)", bytesOf(BigInt64Array.of(2n ** 53n + 1n))));
    expect(long.item()).to.equal(2n ** 53n + 1n);
  });

  it("reads .safetensors, whole or by name", async () => {
    const header = {
      __metadata__: { format: "pt" },
      b: { dtype: "BF16", shape: [1], data_offsets: [1, 3] },
      ["__proto__"]: { dtype: "BOOL", shape: [], data_offsets: [0, 1] },
      none: { dtype: "F32", shape: [0, 2], data_offsets: [3, 3] },
    };
    const file = safetensors(header, Buffer.of(1, 0x80, 0x3f));
    expect(JSON.stringify(await load(file))).to.equal('{"b":[1],"__proto__":true,"none":[]}');
    expect(Object.keys(await load(file, { names: ["b"] }))).to.deep.equal(["b"]);
    expect(await rejection(load(file, { names: ["c"] }))).to.include("no tensor 'c'");
  });

  const four = Buffer.alloc(4);
  const entry = (shape, data_offsets, dtype = "F32") => ({ dtype, shape, data_offsets });
  const damaged = [
    ["empty", ""],
    ["Git LFS pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"],
    ["web page", "\n<!DOCTYPE html><html>"],
    ["zip archive", "PK\x03\x04"],
    ["truncated", npy("'<f4'", "(2,)", four)],
    ["truncated", npy("'<f4'", "(2,)", four).subarray(0, 30)],
    ["truncated", npy("'<f4'", "(100000, 100000, 100000)", four)],
    ["array ends at byte", npy("'<f2'", "(1,)", four)],
    ["header is damaged", npy("'<f4'", "(-1,)", four)],
    ["pickled", npy("'|O'", "(1,)", four)],
    ["records", npy("[('x', '<f4')]", "(1,)", four)],
    ["too large for float32", npy("'<f8'", "(1,)", bytesOf(Float64Array.of(1e300)))],
    ["truncated", safetensors({ a: entry([2], [0, 8]) }, four)],
    ["takes 4000 bytes", safetensors({ a: entry([1000], [0, 4]) }, four)],
    ["overlaps", safetensors({ a: entry([1], [0, 4]), b: entry([1], [0, 4]) }, four)],
    ["data_offsets", safetensors({ a: null }, four)],
    ["F8_E4M3", safetensors({ a: entry([4], [0, 4], "F8_E4M3") }, four)],
    ["limit of 100 MB", Buffer.concat([Buffer.alloc(8, 255), Buffer.from("{}")])],
    ["not JSON", Buffer.concat([bytesOf(BigUint64Array.of(2n)), Buffer.from("{{")])],
  ];
  for (const [cause, bytes] of damaged) {
    it(`names the file and the cause: ${cause}`, async () => {
      expect(await rejection(load(bytes)))
        .to.include(cause)
        .and.include(folder);
    });
  }

  const doubles = (values, shape = `(${values.length},)`, fortran = "False") =>
    npy("'<f8'", shape, bytesOf(Float64Array.from(values)), fortran);
  const IDS = [20240101, 20240102, 20240103];

  it("keeps the whole numbers in a float64 file, or names the dtype that does", async () => {
    expect(await rejection(load(doubles(IDS)))).to.match(/20240101 to 20240100.*\{ dtype: "int32" \}/);
    expect((await load(doubles(IDS), { dtype: "int32" })).toArray()).to.deep.equal(IDS);
    expect((await load(doubles(IDS), { dtype: "float32" })).toArray()).to.deep.equal([20240100, 20240102, 20240104]);
    expect(await rejection(load(doubles([2 ** 40 + 1])))).to.include('"int64"');
    expect(await rejection(load(doubles([NaN, ...IDS])))).to.include('Pass { dtype: "float64" } to keep it');
    expect((await load(doubles([3, 1e12, 2 ** 30]))).dtype).to.equal("float32");

    const ids = { dtype: "F64", shape: [3], data_offsets: [0, 24] };
    const file = safetensors({ ids, x: entry([1], [24, 32], "F64") }, bytesOf(Float64Array.of(...IDS, 0.5)));
    expect(await rejection(load(file))).to.include('{ dtype: { "ids": "int32" } }');
    expect(JSON.stringify(await load(file, { dtype: { ids: "int32" } }))).to.equal(`{"ids":[${IDS}],"x":[0.5]}`);
    expect(await rejection(load(file, { dtype: "int32" }))).to.match(/'x' from .*0.5 is not a whole number.*by name/);
    expect(await rejection(load(file, { dtype: { id: "int32" } }))).to.include("dtype names 'id'");
  });

  it("gives float64 back unasked in a checkpoint, and to a check", async () => {
    const ids = tensor(IDS, { dtype: "float64", device: "cpu" });
    const [checkpoint, array] = [join(folder, "ids.safetensors"), join(folder, "ids.npy")];
    await nn.saveCheckpoint(checkpoint, { ids });
    expect((await nn.loadCheckpoint(checkpoint)).ids.toArray()).to.deep.equal(IDS);
    await tensor.save(array, ids);
    expect((await loadAsSaved(array)).toArray()).to.deep.equal(IDS);
  });

  it("finds a table's column of ids, in either order and past the first chunk", async () => {
    const rows = 400_000;
    const cell = (row, column) => (column !== 1 ? row + 0.5 : row === rows - 1 ? IDS[0] : row);
    const byRow = Float64Array.from({ length: 3 * rows }, (_, i) => cell(Math.floor(i / 3), i % 3));
    const byColumn = Float64Array.from({ length: 3 * rows }, (_, i) => cell(i % rows, Math.floor(i / rows)));
    for (const file of [doubles(byRow, `(${rows}, 3)`), doubles(byColumn, `(${rows}, 3)`, "True")]) {
      expect(await rejection(load(file))).to.include("in column 1 float32 would change the whole number 20240101");
    }
    expect((await load(doubles([0.5, IDS[0], 1, 2.5], "(2, 2)"))).dtype).to.equal("float32");
  });

  it("converts to the dtype asked for, and never clips or wraps", async () => {
    const longs = (...values) => npy("'<i8'", `(${values.length},)`, bytesOf(BigInt64Array.from(values)));
    const halves = npy("'>f2'", "(2,)", Buffer.of(0x3c, 0, 0xc0, 0));
    for (const dtype of ["float32", "float16", "bfloat16", "int8", "int64"]) {
      for (const file of [doubles([1, -2]), longs(1n, -2n), halves]) {
        const loaded = await load(file, { dtype });
        expect([loaded.dtype, loaded.toArray()]).to.deep.equal([dtype, [1, -2]]);
      }
    }
    expect((await load(longs(2n ** 63n - 1n), { dtype: "uint64" })).item()).to.equal(2n ** 63n - 1n);
    expect((await load(doubles([0, 1]), { dtype: "bool" })).toArray()).to.deep.equal([false, true]);
    for (const [file, dtype, cause] of [
      [doubles([256]), "uint8", "256 does not fit in uint8"],
      [doubles([2 ** 63]), "int64", "does not fit in int64"],
      [doubles([NaN]), "int32", "NaN is not a whole number"],
      [doubles([70000]), "float16", "too large for float16"],
      [longs(-1n), "uint64", "-1 does not fit"],
      [npy("'<c8'", "(1,)", Buffer.alloc(8)), "float32", "its numbers are complex"],
      [longs(1n), { a: "int8" }, "no name to choose by"],
    ]) {
      expect(await rejection(load(file, { dtype }))).to.include(cause);
    }
    const path = join(folder, "a.npz");
    await tensor.save(path, { ids: tensor([2049], { dtype: "int32" }), x: tensor([0.1]) });
    expect(await rejection(tensor.load(path, { dtype: "float16" }))).to.include("change the whole number 2049 to 2048");
    const { ids, x } = await tensor.load(path, { dtype: { x: "float16" } });
    expect([ids.item(), x.dtype]).to.deep.equal([2049, "float16"]);
  });

  it("ignores no option", async () => {
    const [one, file] = [tensor([1]), doubles([1])];
    expect(await rejection(load(file, { names: [] }))).to.include("no name to choose by");
    for (const names of ["a", [0], null]) expect(await rejection(load(file, { names }))).to.include("array of strings");
    const saving = (name, options) => rejection(tensor.save(join(folder, name), { one }, options));
    expect(await saving("a.safetensors", { compress: false })).to.include("only for .npz");
    expect(await saving("a.npz", { compress: "no" })).to.include("true or false");
  });

  it("reads a sharded model in the order of its index, and says what is amiss with one", async () => {
    await tensor.save(join(folder, "1.safetensors"), { a: tensor(1), c: tensor(3) });
    await tensor.save(join(folder, "2.safetensors"), { b: tensor(2) });
    const sharded = (text, options) => {
      writeFileSync(join(folder, "model.safetensors.index.json"), text);
      return tensor.load(join(folder, "model.safetensors.index.json"), options);
    };
    const index = (b) => `\ufeff${JSON.stringify({ weight_map: { c: "1.safetensors", b, a: "1.safetensors" } })}`;
    expect(JSON.stringify(await sharded(index("2.safetensors")))).to.equal('{"c":3,"b":2,"a":1}');
    const { a } = await sharded(index("absent.safetensors"), { names: ["a"], dtype: { a: "int8" } });
    expect([a.dtype, a.item()]).to.deep.equal(["int8", 1]);
    for (const [text, cause, options] of [
      [index("absent.safetensors"), "absent.safetensors"],
      [index("1.safetensors"), "has no tensor 'b'"],
      [index("2.safetensors"), "has no tensor 'z'", { names: ["z"] }],
      [index("../2.safetensors"), "not a file in its folder"],
      [index("pytorch_model-00002.bin"), "Pickles"],
      ["null", "weight_map"],
      ['{"weight_map": {', "not JSON"],
    ]) {
      expect(await rejection(sharded(text, options))).to.include(cause);
    }
  });

  it("reads back what it saves, across chunks", async () => {
    const data = Int32Array.from({ length: 2_200_000 }, (_, index) => index);
    await tensor.save(join(folder, "a.npy"), tensor(data));
    expect(bytesOf((await tensor.load(join(folder, "a.npy"))).data()).equals(bytesOf(data))).to.equal(true);
    await tensor.save(join(folder, "b.safetensors"), { é: tensor([true]), h: tensor([[1.5]], { dtype: "bfloat16" }) });
    expect(JSON.stringify(await tensor.load(join(folder, "b.safetensors")))).to.equal('{"h":[[1.5]],"é":[true]}');
  });

  it("reads back a .npz, compressed or not, and notices a changed byte", async () => {
    const path = join(folder, "a.npz");
    const arrays = { "layer/é": tensor.arange(5000), none: tensor.zeros([0]) };
    for (const compress of [true, false]) {
      await tensor.save(path, arrays, { compress });
      expect(JSON.stringify(await tensor.load(path))).to.equal(JSON.stringify(arrays));
      expect(statSync(path).size < 20000).to.equal(compress);
    }
    expect(await tensor.load(path, { names: ["none"] })).to.have.keys("none");
    const bytes = readFileSync(path);
    expect(await rejection(load(bytes.with(9000, bytes[9000] ^ 1)))).to.include("checksum of 'layer/é' is wrong");
    expect(await rejection(load(bytes.subarray(0, 9000)))).to.include("truncated");
    bytes.writeUInt32LE(0xfffffff0, bytes.indexOf("PK\x01\x02") + 24);
    expect(await rejection(load(bytes))).to.match(/header is wrong|damaged/);
  });

  it("reads back an image, with its own channels or those asked for", async () => {
    const path = join(folder, "a.png");
    for (const channels of [1, 2, 3, 4]) {
      const pixels = tensor(
        Uint8Array.from({ length: 6 * channels }, (_, i) => 10 * i + 5),
        { shape: [2, 3, channels] },
      );
      await tensor.save(path, pixels);
      expect((await tensor.fromImage(path)).toArray()).to.deep.equal(pixels.toArray());
      for (const wanted of [1, 2, 3, 4]) {
        expect((await tensor.fromImage(path, { channels: wanted, width: 6 })).shape).to.deep.equal([4, 6, wanted]);
      }
    }
    writeFileSync(path, readFileSync(path).subarray(0, -25));
    expect(await rejection(tensor.fromImage(path))).to.include("truncated");
    writeFileSync(path, "version https://git-lfs.github.com/spec/v1\n");
    expect(await rejection(tensor.fromImage(path))).to.include("Git LFS pointer");
    expect(await rejection(tensor.save(path, tensor([[0.5]])))).to.include("takes uint8");
  });

  it("saves through a link, and keeps the file's permissions", async () => {
    writeFileSync(join(folder, "real.npy"), "", { mode: 0o600 });
    symlinkSync("real.npy", join(folder, "link.npy"));
    await tensor.save(join(folder, "link.npy"), tensor(3));
    expect((await tensor.load(join(folder, "real.npy"))).item()).to.equal(3);
    expect(statSync(join(folder, "real.npy")).mode & 0o777).to.equal(0o600);
  });

  it("leaves the old file when a save fails", async () => {
    const path = join(folder, "a.npy");
    writeFileSync(path, "old");
    expect(await rejection(tensor.save(path, sampling.sample([NaN])))).to.include("NaN");
    expect(await rejection(tensor.save(path, tensor(1, { dtype: "bfloat16" })))).to.include(".safetensors");
    expect(await rejection(tensor.save(join(folder, "b.npz"), { a: sampling.sample([NaN]) }))).to.include("NaN");
    expect([readFileSync(path, "utf8"), readdirSync(folder)]).to.deep.equal(["old", ["a.npy"]]);
  });
});
