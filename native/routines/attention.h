// Attention and its gradients over ELEMENT, with a mask of MASK if MASKED. kernel/ops/attention/cpu.ts lays out the
// arguments. Forwards, a task takes one head and a few queries. Backwards it takes a head of keys, with all the queries
// that share it, so that no two tasks add to one sum.
//
// Scores are kept transposed, with the queries along the vectors. The softmax then needs no sum across a vector, and
// the products read the keys and values where they lie.
#include "../metal_stdlib/runtime/cpu_math.h"
#include "tile.h"

namespace {

enum Pass : long { Forward, ForwardWithStats, Backward };

// The last three are the outputs. The gradients are floats.
enum Operand { Q, K, V, Mask, Result, Stats, OfResult, OfQ, OfK, OfV, OperandCount, NewResult = OfQ, NewStats = OfK };

struct Problem {
  struct {
    long offset, batchStep, headStep, rowStep, columnStep;
  } operands[OperandCount];
  long heads, headsPerKey, queries, keys, depth, valueWidth, diagonal;
  Pass pass;
  float scale;
};

constexpr long taskQueries = 64, blockKeys = 96, maxHeadLength = 256;
constexpr float hidden = -__builtin_inff();
constexpr bool addsMask = MASKED && !msl::_mb::same<MASK, uchar>;

struct Head {
  const _mb_abi::BufferArgument* buffers;
  const Problem& p;
  long batch, own;

  template <class T = ELEMENT>
  Matrix<T> matrix(Operand name, long firstRow) const {
    const auto& [offset, batchStep, headStep, rowStep, columnStep] = p.operands[name];
    const bool isShared = name == K || name == V || (p.pass == Backward && name >= OfK);
    const long start = offset + batch * batchStep + (isShared ? own / p.headsPerKey : own) * headStep;
    return {reinterpret_cast<const T*>(buffers[name].address) + start + firstRow * rowStep, rowStep, columnStep};
  }

  // An output's rows are dense.
  template <class T>
  T* row(Operand name, long index) const {
    return const_cast<T*>(matrix<T>(name, index).start);
  }
};

_MB_INLINE Vector filled(float value) { return value - Vector{}; }

// The exponential of what is not far above 0, which takes half the steps of the general one. Some processors are very
// slow to make or multiply a subnormal, and beside a weight of 1 it counts for nothing.
_MB_INLINE Vector weightOf(Vector x) {
  const Lanes isNothing = x < -80;
  x = isNothing ? Vector{} : x;
  // Adding this rounds to a whole number, and leaves that in the lowest bits, as a float's exponent is biased.
  constexpr float rounder = 0x1.8p23f + 127;
  const Vector rounded = x * 1.44269504f + rounder, n = rounded - rounder;
  const Vector r = x - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f;
  Vector series = filled(1 / 5040.0f);
  constexpr float factors[] = {1 / 720.0f, 1 / 120.0f, 1 / 24.0f, 1 / 6.0f, 1 / 2.0f, 1, 1};
  UNROLLED for (float factor : factors) series = series * r + factor;
  return isNothing ? Vector{} : series * Vector(Lanes(rounded) << 23);
}

// Halves are widened into `spare`.
template <class T>
Matrix<float> asFloats(Matrix<T> from, long rows, long columns, float* spare) {
  if constexpr (msl::_mb::same<T, float>) return from;
  const long step = partsOf(columns, width) * width;
  pack(from, rows, columns, spare, step);
  return {spare, step, 1};
}

// Writes the transpose of `sums`, which has a row of `tileColumns` for each column.
template <class T>
void writeTransposed(const float* sums, long count, long length, T* to, long toStep) {
  if constexpr (msl::_mb::same<T, float>) {
    copyMatrix({sums, 1, tileColumns}, count, length, to, toStep);
  } else {
    SCRATCH(float, rows, tileColumns* maxHeadLength);
    writeTransposed(sums, count, length, rows, length);
    for (long r = 0; r < count; r++) {
      for (long c = 0; c < length; c++) to[r * toStep + c] = T(rows[r * length + c]);
    }
  }
}

// Some queries, from `top` on, and some keys, from `first` on.
struct Block {
  long top, count, first, keys, diagonal;

