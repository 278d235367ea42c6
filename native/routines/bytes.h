// Products of bytes, four to each lane of 32 bits. In assembly, since the headers of the intrinsics are slow to
// compile.
#pragma once

#include "vectors.h"

namespace {

typedef signed char Bytes __attribute__((vector_size(4 * width)));

#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && !defined(__AVX512F__))
#define HAS_VNNI 1
#endif

// What to add to signed weights of this many bits, for `addProducts` to take them.
template <int Bits>
#ifdef HAS_VNNI
constexpr int lift = 1 << (Bits - 1);
#else
constexpr int lift = Bits == 4 ? 8 : 0;
#endif

// Adds four products to each lane. The weights are lifted, and the inputs are from -127 to 127.
template <int Bits>
_MB_INLINE Lanes addProducts(Lanes sums, Lanes weights, Lanes inputs) {
#if defined(__AVX512VNNI__)
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(inputs));
#elif defined(HAS_VNNI)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(weights), "x"(inputs));
#elif defined(__AVX512BW__) || (defined(__AVX2__) && !defined(__AVX512F__))
  // The sum of two products must fit in 16 bits, so a weight of eight hands its sign to the input.
  if constexpr (Bits == 8) {
#ifdef __AVX512BW__
    inputs = Lanes(Bytes(weights) < 0 ? -Bytes(inputs) : Bytes(inputs));
#else
    asm("vpsignb %2, %1, %0" : "=x"(inputs) : "x"(inputs), "x"(weights));
#endif
    asm("vpabsb %1, %0" : "=v"(weights) : "v"(weights));
  }
  Lanes pairs, fours;
  asm("vpmaddubsw %2, %1, %0" : "=v"(pairs) : "v"(weights), "v"(inputs));
  asm("vpmaddwd %2, %1, %0" : "=v"(fours) : "v"(pairs), "v"(0x10001 - Lanes{}));
  sums += fours;
#elif defined(__ARM_FEATURE_DOTPROD)
  asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(weights), "w"(inputs));
#else
  // Each product fits in 16 bits.
  typedef short Shorts __attribute__((vector_size(4 * width)));
  const Lanes even = Lanes((Shorts(Words(weights) << 8) >> 8) * (Shorts(Words(inputs) << 8) >> 8));
  const Lanes odd = Lanes((Shorts(weights) >> 8) * (Shorts(inputs) >> 8));
  sums += (even >> 16) + (odd >> 16) + (Lanes(Words(even) << 16) >> 16) + (Lanes(Words(odd) << 16) >> 16);
#endif
  return sums;
}

// What a block of inputs is multiplied by to give its levels, from its greatest magnitude.
template <class Floats>
_MB_INLINE Floats levelsPerUnit(Floats greatest) {
  return greatest > 0x1p-120f ? 127 / greatest : Floats{};
}

// The nearest whole number is in the lowest byte.
_MB_INLINE Words nearestByte(Vector floats) { return Words(floats + 0x1.8p23f) & 255; }

// These order as the magnitudes do, with NaN the greatest.
_MB_INLINE Lanes magnitudeBits(Vector floats) { return Lanes(floats) & 0x7fffffff; }

}  // namespace
