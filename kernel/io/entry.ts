import { DTYPES, type DType } from "../graph/dtype.js";
import { sizeOf, type Shape } from "../graph/shape.js";

/** Where one array lies in a file, and how it is encoded. */
export interface StoredTensor {
  readonly dtype: DType | "complex128";
  readonly shape: Shape;
  readonly byteOffset: number;
  readonly bigEndian?: boolean;
  readonly columnMajor?: boolean;
}

/** Reads at least one byte into `bytes`, and gives how many; 0 at the end. */
export type Reader = (bytes: Buffer, position: number) => Promise<number>;

/** An open file, or a member of an archive, whose errors carry its name. */
export class Source {
  constructor(
    readonly name: string,
    readonly size: number,
    private readonly reader: Reader,
  ) {}

  /** The same bytes, under another name. */
  called(name: string): Source {
    return new Source(name, this.size, this.reader);
  }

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
      const count = await this.reader(bytes.subarray(done), position + done);
      if (count === 0) throw this.fault("it was truncated while being read");
      done += count;
    }
    return bytes;
  }
}

export function elementBytes({ dtype }: StoredTensor): number {
  return dtype === "complex128" ? 16 : DTYPES[dtype].bytes;
}

export function byteLengthOf(entry: StoredTensor): number {
  return sizeOf(entry.shape) * elementBytes(entry);
}
