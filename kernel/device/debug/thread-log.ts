// What one thread did, as native/host/cpu/recorder wrote it. A record's first word is a tag and a number.

export const enum Tag {
  /** The number is the statement's site. A condition's tag gives its outcome. */
  End,
  EndFalse,
  EndTrue,
  /** The number is the calling site, and the next word the function's. */
  Enter,
  Leave,
  /** The thread faulted at this site, or had run for too long. */
  Stop,
  /** The number is a probe. The next word has the type and the count of the words that follow. */
  Value,
  /** The number is that of a snapshot of threadgroup memory. */
  Barrier,
}

const [tagBits, lengthBits] = [4, 12];
// The host stops a thread that calls deeper than 100.
const depths = 128;

export class ThreadLog {
  readonly words: Uint32Array;
  readonly view: DataView;
  /** Where each probe's values are, by the probe and the depth of its call. */
  private index: Map<number, number[]> | undefined;

  constructor(bytes: Uint8Array) {
    const { buffer, byteOffset, length } = bytes.byteOffset % 4 === 0 ? bytes : new Uint8Array(bytes);
    this.words = new Uint32Array(buffer, byteOffset, length / 4);
    this.view = new DataView(buffer, byteOffset, length);
  }

  /** Past its end a thread has left. */
  tag(at: number): Tag {
    return at < this.words.length ? this.words[at] & (2 ** tagBits - 1) : Tag.Leave;
  }

  number(at: number): number {
    return this.words[at] >>> tagBits;
  }

  typeAt(at: number): number {
    return this.words[at + 1] >>> lengthBits;
  }

  /** Of a value's own bytes, in `view`. */
  byteOffset(at: number): number {
    return 4 * at + 8;
  }

  after(at: number): number {
    const tag = this.tag(at);
    return at + (tag === Tag.Value ? 2 + (this.words[at + 1] & (2 ** lengthBits - 1)) : tag === Tag.Enter ? 2 : 1);
  }

  /** The last record of a probe's value before `end`, or -1. */
  latest(probe: number, depth: number, end: number): number {
    const places = (this.index ??= this.indexValues()).get(probe * depths + depth) ?? [];
    let [low, high] = [0, places.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (places[middle] < end) low = middle + 1;
      else high = middle;
    }
    return low > 0 ? places[low - 1] : -1;
  }

  private indexValues(): Map<number, number[]> {
    const index = new Map<number, number[]>();
    for (let at = 0, depth = 0; at < this.words.length; at = this.after(at)) {
      const tag = this.tag(at);
      depth += Number(tag === Tag.Enter) - Number(tag === Tag.Leave);
      if (tag !== Tag.Value) continue;
      const key = this.number(at) * depths + depth;
      if (!index.get(key)?.push(at)) index.set(key, [at]);
    }
    return index;
  }
}
