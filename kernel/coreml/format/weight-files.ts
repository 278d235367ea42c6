// Reads the weight files of an ML program: a header, then records that each say where one array lies.

import { open, type FileHandle } from "node:fs/promises";
import { formatShape } from "../../graph/shape.js";
import type { Folder } from "./folder.js";
import { byteLengthOf, traitsOf, type Literal } from "./program.js";

const HEADER_BYTES = 64;
const RECORD_BYTES = 24;
const VERSION = 2;
const SENTINEL = 0xdeadbeef;
const CHUNK_BYTES = 1 << 20;
const FOLDER_PREFIX = "@model_path/";

interface WeightFile {
  readonly name: string;
  readonly handle: FileHandle;
  readonly size: number;
}

/** An array whose place and size have been checked. */
export interface Blob {
  /** Calls `take` with one part after another, in memory that it must not keep. */
  stream(take: (bytes: Uint8Array, position: number) => void): Promise<void>;
}

export class WeightFiles {
  readonly #files = new Map<string, WeightFile>();
  readonly #staging = Buffer.allocUnsafeSlow(CHUNK_BYTES);

  constructor(private readonly folder: Folder) {}

  async find(literal: Literal, path: string, offset: number): Promise<Blob> {
    const file = this.#files.get(path) ?? (await this.#open(path));
    const { name, size } = file;
    const outOfRange = (what: string): Error =>
      new Error(
        `${what} is out of range of ${name}, which has ${size} bytes. The file is truncated, or is another model's`,
      );
    if (!Number.isSafeInteger(offset) || offset < HEADER_BYTES || offset + RECORD_BYTES > size) {
      throw outOfRange(`the weight offset ${offset}`);
    }
    const record = await this.#read(file, offset, RECORD_BYTES);
    if (record.readUInt32LE(0) !== SENTINEL) throw new Error(`no weight starts at offset ${offset} of ${name}`);
    const [length, start] = [8, 16].map((at) => Number(record.readBigUInt64LE(at)));
    if (start + length > size)
      throw outOfRange(`the weight at offset ${offset}, which ends at byte ${start + length},`);
    if (record.readUInt32LE(4) !== traitsOf(literal.element).blob || length !== byteLengthOf(literal)) {
      const expected = `${literal.element} ${formatShape(literal.shape)}`;
      throw new Error(`the weight at offset ${offset} of ${name} is not the ${expected} that the model expects`);
    }
    return {
      stream: async (take) => {
        for (let done = 0; done < length; done += CHUNK_BYTES) {
          take(await this.#read(file, start + done, Math.min(CHUNK_BYTES, length - done)), done);
        }
      },
    };
  }

  async close(): Promise<void> {
    await Promise.all([...this.#files.values()].map(({ handle }) => handle.close()));
  }

  async #open(path: string): Promise<WeightFile> {
    const name = path.startsWith(FOLDER_PREFIX) ? path.slice(FOLDER_PREFIX.length) : path;
    const handle = await open(await this.folder.locate(name));
    const file = { name, handle, size: (await handle.stat()).size };
    this.#files.set(path, file);
    const header = await this.#read(file, 0, HEADER_BYTES);
    if (header.readUInt32LE(4) !== VERSION)
      throw new Error(`${name} is not a Core ML weight file of version ${VERSION}`);
    return file;
  }

  async #read({ name, handle }: WeightFile, position: number, length: number): Promise<Buffer> {
    for (let done = 0; done < length;) {
      const { bytesRead } = await handle.read(this.#staging, done, length - done, position + done);
      if (bytesRead === 0) throw new Error(`${name} is truncated`);
      done += bytesRead;
    }
    return this.#staging.subarray(0, length);
  }
}
