// Products of bfloats by AVX512-BF16, which takes two terms at once. A word holds two neighbours along the depth, and
// passes for a float wherever it is only moved. The instructions treat subnormal numbers as zero.
#pragma once

#include "vectors.h"

namespace {

// In assembly, since the header of the intrinsics would take half as long again to compile.
struct PairTerms {
  template <class Left>
  static _MB_INLINE Vector add(Vector sum, Left left, Vector right) {
    // With any other alignment than the register's own, GCC keeps a copy of each sum in memory.
    float __attribute__((vector_size(4 * width))) total = sum;
    asm("vdpbf16ps %2, %1, %0" : "+v"(total) : "v"(left - Vector{}), "v"(right));
    return total;
  }
};

_MB_INLINE Words loadBits(const bfloat* from) {
  Words words;
  asm("vpmovzxwd %1, %0" : "=v"(words) : "m"(*reinterpret_cast<const char (*)[2 * width]>(from)));
  return words;
}

_MB_INLINE void store(bfloat* to, Vector floats) {
  float __attribute__((vector_size(2 * width))) narrow;
  asm("vcvtneps2bf16 %1, %0" : "=v"(narrow) : "v"(floats));
  __builtin_memcpy(to, &narrow, sizeof narrow);
}

_MB_INLINE Vector sumOfPair(Vector words) { return Vector(Words(words) << 16) + Vector(Words(words) & 0xffff0000); }

// Whether the rows of a matrix already are whole words.
_MB_INLINE bool hasPairedRows(Matrix<bfloat> matrix, long columns) {
  return matrix.columnStep == 1 && matrix.rowStep % 2 == 0 && columns % 2 == 0;
}

_MB_INLINE Matrix<float> asWords(Matrix<bfloat> matrix) {
  return {reinterpret_cast<const float*>(matrix.start), matrix.rowStep / 2, 1};
}

// `pack`, making one row of words from each two rows.
__attribute__((noinline)) void packPairs(Matrix<bfloat> from, long rows, long columns, float* to, long toStep) {
  if (hasPairedRows(from.transposed(), rows)) {
    return pack(asWords(from.transposed()).transposed(), rows / 2, columns, to, toStep);
  }
  for (long r = 0; r < rows; r += 2, to += toStep) {
    const bool isPair = r + 1 < rows;
    long c = 0;
    for (; isPair && from.columnStep == 1 && c + width <= columns; c += width) {
      vectorAt(to + c) = Vector(loadBits(from.at(r, c)) | loadBits(from.at(r + 1, c)) << 16);
    }
    if (columns % width != 0) vectorAt(to + columns / width * width) = Vector{};
    _Pragma("GCC unroll 1") for (; c < columns; c++) {
      const unsigned word = from.at(r, c)->bits | (isPair ? unsigned(from.at(r + 1, c)->bits) << 16 : 0);
      __builtin_memcpy(to + c, &word, sizeof word);
    }
  }
}

}  // namespace
