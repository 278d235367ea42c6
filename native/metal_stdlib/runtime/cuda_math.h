// CUDA's math functions, in a form that the compiler can evaluate: it runs no code to initialize a variable such as
// `constant float root = sqrt(2.0f)`. Constants are worked out in double, by series.
#pragma once

#include "platform.h"

_MB_NAMESPACE(_mb::series)

constexpr double pi = 3.14159265358979323846, ln2 = 0.69314718055994530942, ln10 = 2.30258509299404568402;

constexpr double trunc(double x) { return x < 0x1p52 && x > -0x1p52 ? long(x) : x; }
constexpr double floor(double x) { return trunc(x) - (trunc(x) > x); }
constexpr double ceil(double x) { return -floor(-x); }
constexpr double round(double x) { return trunc(x < 0 ? x - 0.5 : x + 0.5); }

constexpr double exp(double x) {
  const int twos = x / ln2;
  double sum = 1, term = 1;
  for (int n = 1; n < 20; n++) sum += term *= (x - twos * ln2) / n;
  for (int i = 0; i < twos; i++) sum *= 2;
  for (int i = 0; i > twos; i--) sum /= 2;
  return sum;
}

// The sum of z^n / n over odd n, whose terms are multiplied by `square` in turn.
constexpr double odd_series(double z, double square) {
  double sum = 0;
  for (int n = 1; n < 45; n += 2, z *= square) sum += z / n;
  return sum;
}

constexpr double log(double x) {
  int twos = 0;
  for (; x > 1.5; twos++) x /= 2;
  for (; x < 0.75; twos--) x *= 2;
  const double z = (x - 1) / (x + 1);
  return twos * ln2 + 2 * odd_series(z, z * z);
}

constexpr double pow(double x, double y) {
  if (x == 0 || y == 0) return y == 0;
  return x < 0 && y == trunc(y) ? pow(-x, y) * (long(y) % 2 ? -1 : 1) : exp(y * log(x));
}

constexpr double sin(double x) {
  x -= 2 * pi * round(x / (2 * pi));
  double sum = x, term = x;
  for (int n = 2; n < 34; n += 2) sum += term *= -x * x / (n * (n + 1));
  return sum;
}

constexpr double sqrt(double x) { return pow(x, 0.5); }

constexpr double atan(double x) { return x * x > 0.16 ? 2 * atan(x / (1 + sqrt(1 + x * x))) : odd_series(x, -x * x); }

constexpr double rsqrt(double x) { return pow(x, -0.5); }
constexpr double exp2(double x) { return exp(x * ln2); }
constexpr double exp10(double x) { return exp(x * ln10); }
constexpr double log2(double x) { return log(x) / ln2; }
constexpr double log10(double x) { return log(x) / ln10; }
constexpr double cos(double x) { return sin(x + pi / 2); }
constexpr double tan(double x) { return sin(x) / cos(x); }
constexpr double asin(double x) { return 2 * atan(x / (1 + sqrt(1 - x * x))); }
constexpr double acos(double x) { return pi / 2 - asin(x); }

_MB_END

#define _MB_FOLDED(name, from, ...) \
  (__builtin_is_constant_evaluated() ? float(_mb::series::name(__VA_ARGS__)) : from(name)(__VA_ARGS__))
