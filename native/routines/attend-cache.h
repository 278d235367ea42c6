// Attention for one query at a time, over keys and values of ELEMENT that are read where they lie, such as in a cache.
// Their rows are dense, and whole vectors long. A task takes one query of a few heads. With APPENDS, each head of keys
// and values gets one new row first. With STEPS, a buffer says where, and the query and the new key may have to turn.
// kernel/ops/attention/few-queries.ts lays out the arguments.
#include "../metal_stdlib/runtime/cpu_math.h"
#include "halves.h"

namespace {

namespace elementary = msl::_mb::elementary;

struct Heads {
  long offset, batchStep, headStep, rowStep, columnStep;

  template <class T>
  T* start(const _mb_abi::BufferArgument& buffer, long batch, long head) const {
    return reinterpret_cast<T*>(buffer.address) + offset + batch * batchStep + head * headStep;
  }
};

struct Problem {
  Heads q, k, v, mask, newKeys, newValues;
  long heads, headsPerKey, queries, keys, depth, valueWidth, diagonal, appended, taskHeads, window, pairs;
  alignas(8) float scale;
  alignas(8) float ropeScale;
};

constexpr long blockKeys = 128, maxHeadLength = 256;
constexpr float hidden = -__builtin_inff();

// Other tasks share the cache, so all read the new row from where it came, and one stores it.
struct Rows {
  ELEMENT* cached;
  long step;
  const ELEMENT* fresh;
  long appended;

  const ELEMENT* operator[](long row) const { return APPENDS && row == appended ? fresh : cached + row * step; }
  void append(long length) const { __builtin_memcpy(cached + appended * step, fresh, length * sizeof(ELEMENT)); }
};

struct Rope {
  float cosines[maxHeadLength / 2], sines[maxHeadLength / 2];

  Rope(const Problem& p, const float* frequencies, long position) {
    for (long i = 0; i < p.pairs; i++) {
      cosines[i] = elementary::cos(float(position) * frequencies[i]) * p.ropeScale;
      sines[i] = elementary::sin(float(position) * frequencies[i]) * p.ropeScale;
    }
  }

  const ELEMENT* turn(const Problem& p, const ELEMENT* from, ELEMENT* __restrict to) const {
    if (!STEPS || p.pairs == 0) return from;
    for (long i = 0; i < p.pairs; i++) {
      const float first = float(from[i]), second = float(from[p.pairs + i]);
      to[i] = ELEMENT(first * cosines[i] - second * sines[i]);
      to[p.pairs + i] = ELEMENT(second * cosines[i] + first * sines[i]);
    }
    for (long i = 2 * p.pairs; i < p.depth; i++) to[i] = from[i];
    return to;
  }
};

template <class T>
_MB_INLINE float masked(float score, T mask) {
  if constexpr (msl::_mb::same<T, uchar>) return mask != 0 ? score : hidden;
  else return score + widenOne(mask);
}

// Some rows from `first` on. Past `count`, the last stands in.
struct AnyBlock {
  Rows rows;
  long first, count;

  const ELEMENT* operator[](long j) const { return rows[first + lesser(j, count - 1)]; }
  const ELEMENT* inCache(long j) const { return rows.cached + (first + j) * rows.step; }
};

// Most blocks of a long text are whole, and are all in the cache.
struct WholeBlock {
  const ELEMENT* start;
  long step;
  static constexpr long count = blockKeys;

