// Elementary functions without branches or calls, so that loops over threads vectorize. A vector library would give
// other bits than its scalar twin, and results would then depend on how a grid was shared among cores.
#pragma once

#include "../common.h"

_MB_NAMESPACE(_mb::elementary)

template <class T, class... Higher>
_MB_INLINE T polynomial(T x, T first, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) return first;
  else return first + x * polynomial<T>(x, T(higher)...);
}

// e^r × 2^n for |r| ≤ ln 2 / 2. Two steps of scaling reach both the subnormals and infinity.
_MB_INLINE float scaled_exp(float r, float n) {
  const float series =
      1.0f + (r + r * r * polynomial(r, 1 / 2.0f, 1 / 6.0f, 1 / 24.0f, 1 / 120.0f, 1 / 720.0f, 1 / 5040.0f));
  const int whole = int(n), first = whole >> 1;
  return series * bits_as<float>(unsigned(first + 127) << 23) * bits_as<float>(unsigned(whole - first + 127) << 23);
}

// A NaN passes through.
template <class T>
_MB_INLINE T limited(T x, T low, T high) {
  x = x < low ? low : x;
  return x > high ? high : x;
}

_MB_INLINE float exp(float x) {
  x = limited(x, -105.0f, 89.0f);
  const float n = __builtin_rintf(x * 1.44269504f);
  // ln 2 in two parts, the first short enough that its product with n is exact.
  return scaled_exp(x - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f, n);
}

_MB_INLINE float exp2(float x) {
  x = limited(x, -151.0f, 129.0f);
  const float n = __builtin_rintf(x);
  return scaled_exp((x - n) * 0.693147181f, n);
}

_MB_INLINE float precise_exp2(double x) {
  x = limited(x, -151.0, 129.0);
  const double n = __builtin_rint(x);
  return scaled_exp(float((x - n) * 0.6931471805599453), float(n));
}

_MB_INLINE float exp10(float x) { return precise_exp2(x * 3.321928094887362); }

// x = mantissa × 2^exponent, with the mantissa between √½ and √2.
struct Split {
  float mantissa, exponent;
};

_MB_INLINE Split split(float x) {
  const bool subnormal = x < 0x1p-126f;
  const int bits = bits_as<int>(subnormal ? x * 0x1p24f : x) & 0x7fffffff, exponent = (bits - 0x3f3504f3) >> 23;
  return {bits_as<float>(bits - exponent * (1 << 23)), float(exponent) - (subnormal ? 24.0f : 0.0f)};
}

template <class T>
_MB_INLINE T with_log_limits(float x, T result) {
  return (x > 0) & (x < infinity) ? result : T(x == 0 ? -infinity : x < 0 ? not_a_number : x);
}

// By the series of 2 atanh s, arranged so that the exact m - 1 leads.
_MB_INLINE float log_of_mantissa(float m) {
  const float f = m - 1.0f, s = f / (m + 1.0f), square = s * s;
  return f - s * (f - square * polynomial(square, 2 / 3.0f, 2 / 5.0f, 2 / 7.0f, 2 / 9.0f));
}

_MB_INLINE float log(float x) {
  const auto [m, e] = split(x);
  return with_log_limits(x, e * 0x1.62e4p-1f + (log_of_mantissa(m) + e * 0x1.7f7d1cp-20f));
}

_MB_INLINE float log2(float x) {
  const auto [m, e] = split(x);
  return with_log_limits(x, e + log_of_mantissa(m) * 1.44269504f);
}

_MB_INLINE double precise_log2(float x) {
  const auto [m, e] = split(x);
  const double s = (m - 1.0) / (m + 1.0);
  const double series = s * polynomial(s * s, 2.0, 2 / 3.0, 2 / 5.0, 2 / 7.0, 2 / 9.0, 2 / 11.0, 2 / 13.0);
  return with_log_limits(x, e + series * 1.4426950408889634);
}

_MB_INLINE float log10(float x) { return float(precise_log2(x) * 0.3010299956639812); }

_MB_INLINE float pow(float x, float y) {
  const float size = magnitude(x), halved = y * 0.5f;
  const bool whole = __builtin_rintf(y) == y, odd = whole & (__builtin_rintf(halved) != halved);
  const float unsigned_result = (size == 1) & (y == y) ? 1.0f : precise_exp2(y * precise_log2(size));
  const float result = (x < 0) & (x > -infinity) & !whole ? not_a_number : with_sign(unsigned_result, odd ? x : 1.0f);
  return (y == 0) | (x == 1) ? 1.0f : result;
}

_MB_INLINE float tanh(float x) {
  const float size = magnitude(x), square = x * x;
  // Lambert's continued fraction, where 1 - 2/(e^2x + 1) would cancel.
  const float near_zero =
      size - size * square * polynomial(square, 315.0f, 14.0f) / polynomial(square, 945.0f, 420.0f, 15.0f);
  return with_sign(size < 0.7f ? near_zero : 1.0f - 2.0f / (exp(2.0f * size) + 1.0f), x);
}

// x / π modulo 2, for any float. Each piece of 1/π has 29 bits, so its product with a float is exact in a double.
_MB_INLINE double half_turns(float x) {
  constexpr double pieces[] = {0x0a2f9836p-29,  0x1c9c882ap-58,  0x0a7f09d5p-87, 0x1e8fa9a6p-116,
                               0x1dc0db62p-145, 0x12b32788p-174, 0x0e4107f9p-203};
  double sum = 0;
  _MB_EACH_LANE for (double piece : pieces) {
    const double turns = x * (piece * 0.5);
    sum += turns - __builtin_rint(turns);
  }
  return 2 * sum;
}

_MB_INLINE float sin_of_half_turns(double t) {
  const double n = __builtin_rint(t), sign = 1 - 4 * __builtin_fabs(n * 0.5 - __builtin_rint(n * 0.5));
  const double r = (t - n) * sign * 3.141592653589793, square = r * r;
  return float(
      r * polynomial(square, 1.0, -1 / 6.0, 1 / 120.0, -1 / 5040.0, 1 / 362880.0, -1 / 39916800.0, 1 / 6227020800.0));
}

_MB_INLINE double reduced(float half_turns) { return half_turns - 2.0 * __builtin_rint(half_turns * 0.5); }

_MB_INLINE float sin(float x) { return x == 0 ? x : sin_of_half_turns(half_turns(x)); }
_MB_INLINE float cos(float x) { return sin_of_half_turns(half_turns(x) + 0.5); }
_MB_INLINE float tan(float x) { return sin(x) / cos(x); }
_MB_INLINE float sinpi(float x) { return sin_of_half_turns(x); }
_MB_INLINE float cospi(float x) { return sin_of_half_turns(reduced(x) + 0.5); }

_MB_INLINE float rsqrt(float x) { return 1.0f / __builtin_sqrtf(x); }
_MB_INLINE float round(float x) { return __builtin_truncf(x + with_sign(0x1.fffffep-2f, x)); }

_MB_END
