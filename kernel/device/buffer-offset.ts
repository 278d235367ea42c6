import type { Buffer } from "./buffer.js";
import type { Device } from "./device.js";
import { refuseHabits } from "./habits.js";
import { checkInteger } from "../base/validate.js";

/** A buffer from some byte to its end, as in Metal's `setBuffer:offset:`. A shader's index 0 is that byte. */
export class BufferOffset {
  /** The buffer's device. */
  readonly device: Device;
  /** What is left of the buffer. */
  readonly byteLength: number;

  /** @internal */
  constructor(
    /** The whole buffer. */
    readonly buffer: Buffer,
    /** Where this part starts. */
    readonly byteOffset: number,
  ) {
    if (buffer.disposed) throw new Error("buffer.at: the buffer has been disposed.");
    if (checkInteger("buffer.at", "the offset in bytes", byteOffset) > 0 && byteOffset >= buffer.byteLength)
      throw new RangeError(`buffer.at: byte ${byteOffset} is past the end of a buffer of ${buffer.byteLength} bytes.`);
    this.device = buffer.device;
    this.byteLength = buffer.byteLength - byteOffset;
    Object.freeze(this);
  }

  /** So many bytes further on. */
  at(byteOffset: number): BufferOffset {
    return this.buffer.at(this.byteOffset + checkInteger("buffer.at", "the offset in bytes", byteOffset));
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `BufferOffset(from byte ${this.byteOffset} of ${this.buffer.byteLength}, ${this.device.backend})`;
  }
}

refuseHabits(
  BufferOffset,
  "It is an argument for a kernel. Get numbers with buffer.read(Float32Array, { byteOffset }).",
);
