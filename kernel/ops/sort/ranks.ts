// Finds the elements that a sort would put at a few ranks.

import { DTYPES } from "../../graph/dtype.js";
import { stored, upload } from "../../graph/evaluate.js";
import { definePrimitive } from "../../graph/primitive.js";
import { Shader } from "../../graph/shaders/shader.js";
import { styleOf } from "../../graph/shaders/style.js";
import type { Value } from "../../graph/value.js";
import { gather } from "../indexing/gather.js";
import { includeKeys } from "./keys.js";
import { argsort } from "./sort.js";

/** With more ranks, or shorter rows, a sort is as quick. */
const [MOST_RANKS, LEAST_LENGTH] = [64, 48];

/**
 * A radix selection, a byte of the key at a time. The first pass splits the row into buckets, as far as the ranks need
 * it, and each later one looks only at what is left of a bucket. Ties keep their order throughout.
 */
const BODY = `
  device const Element* row = rows + long(id) * p.length;
  device uint* lists = room + long(id) * 2 * p.length;
  device uint* left = lists + p.length;
  uint starts[257] = {}, next[256];
  for (long i = 0; i < p.length; i++) starts[(~key_of(row[i]) >> 24) + 1]++;
  for (uint digit = 0; digit < 256; digit++) starts[digit + 1] += next[digit] = starts[digit];
  for (long i = 0; i < p.length; i++) lists[next[~key_of(row[i]) >> 24]++] = uint(i);
  for (long which = 0; which < p.count; which++) {
    uint rank = ranks[which], digit = 0;
    while (starts[digit + 1] <= rank) digit++;
    device const uint* from = lists + starts[digit];
    uint count = starts[digit + 1] - starts[digit];
    rank -= starts[digit];
    for (int shift = 16; shift >= 0 && count > 1; shift -= 8) {
      uint counts[256] = {}, kept = 0;
      for (uint i = 0; i < count; i++) counts[(~key_of(row[from[i]]) >> shift) & 255]++;
      for (digit = 0; counts[digit] <= rank; digit++) rank -= counts[digit];
      for (uint i = 0; i < count; i++) {
        uint at = from[i];
        left[kept] = at;
        kept += ((~key_of(row[at]) >> shift) & 255) == digit ? 1 : 0;
      }
      from = left;
      count = kept;
    }
    out[long(id) * p.count + which] = int(from[rank]);
  }`;

const findRanks = definePrimitive({
  name: "ranks",
  alsoTakes: ["float64"],
  shape: ([rows, ranks]) => [{ dtype: "int32", shape: rows.shape.with(-1, ranks.size) }],
  gradient: "none",
  implementations: [
    ([rows, ranks], _, [{ dtype, shape }]) => {
      const length = rows.shape.at(-1)!;
      const suits = ranks.size <= MOST_RANKS && length >= LEAST_LENGTH && length < 2 ** 31;
      if (!suits || styleOf(rows.device) !== "serial" || DTYPES[rows.dtype].bytes === 8) return undefined;
      const shader = new Shader(rows.device, "find_ranks");
      includeKeys(shader, rows.dtype);
      shader.input("rows", stored(rows));
      shader.input("ranks", stored(ranks));
      shader.result("room", "uint32", [2, ...rows.shape]);
      const indices = shader.result("out", dtype, shape);
      shader.positions({ length, count: ranks.size });
      shader.runThreads(BODY, rows.size / length, 4 * length);
      return [indices];
    },
    ([rows, ranks]) => [gather(argsort(rows, rows.shape.length - 1, false), ranks, rows.shape.length - 1)],
  ],
});

/** For each row, the indices that `argsort` has at these places. */
export function indicesOfRanks(rows: Value, ranks: readonly number[]): Value {
  return findRanks([rows, upload(rows.device, "uint32", [ranks.length], Uint32Array.from(ranks))], undefined)[0];
}
