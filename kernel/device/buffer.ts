import type { Memory } from "./backend.js";
import { BufferOffset } from "./buffer-offset.js";
import { describe } from "../base/describe.js";
import type { Device } from "./device.js";
import { refuseHabits } from "./habits.js";
import { Mirror } from "./mirror.js";
import { ShaderType } from "./shader-type.js";
import { type Bytes, bytesOf, checkInteger, checkOptions } from "../base/validate.js";
import { capture } from "./capture.js";

/** "shared" memory has `contents()`; "private" memory is reached only by copies. */
export type Storage = "shared" | "private";

export interface TypedArrayType<T extends ArrayBufferView> {
  new (length: number): T;
  /** The size of one element. */
  readonly BYTES_PER_ELEMENT: number;
  /** Such as "Float32Array". */
  readonly name: string;
}

export interface ByteRange {
  /** The first byte. */
  readonly byteOffset?: number;
  /** How many bytes. By default, the rest of the buffer. */
  readonly byteLength?: number;
}

export interface CopyRange {
  /** The first byte to read; 0 by default. */
  readonly sourceOffset?: number;
  /** The first byte to write; 0 by default. */
  readonly destinationOffset?: number;
  /** How many bytes. By default, the rest of the source. */
  readonly byteLength?: number;
}

// A view keeps its buffer, and so its memory, alive.
const owners = new WeakMap<ArrayBuffer, Buffer>();

/** Bytes on a device. They are freed by `dispose()`, by `using`, or when the buffer is garbage-collected. */
export class Buffer {
  /** Its size. */
  readonly byteLength: number;
  #memory: Memory | undefined;
  #view: ArrayBuffer | undefined;
  #mirror: Mirror | undefined;
  /** Its number among the device's allocations, or the buffer whose memory it borrows. */
  readonly #allocation: number | Buffer;

  /** @internal */
  constructor(
    /** Where its bytes are. */
    readonly device: Device,
    memory: Memory,
    /** "shared" memory has `contents()`; "private" memory is reached only by copies. */
    readonly storage: Storage,
    lender?: Buffer,
  ) {
    this.byteLength = memory.byteLength;
    this.#memory = memory;
    this.#allocation = lender ?? device.allocations.adopt(this, memory);
  }

  /** @internal */
  static ownerOf(view: ArrayBuffer): Buffer | undefined {
    return owners.get(view);
  }

  /** Whether `dispose` has been called. */
  get disposed(): boolean {
    return this.#memory === undefined || (typeof this.#allocation !== "number" && this.#allocation.disposed);
  }

  /** @internal Whether its view is the device's own memory. */
  get isMapped(): boolean {
    return this.#view !== undefined && this.#mirror === undefined;
  }

  /** The buffer from this byte on, as a kernel's argument: `kernel.dispatch({ a: buffer.at(16) }, grid)`. */
  at(byteOffset: number): BufferOffset {
    return new BufferOffset(this, byteOffset);
  }

  /** Waits for queued work, and copies the bytes into a new typed array, such as `buffer.read(Float32Array)`. */
  read<T extends ArrayBufferView>(type: TypedArrayType<T>, range?: ByteRange): T;
  /** The same as elements of one of a shader's types, such as `buffer.read(kernel.type("Particle"))`. */
  read<Element>(type: ShaderType<Element>, range?: ByteRange): Element[];
  read(type: TypedArrayType<ArrayBufferView> | ShaderType, range: ByteRange = {}): unknown {
    if (type instanceof ShaderType) return type.unpack(this.read(Uint8Array, range));
    if (typeof type?.BYTES_PER_ELEMENT !== "number") {
      throw new TypeError(
        `buffer.read needs a typed array's class, such as Float32Array, or a kernel.type(name), not ${describe(type)}.`,
      );
    }
    checkOptions("buffer.read", range, ["byteOffset", "byteLength"]);
    const { byteOffset = 0, byteLength = Math.max(this.byteLength - byteOffset, 0) } = range;
    this.#checkRange("buffer.read", byteOffset, byteLength);
    if (byteLength % type.BYTES_PER_ELEMENT !== 0) {
      throw new RangeError(`buffer.read: ${byteLength} bytes are not a whole number of ${type.name} elements.`);
    }
    capture.current?.reading("buffer.read");
    const result = new type(byteLength / type.BYTES_PER_ELEMENT);
    this.device.scheduler.settle();
    this.device.driver.read(this.use("buffer.read", false), byteOffset, bytesOf("buffer.read", result));
    this.device.afterWait();
    return result;
  }

