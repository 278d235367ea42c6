import { accessSync, constants, statSync } from "node:fs";
import { extname } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { uninterrupted } from "../base/interrupts.js";
import { announceSave } from "../base/provenance/events.js";
import { hashLargeFiles } from "../base/provenance/files.js";
import { checkOptions, quote } from "../base/validate.js";
import { DTYPES } from "../graph/dtype.js";
import { download } from "../graph/evaluate.js";
import type { Value } from "../graph/value.js";
import { Tensor } from "../tensor/tensor.js";
import { isRecord } from "../tensor/tree.js";
import { Replacement } from "../base/atomic-file.js";
import { encodeImage } from "./image.js";
import { interruptible } from "./interruptible.js";
import { localPath, realPath, type Location } from "./location.js";
import { npyHeader } from "./npy.js";
import { npzStream } from "./npz.js";
import { safetensorsHeader } from "./safetensors.js";
import { SaveTurn } from "./save-order.js";

const CHUNK_ELEMENTS = 2 << 20;
/** So that a loop which never awaits still leaves its checkpoints, a file this small is written within the call. */
const MOST_BYTES_AT_ONCE = 64 << 20;

export interface SaveOptions {
  /** For .npz: whether to compress it. False by default. */
  readonly compress?: boolean;
}

type Named = [name: string, value: Value][];
type Bytes = Iterable<Uint8Array> | Promise<Iterable<Uint8Array> | AsyncIterable<Uint8Array>>;

interface Format {
  readonly isNamed: boolean;
  encode(tensors: Named, options: SaveOptions): Bytes;
}

interface Job {
  readonly named: string;
  /** Where the bytes go. It differs from `named` only while a notebook is being checked. */
  readonly path: string;
  readonly values: readonly Value[];
  encode(): Bytes;
  /** An interrupt may come between this and the promise's settling. */
  hasLanded: boolean;
}

const npyBytes = (value: Value): Iterable<Uint8Array> => chunks(npyHeader(value.dtype, value.shape), [value]);
const image = (format: "png" | "jpeg"): Format => ({
  isNamed: false,
  encode: ([[, value]]) => encodeImage(value, format).then((bytes) => [bytes]),
});

function safetensorsBytes(tensors: Named, metadata?: Readonly<Record<string, string>>): Bytes {
  // Widest first keeps every tensor aligned, for readers that map the file.
  const ordered = tensors.toSorted(([, a], [, b]) => DTYPES[b.dtype].bytes - DTYPES[a.dtype].bytes);
  return chunks(
    safetensorsHeader(ordered, metadata),
    ordered.map(([, value]) => value),
  );
}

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
    encode: (tensors) => safetensorsBytes(tensors),
  },
  ".png": image("png"),
  ".jpg": image("jpeg"),
  ".jpeg": image("jpeg"),
};

/**
 * Writes a tensor as .npy, .png or .jpg, or a record of tensors as .safetensors or .npz, with the values that they have
 * now. An existing file is replaced whole or not at all.
 */
export async function save(
  location: Location,
  contents: Tensor | Record<string, Tensor>,
  options: SaveOptions = {},
): Promise<void> {
  const named = localPath("save", location);
  const extension = extname(named).toLowerCase();
  const format = FORMATS[extension];
  if (!format) throw new TypeError(`save: the file's name must end in one of ${Object.keys(FORMATS).join(", ")}.`);
  checkOptions("save", options, ["compress"]);
  const { compress } = options;
  if (compress !== undefined && extension !== ".npz") throw new TypeError("save: compress is only for .npz.");
  if (compress !== undefined && typeof compress !== "boolean") {
    throw new TypeError(`save: compress must be true or false, but is ${quote(compress)}.`);
  }
  const tensors = tensorsIn(contents, extension, format.isNamed);
  await saveAs(location, named, contents, tensors, () => format.encode(tensors, options));
}

