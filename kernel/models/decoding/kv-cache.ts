import { inspect } from "node:util";
import { formatCount } from "../../base/numbers.js";
import type { CacheContents } from "../../generate/model.js";
import { copyOf, writeInto } from "../../graph/evaluate.js";
import { contiguousStrides } from "../../graph/shape.js";
import { allocate, scoped, type Value } from "../../graph/value.js";
import type { LayerCache } from "../../ops/attention/cached.js";

/** Each growth leaves room for at least this many more tokens, since a new size needs a new plan. */
const SPARE_TOKENS = 192;

/** The keys and values that a language model keeps between calls of `generate`. It grows as it fills. */
export class KVCache {
  /** @internal */
  contents: CacheContents | undefined = { tokenIds: [] };
  /** @internal Tokens are only ever added, or written over from some place on. */
  readonly isHalfChanged = false;
  #layers: LayerCache[] = [];
  #capacity = 0;
  #disposed = false;

  /** Whether `dispose` has been called. */
  get disposed(): boolean {
    return this.#disposed;
  }

  /** The memory that it has taken, with its room to grow. */
  get byteLength(): number {
    return this.#layers.reduce((sum, { keys, values }) => sum + keys.byteLength + values.byteLength, 0);
  }

  /** Empties it. */
  reset(): void {
    this.#check("reset");
    this.contents = { tokenIds: [] };
    this.#replace([], 0);
  }

  /** A copy, from which another continuation can go on. */
  clone(): KVCache {
    this.#check("clone");
    const copy = new KVCache();
    scoped(() => copy.#replace(this.#map(copyOf), this.#capacity));
    copy.contents = this.contents && { ...this.contents };
    return copy;
  }

  /** Frees its memory now. */
  dispose(): void {
    [this.#disposed, this.contents] = [true, undefined];
    this.#replace([], 0);
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** A summary of what it holds. */
  toString(): string {
    if (this.#disposed) return "KVCache (disposed)";
    const counts = this.contents?.tokenIds?.map((row) => formatCount(row.length)) ?? [];
    return `KVCache of ${counts.join(" + ") || 0} tokens`;
  }

  [inspect.custom](): string {
    return this.toString();
  }

  /** @internal Makes room for so many tokens in each row, of `most` at most. Gives whether its arrays are new ones. */
  reserve(length: number, most: number): boolean {
    this.#check("generate");
    if (length <= this.#capacity) return false;
    const capacity = Math.min(2 ** Math.ceil(Math.log2(length + SPARE_TOKENS)), most);
    const grow = (old: Value): Value => {
      const grown = allocate(old.device, old.dtype, old.shape.with(2, capacity));
      writeInto(grown, { strides: contiguousStrides(grown.shape), offset: 0 }, old);
      return grown;
    };
    scoped(() => this.#replace(this.#map(grow), capacity));
    return true;
  }

  /** @internal The arrays of an attention layer, which are made to suit its first keys and values. */
  layer(index: number, key: Value, value: Value): LayerCache {
    const arrayFor = ({ device, shape }: Value): Value =>
      scoped(() => allocate(device, key.dtype, shape.with(2, this.#capacity)).retain());
    return (this.#layers[index] ??= { keys: arrayFor(key), values: arrayFor(value) });
  }

  #map(change: (cache: Value) => Value): LayerCache[] {
    return this.#layers.map(({ keys, values }) => ({ keys: change(keys), values: change(values) }));
  }

  #replace(layers: LayerCache[], capacity: number): void {
    const old = this.#layers;
    for (const { keys, values } of layers) for (const array of [keys, values]) array.retain();
    [this.#layers, this.#capacity] = [layers, capacity];
    for (const { keys, values } of old) for (const array of [keys, values]) array.release();
  }

  #check(operation: string): void {
    if (this.#disposed) throw new Error(`${operation}: the state has been disposed.`);
  }
}
