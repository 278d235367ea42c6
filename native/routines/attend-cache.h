// Attention for one query at a time, over keys and values of ELEMENT that are read where they lie, such as in a cache.
// Their rows are dense, and whole vectors long. A task takes one query of one head. With APPENDS, each head of keys
// and values gets one new row first. kernel/ops/attention/few-queries.ts lays out the arguments.
#include "../metal_stdlib/runtime/cpu_math.h"
#include "halves.h"

namespace {

struct Heads {
  long offset, batchStep, headStep, rowStep, columnStep;

  template <class T>
  T* start(const _mb_abi::BufferArgument& buffer, long batch, long head) const {
    return reinterpret_cast<T*>(buffer.address) + offset + batch * batchStep + head * headStep;
  }
};

struct Problem {
  Heads q, k, v, mask, newKeys, newValues;
  long heads, headsPerKey, queries, keys, depth, valueWidth, diagonal, appended;
  float scale;
};

constexpr long blockKeys = 64, maxHeadLength = 256;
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

template <class T>
_MB_INLINE float masked(float score, T mask) {
  if constexpr (msl::_mb::same<T, uchar>) return mask != 0 ? score : hidden;
  else return score + widenOne(mask);
}

void attend(const Problem& p, const ELEMENT* q, Rows k, Rows v, long visible, const MASK* mask, ELEMENT* out) {
  float query[maxHeadLength], sums[maxHeadLength] = {}, greatest = hidden, total = 0;
  for (long i = 0; i < p.depth; i += width) vectorAt(query + i) = load(q + i) * p.scale;
  for (long first = 0; first < visible; first += blockKeys) {
    const long count = lesser(blockKeys, visible - first);
    float scores[blockKeys], best = greatest;
    for (long j = 0; j < count; j++) {
      Vector products = {};
      __builtin_prefetch(v[first + j]);
      for (long i = 0; i < p.depth; i += width) products += vectorAt(query + i) * load(k[first + j] + i);
      scores[j] = MASKED ? masked(sumOf(products), mask[(first + j) * p.mask.columnStep]) : sumOf(products);
      best = best > scores[j] ? best : scores[j];
    }
    const float shift = best == hidden ? 0 : best, fade = msl::_mb::elementary::exp(greatest - shift);
    greatest = best;
    // Some processors are very slow with subnormals, and beside a weight of 1 they count for nothing.
    for (long j = 0; j < count; j++)
      scores[j] = scores[j] - shift < -80 ? 0 : msl::_mb::elementary::exp(scores[j] - shift);
    total *= fade;
    for (long j = 0; j < count; j++) total += scores[j];
    for (long i = 0; i < p.valueWidth; i += width) {
      Vector mixed = vectorAt(sums + i) * fade;
      for (long j = 0; j < count; j++) mixed += scores[j] * load(v[first + j] + i);
      vectorAt(sums + i) = mixed;
    }
  }
  for (long i = 0; i < p.valueWidth; i++) out[i] = ELEMENT(total == 0 ? 0 : sums[i] / total);
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const auto& [grid, buffers, p] = *reinterpret_cast<const Arguments<7, Problem>*>(arguments);
  for (long task = first; task < long(end); task++) {
    const long row = task % p.queries, head = task / p.queries % p.heads, batch = task / p.queries / p.heads;
    const long shared = head / p.headsPerKey;
    const Rows keys{p.k.start<ELEMENT>(buffers[1], batch, shared), p.k.rowStep,
                    p.newKeys.start<ELEMENT>(buffers[4], batch, shared), p.appended};
    const Rows values{p.v.start<ELEMENT>(buffers[2], batch, shared), p.v.rowStep,
                      p.newValues.start<ELEMENT>(buffers[5], batch, shared), p.appended};
    attend(p, p.q.start<ELEMENT>(buffers[0], batch, head) + row * p.q.rowStep, keys, values,
           lesser(p.keys, row + 1 + p.diagonal), p.mask.start<MASK>(buffers[3], batch, head) + row * p.mask.rowStep,
           reinterpret_cast<ELEMENT*>(buffers[6].address) + task * p.valueWidth);
    if (APPENDS && head % p.headsPerKey == 0) keys.append(p.depth), values.append(p.valueWidth);
  }
}
