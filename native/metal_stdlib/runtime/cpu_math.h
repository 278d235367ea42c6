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

// e^x × 2^shift, for a shift of 0 or -1.
_MB_INLINE float exp(float x, float shift = 0) {
  x = limited(x, -105.0f, 90.0f);
  const float n = __builtin_rintf(x * 1.44269504f);
  // ln 2 in two parts, the first short enough that its product with n is exact.
  return scaled_exp(x - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f, shift == 0 ? n : n + shift);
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

_MB_INLINE float sinh(float x) {
  const float size = magnitude(x), square = x * x, half = exp(size, -1);
  const float series = polynomial(square, 1 / 6.0f, 1 / 120.0f, 1 / 5040.0f, 1 / 362880.0f, 1 / 39916800.0f);
  return with_sign(size < 1 ? size + size * square * series : half - 0.25f / half, x);
}

_MB_INLINE float cosh(float x) {
  const float half = exp(magnitude(x), -1);
  return half + 0.25f / half;
}

// log(1 + excess), with what rounding the sum lost. For a huge x, whose square might overflow, log 2x.
_MB_INLINE float area(float excess, float x) {
  const float sum = 1.0f + excess, lost = (excess - (sum - 1.0f)) / sum;
  return log(x > 0x1p12f ? x : sum) + (x > 0x1p12f ? 0.693147181f : sum < infinity ? lost : 0.0f);
}

_MB_INLINE float asinh(float x) {
  const float size = magnitude(x);
  return with_sign(area(size + x * x / (1.0f + __builtin_sqrtf(1.0f + x * x)), size), x);
}

_MB_INLINE float acosh(float x) {
  return x < 1 ? not_a_number : area(x - 1.0f + __builtin_sqrtf((x - 1.0f) * (x + 1.0f)), x);
}

_MB_INLINE float atanh(float x) {
  const float size = magnitude(x);
  return with_sign(0.5f * area((size + size) / (1.0f - size), 0.0f), x);
}

constexpr float right_angle = 1.57079637f, right_angle_rest = -4.37113883e-8f;

// asin |x| up to a half, and past that half of acos |x|.
_MB_INLINE float lesser_arc(float x) {
  const float size = magnitude(x), square = size > 0.5f ? 0.5f - 0.5f * size : x * x;
  const float sine = size > 0.5f ? __builtin_sqrtf(square) : size;
  return sine + sine * square *
                    polynomial(square, 1 / 6.0f, 3 / 40.0f, 5 / 112.0f, 35 / 1152.0f, 63 / 2816.0f, 231 / 13312.0f,
                               143 / 10240.0f, 6435 / 557056.0f, 12155 / 1245184.0f);
}

_MB_INLINE float asin(float x) {
  const float arc = lesser_arc(x);
  return with_sign(magnitude(x) > 0.5f ? right_angle - (2 * arc - right_angle_rest) : arc, x);
}

_MB_INLINE float acos(float x) {
  const float arc = lesser_arc(x), turns = x > 0.5f ? 0.0f : x < -0.5f ? 2.0f : 1.0f;
  return turns * right_angle + (with_sign(arc, x) * (magnitude(x) > 0.5f ? 2.0f : -1.0f) + turns * right_angle_rest);
}

_MB_INLINE float atan2(float y, float x) {
  const float up = magnitude(y), across = magnitude(x);
  const float ratio = (up > across ? across : up) / (up > across ? up : across);
  const float slope = up == across ? (up == 0 ? 0.0f : 1.0f) : ratio;
  // Past tan(π/8) the series is taken about π/4.
  const float t = slope > 0.41421356f ? (slope - 1.0f) / (slope + 1.0f) : slope, square = t * t;
  const float near = t + t * square *
                             polynomial(square, -1 / 3.0f, 1 / 5.0f, -1 / 7.0f, 1 / 9.0f, -1 / 11.0f, 1 / 13.0f,
                                        -1 / 15.0f, 1 / 17.0f);
  const float eighth = slope > 0.41421356f ? 0.5f : 0.0f, side = with_sign(1.0f, x);
  const float sign = up > across ? -side : side, turns = (up > across ? 1.0f : 1.0f - side) + sign * eighth;
  return with_sign(turns * right_angle + (sign * near + turns * right_angle_rest), y);
}

_MB_INLINE float atan(float x) { return atan2(x, 1.0f); }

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

// The same plus `offset`, for |x| under 2^20.
_MB_INLINE double few_half_turns(float x, double offset) {
  const double turns = x * 0x0a2f9836p-29;
  return (turns - 2 * __builtin_rint(turns * 0.5) + offset) + x * (0x1c9c882ap-58 + 0x0a7f09d5p-87);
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

// Adding this leaves a small whole number in a double's low bits, which needs no conversion that AVX2 lacks.
constexpr double whole_in_bits = 0x1.8p52;
// ln 2 in two parts, as above.
constexpr double ln2 = 0x1.62e42fee00000p-1, ln2_rest = 0x1.a39ef35793c76p-33;

_MB_INLINE double exp(double x) {
  x = limited(x, -750.0, 710.0);
  const double n = __builtin_rint(x * 1.4426950408889634), r = x - n * ln2 - n * ln2_rest;
  const double series = polynomial(r, 1 / 2.0, 1 / 6.0, 1 / 24.0, 1 / 120.0, 1 / 720.0, 1 / 5040.0, 1 / 40320.0,
                                   1 / 362880.0, 1 / 3628800.0, 1 / 39916800.0, 1 / 479001600.0, 1 / 6227020800.0);
  const double first = __builtin_rint(n * 0.5);
  const auto power = [](double whole) {
    return bits_as<double>(bits_as<unsigned long>(whole + (whole_in_bits + 1023)) << 52);
  };
  return (1.0 + (r + r * r * series)) * power(first) * power(n - first);
}

_MB_INLINE double log(double x) {
  const bool subnormal = x < 0x1p-1022;
  const unsigned long bits = bits_as<unsigned long>(subnormal ? x * 0x1p54 : x);
  const unsigned long biased = (bits + (0x3ff0000000000000ul - 0x3fe6a09e667f3bcdul)) >> 52;
  const double m = bits_as<double>(bits - ((biased - 1023) << 52));
  const double e =
      bits_as<double>(bits_as<unsigned long>(whole_in_bits) + biased) - (whole_in_bits + (subnormal ? 1077 : 1023));
  const double f = m - 1.0, s = f / (m + 1.0), square = s * s;
  const double series = polynomial(square, 2 / 3.0, 2 / 5.0, 2 / 7.0, 2 / 9.0, 2 / 11.0, 2 / 13.0, 2 / 15.0, 2 / 17.0,
                                   2 / 19.0, 2 / 21.0);
  const double result = e * ln2 + (f - (s * (f - square * series) - e * ln2_rest));
  return (x > 0) & (x < infinity) ? result : x == 0 ? -infinity : x < 0 ? not_a_number : x;
}

_MB_INLINE float rsqrt(float x) { return 1.0f / __builtin_sqrtf(x); }
_MB_INLINE float round(float x) { return __builtin_truncf(x + with_sign(0x1.fffffep-2f, x)); }

_MB_END
