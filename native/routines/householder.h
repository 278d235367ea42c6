// Householder's reflections, I − tau v vᵀ, where v starts with 1. Every vector is a row, so that it is contiguous.
#pragma once

#include "factorise.h"

namespace {

// So many reflections are applied together, by products. kernel/ops/linalg/routines.ts has it too.
constexpr long reflectionBlock = 32;

// Finds the reflection that leaves only x[0], puts the rest of v in the place of the zeros, and gives tau.
inline double findReflection(double* x, long length) {
  double tail = dot(x + 1, x + 1, length - 1), unit = 1;
  if (!(tail > 1e-280 && tail + x[0] * x[0] < 1e280)) {
    if (largestOf(x + 1, length - 1) == 0) return 0;
    unit = normalise(x, length);
    tail = dot(x + 1, x + 1, length - 1);
  }
  const double head = x[0], image = -__builtin_copysign(__builtin_sqrt(head * head + tail), head);
  const double factor = 1 / (head - image);
  for (long i = 1; i < length; i++) x[i] *= factor;
  x[0] = image * unit;
  return (image - head) / image;
}

// It does not read v[0].
_MB_INLINE void reflect(const double* v, double tau, double* x, long length) {
  const double share = tau * (x[0] + dot(v + 1, x + 1, length - 1));
  x[0] -= share;
  addScaled(x + 1, -share, v + 1, length - 1);
}

// Reflection j starts at vectors[j][j].
struct Reflections {
  Rows vectors;
  const double* taus;
  long count, length;

  // The block that starts with reflection `first`, which leaves the elements before that alone.
  Reflections blockAt(long first) const {
    return {vectors.from(first, first), taus + first, lesser(reflectionBlock, count - first), length - first};
  }

  // Applies a block to each of `rows` vectors. `work` holds reflectionBlock × (length + rows), if that is over a block.
  void apply(Rows x, long rows, bool isBackward, double* work) const {
    const auto nth = [&](long step) { return isBackward ? count - 1 - step : step; };
    if (rows <= reflectionBlock) {
      for (long r = 0; r < rows; r++) {
        for (long step = 0; step < count; step++) {
          const long j = nth(step);
          reflect(vectors[j] + j, taus[j], x[r] + j, length - j);
        }
      }
      return;
    }
    double overlapMemory[reflectionBlock * reflectionBlock];
    const Rows v{work, length}, shares{work + count * length, count}, overlaps{overlapMemory, count};
    copy<double>(vectors, count, length, v);
    for (long j = 0; j < count; j++) {
      for (long i = 0; i <= j; i++) v[j][i] = i == j;
    }
    multiply(v, v.transposed(), count, length, count, overlaps, Combine::replace);
    multiply(x, v.transposed(), rows, length, count, shares, Combine::replace);
    // Each reflection changes what the later ones find, by its overlap with them.
    for (long step = 0; step < count; step++) {
      const long j = nth(step), later = isBackward ? 0 : j + 1;
      for (long r = 0; r < rows; r++) {
        addScaled(shares[r] + later, -(shares[r][j] *= taus[j]), overlaps[j] + later, count - 1 - step);
      }
    }
    multiply(shares, v, rows, count, length, x, Combine::subtract);
  }

  // Writes the first `count` columns of their product, as rows.
  void expand(Rows q, double* work) const {
    setIdentity(q, count, length);
    for (long block = partsOf(count, reflectionBlock) - 1; block >= 0; block--) {
      const long first = block * reflectionBlock;
      blockAt(first).apply(q.from(first, first), count - first, true, work);
    }
  }
};

}  // namespace
