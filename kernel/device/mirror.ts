import type { Memory } from "./backend.js";
import type { Device } from "./device.js";

const alwaysCompared = 64 << 10;

/**
 * The `contents()` of a buffer whose memory this process cannot reach. The bytes go to the device before the first
 * command that uses the buffer, and come back at the next wait, so a run of dispatches works at device speed.
 */
export class Mirror {
  readonly bytes: Uint8Array<ArrayBuffer>;
  /** The device's bytes as they were when the two last agreed, which tells the user's changes from the device's. */
  private agreed: Uint8Array;
  private spare: Uint8Array | undefined;
  private deviceWrote = false;
  private lent = false;
  private disposed = false;

  constructor(
    private readonly device: Device,
    private readonly memory: Memory,
  ) {
    this.bytes = new Uint8Array(memory.byteLength);
    device.driver.read(memory, 0, this.bytes);
    this.agreed = this.bytes.slice();
  }

  /** `owner` is kept alive until the bytes are back. */
  lendToDevice(owner: object, writes: boolean): void {
    // A small buffer often holds parameters that change between dispatches, and is cheap to compare every time.
    if (!this.lent || this.bytes.length <= alwaysCompared) this.uploadChanges();
    this.deviceWrote ||= writes;
    if (!this.lent) this.device.atNextWait(() => this.takeBack(owner));
    this.lent = true;
  }

  write(offset: number, bytes: Uint8Array): void {
    this.agreed.set(bytes, offset);
    this.bytes.set(bytes, offset);
  }

  dispose(): void {
    this.disposed = true;
    structuredClone(this.bytes.buffer, { transfer: [this.bytes.buffer] });
  }

  /** Only the bytes that changed, so that the device's own writes beside them survive. */
  private uploadChanges(): void {
    const { bytes, agreed } = this;
    const upload = (start: number, end: number): void => {
      this.device.driver.write(this.memory, start, bytes.subarray(start, end));
      agreed.set(bytes.subarray(start, end), start);
    };
    if (globalThis.Buffer.compare(bytes, agreed) === 0) return;
    if (!this.deviceWrote) return upload(0, bytes.length);
    for (let start = 0; start < bytes.length; start++) {
      if (bytes[start] === agreed[start]) continue;
      let end = start + 1;
      while (end < bytes.length && bytes[end] !== agreed[end]) end++;
      upload(start, end);
      start = end;
    }
  }

  private takeBack(_owner: object): void {
    if (this.deviceWrote && !this.disposed) {
      this.uploadChanges();
      // If an interrupt left `agreed` newer than `bytes`, the stale bytes would pass for the user's changes.
      const fetched = this.spare ?? new Uint8Array(this.bytes.length);
      this.device.driver.read(this.memory, 0, fetched);
      this.bytes.set(fetched);
      this.spare = this.agreed;
      this.agreed = fetched;
    }
    this.lent = this.deviceWrote = false;
  }
}
