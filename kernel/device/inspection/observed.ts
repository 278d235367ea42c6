// Runs a dispatch under the CPU's eye, on copies of its arguments, and puts what it saw in the shader's own terms.
import type { Placement } from "../../msl/argument-layout.js";
import type { Backend, Bindings, Grid, Memory, PipelineSource, Size } from "../backend.js";
import type { Buffer } from "../buffer.js";
import type { Device } from "../device.js";
import { byteOffsetOf, tailOf, wholeOf } from "../memory-tail.js";
import { Texture } from "../texture.js";
import type { Observations, Steps } from "./observations.js";

/** A dispatch whose arguments have been checked. */
export interface Planned {
  readonly device: Device;
  readonly source: PipelineSource;
  readonly values: readonly unknown[];
  readonly bindings: Bindings;
  readonly grid: Grid;
}

/** What the checker needs of a dispatch. */
export interface Subject {
  readonly source: PipelineSource;
  readonly bindings: Bindings;
  readonly grid: Grid;
  /** For each placement: the size of an element, and that of a threadgroup argument. */
  readonly sizes: readonly { readonly element: number; readonly bytes: number | undefined }[];
}

/** A buffer, a texture, or a threadgroup argument or variable. */
export interface NamedMemory {
  /** As the shader spells it. */
  readonly name: string;
  /** Its address space. */
  readonly space: "device" | "threadgroup";
  /** In bytes. */
  readonly elementSize: number;
  /** In elements. */
  readonly length: number;
}

export type MemoryFlag = "mem_device" | "mem_threadgroup" | "mem_texture";

export interface Observed extends Observations {
  readonly source: PipelineSource;
  readonly grid: Grid;
  readonly named: readonly NamedMemory[];
  /** The byte at which each of those starts, in its block. */
  readonly starts: readonly number[];
  /** The flag with which a barrier orders each of those. */
  readonly flags: readonly MemoryFlag[];
  /** Undefined for memory that is not the user's. */
  place(memory: number, byteOffset: number): { memory: number; index: number; byteOffset: number } | undefined;
}

const mostThreads = 2 ** 26;
export const LOG_BYTES = 1 << 10;

export function positionOf(thread: number, [width, height]: Size): Size {
  return [thread % width, Math.floor(thread / width) % height, Math.floor(thread / (width * height))];
}

function elementSizeOf({ parameter }: Placement, value: unknown): number {
  if (value instanceof Texture) return value.layout.channels * value.layout.channelBytes;
  const data = "data" in parameter ? parameter.data : undefined;
  // A struct that ends in `float values[1]` stands for an array of any length.
  const last = data?.kind === "struct" && data.fields.length === 1 ? data.fields[0].type : data;
  return (last?.kind === "array" ? last.element.size : last?.size) ?? 4;
}

/** A copy on `target` of each buffer that a slot `needsCopy` of. Slots that hold the same buffer share it. */
export function copyArguments(
  { device, source, values, bindings }: Planned,
  target: Device,
  needsCopy: (placement: Placement) => boolean,
): { buffers: Memory[]; copies: Buffer[] } {
  const copies = new Map<Memory, Buffer>();
  source.layout.placements.forEach((placement, i) => {
    if (placement.slot < 0 || !needsCopy(placement)) return;
    const memory = wholeOf(bindings.buffers[placement.slot]);
    if (copies.has(memory)) return;
    const bytes = target === device ? undefined : new Uint8Array(memory.byteLength);
    if (bytes) device.driver.read(memory, 0, bytes);
    const shape = values[i] instanceof Texture ? values[i].shape : undefined;
    const copy = bytes ? target.buffer(bytes) : target.scratch(memory.byteLength, shape);
    if (!bytes) device.driver.copy(memory, 0, copy.use("A copy", true), 0, memory.byteLength);
    copies.set(memory, copy);
  });
  const buffers = bindings.buffers.map((memory) => {
    const copy = copies.get(wholeOf(memory));
    return copy ? tailOf(target.driver, copy.use("A copy", true), byteOffsetOf(memory)) : memory;
  });
  const log = source.layout.logSlot >= 0 ? [target.buffer(LOG_BYTES)] : [];
  for (const buffer of log) buffers[source.layout.logSlot] = buffer.use("The shader log", true);
  return { buffers, copies: [...copies.values(), ...log] };
}