  // How many of the keys are seen by any of the vector of queries that starts at `column`.
  long keysSeenFrom(long column) const { return greater(lesser(top + column + width + diagonal - first, keys), 0); }
};

// Leaves alone the scores of keys that a whole vector of queries does not see.
__attribute__((noinline)) void findScores(const Head& head, const Block& block, Matrix<float> k, const float* queries,
                                          float* scores) {
  SCRATCH(float, mask, blockKeys* tileColumns);
  const auto [top, count, first, keys, diagonal] = block;
  const float scale = head.p.scale;
  multiplyPanel(k, keys, EvenRows{queries, tileColumns}, count, head.p.depth, {scores, tileColumns, false});
  const Matrix<MASK> given = head.matrix<MASK>(Mask, top).from(0, first);
  // A mask for padding is the same for every query, and needs no transposing.
  const bool isByKey = given.rowStep == 0;
  if (MASKED && !isByKey) pack(given.transposed(), keys, count, mask, tileColumns);
  Lanes lanes;
  for (int i = 0; i < width; i++) lanes[i] = i;
  for (long column = 0; column < count; column += width) {
    for (long key = 0, seen = block.keysSeenFrom(column); key < seen; key++) {
      const long at = key * tileColumns + column;
      Vector score = vectorAt(scores + at) * scale;
      if (MASKED) {
        const Vector own = isByKey ? filled(float(*given.at(0, key))) : vectorAt(mask + at);
        score = addsMask ? score + own : own != 0 ? score : filled(hidden);
      }
      const int firstSeeing = greater(first + key - diagonal - top - column, 0);
      vectorAt(scores + at) = lanes < firstSeeing ? filled(hidden) : score;
    }
  }
}

void attend(const Head& head, long top, long count) {
  SCRATCH(float, queries, maxHeadLength* tileColumns);
  SCRATCH(float, sums, maxHeadLength* tileColumns);
  SCRATCH(float, scores, blockKeys* tileColumns);
  SCRATCH(float, spare, blockKeys* maxHeadLength);
  const Problem& p = head.p;
  const long valueWidth = p.valueWidth, visible = lesser(p.keys, top + count + p.diagonal);
  float greatest[tileColumns], total[tileColumns] = {};
  for (long i = 0; i < tileColumns; i++) greatest[i] = hidden;
  __builtin_memset(sums, 0, valueWidth * tileColumns * sizeof(float));
  pack(head.matrix(Q, top).transposed(), p.depth, count, queries, tileColumns);

  for (long first = 0; first < visible; first += blockKeys) {
    const long keys = lesser(blockKeys, visible - first);
    const Block block{top, count, first, keys, p.diagonal};
    findScores(head, block, asFloats(head.matrix(K, first), keys, p.depth, spare), queries, scores);
    for (long column = 0; column < count; column += width) {
      const long seen = block.keysSeenFrom(column);
      const auto score = [=](long key) -> Vector& { return vectorAt(scores + key * tileColumns + column); };
      Vector best = vectorAt(greatest + column), added = {};
      for (long key = 0; key < seen; key++) best = best > score(key) ? best : score(key);
      const Vector shift = best == hidden ? Vector{} : best, fade = weightOf(vectorAt(greatest + column) - shift);
      for (long key = 0; key < seen; key++) added += score(key) = weightOf(score(key) - shift);
      for (long key = seen; key < keys; key++) score(key) = Vector{};
      vectorAt(greatest + column) = best;
      vectorAt(total + column) = vectorAt(total + column) * fade + added;
      for (long i = 0; first > 0 && i < valueWidth; i++) vectorAt(sums + i * tileColumns + column) *= fade;
    }
    const Matrix<float> v = asFloats(head.matrix(V, first), keys, valueWidth, spare);
    multiplyPanel(v.transposed(), valueWidth, EvenRows{scores, tileColumns}, count, keys, {sums, tileColumns, true});
  }

  for (long column = 0; column < count; column += width) {
    const Vector factor = vectorAt(total + column) == 0 ? Vector{} : 1 / vectorAt(total + column);
    for (long i = 0; i < valueWidth; i++) vectorAt(sums + i * tileColumns + column) *= factor;
  }
  writeTransposed(sums, count, valueWidth, head.row<ELEMENT>(NewResult, top), p.operands[NewResult].rowStep);

  if (p.pass != ForwardWithStats) return;
  for (long i = 0; i < tileColumns; i++) {
    const float logTotal = msl::_mb::elementary::log(total[i]);
    greatest[i] = total[i] == 0 ? 0 : greatest[i];
    total[i] = total[i] == 0 ? 0 : logTotal;
  }
  float* stats = head.row<float>(NewStats, top);
  _Pragma("GCC unroll 1") for (long i = 0; i < count; i++) {
    if (addsMask) stats[2 * i] = greatest[i], stats[2 * i + 1] = total[i];
    else stats[i] = greatest[i] + total[i];
  }
}

// Some rows of a matrix, as they are and transposed, in whole vectors.
struct Packed {
  float *rows, *columns;
  long length, step = partsOf(length, width) * width;