/** Writes a .safetensors file, as `save` does. */
export async function saveWithMetadata(
  operation: string,
  location: Location,
  contents: Record<string, Tensor>,
  metadata: Readonly<Record<string, string>>,
): Promise<void> {
  const named = localPath(operation, location);
  if (extname(named).toLowerCase() !== ".safetensors")
    throw new TypeError(`${operation}: the file's name must end in .safetensors.`);
  const tensors = tensorsIn(contents, ".safetensors", true);
  await saveAs(location, named, contents, tensors, () => safetensorsBytes(tensors, metadata));
}

/** Writes a small file, as `save` writes tensors. */
export async function saveBytes(path: string, bytes: Uint8Array, contents: unknown = bytes): Promise<void> {
  await saveAs(path, path, contents, [], () => [bytes]);
}

export function saveJson(path: string, contents: object): Promise<void> {
  return saveBytes(path, Buffer.from(`${JSON.stringify(contents, undefined, 2)}\n`), contents);
}

async function saveAs(
  location: Location,
  named: string,
  contents: unknown,
  tensors: Named,
  encode: () => Bytes,
): Promise<void> {
  const values = tensors.map(([, value]) => value);
  // Computed now, so that only copying is left for later.
  for (const value of values) download(value, 0, 0);
  const job = { named, path: announceSave(named, contents), values, encode, hasLanded: false };
  await interruptible(`The save of ${location}`, (signal) => write(job, signal)).catch(
    (cause: NodeJS.ErrnoException) => {
      if (job.hasLanded) return;
      if (!cause.syscall) throw cause;
      // The system's message goes on to name the temporary file.
      throw Object.assign(new Error(`Cannot save ${location}: ${cause.message.split(",")[0]}.`, { cause }), {
        code: cause.code,
      });
    },
  );
}

async function write(job: Job, signal: AbortSignal): Promise<void> {
  const { values } = job;
  const file = replacementFor(job.path, signal);
  const turn = new SaveTurn(job.named, signal);
  // Held, so that the file has the values as they are now, whatever is written to or disposed meanwhile.
  for (const value of values) value.retain();
  try {
    const bytes = job.encode();
    const isSmall = values.reduce((total, value) => total + value.byteLength, 0) <= MOST_BYTES_AT_ONCE;
    if (isSmall && !(bytes instanceof Promise)) {
      for (const chunk of bytes) file.write(chunk);
      file.flushSync();
    } else {
      for await (const chunk of await bytes) {
        if (turn.isOvertaken) return;
        uninterrupted(() => file.write(chunk));
        await nextTurn(undefined, { signal });
      }
      await file.flush();
    }
    turn.land(() => {
      file.commit();
      job.hasLanded = true;
    });
  } finally {
    file.discard();
    turn.end();
    for (const value of values) value.release();
  }
}

function replacementFor(path: string, signal: AbortSignal): Replacement {
  const target = realPath(path);
  const existing = statSync(target, { throwIfNoEntry: false });
  if (!existing) return new Replacement(target, signal);
  if (!existing.isFile()) throw new Error(`Cannot save ${path}: it is not a file.`);
  // Renaming would replace even a file that was made read-only to protect it.
  accessSync(target, constants.W_OK);
  hashLargeFiles(target);
  return new Replacement(target, signal, existing.mode & 0o777);
}

function tensorsIn(contents: Tensor | Record<string, Tensor>, extension: string, isNamed: boolean): Named {
  if (!isNamed) {
    if (contents instanceof Tensor) return [["", Tensor.anyValueFor("save", contents)]];
    throw new TypeError(`save: ${extension} holds one tensor, but got ${quote(contents)}.`);
  }
  if (!isRecord(contents) && !Array.isArray(contents)) {
    throw new TypeError(`save: ${extension} holds named tensors. Pass a record, such as { weight } or layer.state().`);
  }
  return Object.entries(contents).map(([name, item]) => {
    if (!(item instanceof Tensor)) throw new TypeError(`save: ${quote(name)} is not a tensor, but ${quote(item)}.`);
    return [name, Tensor.anyValueFor("save", item)];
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
