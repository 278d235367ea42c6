// What a pointer points at. A recording has no copy of the buffers, but they stay as they are until the dispatch.
import type { Planned } from "../inspection/observed.js";
import { byteOffsetOf, wholeOf } from "../memory-tail.js";
import type { Recording, Stored } from "./recording.js";
import type { ShaderValue } from "./values.js";

export interface Pointee {
  /** Of the argument that it points into. */
  readonly name: string;
  /** Whether the kernel may have changed it since. */
  readonly isWritable: boolean;
  /** The elements from the pointer to the buffer's end. */
  readonly length: number;
  read(index: number): ShaderValue;
}

/** Undefined unless it is a pointer into a buffer. */
export function pointeeOf(planned: Planned, recording: Recording, { type, view, at }: Stored): Pointee | undefined {
  const { element } = type;
  const place = type.kind === "p" ? recording.regionOf(Number(view.getBigUint64(at, true))) : undefined;
  if (!element || place?.slot === undefined) return undefined;
  const { name, slot, byteOffset } = place;
  const { buffers } = planned.bindings;
  const memory = buffers[slot];
  const isWritable = planned.source.layout.placements.some(
    ({ parameter, slot }) =>
      "writes" in parameter && parameter.writes && slot >= 0 && wholeOf(buffers[slot]) === wholeOf(memory),
  );
  const read = (index: number): ShaderValue => {
    const [start, bytes] = [byteOffset + index * element.size, new Uint8Array(element.size)];
    if (!Number.isInteger(index) || start < 0 || start + element.size > memory.byteLength)
      throw new RangeError(`Index ${index} is out of bounds of "${name}".`);
    planned.device.driver.read(wholeOf(memory), byteOffsetOf(memory) + start, bytes);
    return recording.value({ type: element, view: new DataView(bytes.buffer), at: 0 });
  };
  const length = byteOffset < 0 ? 0 : Math.max(Math.floor((memory.byteLength - byteOffset) / element.size), 0);
  return { name, isWritable, length, read };
}
