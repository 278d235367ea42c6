import { existsSync } from "node:fs";
import { chmod, realpath, stat, writeFile } from "node:fs/promises";
import { extname } from "node:path";
import { quote } from "../arguments.js";
import { DTYPES } from "../dtype.js";
import { download } from "../graph/evaluate.js";
import type { Value } from "../graph/value.js";
import { Tensor } from "../tensor.js";
import { replaceAtomically } from "./atomic.js";
import { localPath, type Location } from "./location.js";
import { npyHeader } from "./npy.js";
import { safetensorsHeader } from "./safetensors.js";

const CHUNK_ELEMENTS = 2 << 20;

/** Writes a tensor as .npy, or a record of tensors as .safetensors. An existing file is replaced whole or not at all. */
export async function save(location: Location, contents: Tensor | Record<string, Tensor>): Promise<void> {
  const path = localPath("save", location);
  const [header, values] = layOut(extname(path).toLowerCase(), contents);
  // Held, so that the file has the values as they are now, whatever is written to or disposed meanwhile.
  for (const value of values) value.retain();
  try {
    const replacing = existsSync(path);
    await replaceAtomically(replacing ? await realpath(path) : path, async (temporary) => {
      await writeFile(temporary, chunks(header, values), { flush: true });
      if (replacing) await chmod(temporary, (await stat(path)).mode);
    });
  } finally {
    for (const value of values) value.release();
  }
}

function layOut(extension: string, contents: Tensor | Record<string, Tensor>): [Buffer, Value[]] {
  if (extension === ".npy") {
    if (!(contents instanceof Tensor)) throw new TypeError(`save: .npy holds one tensor, but got ${quote(contents)}.`);
    return [npyHeader(contents.dtype, contents.shape), [Tensor.valueFor("save", contents)]];
  }
  if (extension !== ".safetensors") throw new TypeError("save: the file's name must end in .npy or .safetensors.");
  if (contents instanceof Tensor || !/^\[object (Object|Array)\]$/.test(Object.prototype.toString.call(contents))) {
    throw new TypeError("save: .safetensors holds named tensors. Pass a record, such as { weight }.");
  }
  const named = Object.entries(contents).map(([name, item]): [string, Value] => {
    if (!(item instanceof Tensor)) throw new TypeError(`save: ${quote(name)} is not a tensor, but ${quote(item)}.`);
    return [name, Tensor.valueFor("save", item)];
  });
  // Widest first keeps every tensor aligned, for readers that map the file.
  named.sort(([, a], [, b]) => DTYPES[b.dtype].bytes - DTYPES[a.dtype].bytes);
  return [safetensorsHeader(named), named.map(([, value]) => value)];
}

function* chunks(header: Buffer, values: readonly Value[]): Generator<Uint8Array> {
  yield header;
  for (const value of values) {
    for (let start = 0; start < value.size; start += CHUNK_ELEMENTS) {
      const bits = download(value, start, Math.min(CHUNK_ELEMENTS, value.size - start));
      yield new Uint8Array(bits.buffer, bits.byteOffset, bits.byteLength);
    }
  }
}
