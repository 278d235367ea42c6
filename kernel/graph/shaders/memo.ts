/** A cache whose keys are lists of integers, spelled out one at a time, which is far quicker than joining a string. */
export class Memo<T> {
  readonly #entries = new Map<number, { readonly key: readonly number[]; readonly item: T }>();
  readonly #key: number[] = [];
  #length = 0;
  #hash = 0;

  constructor(private readonly capacity: number = 4096) {}

  begin(): void {
    this.#length = this.#hash = 0;
  }

  add(integer: number): void {
    this.#key[this.#length++] = integer;
    this.#hash = (Math.imul(this.#hash, 1000003) + integer + 7) & 0x3fffffff;
  }

  addList(integers: readonly number[]): void {
    this.add(integers.length);
    for (let index = 0; index < integers.length; index++) this.add(integers[index]);
  }

  find(): T | undefined {
    const entry = this.#entries.get(this.#hash);
    if (entry?.key.length !== this.#length) return undefined;
    for (let index = 0; index < this.#length; index++) if (entry.key[index] !== this.#key[index]) return undefined;
    return entry.item;
  }

  keep(item: T): void {
    if (this.#entries.size >= this.capacity) this.#entries.clear();
    this.#entries.set(this.#hash, { key: this.#key.slice(0, this.#length), item });
  }
}
