// Prints what shaders log with os_log. native/metal_stdlib/logging.h writes the records.
import { announceLog } from "../base/provenance/events.js";
import type { Memory } from "./backend.js";
import type { Buffer } from "./buffer.js";
import type { Device } from "./device.js";
import { formatLogMessage, type LogValue } from "./log-format.js";
import { capture } from "./capture.js";

const capacity = 1 << 20;
const headerBytes = 16;

export class ShaderLog {
  private buffer: Buffer | undefined;
  private isOpen = false;

  constructor(private readonly device: Device) {}

  /** The memory for a dispatch that logs. Its messages are printed at the next wait. */
  open(): Memory {
    this.buffer ??= capture.during(undefined, () => this.device.buffer(capacity));
    if (!this.isOpen) this.device.atNextWait(() => this.print());
    this.isOpen = true;
    return this.buffer.use("The shader log", true);
  }

  private print(): void {
    const { driver } = this.device;
    const memory = this.buffer!.use("The shader log", true);
    const header = new Uint32Array(headerBytes / 4);
    driver.read(memory, 0, new Uint8Array(header.buffer));
    const [claimed, dropped] = header;
    const bytes = globalThis.Buffer.alloc(Math.min(claimed, capacity - headerBytes));
    driver.read(memory, headerBytes, bytes);
    if (claimed > 0) driver.clear(memory);
    this.isOpen = false;

    const messages: string[] = [];
    // A record's size is written last, so one that a fault cut short ends the list.
    for (let at = 0, size; at + 16 <= bytes.length && (size = bytes.readUInt32LE(at)) > 0; at += size) {
      const text = at + 16 + 16 * bytes.readUInt32LE(at + 4);
      const values: LogValue[] = [];
      for (let value = at + 16; value < text; value += 16) {
        const kind = bytes.readUInt32LE(value);
        values.push(
          kind === 0
            ? bytes.readFloatLE(value + 8)
            : kind === 1
              ? bytes.readBigInt64LE(value + 8)
              : bytes.readBigUInt64LE(value + 8),
        );
      }
      messages.push(formatLogMessage(bytes.toString("utf8", text, text + bytes.readUInt32LE(at + 8)), values));
    }
    if (dropped > 0) messages.push(`(${dropped} more messages did not fit in the shader log's 1 MiB)`);
    if (messages.length === 0) return;
    const text = messages.map((message) => (message.endsWith("\n") ? message : `${message}\n`)).join("");
    announceLog(text);
    process.stdout.write(text);
  }
}
