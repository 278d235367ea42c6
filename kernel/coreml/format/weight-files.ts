// Reads and writes the weight files of an ML program: a header, then records that each say where one array lies.

import { open, type FileHandle } from "node:fs/promises";
import { formatShape } from "../../graph/shape.js";
import type { Folder } from "./folder.js";
import { byteLengthOf, traitsOf, type ElementType, type Literal } from "./program.js";

const HEADER_BYTES = 64;
const RECORD_BYTES = 24;
const VERSION = 2;
const SENTINEL = 0xdeadbeef;
const CHUNK_BYTES = 1 << 20;
const FOLDER_PREFIX = "@model_path/";
export const WEIGHT_FILE = "weights/weight.bin";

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

/** The header, each record and each array start at a multiple of the header's length. */
export class WeightFileWriter implements AsyncDisposable {
  #count = 0;
  #end = HEADER_BYTES;

  private constructor(
    private readonly handle: FileHandle,
    private readonly signal: AbortSignal,
  ) {}

  static async create(path: string, signal: AbortSignal): Promise<WeightFileWriter> {
    return new WeightFileWriter(await open(path, "wx"), signal);
  }

  /** Gives the offset by which a program names the array. */
  async append(element: ElementType, bytes: Uint8Array): Promise<number> {
    this.signal.throwIfAborted();
    const offset = Math.ceil(this.#end / HEADER_BYTES) * HEADER_BYTES;
    const [record, start] = [Buffer.alloc(HEADER_BYTES), offset + HEADER_BYTES];
    record.writeUInt32LE(SENTINEL, 0);
    record.writeUInt32LE(traitsOf(element).blob!, 4);
    record.writeBigUInt64LE(BigInt(bytes.length), 8);
    record.writeBigUInt64LE(BigInt(start), 16);
    await this.#write(record, offset);
    await this.#write(bytes, start);
    [this.#count, this.#end] = [this.#count + 1, start + bytes.length];
    return offset;
  }

  async finish(): Promise<void> {
    const header = Buffer.alloc(HEADER_BYTES);
    header.writeUInt32LE(this.#count, 0);
    header.writeUInt32LE(VERSION, 4);
    await this.#write(header, 0);
    await this.handle.sync();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.handle.close();
  }

  async #write(bytes: Uint8Array, position: number): Promise<void> {
    for (let done = 0; done < bytes.length;)
      done += (await this.handle.write(bytes, done, Math.min(bytes.length - done, 1 << 30), position + done))
        .bytesWritten;
  }
}
