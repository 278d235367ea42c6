// For loops that read each element only once: widening one half by the processor's own instruction, and totals.
#pragma once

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
