// A processor writes to memory that it has just used several times as fast as to other memory. So on cpu, dropped
// results are collected after a few megabytes, while that is cheap and while they die young.

const LEAST_BYTES = 6 << 20;
/** A collection is followed by results that take about four times as long to write. */
const BYTES_FOR_EACH_MS = 100 << 20;
/** Full collections that take more of the time may be due to results that were made old here, so it rests. */
const MOST_SHARE_OF_FULL = 1 / 5;
const REST_MS = 1000;

export class Nursery {
  private costMs = 0;
  /** Grows while results outlive collections. */
  private patience = 1;
  private restsUntil = 0;
  private lastFull = -Infinity;

  isFull(youngBytes: number): boolean {
    const bytes = Math.max(LEAST_BYTES, this.costMs * BYTES_FOR_EACH_MS) * this.patience;
    return youngBytes > bytes && performance.now() >= this.restsUntil;
  }

  noteMinor(ms: number, youngBytes: number, freedBytes: number): void {
    // One that found many small objects says little about the next.
    this.costMs = Math.min(ms, 1.25 * this.costMs || ms);
    this.patience =
      freedBytes < youngBytes / 2
        ? Math.min(2 * this.patience, 16)
        : Math.max(this.patience * (1 - freedBytes / youngBytes) * 2, 1);
  }

  noteFull(ms: number): void {
    const now = performance.now();
    if (ms > (now - this.lastFull) * MOST_SHARE_OF_FULL) this.restsUntil = now + REST_MS;
    this.lastFull = now;
  }
}