  void fill(Matrix<ELEMENT> from, long count) const {
    pack(from, count, length, rows, step);
    pack(from.transposed(), length, count, columns, tileColumns);
  }
};

// Adds to a block's rows of the gradient `name` the product of `weights` with the rows on the right.
__attribute__((noinline)) void addProduct(const Head& head, Operand name, const Block& block, const float* weights,
                                          const Packed& right) {
  SCRATCH(float, product, blockKeys* tileColumns);
  const long step = head.p.operands[name].rowStep;
  for (long left = 0; left < right.length; left += tileColumns) {
    const long columns = lesser(tileColumns, right.length - left);
    float* const to = head.row<float>(name, block.first) + left;
    const bool isWhole = columns % width == 0;
    multiplyPanel({weights, tileColumns, 1}, block.keys, EvenRows{right.rows + left, right.step}, columns, block.count,
                  isWhole ? Target{to, step, true} : Target{product, tileColumns, false});
    for (long r = 0; !isWhole && r < block.keys; r++) {
      _Pragma("GCC unroll 1") for (long c = 0; c < columns; c++) to[r * step + c] += product[r * tileColumns + c];
    }
  }
}

void differentiate(const Head& head, long top, long count) {
  SCRATCH(float, packed, 4 * maxHeadLength * tileColumns);
  SCRATCH(float, sums, maxHeadLength* tileColumns);
  SCRATCH(float, probs, blockKeys* tileColumns);
  SCRATCH(float, ofScores, blockKeys* tileColumns);
  SCRATCH(float, spare, 2 * blockKeys * maxHeadLength);
  const Problem& p = head.p;
  constexpr long room = maxHeadLength * tileColumns;
  const Packed queries{packed, packed + room, p.depth}, ofResult{packed + 2 * room, packed + 3 * room, p.valueWidth};
  queries.fill(head.matrix(Q, top), count);
  ofResult.fill(head.matrix(OfResult, top), count);

  // Each mean is of the gradients of a query's probabilities, weighted by those probabilities.
  float shift[tileColumns] = {}, rest[tileColumns] = {}, mean[tileColumns] = {};
  const Matrix<float> stats = head.matrix<float>(Stats, top);
  _Pragma("GCC unroll 1") for (long i = 0; i < count; i++) {
    shift[i] = *stats.at(i, 0);
    if (addsMask) rest[i] = *stats.at(i, 1);
  }
  pack(head.matrix(Result, top).transposed(), p.valueWidth, count, sums, tileColumns);
  for (long column = 0; column < count; column += width) {
    for (long at = column; at < p.valueWidth * tileColumns; at += tileColumns) {
      vectorAt(mean + column) += vectorAt(sums + at) * vectorAt(ofResult.columns + at);
    }
  }
  __builtin_memset(sums, 0, p.depth * tileColumns * sizeof(float));

  const float scale = p.scale;
  const long visible = lesser(p.keys, top + count + p.diagonal);
  for (long first = 0; first < visible; first += blockKeys) {
    const long keys = lesser(blockKeys, visible - first);
    const Block block{top, count, first, keys, p.diagonal};
    const Matrix<float> k = asFloats(head.matrix(K, first), keys, p.depth, spare);
    const Matrix<float> v = asFloats(head.matrix(V, first), keys, p.valueWidth, spare + blockKeys * maxHeadLength);
    findScores(head, block, k, queries.columns, probs);
    multiplyPanel(v, keys, EvenRows{ofResult.columns, tileColumns}, count, p.valueWidth,
                  {ofScores, tileColumns, false});
    for (long column = 0; column < count; column += width) {
      const Vector ownShift = vectorAt(shift + column), ownRest = vectorAt(rest + column),
                   ownMean = vectorAt(mean + column);
      long at = column;
      for (const long end = block.keysSeenFrom(column) * tileColumns; at < end; at += tileColumns) {
        const Vector prob = vectorAt(probs + at) = weightOf(vectorAt(probs + at) - ownShift - ownRest);
        vectorAt(ofScores + at) = (vectorAt(ofScores + at) - ownMean) * scale * prob;
      }
      for (; at < keys * tileColumns; at += tileColumns) vectorAt(probs + at) = vectorAt(ofScores + at) = Vector{};
    }
    addProduct(head, OfV, block, probs, ofResult);
    addProduct(head, OfK, block, ofScores, queries);
    multiplyPanel(k.transposed(), p.depth, EvenRows{ofScores, tileColumns}, count, keys, {sums, tileColumns, true});
  }
  writeTransposed(sums, count, p.depth, head.row<float>(OfQ, top), p.operands[OfQ].rowStep);
}

}  // namespace

void _mb_entry(const char* arguments, char*, unsigned long first, unsigned long end) {
  const auto& [grid, buffers, p] = *reinterpret_cast<const Arguments<OperandCount, Problem>*>(arguments);
  for (long task = first; task < long(end); task++) {
    if constexpr (!IS_BACKWARD) {
      const long blocks = partsOf(p.queries, taskQueries), job = task / blocks;
      const Head head{buffers, p, job / p.heads, job % p.heads};
      const long begin = task % blocks * taskQueries, stop = lesser(begin + taskQueries, p.queries);
      for (long top = begin; top < stop; top += tileColumns) attend(head, top, lesser(tileColumns, stop - top));
    }
    for (long job = task * p.headsPerKey; IS_BACKWARD && job < (task + 1) * p.headsPerKey; job++) {
      const Head head{buffers, p, job / p.heads, job % p.heads};
      for (long key = 0; job % p.headsPerKey == 0 && key < p.keys; key++) {
        __builtin_memset(head.row<float>(OfK, key), 0, p.depth * sizeof(float));
        __builtin_memset(head.row<float>(OfV, key), 0, p.valueWidth * sizeof(float));
      }
      for (long top = 0; top < p.queries; top += tileColumns)
        differentiate(head, top, lesser(tileColumns, p.queries - top));
    }
  }
}
