interface Range {
  readonly start: number;
  readonly end: number;
}

/** The unused parts of a span of addresses. Each change is one splice, so an interrupt cannot leave it half made. */
export class FreeRanges {
  private readonly ranges: Range[];

  constructor(private readonly whole: Range) {
    this.ranges = [whole];
  }

  get isAllFree(): boolean {
    const [first] = this.ranges;
    return first?.start === this.whole.start && first.end === this.whole.end;
  }

  /** The start of the lowest free run of this size. */
  take(size: number): number | undefined {
    const at = this.ranges.findIndex(({ start, end }) => end - start >= size);
    if (at < 0) return undefined;
    const { start, end } = this.ranges[at];
    this.ranges.splice(at, 1, ...(start + size < end ? [{ start: start + size, end }] : []));
    return start;
  }

  give(start: number, size: number): void {
    const end = start + size;
    const next = this.ranges.findLastIndex((range) => range.start < start) + 1;
    const joinsBefore = this.ranges[next - 1]?.end === start;
    const joinsAfter = this.ranges[next]?.start === end;
    const merged = {
      start: joinsBefore ? this.ranges[next - 1].start : start,
      end: joinsAfter ? this.ranges[next].end : end,
    };
    this.ranges.splice(next - Number(joinsBefore), Number(joinsBefore) + Number(joinsAfter), merged);
  }
}
