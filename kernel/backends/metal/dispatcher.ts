// From a dispatch's arguments, as every back end gets them, to Metal's tables of buffers, textures and samplers.
import type { Bindings, Grid } from "../../device/backend.js";
import { byteOffsetOf, wholeOf } from "../../device/memory-tail.js";
import { Sampler } from "../../device/sampler.js";
import type { Placement } from "../../msl/argument-layout.js";
import type { Addon, Binding, Command, DeviceHandle, Handle, TextureDescriptor } from "./addon.js";
import type { BuiltPipeline } from "./compiler.js";
import { type MetalMemory, type Pool, isTexture } from "./memory.js";
import type { Stream } from "./stream.js";
import type { Transfers } from "./transfers.js";

const samplerWords = 5;
// A parameter of these shapes may be given a texture of another type, and Metal would refuse that.
const lineTypes: Record<string, TextureDescriptor["textureType"] | undefined> = {
  texture1d: "1D",
  texture_buffer: "buffer",
};

const wordAt = ({ buffer, byteOffset }: Uint8Array, offset: number): number =>
  new DataView(buffer, byteOffset).getUint32(offset, true);

export class Dispatcher {
  private readonly samplers = new Map<string, Handle<"sampler">>();

  constructor(
    private readonly addon: Addon,
    private readonly device: DeviceHandle,
    private readonly pool: Pool,
    private readonly stream: Stream,
    private readonly transfers: Transfers,
  ) {}

  /** With `counts`, Metal reads the numbers of threadgroups from there. */
  dispatch({ source, facts, indices }: BuiltPipeline, given: Bindings, grid: Grid, counts?: MetalMemory): void {
    const { placements, logSlot } = source.layout;
    const bindings: Binding[] = [];
    const [reads, writes]: MetalMemory[][] = [[], []];
    const retyped: { copy: MetalMemory; original: MetalMemory }[] = [];
    let threadgroupEnd = given.threadgroupBytes;
    // Backwards, since each threadgroup argument ends where the next begins.
    for (let at = placements.length - 1; at >= 0; at--) {
      const [placement, index] = [placements[at], indices[at]];
      const { parameter, slot, offset } = placement;
      if (index === undefined) continue;
      if (parameter.kind === "threadgroup") {
        const start = wordAt(given.constants, offset);
        bindings.push({ kind: "threadgroup", index, length: threadgroupEnd - start });
        threadgroupEnd = start;
      } else if (parameter.kind === "sampler") {
        bindings.push({ kind: "sampler", index, object: this.sampler(given.constants, offset) });
      } else if (slot < 0 && parameter.kind === "buffer") {
        bindings.push({ kind: "bytes", index, bytes: given.constants.slice(offset, offset + parameter.data!.size) });
      } else {
        const original = wholeOf(given.buffers[slot]) as MetalMemory;
        // An optional texture that was left out has a buffer in its place.
        if (parameter.kind === "texture" && !isTexture(original.form)) continue;
        const memory = this.withTypeOf(placement, original);
        if (memory !== original) retyped.push({ copy: memory, original });
        const { object } = memory.block;
        bindings.push(
          parameter.kind === "buffer"
            ? { kind: "buffer", index, object, offset: byteOffsetOf(given.buffers[slot]) }
            : { kind: "texture", index, object },
        );
        (parameter.writes ? writes : reads).push(memory);
      }
    }
    const { pipeline } = facts;
    const command: Command = counts
      ? {
          kind: "indirect",
          pipeline,
          bindings,
          threadgroup: grid.threadgroup,
          buffer: counts.block.object,
          offset: byteOffsetOf(counts),
        }
      : { kind: "dispatch", pipeline, bindings, ...grid };
    if (counts) reads.push(wholeOf(counts) as MetalMemory);
    const kernel = source.library.builtIn ? undefined : source.kernel.name;
    this.stream.add({ command, reads, writes, kernel, logs: logSlot >= 0 });
    for (const { copy, original } of retyped) {
      if (writes.includes(copy)) this.transfers.copy(copy, 0, original, 0, copy.byteLength);
      this.pool.give(copy);
    }
  }

  private withTypeOf({ parameter }: Placement, memory: MetalMemory): MetalMemory {
    const textureType = parameter.kind === "texture" ? lineTypes[parameter.shape] : undefined;
    if (!textureType || !isTexture(memory.form) || memory.form.textureType === textureType) return memory;
    const copy = this.pool.borrow(memory.byteLength, { ...memory.form, textureType });
    this.transfers.copy(memory, 0, copy, 0, memory.byteLength);
    return copy;
  }

  private sampler(constants: Uint8Array, offset: number): Handle<"sampler"> {
    const words = Array.from({ length: samplerWords }, (_, at) => wordAt(constants, offset + 4 * at));
    const key = words.join();
    if (!this.samplers.has(key)) {
      const { filter, addressMode, normalizedCoordinates } = Sampler.fromWords(words);
      if (!normalizedCoordinates && addressMode.some((mode) => !mode.startsWith("clamp")))
        throw new TypeError('On Apple\'s GPU, a sampler that counts pixels needs "clampToEdge" or "clampToZero".');
      const [s, t, r] = addressMode;
      this.samplers.set(key, this.addon.newSampler({ device: this.device, filter, s, t, r, normalizedCoordinates }));
    }
    return this.samplers.get(key)!;
  }
}
