// Moves bytes between the host, buffers and textures.
import { layOutArguments } from "../../msl/argument-layout.js";
import { alignUp } from "../../msl/reflect/types.js";
import { Shader } from "../../msl/shader.js";
import type { Addon, Binding, Handle, TextureDescriptor } from "./addon.js";
import type { AppleCompiler } from "./compiler.js";
import { type MetalMemory, type Pool, isReachable, isTexture } from "./memory.js";
import type { Stream } from "./stream.js";

// Up to here, queueing a write is cheaper than waiting for the device.
const queuedWriteBytes = 4 << 20;
const blitUnit = 4;
const mostBytesADispatch = 2 ** 30;

const BYTE_COPY = `#include <metal_stdlib>
kernel void copy_bytes(device const uchar* from [[buffer(0)]], device uchar* to [[buffer(1)]],
                       constant ulong2& offsets [[buffer(2)]], uint i [[thread_position_in_grid]]) {
  to[offsets.y + i] = from[offsets.x + i];
}`;

export class Transfers {
  private byteCopy: Handle<"pipeline"> | undefined;

  constructor(
    private readonly addon: Addon,
    private readonly pool: Pool,
    private readonly stream: Stream,
    private readonly compiler: AppleCompiler,
  ) {}

  write(memory: MetalMemory, offset: number, bytes: Uint8Array): void {
    const { block } = memory;
    if (bytes.length === 0) return;
    if (isReachable(memory) && bytes.length > queuedWriteBytes) this.stream.wait(block.lastUse);
    if (isReachable(memory) && this.stream.hasRun(block.lastUse)) {
      this.addon.copyIn({ buffer: block.object, offset, bytes });
      memory.isLost &&= bytes.length < memory.byteLength;
      return;
    }
    const staged = this.pool.borrow(bytes.length, "shared", true);
    this.addon.copyIn({ buffer: staged.block.object, offset: 0, bytes });
    this.copy(staged, 0, memory, offset, bytes.length);
    this.pool.give(staged);
  }

  read(memory: MetalMemory, offset: number, into: Uint8Array): void {
    if (isReachable(memory) || into.length === 0) {
      this.stream.wait();
      this.stream.wait(memory.block.lastUse);
      if (memory.isLost) throw new Error("These values were lost when Metal failed earlier. Compute them again.");
      if (into.length > 0) this.addon.copyOut({ buffer: memory.block.object, offset, bytes: into });
      return;
    }
    const staged = this.pool.borrow(into.length, "shared");
    try {
      this.copy(memory, offset, staged, 0, into.length);
      this.read(staged, 0, into);
    } finally {
      this.pool.give(staged);
    }
  }

  copy(from: MetalMemory, fromOffset: number, to: MetalMemory, toOffset: number, length: number): void {
    if (length === 0) return;
    const source = isTexture(from.form) ? this.rowsOf(from, true) : from;
    const destination = isTexture(to.form) ? this.rowsOf(to, length < to.byteLength) : to;
    this.copyBuffers(source, fromOffset, destination, toOffset, length);
    if (source !== from) this.pool.give(source);
    if (destination !== to) this.store(destination, to);
  }

  clear(memory: MetalMemory): void {
    const rows = isTexture(memory.form) ? this.rowsOf(memory, false) : memory;
    const length = alignUp(memory.byteLength || 1, blitUnit);
    const command = { kind: "clear", buffer: rows.block.object, length } as const;
    this.stream.add({ command, reads: [], writes: [rows], replaces: true });
    if (rows !== memory) this.store(rows, memory);
  }

  /** A buffer the size of a texture, with its pixels if they are wanted. */
  private rowsOf(texture: MetalMemory, withPixels: boolean): MetalMemory {
    const rows = this.pool.borrow(texture.byteLength, "private");
    if (withPixels) this.copyPixels("fromTexture", rows, texture);
    return rows;
  }

  private store(rows: MetalMemory, texture: MetalMemory): void {
    this.copyPixels("toTexture", rows, texture);
    this.pool.give(rows);
  }

  private copyPixels(kind: "toTexture" | "fromTexture", rows: MetalMemory, texture: MetalMemory): void {
    const { height, depth, arrayLength } = texture.form as TextureDescriptor;
    const bytesPerRow = texture.byteLength / (height * depth * arrayLength);
    const command = { kind, buffer: rows.block.object, texture: texture.block.object, bytesPerRow };
    const [from, to] = kind === "toTexture" ? [rows, texture] : [texture, rows];
    this.stream.add({ command, reads: [from], writes: [to], replaces: true });
  }

  /** On macOS a blit moves whole words only. */
  private copyBuffers(from: MetalMemory, fromOffset: number, to: MetalMemory, toOffset: number, bytes: number): void {
    const use = { reads: [from], writes: [to], replaces: bytes === to.byteLength };
    // Past a buffer's end there is padding to spare.
    const length = from !== to && toOffset + bytes === to.byteLength ? alignUp(bytes, blitUnit) : bytes;
    if ([fromOffset, toOffset, length].every((count) => count % blitUnit === 0)) {
      const ends = { from: from.block.object, fromOffset, to: to.block.object, toOffset };
      return this.stream.add({ ...use, command: { kind: "copy", ...ends, length } });
    }
    const pipeline = (this.byteCopy ??= this.compileByteCopy());
    for (let done = 0; done < bytes; done += mostBytesADispatch) {
      const offsets = BigUint64Array.of(BigInt(fromOffset + done), BigInt(toOffset + done));
      const bindings: Binding[] = [
        { kind: "buffer", index: 0, object: from.block.object, offset: 0 },
        { kind: "buffer", index: 1, object: to.block.object, offset: 0 },
        { kind: "bytes", index: 2, bytes: new Uint8Array(offsets.buffer) },
      ];
      const threads = [Math.min(bytes - done, mostBytesADispatch), 1, 1] as const;
      this.stream.add({ ...use, command: { kind: "dispatch", pipeline, bindings, threads, threadgroup: [256, 1, 1] } });
    }
  }

  private compileByteCopy(): Handle<"pipeline"> {
    const shader = new Shader({ name: "built-in shader", text: BYTE_COPY, firstLine: 1, folder: "." });
    const kernel = shader.signature("copy_bytes")!;
    const layout = layOutArguments(kernel, ["buffer", "buffer", "value"]);
    const library = { shader, fastMath: false, builtIn: true };
    return this.compiler.pipeline({ library, kernel, layout, constants: new Map() }).facts.pipeline;
  }
}