  /** Copies bytes in. Work that is already queued sees the old ones. */
  write(data: Bytes, byteOffset = 0): void {
    const bytes = bytesOf("buffer.write", data);
    this.#checkRange("buffer.write", byteOffset, bytes.length);
    capture.current?.queuing?.(this.device);
    this.device.driver.write(this.use("buffer.write", false), byteOffset, bytes);
    this.#mirror?.write(byteOffset, bytes);
    capture.current?.queued({ kind: "write", bytes: bytes.slice(), byteOffset }, [this], this.device);
  }

  /**
   * Waits for queued work, and gives the bytes as an ArrayBuffer, the same one each time. Later dispatches see what you
   * write there, and it shows their results after any wait. As in Metal, leave it alone while they run.
   */
  contents(): ArrayBuffer {
    const memory = this.use("buffer.contents", false);
    if (this.storage === "private")
      throw new TypeError('A "private" buffer has no contents(). Use read() and write().');
    capture.current?.reading("buffer.contents");
    this.device.waitFor(undefined);
    if (typeof this.#allocation !== "number") return this.#allocation.contents();
    if (!this.#view) {
      const direct = this.device.driver.view(memory);
      if (!direct) this.#mirror = new Mirror(this.device, memory);
      this.#view = direct ?? this.#mirror!.bytes.buffer;
      owners.set(this.#view, this);
    }
    return this.#view;
  }

  /** Queues a copy to another buffer, or to another part of this one. */
  copyTo(other: Buffer, range: CopyRange = {}): void {
    this.planCopy("buffer.copyTo", other, range)();
  }

  /** Frees the memory at once. A view from `contents()` becomes empty. */
  dispose(): void {
    if (!this.#memory) return;
    this.#memory = undefined;
    if (this.#mirror) this.#mirror.dispose();
    else if (this.#view) this.device.driver.closeView(this.#view);
    if (typeof this.#allocation === "number") this.device.allocations.release(this.#allocation);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return `Buffer(${this.byteLength} bytes, ${this.storage}, ${this.disposed ? "disposed" : this.device.backend})`;
  }

  /** @internal The memory, made ready for queued work. */
  use(what: string, writes: boolean): Memory {
    if (this.disposed) throw new Error(`${what}: the buffer has been disposed.`);
    this.#mirror?.lendToDevice(this, writes);
    return this.#memory!;
  }

  /** @internal Checks a copy, and gives the function that queues it. */
  planCopy(what: string, other: Buffer, range: CopyRange): () => void {
    if (!(other instanceof Buffer)) {
      const hint = (other as unknown) instanceof BufferOffset ? " Give the offset as { destinationOffset }." : "";
      throw new TypeError(`${what} copies to a Buffer, not ${describe(other)}.${hint}`);
    }
    checkOptions(what, range, ["sourceOffset", "destinationOffset", "byteLength"]);
    const { sourceOffset = 0, destinationOffset = 0, byteLength = Math.max(this.byteLength - sourceOffset, 0) } = range;
    this.#checkRange(`${what}, source`, sourceOffset, byteLength);
    other.#checkRange(`${what}, destination`, destinationOffset, byteLength);
    return () => {
      const source = this.use(what, false);
      if (other.device !== this.device) {
        return other.write(this.read(Uint8Array, { byteOffset: sourceOffset, byteLength }), destinationOffset);
      }
      const destination = other.use(what, true);
      const { driver } = this.device;
      if (source !== destination || Math.abs(sourceOffset - destinationOffset) >= byteLength) {
        capture.current?.queuing?.(this.device);
        driver.copy(source, sourceOffset, destination, destinationOffset, byteLength);
        return capture.current?.queued(
          { kind: "copy", sourceOffset, destinationOffset, byteLength },
          [this, other],
          this.device,
        );
      }
      // Devices do not define a copy between ranges that overlap.
      const between = this.device.scratch(byteLength);
      capture.current?.created(between);
      this.copyTo(between, { sourceOffset, byteLength });
      between.copyTo(other, { destinationOffset });
      between.dispose();
    };
  }

  #checkRange(what: string, offset: number, length: number): void {
    if (this.disposed) throw new Error(`${what}: the buffer has been disposed.`);
    if (checkInteger(what, "the offset", offset) + checkInteger(what, "byteLength", length) <= this.byteLength) return;
    throw new RangeError(
      `${what}: ${length} bytes at offset ${offset} reach past the end of a buffer of ${this.byteLength} bytes.`,
    );
  }
}

refuseHabits(
  Buffer,
  "Get its numbers with buffer.read(Float32Array), change them with buffer.write(data, byteOffset), and get its size from buffer.byteLength.",
);
