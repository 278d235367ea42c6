// Vectors and matrices of doubles, and their product on one core. Each sum takes its terms in an order that only the
// depth decides.
#pragma once

#include "vectors.h"

namespace {

constexpr int pitch = width / 2;
typedef double Doubles __attribute__((vector_size(8 * pitch), aligned(8)));

_MB_INLINE Doubles& doublesAt(double* place) { return *reinterpret_cast<Doubles*>(place); }
_MB_INLINE Doubles doublesAt(const double* place) { return *reinterpret_cast<const Doubles*>(place); }

// Where the matrices of a stack lie in a buffer.
struct Stack {
  long offset, matrixStep, rowStep, columnStep;

  template <class T = double>
  Matrix<T> in(const _mb_abi::BufferArgument& buffer, long index) const {
    return {reinterpret_cast<const T*>(buffer.address) + offset + index * matrixStep, rowStep, columnStep};
  }
};

// A matrix that can be written, whose rows are contiguous.
struct Rows {
  double* start;
  long step;

  double* operator[](long row) const { return start + row * step; }
  Rows from(long row, long column) const { return {start + row * step + column, step}; }
  operator Matrix<double>() const { return {start, step, 1}; }
  Matrix<double> transposed() const { return {start, 1, step}; }
};

enum class Combine { replace, add, subtract };

constexpr int blockRows = 6, blockVectors = width == 16 ? 4 : 2;
constexpr long panelColumns = blockVectors * pitch, panelDepth = 128, slabRows = 32 * blockRows;

// A block of sums that stays in registers. `right` has rows of `panelColumns`.
template <int Vectors>
__attribute__((noinline)) void multiplyBlock(const double* left, long rowStep, long columnStep, const double* right,
                                             long rows, long depth, long columns, Rows out, Combine how) {
  const double* lefts[blockRows];
  Doubles sums[blockRows][Vectors];
  UNROLLED for (int r = 0; r < blockRows; r++) {
    lefts[r] = left + lesser(r, rows - 1) * rowStep;
    UNROLLED for (int v = 0; v < Vectors; v++) {
      sums[r][v] = Doubles{};
      __builtin_prefetch(out[r] + v * pitch, 1);
    }
  }
  for (long k = 0, at = 0; k < depth; k++, at += columnStep, right += panelColumns) {
    Doubles rights[Vectors];
    UNROLLED for (int v = 0; v < Vectors; v++) rights[v] = doublesAt(right + v * pitch);
    UNROLLED for (int r = 0; r < blockRows; r++) {
      UNROLLED for (int v = 0; v < Vectors; v++) sums[r][v] += lefts[r][at] * rights[v];
    }
  }
  const double sign = how == Combine::subtract ? -1 : 1;
  UNROLLED for (int r = 0; r < blockRows; r++) {
    if (r >= rows) break;
    UNROLLED for (int v = 0; v < Vectors; v++) {
      double* to = out[r] + v * pitch;
      if ((v + 1) * pitch <= columns) {
        doublesAt(to) = how == Combine::replace ? sums[r][v] : doublesAt(to) + sign * sums[r][v];
        continue;
      }
      double last[pitch];
      doublesAt(last) = sums[r][v];
      _Pragma("GCC unroll 1") for (long c = 0; c < columns - v * pitch; c++) {
        to[c] = how == Combine::replace ? last[c] : to[c] + sign * last[c];
      }
    }
  }
}

// Copies a matrix, by whichever axis is contiguous.
template <class T>
void copy(Matrix<T> from, long rows, long columns, Rows to) {
  if (from.columnStep == 1) {
    for (long r = 0; r < rows; r++) {
      for (long c = 0; c < columns; c++) to[r][c] = from.at(r, 0)[c];
    }
    return;
  }
  constexpr long side = 8;
  for (long first = 0; first < columns; first += side) {
    if (first + side > columns) {
      for (long r = 0; r < rows; r++) {
        _Pragma("GCC unroll 1") for (long c = first; c < columns; c++) to[r][c] = *from.at(r, c);
      }
      return;
    }
    for (long r = 0; r < rows; r++) {
      UNROLLED for (long c = 0; c < side; c++) to[r][first + c] = *from.at(r, first + c);
    }
  }
}

// Combines left × right into `out`, which overlaps neither.
inline void multiply(Matrix<double> left, Matrix<double> right, long rows, long depth, long columns, Rows out,
                     Combine how) {
  SCRATCH(double, panel, panelDepth* panelColumns);
  for (long top = 0; top < rows; top += slabRows) {
    for (long done = 0; done < depth; done += panelDepth) {
      const long deep = lesser(panelDepth, depth - done);
      const Combine now = how == Combine::replace && done > 0 ? Combine::add : how;
      for (long first = 0; first < columns; first += panelColumns) {
        const long wide = lesser(panelColumns, columns - first);
        // What an earlier product left in the last vector may be slow to multiply.
        if (wide % pitch) {
          for (long k = 0; k < deep; k++) doublesAt(panel + k * panelColumns + wide / pitch * pitch) = Doubles{};
        }
        copy(right.from(done, first), deep, wide, {panel, panelColumns});
        const auto block = wide <= pitch       ? multiplyBlock<1>
                           : wide <= 2 * pitch ? multiplyBlock<2>
                                               : multiplyBlock<blockVectors>;
        for (long r = top; r < lesser(rows, top + slabRows); r += blockRows) {
          block(left.at(r, done), left.rowStep, left.columnStep, panel, rows - r, deep, wide, out.from(r, first), now);
        }
      }
    }
  }
}

}  // namespace
