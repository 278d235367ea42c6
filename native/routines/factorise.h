// What the factorisations share. A task takes one matrix of a stack. kernel/ops/linalg/routines.ts makes the calls.
#pragma once

#include "doubles.h"

namespace {

constexpr double epsilon = 0x1p-52;

// In the order of FAULTS in routines.ts.
enum class Fault { notFinite, singular, notPositive, noConvergence, none };

struct Problem {
  Stack a, b;
  // `sides` counts the columns of `b`.
  long count, rows, columns, sides, mode;
  // How many doubles each output has for one matrix.
  long sizes[5];
};

// `work` is given the index of a matrix, and its part of each output. The last buffer is the status.
template <int Inputs, int Outputs, class Work>
_MB_INLINE void forEachMatrix(const char* arguments, long first, long end, Work work) {
  const auto& [grid, buffers, p] = *reinterpret_cast<const Arguments<Inputs + Outputs + 1, Problem>*>(arguments);
  unsigned* status = reinterpret_cast<unsigned*>(buffers[Inputs + Outputs].address);
  for (long index = first; index < end; index++) {
    double* outputs[Outputs];
    for (int at = 0; at < Outputs; at++) {
      outputs[at] = reinterpret_cast<double*>(buffers[Inputs + at].address) + index * p.sizes[at];
    }
    const Fault fault = work(p, p.a.in(buffers[0], index), p.b.in(buffers[Inputs - 1], index), outputs);
    if (fault == Fault::none) continue;
    // The first matrix with a fault has the greatest code.
    const unsigned code = 4 * (p.count - index) + unsigned(fault);
    unsigned seen = 0;
    while (seen < code && !__atomic_compare_exchange_n(status, &seen, code, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
  }
}

_MB_INLINE double magnitude(double x) { return __builtin_fabs(x); }

_MB_INLINE void exchange(double* x, double* y, long length) {
  for (long i = 0; i < length; i++) {
    const double kept = x[i];
    x[i] = y[i];
    y[i] = kept;
  }
}

_MB_INLINE void addScaled(double* __restrict to, double factor, const double* __restrict x, long length) {
  for (long i = 0; i < length; i++) to[i] += factor * x[i];
}

_MB_INLINE void divide(double* x, double divisor, long length) {
  for (long i = 0; i < length; i++) x[i] /= divisor;
}

_MB_INLINE double dot(const double* x, const double* y, long length) {
  double total = 0;
  long i = 0;
  if (length >= pitch) {
    Doubles sums[4] = {};
    for (; i + 4 * pitch <= length; i += 4 * pitch) {
      UNROLLED for (int v = 0; v < 4; v++) sums[v] += doublesAt(x + i + v * pitch) * doublesAt(y + i + v * pitch);
    }
    for (; i + pitch <= length; i += pitch) sums[0] += doublesAt(x + i) * doublesAt(y + i);
    const Doubles all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    UNROLLED for (int lane = 0; lane < pitch; lane++) total += all[lane];
  }
  _Pragma("GCC unroll 1") for (; i < length; i++) total += x[i] * y[i];
  return total;
}

// NaN if any is NaN. Magnitudes are ordered as their bits are, and a maximum of integers vectorises.
inline double largestOf(const double* x, long length) {
  long largest = 0;
  for (long i = 0; i < length; i++) largest = greater(largest, __builtin_bit_cast(long, x[i]) & ~0ul >> 1);
  return __builtin_bit_cast(double, largest);
}

inline bool isFinite(const double* x, long length) { return largestOf(x, length) < __builtin_inf(); }

// Divides finite numbers by a power of two that brings the largest near 1, so that squares neither overflow nor vanish.
inline double normalise(double* x, long length) {
  const long exponent = __builtin_bit_cast(long, largestOf(x, length)) >> 52;
  const double unit = __builtin_bit_cast(double, greater(exponent, 1) << 52);
  divide(x, unit, length);
  return unit;
}

inline void setIdentity(Rows matrix, long rows, long columns) {
  for (long r = 0; r < rows; r++) {
    for (long c = 0; c < columns; c++) matrix[r][c] = r == c;
  }
}

enum class Triangle { lower, lowerWithOnes, upper };

// Replaces `b` with the solution of t × x = b.
inline void substitute(Matrix<double> t, Triangle triangle, long size, Rows b, long sides) {
  const bool isUpper = triangle == Triangle::upper;
  if (size <= 12) {
    for (long step = 0; step < size; step++) {
      const long r = isUpper ? size - 1 - step : step;
      for (long c = isUpper ? r + 1 : 0; c < (isUpper ? size : r); c++) addScaled(b[r], -*t.at(r, c), b[c], sides);
      if (triangle != Triangle::lowerWithOnes) divide(b[r], *t.at(r, r), sides);
    }
    return;
  }
  const long known = size / 2, rest = size - known, first = isUpper ? rest : 0, second = isUpper ? 0 : known;
  substitute(t.from(first, first), triangle, known, b.from(first, 0), sides);
  multiply(t.from(second, first), b.from(first, 0), rest, known, sides, b.from(second, 0), Combine::subtract);
  substitute(t.from(second, second), triangle, rest, b.from(second, 0), sides);
}

}  // namespace
