import type { Memory } from "../../device/backend.js";
import { Buffer } from "../../device/buffer.js";
import type { Device } from "../../device/device.js";

/** Stands in recorded commands for a buffer that differs from run to run, such as an input or a state. */
export class Port extends Buffer {
  target: Buffer | undefined = undefined;

  constructor(device: Device, byteLength: number) {
    super(device, { byteLength, footprint: 0 }, "private", device.emptyBuffer);
  }

  override use(what: string, writes: boolean): Memory {
    return this.target!.use(what, writes);
  }

  override dispose(): void {}
}
