// Attention over floats, with a mask of MASK if MASKED. A task takes one head and a tile's width of queries.
//
// Scores are kept transposed, with the queries along the vectors. The softmax then needs no sum across a vector, and
// both products read the keys and values where they lie.
#include "../metal_stdlib/runtime/cpu_math.h"
#include "tile.h"

namespace {

struct Heads {
  long offset, batchStep, headStep, rowStep, columnStep;

  template <class T>
  Matrix<T> matrix(const _mb_abi::BufferArgument& buffer, long batch, long head) const {
    const T* start = reinterpret_cast<const T*>(buffer.address) + offset;
    return {start + batch * batchStep + head * headStep, rowStep, columnStep};
  }
};

struct Problem {
  Heads q, k, v, mask;
  long heads, headsPerKey, queries, keys, depth, valueWidth, diagonal;
  float scale;
};

constexpr long taskQueries = 64, blockKeys = 96, maxHeadLength = 256;
constexpr float hidden = -__builtin_inff();

// Some processors are very slow to make or multiply a subnormal, and beside a weight of 1 it counts for nothing.
_MB_INLINE float weightOf(float belowGreatest) {
  const float weight = msl::_mb::elementary::exp(belowGreatest < -80 ? -80 : belowGreatest);
  return belowGreatest < -80 ? 0 : weight;
}

struct Head {
  Matrix<float> q, k, v;
  Matrix<MASK> mask;
  float* out;
};

void attend(const Problem& p, const Head& head, long top, long count) {
  SCRATCH(float, queries, maxHeadLength* tileColumns);
  SCRATCH(float, sums, maxHeadLength* tileColumns);
  SCRATCH(float, scores, blockKeys* tileColumns);
  SCRATCH(float, mask, blockKeys* tileColumns);
  float greatest[tileColumns], total[tileColumns] = {}, shift[tileColumns], fade[tileColumns];
  for (long i = 0; i < tileColumns; i++) greatest[i] = hidden;
  for (long i = 0; i < p.valueWidth * tileColumns; i++) sums[i] = 0;
  pack(head.q.from(top, 0).transposed(), p.depth, count, queries, tileColumns);

  const float scale = p.scale;
  const long visible = lesser(p.keys, top + count + p.diagonal);
  for (long first = 0; first < visible; first += blockKeys) {
    const long keys = lesser(blockKeys, visible - first);
    multiplyPanel(head.k.from(first, 0), keys, EvenRows{queries, tileColumns}, count, p.depth,
                  {scores, tileColumns, false});
    if (MASKED) pack(head.mask.from(top, first).transposed(), keys, count, mask, tileColumns);

    for (long i = 0; i < tileColumns; i++) shift[i] = greatest[i];
    for (long key = 0; key < keys; key++) {
      const int firstSeeing = greater(first + key - p.diagonal - top, 0);
      for (int i = 0; i < tileColumns; i++) {
        const long at = key * tileColumns + i;
        float score = scores[at] * scale;
        if (MASKED) score = msl::_mb::same<MASK, uchar> ? (mask[at] != 0 ? score : hidden) : score + mask[at];
        scores[at] = score = i < firstSeeing ? hidden : score;
        shift[i] = shift[i] > score ? shift[i] : score;
      }
    }
    for (long i = 0; i < tileColumns; i++) {
      const float best = shift[i];
      shift[i] = best == hidden ? 0 : best;
      fade[i] = weightOf(greatest[i] - shift[i]);
      greatest[i] = best;
    }
    float added[tileColumns] = {};
    for (long key = 0; key < keys; key++) {
      for (long i = 0; i < tileColumns; i++) {
        added[i] += scores[key * tileColumns + i] = weightOf(scores[key * tileColumns + i] - shift[i]);
      }
    }
    for (long i = 0; i < tileColumns; i++) total[i] = total[i] * fade[i] + added[i];
    for (long column = 0; column < p.valueWidth; column++) {
      for (long i = 0; i < tileColumns; i++) sums[column * tileColumns + i] *= fade[i];
    }
    multiplyPanel(head.v.from(first, 0).transposed(), p.valueWidth, EvenRows{scores, tileColumns}, count, keys,
                  {sums, tileColumns, true});
  }

  for (long i = 0; i < tileColumns; i++) fade[i] = total[i] == 0 ? 0 : 1 / total[i];
  for (long column = 0; column < p.valueWidth; column++) {
    for (long i = 0; i < tileColumns; i++) sums[column * tileColumns + i] *= fade[i];
  }
  copyMatrix({sums, 1, tileColumns}, count, p.valueWidth, head.out + top * p.valueWidth, p.valueWidth);
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const auto& [grid, buffers, p] = *reinterpret_cast<const Arguments<5, Problem>*>(arguments);
  const long blocks = partsOf(p.queries, taskQueries);
  for (long task = first; task < long(end); task++) {
    const long job = task / blocks, batch = job / p.heads, own = job % p.heads, shared = own / p.headsPerKey;
    const Head head{p.q.matrix<float>(buffers[0], batch, own), p.k.matrix<float>(buffers[1], batch, shared),
                    p.v.matrix<float>(buffers[2], batch, shared), p.mask.matrix<MASK>(buffers[3], batch, own),
                    reinterpret_cast<float*>(buffers[4].address) + job * p.queries * p.valueWidth};
    const long begin = task % blocks * taskQueries, stop = lesser(begin + taskQueries, p.queries);
    for (long top = begin; top < stop; top += tileColumns) attend(p, head, top, lesser(tileColumns, stop - top));
  }
}
