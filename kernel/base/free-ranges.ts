interface Range {
  readonly start: number;
  readonly end: number;
}

const MOST_FLOORS = 32;
const LEAST_SKIPPED = 16;

/** The unused parts of a span of addresses. Each change is one splice, so an interrupt cannot leave it half made. */
export class FreeRanges {
  private readonly ranges: Range[];
  /** For some sizes, an address below which nothing fits, so that many small gaps are not searched again and again. */
  private readonly floors = new Map<number, number>();

  constructor(private readonly whole: Range) {
    this.ranges = [whole];
  }

  get isAllFree(): boolean {
    const [first] = this.ranges;
    return first?.start === this.whole.start && first.end === this.whole.end;
  }

  /** The start of the lowest free run of this size. */
  take(size: number): number | undefined {
    const { ranges, floors } = this;
    let at = this.firstFrom(floors.get(size) ?? -Infinity);
    while (at < ranges.length && ranges[at].end - ranges[at].start < size) at++;
    if (floors.size === MOST_FLOORS) floors.clear();
    if (at >= LEAST_SKIPPED) floors.set(size, ranges[at]?.start ?? Infinity);
    if (at === ranges.length) return undefined;
    const { start, end } = this.ranges[at];
    this.ranges.splice(at, 1, ...(start + size < end ? [{ start: start + size, end }] : []));
    return start;
  }

  give(start: number, size: number): void {
    const end = start + size;
    const next = this.firstFrom(start);
    const joinsBefore = this.ranges[next - 1]?.end === start;
    const joinsAfter = this.ranges[next]?.start === end;
    const merged = {
      start: joinsBefore ? this.ranges[next - 1].start : start,
      end: joinsAfter ? this.ranges[next].end : end,
    };
    for (const [wanted, floor] of this.floors) {
      if (merged.start < floor && merged.end - merged.start >= wanted) this.floors.set(wanted, merged.start);
    }
    this.ranges.splice(next - Number(joinsBefore), Number(joinsBefore) + Number(joinsAfter), merged);
  }

  /** The place of the first range that starts at `address` or later. */
  private firstFrom(address: number): number {
    let [low, high] = [0, this.ranges.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.ranges[middle].start < address) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
