// Reads rows of WEIGHT as the words that the processor multiplies. With BITS, the weights are levels of that many bits,
// and each block of them has a SCALE and perhaps an OFFSET. With ROUNDS, the inputs may be rounded to bytes.
#pragma once

#include "bytes.h"
#include "halves.h"

#if IS_BFLOAT && defined(__AVX512BF16__)
#include "pairs.h"
#else
#include "tile.h"
#endif

namespace {

// A word is a float, two bfloats or four bytes.
#if IS_BFLOAT && defined(__AVX512BF16__)
using Terms = PairTerms;
constexpr int termsInWord = 2;
#else
using Terms = FloatTerms;
constexpr int termsInWord = ROUNDS ? 4 : 1;
#endif

// This many inputs share a scale when they are rounded, and every block of weights is a multiple of it.
constexpr int groupLength = 32;
constexpr int weightBits = BITS ? BITS : 8 * sizeof(WEIGHT);

// Some neighbouring weights. A byte holds two of four bits, so those come as the even ones and then the odd ones.
constexpr int pieceVectors = termsInWord == 1 || BITS == 4 ? 2 : 1;
constexpr int pieceLength = pieceVectors * width * termsInWord, pieceBytes = pieceLength * weightBits / 8;
struct Piece {
  Vector words[pieceVectors];
};

struct Weights {
  const char* bytes;
  const SCALE* scales;
  const OFFSET* offsets;
  long depth, block;

  long rowBytes() const { return depth * weightBits / 8; }
};

// The scales and offsets of up to 16 rows, as floats.
struct Blocks {
  static constexpr long room = BITS ? MAX_DEPTH / groupLength * 16 + 2 * width : 1;
  float* scales;
  long count, reciprocal;

  Blocks(const Weights& weights, float* scratch)
      : scales(scratch),
        count(BITS ? weights.depth / weights.block : 0),
        reciprocal(BITS ? (1l << 40) / weights.block + 1 : 0) {}

  void fill(const Weights& weights, long top, long rows) const {
    for (long at = 0, end = rows * count; at < end; at += width) {
      __builtin_prefetch(weights.scales + (top + 2 * rows) * count + at);
      vectorAt(scales + at) = loadFirst(weights.scales + top * count + at, end - at);
      if (HAS_OFFSETS) vectorAt(scales + room + at) = loadFirst(weights.offsets + top * count + at, end - at);
    }
  }

  _MB_INLINE const float* of(long row, long k) const {
    return scales + row * count + (ROUNDS ? (unsigned long)k / groupLength : k * reciprocal >> 40);
  }
};

#if BITS != 0 && !ROUNDS

constexpr bool hasSignedLevels = IS_SIGNED;

_MB_INLINE Lanes widenBytes(const char* from) {
  Lanes lanes;
#ifdef __AVX2__
  const auto& bytes = *reinterpret_cast<const char (*)[width]>(from);
  if (hasSignedLevels) asm("vpmovsxbd %1, %0" : "=v"(lanes) : "m"(bytes));
  else asm("vpmovzxbd %1, %0" : "=v"(lanes) : "m"(bytes));
#else
  Bytes bytes = {};
  __builtin_memcpy(&bytes, from, width);
  for (int i = 0; i < width; i++) lanes[i] = hasSignedLevels ? bytes[i] : uchar(bytes[i]);
#endif
  return lanes;
}

_MB_INLINE Piece readPiece(const char* from, const float* block, long) {
  const float scale = *block, offset = HAS_OFFSETS ? block[Blocks::room] : 0;
  const auto weightsOf = [=](Lanes levels) { return (__builtin_convertvector(levels, Vector) - offset) * scale; };
  const auto lowBits = [](Lanes bytes) { return hasSignedLevels ? Lanes(Words(bytes) << 28) >> 28 : bytes & 15; };
  const Lanes bytes = widenBytes(from);
  if (BITS == 8) return {weightsOf(bytes), weightsOf(widenBytes(from + width))};
#ifdef __AVX512F__
  // One vector holds all 16 weights that the block can have.
  const Vector table = weightsOf(lowBits(Lanes{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}));
  Lanes even, odd;
  asm("vpermps %2, %1, %0" : "=v"(even) : "v"(bytes), "v"(table));
  asm("vpermps %2, %1, %0" : "=v"(odd) : "v"(bytes >> 4), "v"(table));
  return {Vector(even), Vector(odd)};
#else
  return {weightsOf(lowBits(bytes)), weightsOf(bytes >> 4)};
#endif
}

#else

// Reads no more than `left` weights. Levels are lifted, and not scaled.
_MB_INLINE Piece readPiece(const char* from, const float*, long left) {
  Piece piece;
  if (termsInWord == 1) {
    const WEIGHT* weights = reinterpret_cast<const WEIGHT*>(from);
    UNROLLED for (int v = 0; v < pieceVectors; v++) piece.words[v] = loadFirst(weights + v * width, left - v * width);
    return piece;
  }
  Words words =
      Words(left >= pieceLength ? load(reinterpret_cast<const float*>(from)) : loadBytes(from, left * weightBits / 8));
  if (ROUNDS) words ^= lift<weightBits> * (BITS == 4 ? 0x11111111u : 0x01010101u);
  UNROLLED for (int v = 0; v < pieceVectors; v++) piece.words[v] =
      Vector(BITS == 4 ? words >> 4 * v & 0x0f0f0f0f : words);
  return piece;
}

#endif

}  // namespace
