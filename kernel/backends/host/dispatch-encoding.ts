// A dispatch as bytes in the ring: DispatchFields (native/host/ring.h), then the kernel's block of arguments
// (native/metal_stdlib/runtime/abi.h).
import type { Bindings, Grid } from "../../device/backend.js";
import { constantsOffset } from "../../msl/argument-layout.js";
import { alignUp } from "../../msl/reflect/types.js";
import type { HostMemory } from "./host-memory.js";
import type { HostPipeline } from "./pipelines.js";
import { type CommandBytes, type Ring, headerBytes } from "./ring.js";

const guardedFlag = 1;
const diagnosticFlag = 2;
const field = { pipeline: 8, flags: 12, bufferCount: 16, threadgroupBytes: 20, firstGroup: 24, endGroup: 32 };
const firstBuffer = headerBytes + 64;

interface Arguments extends Omit<Bindings, "buffers"> {
  readonly buffers: readonly { readonly byteLength: number }[];
}

/** Where a dispatch has a buffer's offset, and where its constants start. */
export const bufferField = (slot: number): number => firstBuffer + 16 * slot;
export const constantsField = (bufferCount: number): number => headerBytes + constantsOffset(bufferCount);
/** Where a copy, a fill, an upload or a download has its numbers. */
export const transferField = { source: 8, destination: 16, length: 24 };

export function dispatchPayloadBytes({ buffers, constants }: Pick<Arguments, "buffers" | "constants">): number {
  return alignUp(constantsOffset(buffers.length) + constants.length, 32);
}

export function encodeDispatch(
  ring: CommandBytes,
  start: number,
  { id, source, tuning }: Pick<HostPipeline, "id" | "source" | "tuning">,
  bindings: Arguments,
  grid: Grid,
): void {
  const { words } = ring;
  const launch = tuning?.launch;
  const { buffers, constants } = bindings;
  const gridWord = (start + headerBytes) / 4;
  const { threadgroup } = launch ?? grid;
  let groupCount = 1;
  for (let axis = 0; axis < 3; axis++) {
    const groups = Math.ceil(grid.threads[axis] / threadgroup[axis] / (launch?.repeats ?? 1));
    words[gridWord + axis] = grid.threads[axis];
    words[gridWord + 3 + axis] = threadgroup[axis];
    words[gridWord + 6 + axis] = groups;
    groupCount *= groups;
  }
  words[(start + field.pipeline) / 4] = id;
  words[(start + field.flags) / 4] = source?.library.builtIn === false ? guardedFlag : 0;
  words[(start + field.bufferCount) / 4] = buffers.length;
  words[(start + field.threadgroupBytes) / 4] = bindings.threadgroupBytes;
  ring.setLong(start + field.firstGroup, 0);
  ring.setLong(start + field.endGroup, groupCount);
  for (let slot = 0; slot < buffers.length; slot++) {
    const { offset, byteLength } = buffers[slot] as HostMemory;
    ring.setLong(start + bufferField(slot), offset);
    ring.setLong(start + bufferField(slot) + 8, byteLength);
  }
  ring.bytes.set(constants, start + constantsField(buffers.length));
}

/** A view of an encoded dispatch, for when its host has died. */
export class EncodedDispatch {
  constructor(private readonly view: DataView) {}

  static inRing(ring: Ring, start: number, payloadBytes: number): EncodedDispatch {
    return new EncodedDispatch(new DataView(ring.view.buffer, start, headerBytes + payloadBytes));
  }

  get pipeline(): number {
    return this.view.getUint32(field.pipeline, true);
  }

  get guarded(): boolean {
    return (this.view.getUint32(field.flags, true) & guardedFlag) !== 0;
  }

  bufferLength(slot: number): number {
    return Number(this.view.getBigUint64(firstBuffer + 16 * slot + 8, true));
  }

  copy(): EncodedDispatch {
    const { buffer, byteOffset, byteLength } = this.view;
    return new EncodedDispatch(new DataView(buffer.slice(byteOffset, byteOffset + byteLength)));
  }

  /** Writes it into a ring as a harmless run of the first pipeline, and gives its payload's size. */
  encodeDiagnostic(ring: Ring, start: number, groups?: { firstGroup: number; endGroup: number }): number {
    ring.bytes.set(new Uint8Array(this.view.buffer, this.view.byteOffset, this.view.byteLength), start);
    ring.words[(start + field.pipeline) / 4] = 0;
    ring.words[(start + field.flags) / 4] = guardedFlag | diagnosticFlag;
    if (groups) ring.setLong(start + field.firstGroup, groups.firstGroup);
    if (groups) ring.setLong(start + field.endGroup, groups.endGroup);
    return this.view.byteLength - headerBytes;
  }
}
