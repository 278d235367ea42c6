// Loads that widen halves by the processor's own instruction, for loops that read each element only once.
#pragma once

#include "vectors.h"

#if defined(__F16C__)
#include <immintrin.h>
#endif

namespace {

template <class T>
_MB_INLINE Vector widen(const T* from) {
  return load(from);
}

template <class T>
_MB_INLINE float widenOne(T element) {
  return float(element);
}

#if defined(__F16C__)
_MB_INLINE Vector widen(const half* from) {
#if defined(__AVX512F__)
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#else
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#endif
}

_MB_INLINE float widenOne(half element) { return _cvtsh_ss(element.bits); }
#elif defined(__aarch64__)
_MB_INLINE float widenOne(half element) { return __builtin_bit_cast(__fp16, element.bits); }
#endif

_MB_INLINE float sumOf(Vector vector) {
  float parts[width];
  vectorAt(parts) = vector;
  UNROLLED for (int count = width / 2; count > 0; count /= 2) {
    UNROLLED for (int i = 0; i < count; i++) parts[i] += parts[count + i];
  }
  return parts[0];
}

}  // namespace
