// A checkpoint in several .safetensors files, with an index that says which holds each tensor.

import { lookalikeOf } from "../base/lookalikes.js";
import { quote } from "../base/validate.js";
import { isRecord } from "../tensor/tree.js";
import type { Source } from "./entry.js";

const MAX_INDEX_BYTES = 100_000_000;

/** The shard of each tensor called `names`, or of all. */
export async function readShardIndex(source: Source, names?: readonly string[]): Promise<Map<string, string>> {
  if (source.size > MAX_INDEX_BYTES) throw source.fault("it is past the limit of 100 MB for an index");
  const bytes = await source.read(0, source.size, "the index");
  let listed: unknown;
  try {
    listed = JSON.parse(new TextDecoder().decode(bytes))?.weight_map;
  } catch (error) {
    throw source.fault(lookalikeOf(bytes) ?? `it is not JSON in UTF-8 (${(error as Error).message})`);
  }
  if (!isRecord(listed)) throw source.fault('it has no "weight_map", as the index of a sharded model does');
  const all = new Map(Object.entries(listed));
  const shards = new Map<string, string>();
  for (const name of names ?? all.keys()) {
    const shard = all.get(name);
    if (shard === undefined) throw source.fault(`it has no tensor ${quote(name)}; it has ${quote([...all.keys()])}`);
    if (typeof shard !== "string" || /^\/|(^|\/)\.\.\//.test(shard)) {
      throw source.fault(`it puts ${quote(name)} in ${quote(shard)}, which is not a file in its folder`);
    }
    if (!/\.safetensors$/i.test(shard)) {
      throw source.fault(`its shard ${quote(shard)} is not a .safetensors file. Pickles are never read`);
    }
    shards.set(name, shard.replace(/^\.\//, ""));
  }
  return shards;
}
