// Conversions between floats and the normalized integers that pixels are made of.
#pragma once

#include "math.h"

_MB_NAMESPACE(_mb)

_MB_INLINE float from_unorm(unsigned value, int bits) { return float(int(value)) / float((1 << bits) - 1); }
_MB_INLINE float from_snorm(int value, int bits) { return larger(float(value) / float((1 << (bits - 1)) - 1), -1.0f); }

_MB_INLINE unsigned to_unorm(float x, int bits) {
  // GCC makes branches of saturate's comparisons. As integers, negative numbers and NaNs lie above infinity.
  const unsigned given = bits_as<unsigned>(x), positive = given & -unsigned(given <= bits_as<unsigned>(infinity));
  return int(metal::rint(bits_as<float>(smaller(positive, bits_as<unsigned>(1.0f))) * float((1 << bits) - 1)));
}
_MB_INLINE int to_snorm(float x, int bits) {
  return x == x ? int(metal::rint(clamped(x, -1.0f, 1.0f) * float((1 << (bits - 1)) - 1))) : 0;
}

_MB_INLINE float from_srgb(float x) { return x <= 0.04045f ? x / 12.92f : metal::pow((x + 0.055f) / 1.055f, 2.4f); }
_MB_INLINE float to_srgb(float x) { return x < 0.0031308f ? x * 12.92f : 1.055f * metal::pow(x, 1 / 2.4f) - 0.055f; }

#ifndef __CUDACC__
// from_srgb of each byte, since a processor takes long over pow. x^2.4 is x² times the fifth root of x².
template <class T>
constexpr LaneValues<T, 256> srgb_table = [] {
  LaneValues<T, 256> table;
  for (int byte = 0; byte < 256; byte++) {
    const double x = (byte / 255.0 + 0.055) / 1.055;
    double root = 0.4 + 0.6 * x;
    for (int step = 0; step < 5; step++) root = (4 * root + x * x / (root * root * root * root)) / 5;
    table.values[byte] = byte <= 10 ? byte / 255.0 / 12.92 : x * x * root;
  }
  return table;
}();
#endif

enum class Encoding { unorm, srgb, snorm, floating, unsigned_integer, signed_integer };

// sRGB leaves alpha, the fourth channel, linear.
_MB_INLINE unsigned to_normalized(Encoding encoding, float x, int bits, int channel) {
  if (encoding == Encoding::snorm) return unsigned(to_snorm(x, bits)) & ((1u << bits) - 1);
  return to_unorm(encoding == Encoding::srgb && channel < 3 ? to_srgb(x) : x, bits);
}

_MB_INLINE float from_normalized(Encoding encoding, unsigned value, int bits, int channel) {
  if (encoding == Encoding::snorm) return from_snorm(int(value << (32 - bits)) >> (32 - bits), bits);
  const float x = from_unorm(value & ((1u << bits) - 1), bits);
  return encoding == Encoding::srgb && channel < 3 ? from_srgb(x) : x;
}

_MB_END
