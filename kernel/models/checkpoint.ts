// The tensors in a model's .safetensors file, or in its shards.

import { byteLengthOf, type Source, type StoredTensor } from "../io/entry.js";
import type { Folder } from "../io/folder.js";
import type { Located } from "../io/hub.js";
import { readSafetensors } from "../io/load.js";
import { withFile } from "../io/open.js";
import { readShardIndex } from "../io/shards.js";
import { SHARD_INDEX, WEIGHTS } from "./files.js";

export interface Entry extends StoredTensor {
  readonly name: string;
  readonly shard: Shard;
}

const COMPARED_BYTES = 1 << 20;

export class Shard {
  constructor(
    private readonly file: Located,
    private readonly label: string,
    private readonly signal: AbortSignal,
  ) {}

  read<T>(use: (source: Source) => Promise<T>): Promise<T> {
    return withFile(this.file.path, this.label, this.signal, use);
  }

  async entries(): Promise<Entry[]> {
    const { entries } = await this.read(readSafetensors);
    return Array.from(entries, ([name, entry]) => ({ ...entry, name, shard: this }));
  }
}

export interface Checkpoint {
  /** An index lists these, so that they are known before any shard is downloaded. */
  readonly names: readonly string[];
  /** Fetches a shard at a time, and gives its tensors. */
  shards(): AsyncIterable<Entry[]>;
}

export async function openCheckpoint(folder: Folder, signal: AbortSignal): Promise<Checkpoint> {
  const shardOf = (file: Located, name: string): Shard => new Shard(file, `${folder.location}/${name}`, signal);
  const whole = await folder.find(WEIGHTS);
  if (whole) {
    const entries = await shardOf(whole, WEIGHTS).entries();
    return {
      names: entries.map(({ name }) => name),
      async *shards() {
        yield entries;
      },
    };
  }
  const index = await folder.find(SHARD_INDEX);
  if (!index) {
    throw folder.fault(
      `it has neither ${WEIGHTS} nor ${SHARD_INDEX}. A pickle such as pytorch_model.bin can run code, so it is never ` +
        "read: open it with transformers, whose save_pretrained writes safetensors",
    );
  }
  const homes = await shardOf(index, SHARD_INDEX).read((source) => readShardIndex(source));
  return {
    names: [...homes.keys()],
    async *shards() {
      for (const file of new Set(homes.values())) {
        const entries = await shardOf(await folder.require(file), file).entries();
        const present = new Set(entries.map(({ name }) => name));
        const [absent] = [...homes].find(([name, home]) => home === file && !present.has(name)) ?? [];
        if (absent) throw folder.fault(`its index puts ${absent} in ${file}, which does not have it`);
        yield entries.filter(({ name }) => homes.get(name) === file);
      }
    },
  };
}

/** Whether two tensors of one shape have the same bytes. */
export async function areCopies(first: Entry, second: Entry): Promise<boolean> {
  if (first.dtype !== second.dtype) return false;
  const total = byteLengthOf(first);
  const [a, b] = [first, second].map(() => Buffer.allocUnsafeSlow(Math.min(total, COMPARED_BYTES)));
  return first.shard.read((one) =>
    second.shard.read(async (other) => {
      for (let done = 0; done < total; done += COMPARED_BYTES) {
        const left = await one.readInto(a.subarray(0, total - done), first.byteOffset + done);
        const right = await other.readInto(b.subarray(0, total - done), second.byteOffset + done);
        if (!left.equals(right)) return false;
      }
      return true;
    }),
  );
}
