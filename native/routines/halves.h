// For loops that read each element only once: conversions by the processor's own instructions, edges, and totals.
#pragma once

#include "../metal_stdlib/cpu_intrinsics.h"
#include "vectors.h"

namespace {

template <class T>
_MB_INLINE float widenOne(T element) {
  return float(element);
}

#if defined(__F16C__)
_MB_INLINE float widenOne(half element) {
  float wide;
  asm("vcvtph2ps %1, %0" : "=x"(wide) : "x"(__builtin_bit_cast(float, unsigned(element.bits))));
  return wide;
}
#elif defined(__aarch64__)
_MB_INLINE float widenOne(half element) { return __builtin_bit_cast(__fp16, element.bits); }
#endif

// The bits of the nearest halves or bfloats.
template <class T>
_MB_INLINE Halves narrow(Vector floats) {
  if constexpr (msl::_mb::same<T, bfloat>) {
    const Words bits = Words(floats), nearest = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return __builtin_convertvector(floats == floats ? nearest : 0x7fc0 - Words{}, Halves);
  }
  return msl::_mb::narrow_lanes(floats);
}

template <class T>
_MB_INLINE void storeAs(T* to, Vector floats) {
  if constexpr (sizeof(T) == 4) vectorAt(to) = floats;
  else *reinterpret_cast<Halves*>(to) = narrow<T>(floats);
}

template <class T>
_MB_INLINE Vector roundedTo(Vector floats) {
  T rounded[width];
  if constexpr (msl::_mb::same<T, bfloat>) {
    const Words bits = Words(floats);
    return floats == floats ? Vector((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000) : floats;
  }
  storeAs(rounded, floats);
  return load(rounded);
}

// A vector of bytes, of which only the first `count` are read. The others are zero.
_MB_INLINE Vector loadBytes(const void* from, long count) {
  Lanes bytes = {};
#ifdef __AVX512BW__
  const unsigned long mask = count >= 64 ? ~0ul : (1ul << count) - 1;
  asm("vmovdqu8 %1, %0%{%2%}%{z%}" : "=v"(bytes) : "m"(*static_cast<const char (*)[64]>(from)), "Yk"(mask));
#else
  __builtin_memcpy(&bytes, from, lesser(count, sizeof bytes));
#endif
  return Vector(bytes);
}

// `storeAs`, for fewer elements than a vector has.
template <class T>
_MB_INLINE void storeFirst(T* to, Vector floats, long count) {
#if defined(__AVX512BW__) && defined(__AVX512VL__)
  auto& place = *reinterpret_cast<T(*)[width]>(to);
  const unsigned short mask = (1 << count) - 1;
  if constexpr (sizeof(T) == 4) asm("vmovups %1, %0%{%2%}" : "+m"(place) : "v"(floats), "Yk"(mask));
  else asm("vmovdqu16 %1, %0%{%2%}" : "+m"(place) : "v"(narrow<T>(floats)), "Yk"(mask));
#else
  T edge[width];
  storeAs(edge, floats);
  __builtin_memcpy(to, edge, count * sizeof(T));
#endif
}

// NaN stays. GCC would compare and blend.
_MB_INLINE Vector clamped(Vector x, Vector least, Vector most) {
#ifdef __AVX__
  float __attribute__((vector_size(4 * width))) result;
  asm("vmaxps %1, %2, %0; vminps %0, %3, %0" : "=&v"(result) : "v"(x), "v"(least), "v"(most));
  return result;
#else
  return x < least ? least : x > most ? most : x;
#endif
}

// `load`, with zeros after the first `count`, which may be any number.
template <class T>
_MB_INLINE Vector loadFirst(const T* from, long count) {
  if (count >= width) [[likely]]
    return load(from);
  const Vector bytes = loadBytes(from, greater(count, 0) * sizeof(T));
  return load(reinterpret_cast<const T*>(&bytes));
}

_MB_INLINE float sumOf(Vector vector) {
  float parts[width];
  vectorAt(parts) = vector;
  UNROLLED for (int count = width / 2; count > 0; count /= 2) {
    UNROLLED for (int i = 0; i < count; i++) parts[i] += parts[count + i];
  }
  return parts[0];
}

// Lane i of the result is the sum of vector i.
_MB_INLINE Vector sumsOf(Vector (&parts)[width]) {
  UNROLLED for (int count = width / 2; count > 0; count /= 2) {
    UNROLLED for (int i = 0; i < count; i++) {
      const Vector a = parts[i], b = parts[count + i];
      parts[i] = INTERLEAVE(a, b, LOW_HALVES) + INTERLEAVE(a, b, HIGH_HALVES);
    }
  }
  return parts[0];
}

}  // namespace
