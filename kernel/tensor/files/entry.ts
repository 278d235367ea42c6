import type { FileHandle } from "node:fs/promises";
import { DTYPES, type DType } from "../dtype.js";
import { sizeOf, type Shape } from "../shape.js";

/** Where one array lies in a file, and how it is encoded. */
export interface Entry {
  readonly dtype: DType | "float64";
  readonly shape: Shape;
  readonly byteOffset: number;
  readonly bigEndian?: boolean;
  readonly columnMajor?: boolean;
}

/** An open file, whose errors carry its name. */
export class Source {
  constructor(
    readonly name: string,
    readonly size: number,
    private readonly handle: FileHandle,
  ) {}

  fault(problem: string): Error {
    return new Error(`Cannot load ${this.name}: ${problem}.`);
  }

  /** Call before trusting any length that the file states. */
  need(end: number, what: string): void {
    if (end > this.size) {
      throw this.fault(
        `it is truncated, or its header is wrong: ${what} ends at byte ${end}, but the file has ${this.size}`,
      );
    }
  }

  async read(position: number, length: number, what: string): Promise<Buffer> {
    this.need(position + length, what);
    return this.readInto(Buffer.alloc(length), position);
  }

  async readInto(bytes: Buffer, position: number): Promise<Buffer> {
    for (let done = 0; done < bytes.length;) {
      const { bytesRead } = await this.handle.read(bytes, done, bytes.length - done, position + done);
      if (bytesRead === 0) throw this.fault("it was truncated while being read");
      done += bytesRead;
    }
    return bytes;
  }
}

export function elementBytes({ dtype }: Entry): number {
  return dtype === "float64" ? 8 : DTYPES[dtype].bytes;
}

export function byteLengthOf(entry: Entry): number {
  return sizeOf(entry.shape) * elementBytes(entry);
}