  const ELEMENT* operator[](long j) const { return start + j * step; }
  const ELEMENT* inCache(long j) const { return start + j * step; }
};

template <long Length>
_MB_INLINE void prefetchRow(const ELEMENT* row) {
  UNROLLED for (long i = 0; i < Length; i += 64 / sizeof(ELEMENT)) __builtin_prefetch(row + i);
}

// While the keys are scored their values arrive, and while those are mixed the next keys do.
template <class Block>
void score(const float* query, Block k, Block v, float* __restrict scores) {
  for (long j = 0; j < k.count; j += width) {
    Vector products[width];
    UNROLLED for (int lane = 0; lane < width; lane++) {
      const ELEMENT* key = k[j + lane];
      Vector sum = {};
      UNROLLED for (long i = 0; i < DEPTH; i += width) sum += load(query + i) * load(key + i);
      prefetchRow<WIDTH>(v.inCache(j + lane));
      products[lane] = sum;
    }
    vectorAt(scores + j) = sumsOf(products);
  }
}

// Two rows at a time, so that each addition need not wait for the last.
template <class Block>
void mix(const float* weights, Block k, Block v, float fade, float* sums) {
  constexpr long vectors = WIDTH / width % 4 == 0 ? 4 : WIDTH / width % 2 == 0 ? 2 : 1;
  for (long column = 0; column < WIDTH; column += vectors * width) {
    Vector even[vectors] = {}, odd[vectors] = {};
    _Pragma("GCC unroll 1") for (long j = 0; j < v.count; j += 2) {
      const ELEMENT *one = v[j] + column, *other = v[j + 1] + column;
      if (column == 0 && k.count == blockKeys) {
        UNROLLED for (long row = j; row < j + 2; row++) prefetchRow<DEPTH>(k.inCache(blockKeys + row));
      }
      UNROLLED for (long i = 0; i < vectors; i++) {
        even[i] += weights[j] * load(one + i * width);
        if (j + 1 < v.count) odd[i] += weights[j + 1] * load(other + i * width);
      }
    }
    UNROLLED for (long i = 0; i < vectors; i++) {
      Vector& sum = vectorAt(sums + column + i * width);
      sum = sum * fade + (even[i] + odd[i]);
    }
  }
}

void attend(const Problem& p, const ELEMENT* q, Rows k, Rows v, long start, long end, const MASK* mask, ELEMENT* out) {
  float query[DEPTH], sums[WIDTH] = {}, greatest = hidden;
  Vector totals = {};
  for (long i = 0; i < DEPTH; i += width) vectorAt(query + i) = load(q + i) * p.scale;
  for (long first = start; first < end; first += blockKeys) {
    const long count = lesser(blockKeys, end - first), padded = partsOf(count, width) * width;
    float scores[blockKeys];
    const auto onBlocks = [&](auto work) {
      const bool isWhole = count == blockKeys && !(APPENDS && k.appended >= first && k.appended < first + count);
      if (isWhole) work(WholeBlock{k[first], k.step}, WholeBlock{v[first], v.step});
      else work(AnyBlock{k, first, count}, AnyBlock{v, first, count});
    };
    onBlocks([&](auto keys, auto values) { score(query, keys, values, scores); });
    if (MASKED) {
      for (long j = 0; j < count; j++) scores[j] = masked(scores[j], mask[(first + j) * p.mask.columnStep]);
    }
    for (long j = count; j < padded; j++) scores[j] = hidden;
    Vector bests = Vector{} + greatest;
    for (long j = 0; j < padded; j += width) bests = bests > vectorAt(scores + j) ? bests : vectorAt(scores + j);
    float best = greatest;
    UNROLLED for (int lane = 0; lane < width; lane++) best = best > bests[lane] ? best : bests[lane];
    const float shift = best == hidden ? 0 : best, fade = elementary::exp(greatest - shift);
    greatest = best;
    // Some processors are very slow with subnormals, and beside a weight of 1 they count for nothing.
    for (long j = 0; j < padded; j++) {
      const float exponent = scores[j] - shift, weight = elementary::exp(exponent < -80 ? -80 : exponent);
      scores[j] = exponent < -80 ? 0 : weight;
    }
    totals *= fade;
    for (long j = 0; j < padded; j += width) totals += vectorAt(scores + j);
    onBlocks([&](auto keys, auto values) { mix(scores, keys, values, fade, sums); });
  }
  const float total = sumOf(totals);
  for (long i = 0; i < WIDTH; i++) out[i] = ELEMENT(total == 0 ? 0 : sums[i] / total);
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const auto& [grid, buffers, p] = *reinterpret_cast<const Arguments<9, Problem>*>(arguments);
  const long groups = p.heads / p.taskHeads;
  for (long task = first; task < long(end); task++) {
    const long row = task % p.queries, top = task / p.queries % groups * p.taskHeads, batch = task / p.queries / groups;
    const long shared = top / p.headsPerKey;
    const long appended = STEPS ? reinterpret_cast<const int*>(buffers[6].address)[batch] : p.appended;
    const long last = STEPS ? appended + 1 : lesser(p.keys, row + 1 + p.diagonal);
    const Rope rope(p, reinterpret_cast<const float*>(buffers[7].address), appended);
    ELEMENT query[DEPTH], key[DEPTH];
    const Rows keys{p.k.start<ELEMENT>(buffers[1], batch, shared), p.k.rowStep,
                    rope.turn(p, p.newKeys.start<ELEMENT>(buffers[4], batch, shared), key), appended};
    const Rows values{p.v.start<ELEMENT>(buffers[2], batch, shared), p.v.rowStep,
                      p.newValues.start<ELEMENT>(buffers[5], batch, shared), appended};
    for (long head = top; head < top + p.taskHeads; head++) {
      attend(p, rope.turn(p, p.q.start<ELEMENT>(buffers[0], batch, head) + row * p.q.rowStep, query), keys, values,
             greater(0, last - p.window), last, p.mask.start<MASK>(buffers[3], batch, head) + row * p.mask.rowStep,
             reinterpret_cast<ELEMENT*>(buffers[8].address) + ((batch * p.heads + head) * p.queries + row) * WIDTH);
    }
    if (APPENDS && top % p.headsPerKey == 0) keys.append(DEPTH), values.append(WIDTH);
  }
}
