// Making a Metal buffer is slow, so freed ones are kept for reuse. Each allocation has a buffer to itself, because
// Metal orders work by the buffers that it uses, and MPSGraph takes no offsets.
import type { Memory } from "../../device/backend.js";
import { alignUp } from "../../msl/reflect/types.js";
import { addon as hostAddon } from "../host/addon.js";
import type { Addon, BufferHandle, DeviceFacts, TextureDescriptor, TextureHandle } from "./addon.js";
import type { Stream } from "./stream.js";

export type Form = "shared" | "private" | "noCopy" | TextureDescriptor;

interface Block {
  readonly key: string;
  readonly size: number;
  readonly object: BufferHandle & TextureHandle;
  /** The serial number of the last batch that uses it. */
  lastUse: number;
}

export interface MetalMemory extends Memory {
  readonly form: Form;
  readonly block: Block;
  /** The work that should have written it failed. */
  isLost: boolean;
}

export const isTexture = (form: Form): form is TextureDescriptor => typeof form === "object";
export const isReachable = ({ form }: MetalMemory): boolean => form === "shared" || form === "noCopy";

// Also lets a copy or a fill run on to a multiple of four.
const granule = 256;
const mostIdleShare = 1 / 8;

export class Pool {
  /** The longest idle first. */
  private readonly idle = new Map<string, Block[]>();
  private idleBytes = 0;

  constructor(
    private readonly addon: Addon,
    private readonly facts: DeviceFacts,
    private readonly stream: Stream,
  ) {}

  /** Queued work may still be using memory that is reused, unless it is taken `forHost`. */
  take(byteLength: number, form: Form, forHost = false): MetalMemory | undefined {
    const size = isTexture(form) ? byteLength : this.sizeFor(byteLength, form);
    const key = `${size} ${isTexture(form) ? Object.values(form) : form}`;
    const blocks = this.idle.get(key) ?? [];
    const reused = !forHost ? blocks.pop() : blocks[0] && this.stream.hasRun(blocks[0].lastUse) && blocks.shift();
    if (reused) this.idleBytes -= size;
    const block = reused || this.create(key, size, form);
    return block && { byteLength, footprint: size, form, block, isLost: false };
  }

  /** For the length of one transfer. */
  borrow(byteLength: number, form: Form, forHost = false): MetalMemory {
    const memory = this.take(byteLength, form, forHost);
    if (memory) return memory;
    throw new RangeError(`Out of memory on ${this.facts.name}: a copy needs ${byteLength} bytes more.`);
  }

  give({ block }: MetalMemory): void {
    if (!this.idle.get(block.key)?.push(block)) this.idle.set(block.key, [block]);
    this.idleBytes += block.size;
  }

  trim(keepBytes: number): void {
    // A command buffer keeps what it uses alive, but commands that are still here do not.
    this.stream.flush();
    this.idleBytes = [...this.idle.values()].flat().reduce((sum, { size }) => sum + size, 0);
    for (const [key, blocks] of this.idle) {
      for (let block; this.idleBytes > keepBytes && (block = blocks.shift()); this.idleBytes -= block.size)
        this.addon.release({ object: block.object });
      if (blocks.length === 0) this.idle.delete(key);
    }
  }

  // Steps of a sixteenth let a tensor that grows slowly reuse its buffer.
  private sizeFor(byteLength: number, form: Form): number {
    const least = form === "noCopy" ? hostAddon().pageSize : granule;
    const step = Math.max(least, 2 ** (Math.floor(Math.log2(byteLength)) - 4));
    return Math.min(alignUp(byteLength || 1, step), this.facts.maxBufferLength);
  }

  private create(key: string, size: number, form: Form): Block | undefined {
    const { device, recommendedMaxWorkingSetSize } = this.facts;
    const mostIdle = recommendedMaxWorkingSetSize * mostIdleShare;
    if (this.idleBytes > mostIdle) this.trim(mostIdle / 2);
    const object = isTexture(form)
      ? this.addon.newTexture({ device, ...form })
      : this.addon.newBuffer({ device, length: size, storage: form });
    return object && { key, size, object: object as Block["object"], lastUse: 0 };
  }
}
