// Plane rotations, and the rest of what the QR iterations for eigenvalues and singular values share.
#pragma once

#include "householder.h"

namespace {

// Takes (x, y) to (length, 0).
struct Rotation {
  double cosine, sine, length;

  static Rotation of(double x, double y) {
    const double squares = x * x + y * y, length = squares > 1e-280 ? __builtin_sqrt(squares) : __builtin_hypot(x, y);
    return length == 0 ? Rotation{1, 0, 0} : Rotation{x / length, y / length, length};
  }
};

struct Turn {
  int first, second;
  double cosine, sine;
};
constexpr long mostTurns = 1 << 14, stripVectors = 4, stripWidth = stripVectors * pitch;

// A square matrix whose rows are rotated in pairs. The turns wait in a list, and are then applied to one narrow strip
// after another, which stays in the cache.
struct Basis {
  Rows rows;
  long size;
  Turn* turns;
  // Room for a strip, if the matrix is wider than a block of reflections.
  double* strip;
  long waiting = 0;

  void rotate(long first, long second, Rotation by) {
    if (size > reflectionBlock) {
      turns[waiting++] = {int(first), int(second), by.cosine, by.sine};
      if (waiting == mostTurns) finish();
      return;
    }
    double* __restrict x = rows[first], * __restrict y = rows[second];
    for (long i = 0; i < size; i++) {
      const double turned = by.cosine * x[i] + by.sine * y[i];
      y[i] = by.cosine * y[i] - by.sine * x[i];
      x[i] = turned;
    }
  }

  void finish() {
    const Rows narrow{strip, stripWidth};
    for (long left = 0; waiting > 0 && left < size; left += stripWidth) {
      const long wide = lesser(stripWidth, size - left);
      if (wide < stripWidth) setIdentity(narrow, size, stripWidth);
      copy<double>(rows.from(0, left), size, wide, narrow);
      for (const Turn *turn = turns, *end = turns + waiting; turn < end;) {
        // A turn's second row is usually the first of the next, and then stays in registers.
        Doubles held[stripVectors];
        int row = turn->first;
        UNROLLED for (int v = 0; v < stripVectors; v++) held[v] = doublesAt(narrow[row] + v * pitch);
        for (; turn < end && turn->first == row; turn++) {
          const auto [first, second, cosine, sine] = *turn;
          UNROLLED for (int v = 0; v < stripVectors; v++) {
            const Doubles next = doublesAt(narrow[second] + v * pitch);
            doublesAt(narrow[first] + v * pitch) = cosine * held[v] + sine * next;
            held[v] = cosine * next - sine * held[v];
          }
          row = second;
        }
        UNROLLED for (int v = 0; v < stripVectors; v++) doublesAt(narrow[row] + v * pitch) = held[v];
      }
      copy<double>(narrow, size, wide, rows.from(0, left));
    }
    waiting = 0;
  }
};

// The product of reflections that start one place to the right of the diagonal of `a`.
inline void expandBordered(Rows a, const double* taus, long size, Rows q, double* work) {
  setIdentity(q, size, size);
  Reflections{a.from(0, 1), taus, size - 1, size - 1}.expand(q.from(1, 1), work);
}

// Calls `step` on the last block of a normalised matrix whose off-diagonal has no zeros, until there is none.
template <class Step>
_MB_INLINE bool iterate(const double* diagonal, double* beside, long size, Step step) {
  const auto isNegligible = [&](long k) {
    return magnitude(beside[k]) <= epsilon * (magnitude(diagonal[k]) + magnitude(diagonal[k + 1]) + epsilon);
  };
  for (long last = size - 1, stepsLeft = 50 * size; last > 0;) {
    long first = last;
    while (first > 0 && !isNegligible(first - 1)) first--;
    if (first > 0) beside[first - 1] = 0;
    if (first == last) last--;
    else if (stepsLeft-- == 0) return false;
    else step(first, last);
  }
  return true;
}

// Wilkinson's shift: the eigenvalue of [[a, b], [b, c]] that is nearer to c.
inline double shiftFor(double a, double b, double c) {
  const double gap = (a - c) / 2;
  return b == 0 ? c : c - b * b / (gap + __builtin_copysign(Rotation::of(gap, b).length, gap));
}

// Sorts the values, with their rows in one or two bases, and turns each row of the first so that its largest element
// is positive. That sign is arbitrary, and would otherwise depend on rounding.
inline void arrange(double* values, long size, bool isDescending, Rows first, const Rows* second = nullptr) {
  for (long k = 0; k < size; k++) {
    long best = k, largest = 0;
    for (long j = k + 1; j < size; j++) {
      if (isDescending ? values[j] > values[best] : values[j] < values[best]) best = j;
    }
    exchange(values + k, values + best, 1);
    exchange(first[k], first[best], size);
    if (second) exchange((*second)[k], (*second)[best], size);
    for (long j = 1; j < size; j++) {
      if (magnitude(first[k][j]) > magnitude(first[k][largest]) + 1e-9) largest = j;
    }
    if (first[k][largest] > 0) continue;
    divide(first[k], -1, size);
    if (second) divide((*second)[k], -1, size);
  }
}

}  // namespace
