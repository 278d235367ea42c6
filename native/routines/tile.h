// The inner loop of every product: a tile of sums that stays in registers. Each sum takes its terms in order, so a
// result does not depend on how the work was cut up.
#pragma once

#include "vectors.h"

namespace {

constexpr int tileRows = 6;
constexpr int tileVectors = registers == 32 ? 4 : 2;
constexpr long tileColumns = tileVectors * width;

// The right-hand matrix has whole vectors in each row. Its rows are evenly spaced, or lie at listed offsets.
struct EvenRows {
  const float* start;
  long step;
  const float* operator[](long k) const { return start + k * step; }
};
struct ListedRows {
  const float* start;
  const int* offsets;
  const float* operator[](long k) const { return start + offsets[k]; }
};

struct Target {
  float* start;
  long step;
  // Whether to add to what is there.
  bool adds;
};

// How a tile takes one term: from a word of the left matrix, and a vector of words of the right.
struct FloatTerms {
  template <class Left>
  static _MB_INLINE Vector add(Vector sum, Left left, Vector right) {
    return sum + left * right;
  }
};

// It takes no large struct. Copying one to the stack would wait until the last tile's stores had reached the cache.
template <int Vectors, class Rows, class Terms = FloatTerms, int Height = tileRows>
__attribute__((noinline)) void multiplyTile(Rows right, const float* leftStart, long rowStep, long columnStep,
                                            long rows, long depth, float* out, long outStep, bool adds) {
  const Matrix<float> left{leftStart, rowStep, columnStep};
  const Target target{out, outStep, adds};
  const float* lefts[Height];
  Vector sums[Height][Vectors];
  UNROLLED for (int r = 0; r < Height; r++) {
    lefts[r] = left.at(lesser(r, rows - 1), 0);
    UNROLLED for (int v = 0; v < Vectors; v++) {
      sums[r][v] = Vector{};
      __builtin_prefetch(target.start + r * target.step + v * width, 1);
    }
  }
  _Pragma("GCC unroll 2") for (long k = 0, at = 0; k < depth; k++, at += left.columnStep) {
    Vector rights[Vectors];
    const float* const row = right[k];
    UNROLLED for (int v = 0; v < Vectors; v++) rights[v] = load(row + v * width);
    UNROLLED for (int r = 0; r < Height; r++) {
      UNROLLED for (int v = 0; v < Vectors; v++) sums[r][v] = Terms::add(sums[r][v], lefts[r][at], rights[v]);
    }
  }
  UNROLLED for (int r = 0; r < Height; r++) {
    if (r >= rows) break;
    UNROLLED for (int v = 0; v < Vectors; v++) {
      Vector& place = vectorAt(target.start + r * target.step + v * width);
      place = target.adds ? place + sums[r][v] : sums[r][v];
    }
  }
}

// Multiplies any number of rows by at most `tileColumns` columns. It writes whole vectors.
template <class Terms = FloatTerms, class Rows>
_MB_INLINE void multiplyPanel(Matrix<float> left, long rows, Rows right, long columns, long depth, Target target) {
  auto tile = columns <= width ? multiplyTile<1, Rows, Terms> : multiplyTile<2, Rows, Terms>;
  if constexpr (tileVectors == 4) {
    if (columns > 2 * width) tile = columns <= 3 * width ? multiplyTile<3, Rows, Terms> : multiplyTile<4, Rows, Terms>;
  }
  for (long r = 0; r < rows; r += tileRows) {
    tile(right, left.at(r, 0), left.rowStep, left.columnStep, rows - r, depth, target.start + r * target.step,
         target.step, target.adds);
  }
}

}  // namespace
