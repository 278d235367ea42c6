// Lets a higher layer hear of the work that users give a device themselves, to repeat it or to time it.
import { DynamicVariable } from "../base/dynamic-variable.js";
import type { Grid, Pipeline } from "./backend.js";
import type { Buffer } from "./buffer.js";
import type { Device } from "./device.js";

/** Work on a list of buffers. A copy goes from the first to the second. */
export type UserCommand =
  | {
      readonly kind: "kernel";
      readonly name: string;
      readonly pipeline: Pipeline;
      readonly constants: Uint8Array;
      readonly threadgroupBytes: number;
      readonly grid: Grid;
      /** The buffer whose place the device's log takes, or −1. */
      readonly logSlot: number;
    }
  | {
      readonly kind: "copy";
      readonly sourceOffset: number;
      readonly destinationOffset: number;
      readonly byteLength: number;
    }
  | { readonly kind: "clear" }
  | { readonly kind: "write"; readonly bytes: Uint8Array; readonly byteOffset: number };

export interface Capture {
  created(buffer: Buffer): void;
  /** These are called just before a command is queued, and just after. */
  queuing?(device: Device): void;
  queued(command: UserCommand, buffers: readonly Buffer[], device: Device): void;
  /** Called before a buffer's bytes are shown to the host. */
  reading(operation: string): void;
}

export const capture = new DynamicVariable<Capture | undefined>(undefined);
