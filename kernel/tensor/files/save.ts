import { existsSync } from "node:fs";
import { chmod, realpath, stat, writeFile } from "node:fs/promises";
import { extname } from "node:path";
import type { Readable } from "node:stream";
import { hashLargeFiles } from "../../provenance/files.js";
import { checkOptions, quote } from "../arguments.js";
import { DTYPES } from "../dtype.js";
import { download } from "../graph/evaluate.js";
import type { Value } from "../graph/value.js";
import { Tensor } from "../tensor.js";
import { isRecord } from "../tree.js";
import { replaceAtomically } from "./atomic.js";
import { encodeImage } from "./image.js";
import { localPath, type Location } from "./location.js";
import { npyHeader } from "./npy.js";
import { npzStream } from "./npz.js";
import { safetensorsHeader } from "./safetensors.js";

const CHUNK_ELEMENTS = 2 << 20;

export interface SaveOptions {
  /** For .npz. */
  readonly compress?: boolean;
}

type Named = [name: string, value: Value][];
type Bytes = Buffer | Iterable<Uint8Array> | Readable;

interface Format {
  readonly isNamed: boolean;
  encode(tensors: Named, options: SaveOptions): Bytes | Promise<Bytes>;
}

const npyBytes = (value: Value): Iterable<Uint8Array> => chunks(npyHeader(value.dtype, value.shape), [value]);
const image = (format: "png" | "jpeg"): Format => ({
  isNamed: false,
  encode: ([[, value]]) => encodeImage(value, format),
});

const FORMATS: Record<string, Format> = {
  ".npy": { isNamed: false, encode: ([[, value]]) => npyBytes(value) },
  ".npz": {
    isNamed: true,
    encode: (tensors, { compress = false }) =>
      npzStream(
        tensors.map(([name, value]) => [name, npyBytes(value)]),
        compress,
      ),
  },
  ".safetensors": {
    isNamed: true,
    encode: (tensors) => {
      // Widest first keeps every tensor aligned, for readers that map the file.
      const ordered = tensors.toSorted(([, a], [, b]) => DTYPES[b.dtype].bytes - DTYPES[a.dtype].bytes);
      return chunks(
        safetensorsHeader(ordered),
        ordered.map(([, value]) => value),
      );
    },
  },
  ".png": image("png"),
  ".jpg": image("jpeg"),
  ".jpeg": image("jpeg"),
};

/**
 * Writes a tensor as .npy, .png or .jpg, or a record of tensors as .safetensors or .npz. An existing file is replaced
 * whole or not at all.
 */
export async function save(
  location: Location,
  contents: Tensor | Record<string, Tensor>,
  options: SaveOptions = {},
): Promise<void> {
  const path = localPath("save", location);
  const extension = extname(path).toLowerCase();
  const format = FORMATS[extension];
  if (!format) throw new TypeError(`save: the file's name must end in one of ${Object.keys(FORMATS).join(", ")}.`);
  checkOptions("save", options, ["compress"]);
  if (options.compress && extension !== ".npz") throw new TypeError("save: only .npz can be compressed.");
  const tensors = tensorsIn(contents, extension, format.isNamed);
  // Held, so that the file has the values as they are now, whatever is written to or disposed meanwhile.
  for (const [, value] of tensors) value.retain();
  try {
    const replacing = existsSync(path);
    if (replacing) hashLargeFiles(path);
    await replaceAtomically(replacing ? await realpath(path) : path, async (temporary) => {
      await writeFile(temporary, await format.encode(tensors, options), { flush: true });
      if (replacing) await chmod(temporary, (await stat(path)).mode);
    });
  } finally {
    for (const [, value] of tensors) value.release();
  }
}

function tensorsIn(contents: Tensor | Record<string, Tensor>, extension: string, isNamed: boolean): Named {
  if (!isNamed) {
    if (contents instanceof Tensor) return [["", Tensor.valueFor("save", contents)]];
    throw new TypeError(`save: ${extension} holds one tensor, but got ${quote(contents)}.`);
  }
  if (!isRecord(contents) && !Array.isArray(contents)) {
    throw new TypeError(`save: ${extension} holds named tensors. Pass a record, such as { weight } or layer.state().`);
  }
  return Object.entries(contents).map(([name, item]) => {
    if (!(item instanceof Tensor)) throw new TypeError(`save: ${quote(name)} is not a tensor, but ${quote(item)}.`);
    return [name, Tensor.valueFor("save", item)];
  });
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
