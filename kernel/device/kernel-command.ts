import type { Grid, Memory, Pipeline } from "./backend.js";
import type { Device } from "./device.js";
import { dispatchIndirect } from "./indirect.js";
import { tailOf } from "./memory-tail.js";
import { noteUserWork } from "./user-work.js";

/** A dispatch of a user's kernel, with everything settled but its buffers. */
export interface KernelCommand {
  readonly kind: "kernel";
  readonly name: string;
  readonly pipeline: Pipeline;
  readonly constants: Uint8Array;
  readonly threadgroupBytes: number;
  /** Of an indirect dispatch, only the threadgroup counts. */
  readonly grid: Grid;
  /** The buffer whose place the device's log takes, or −1. */
  readonly logSlot: number;
  /** Where each buffer's argument starts. */
  readonly byteOffsets: readonly number[];
  /** An indirect dispatch has one more buffer, which holds its numbers of threadgroups here. */
  readonly countsOffset: number | undefined;
}

export function queueKernel(device: Device, command: KernelCommand, memories: readonly Memory[]): void {
  const { pipeline, constants, threadgroupBytes, grid, logSlot, byteOffsets, countsOffset } = command;
  const buffers = byteOffsets.map((byteOffset, slot) =>
    slot === logSlot ? device.log.open() : tailOf(device.driver, memories[slot], byteOffset),
  );
  const bindings = { buffers, constants, threadgroupBytes };
  noteUserWork(device);
  if (countsOffset === undefined) device.driver.dispatch(pipeline, bindings, grid);
  else dispatchIndirect(device, pipeline, bindings, grid, memories[buffers.length], countsOffset);
}
