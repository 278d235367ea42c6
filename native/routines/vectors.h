// The widest vector of floats that this processor has, and moving matrices into that form.
#pragma once

#include "../metal_stdlib/scalars.h"
#include "routine.h"

namespace {

using half = msl::half;
using bfloat = msl::bfloat;
using uchar = msl::uchar;

#if defined(__AVX512F__)
constexpr int width = 16;
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif defined(__AVX__)
constexpr int width = 8;
#define LOW_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else
constexpr int width = 4;
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7
#endif

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int registers = 32;
#else
constexpr int registers = 16;
#endif

typedef float Vector __attribute__((vector_size(4 * width), aligned(4)));
typedef int Lanes __attribute__((vector_size(4 * width)));
typedef unsigned Words __attribute__((vector_size(4 * width)));
typedef unsigned short Halves __attribute__((vector_size(2 * width), aligned(2)));

#ifdef __clang__
#define INTERLEAVE(a, b, lanes) __builtin_shufflevector(a, b, lanes)
#else
#define INTERLEAVE(a, b, lanes) __builtin_shuffle(a, b, Lanes{lanes})
#endif
#define UNROLLED _Pragma("GCC unroll 16")
// Declares a pointer to an array of which each core has its own.
#define SCRATCH(Type, name, length)                          \
  alignas(64) static thread_local Type name##Memory[length]; \
  Type* __restrict const name = _MB_OF_THIS_CORE(name##Memory)

_MB_INLINE long lesser(long a, long b) { return a < b ? a : b; }
_MB_INLINE long greater(long a, long b) { return a > b ? a : b; }
_MB_INLINE long partsOf(long length, long part) { return (length + part - 1) / part; }
_MB_INLINE Vector& vectorAt(float* floats) { return *reinterpret_cast<Vector*>(floats); }

template <class T>
_MB_INLINE Vector load(const T* from) {
  if constexpr (msl::_mb::same<T, float>) return *reinterpret_cast<const Vector*>(from);
#ifdef __AVX2__
  if constexpr (msl::_mb::same<T, bfloat>) {
    Lanes bits;
    asm("vpmovzxwd %1, %0" : "=v"(bits) : "m"(*reinterpret_cast<const Halves*>(from)));
    return Vector(bits << 16);
  }
#endif
#ifdef __F16C__
  if constexpr (msl::_mb::same<T, half>) {
    // An operand in memory might be anything, so the compiler would store a loop's sums before each load.
    Halves halves;
    __builtin_memcpy(&halves, from, sizeof halves);
    Vector widened;
    asm("vcvtph2ps %1, %0" : "=v"(widened) : "v"(halves));
    return widened;
  }
#elif defined(__aarch64__)
  if constexpr (msl::_mb::same<T, half>) {
    double halves;
    __builtin_memcpy(&halves, from, sizeof halves);
    Vector widened;
    asm("fcvtl %0.4s, %1.4h" : "=w"(widened) : "w"(halves));
    return widened;
  }
#endif
  float wide[width];
  for (int i = 0; i < width; i++) wide[i] = float(from[i]);
  return vectorAt(wide);
}

// For short runs, on which a call of memcpy would cost more than the copy. The last piece overlaps the one before.
template <int Piece = width>
_MB_INLINE void copyFloats(const float* from, float* to, long count) {
  if (count >= Piece) {
    for (long i = 0; i + Piece < count; i += Piece) {
      __builtin_memcpy(to + i, from + i, 4 * Piece);
      asm("");
    }
    __builtin_memcpy(to + count - Piece, from + count - Piece, 4 * Piece);
  } else if constexpr (Piece > 1) {
    copyFloats<Piece / 2>(from, to, count);
  }
}

template <class T>
struct Matrix {
  const T* start;
  long rowStep, columnStep;

  const T* at(long row, long column) const { return start + row * rowStep + column * columnStep; }
  Matrix from(long row, long column) const { return {at(row, column), rowStep, columnStep}; }
  Matrix transposed() const { return {start, columnStep, rowStep}; }
};

template <class T>
_MB_INLINE void transposeSquare(const T* from, long fromStep, float* to, long toStep) {
  Vector rows[width];
  UNROLLED for (int i = 0; i < width; i++) rows[i] = load(from + i * fromStep);
  UNROLLED for (int round = 1; round < width; round *= 2) {
    Vector next[width];
    UNROLLED for (int i = 0; i < width / 2; i++) {
      next[2 * i] = INTERLEAVE(rows[i], rows[i + width / 2], LOW_HALVES);
      next[2 * i + 1] = INTERLEAVE(rows[i], rows[i + width / 2], HIGH_HALVES);
    }
    UNROLLED for (int i = 0; i < width; i++) rows[i] = next[i];
  }
  UNROLLED for (int i = 0; i < width; i++) vectorAt(to + i * toStep) = rows[i];
}

// Copies a matrix to floats, in rows `toStep` apart, each padded with zeros to whole vectors.
template <class T>
__attribute__((noinline)) void pack(Matrix<T> from, long rows, long columns, float* to, long toStep) {
  long doneRows = 0, doneColumns = columns / width * width;
  if (from.columnStep == 1) {
    for (doneRows = 0; doneRows < rows; doneRows++) {
      for (long c = 0; c < doneColumns; c += width) vectorAt(to + doneRows * toStep + c) = load(from.at(doneRows, c));
    }
  } else if (from.rowStep == 1) {
    doneRows = rows / width * width;
    for (long c = 0; c < doneColumns; c += width) {
      for (long r = 0; r < doneRows; r += width) {
        transposeSquare(from.at(r, c), from.columnStep, to + r * toStep + c, toStep);
      }
    }
  }
  for (long r = doneColumns < columns ? 0 : doneRows; r < rows; r++) {
    if (doneColumns < columns) vectorAt(to + r * toStep + doneColumns) = Vector{};
    _Pragma("GCC unroll 1") for (long c = r < doneRows ? doneColumns : 0; c < columns; c++) {
      to[r * toStep + c] = float(*from.at(r, c));
    }
  }
}

// `pack` without the padding.
inline void copyMatrix(Matrix<float> from, long rows, long columns, float* to, long toStep) {
  const long whole = columns / width * width;
  pack(from, rows, whole, to, toStep);
  for (long r = 0; r < rows; r++) {
    _Pragma("GCC unroll 1") for (long c = whole; c < columns; c++) to[r * toStep + c] = *from.at(r, c);
  }
}

}  // namespace
