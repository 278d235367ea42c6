// Lets a higher layer hear of the work that users give a device themselves, to repeat it or to time it.
import { DynamicVariable } from "../base/dynamic-variable.js";
import type { Buffer } from "./buffer.js";
import type { Device } from "./device.js";
import type { KernelCommand } from "./kernel-command.js";

/** Work on a list of buffers. A copy goes from the first to the second. */
export type UserCommand =
  | KernelCommand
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