export function subjectOf({ source, values, bindings, grid }: Planned, buffers: readonly Memory[]): Subject {
  const sizes = source.layout.placements.map((placement, i) => ({
    element: elementSizeOf(placement, values[i]),
    bytes: placement.parameter.kind === "threadgroup" ? (values[i] as { bytes: number } | undefined)?.bytes : undefined,
  }));
  return { source, grid, sizes, bindings: { ...bindings, buffers, constants: bindings.constants.slice() } };
}

export function observe(planned: Planned, mostTraced: number): Observed {
  const threads = planned.grid.threads.reduce((all, count) => all * count);
  if (threads > mostThreads) throw new RangeError(`The checker runs at most ${mostThreads} threads, not ${threads}.`);
  const cpu = planned.device.cpu();
  const { buffers, copies } = copyArguments(planned, cpu, () => true);
  try {
    cpu.driver.wait();
    const steps = observation(cpu.driver, subjectOf(planned, buffers), mostTraced, false);
    for (let step = steps.next(); ; step = steps.next()) if (step.done) return step.value;
  } finally {
    for (const copy of copies) copy.dispose();
  }
}

/** The subject's buffers are on `cpu`, and are its own. */
export function* observation(
  cpu: Backend,
  subject: Subject,
  mostTraced: number,
  inBackground: boolean,
): Steps<Observed> {
  const { source, bindings, grid, sizes } = subject;
  const { placements, bufferCount } = source.layout;
  const elementSizes = Array.from({ length: bufferCount }, () => 4);
  placements.forEach(({ slot }, i) => slot >= 0 && (elementSizes[slot] = sizes[i].element));
  const observations: Observations = grid.threads.includes(0)
    ? { memories: [], problems: [], accesses: [], counts: new Uint32Array(), branches: [], isPartial: false }
    : yield* cpu.observe!({ source, bindings, grid, elementSizes, mostTraced, inBackground });

  const parts: { host: number; start: number; memory: NamedMemory }[] = [];
  const add = (host: number, start: number, name: string, elementSize: number, byteLength: number): unknown => {
    const space = host < bufferCount ? "device" : "threadgroup";
    return parts.push({
      host,
      start,
      memory: { name, space, elementSize, length: Math.floor(byteLength / elementSize) },
    });
  };
  const constants = new DataView(bindings.constants.buffer, bindings.constants.byteOffset);
  placements.forEach(({ parameter, slot, offset }, i) => {
    const { element, bytes } = sizes[i];
    if (slot >= 0) add(slot, 0, parameter.name, element, bindings.buffers[slot].byteLength);
    else if (bytes !== undefined) add(bufferCount, constants.getUint32(offset, true), parameter.name, element, bytes);
  });
  observations.memories.forEach(
    ({ name, elementSize, byteLength }, host) => name && add(host, 0, name, elementSize, byteLength),
  );

  const place: Observed["place"] = (host, byteOffset) => {
    const memory = parts.findLastIndex((part) => part.host === host && part.start <= Math.max(byteOffset, 0));
    const part = parts[memory];
    if (!part) return undefined;
    const within = byteOffset - part.start;
    return { memory, index: Math.floor(within / part.memory.elementSize), byteOffset: within };
  };
  const flags = parts.map(({ host, memory }): MemoryFlag => {
    const isTexture = placements.some(({ slot, parameter }) => slot === host && parameter.kind === "texture");
    return isTexture ? "mem_texture" : `mem_${memory.space}`;
  });
  const [named, starts] = [parts.map(({ memory }) => memory), parts.map(({ start }) => start)];
  return { ...observations, source, grid, named, starts, flags, place };
}
