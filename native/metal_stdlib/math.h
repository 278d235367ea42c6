// The math functions. half and bfloat are computed in float and rounded once.
#pragma once

#include "common.h"

#ifdef __CUDACC__
#include "runtime/cuda_math.h"
#define _MB_LIBM(name) ::name##f
#define _MB_ELEMENTARY(name) ::name##f
#else
#include "runtime/cpu_math.h"
#define _MB_LIBM(name) __builtin_##name##f
#define _MB_ELEMENTARY(name) _mb::elementary::name
#define _MB_FOLDED(name, from, ...) from(name)(__VA_ARGS__)
#endif

_MB_NAMESPACE(metal)

#define _MB_MATH1(name, from) _MB_FUNCTION1(name, CommonFloat, float, from(name)(x))
#define _MB_MATH2(name, from) _MB_FUNCTION2(name, CommonFloat, float, from(name)(x, y))
#define _MB_FOLDED1(name, from) _MB_FUNCTION1(name, CommonFloat, float, _MB_FOLDED(name, from, x))

_MB_FOLDED1(exp, _MB_ELEMENTARY)
_MB_FOLDED1(exp2, _MB_ELEMENTARY)
_MB_FOLDED1(exp10, _MB_ELEMENTARY)
_MB_FOLDED1(log, _MB_ELEMENTARY)
_MB_FOLDED1(log2, _MB_ELEMENTARY)
_MB_FOLDED1(log10, _MB_ELEMENTARY)
_MB_FUNCTION2(pow, CommonFloat, float, _MB_FOLDED(pow, _MB_ELEMENTARY, x, y))
_MB_FOLDED1(sin, _MB_ELEMENTARY)
_MB_FOLDED1(cos, _MB_ELEMENTARY)
_MB_FOLDED1(tan, _MB_ELEMENTARY)
_MB_MATH1(sinpi, _MB_ELEMENTARY)
_MB_MATH1(cospi, _MB_ELEMENTARY)
_MB_MATH1(tanh, _MB_ELEMENTARY)
_MB_FOLDED1(rsqrt, _MB_ELEMENTARY)
_MB_FOLDED1(round, _MB_ELEMENTARY)
_MB_FOLDED1(sqrt, _MB_LIBM)
_MB_FOLDED1(floor, _MB_LIBM)
_MB_FOLDED1(ceil, _MB_LIBM)
_MB_FOLDED1(trunc, _MB_LIBM)
_MB_MATH1(rint, _MB_LIBM)
_MB_FOLDED1(asin, _MB_ELEMENTARY)
_MB_FOLDED1(acos, _MB_ELEMENTARY)
_MB_FOLDED1(atan, _MB_ELEMENTARY)
_MB_MATH2(atan2, _MB_ELEMENTARY)
_MB_MATH1(sinh, _MB_ELEMENTARY)
_MB_MATH1(cosh, _MB_ELEMENTARY)
_MB_MATH1(asinh, _MB_ELEMENTARY)
_MB_MATH1(acosh, _MB_ELEMENTARY)
_MB_MATH1(atanh, _MB_ELEMENTARY)
_MB_MATH2(fmod, _MB_LIBM)
_MB_MATH2(fdim, _MB_LIBM)

_MB_FUNCTION3(fma, CommonFloat, float, _MB_LIBM(fma)(x, y, z))
_MB_FUNCTION2(divide, CommonFloat, float, x / y)
_MB_FUNCTION2(powr, CommonFloat, float, x < 0 ? _mb::not_a_number : pow(x, y))
_MB_FUNCTION1(tanpi, CommonFloat, float, sinpi(x) / cospi(x))

_MB_END

_MB_NAMESPACE(_mb)

template <class T>
_MB_INLINE T next_after(T from, T toward) {
  using Bits = Choose<SmallFloat<T>, short, int>;
  if (from != from || toward != toward) return not_a_number;
  if (from == toward) return toward;
  if (from == 0) return with_sign(bits_as<T>(Bits(1)), toward);
  return bits_as<T>(Bits(bits_as<Bits>(from) + ((from < toward) == (from > 0) ? 1 : -1)));
}

template <class T>
_MB_INLINE T fraction(float x) {
  constexpr float below_one = same<T, float> ? 0x1.fffffep-1f : same<T, Half> ? 0x1.ffcp-1f : 0x1.fep-1f;
  const float rest = x - _MB_LIBM(floor)(x);
  return rest > below_one ? below_one : rest;
}

_MB_INLINE int binary_exponent(float x) {
  int exponent = 0;
  if (magnitude(x) < infinity) _MB_LIBM(frexp)(x, &exponent);
  return exponent;
}

template <class A>
using Integers = With<A, int>;

_MB_END

_MB_NAMESPACE(metal)

_MB_FUNCTION2(nextafter, CommonFloat, _MB_OWN_TYPE, _mb::next_after(x, y))
_MB_FUNCTION1(fract, CommonFloat, float, _mb::fraction<_mb::Element<R>>(x))
_MB_FUNCTION1(ilogb, Integers, float,
              isinf(x)           ? _mb::highest<int>
              : x == 0 || x != x ? _mb::lowest<int>
                                 : _mb::binary_exponent(x) - 1)

template <_mb::Numeric A, _mb::Numeric B>
_MB_INLINE auto ldexp(A a, B exponent) {
  return _mb::map<_mb::CommonFloat<A>>([](float x, int n) { return _MB_LIBM(ldexp)(x, n); }, a, exponent);
}

template <_mb::Numeric A>
_MB_INLINE auto frexp(A a, _mb::Integers<A>& exponent) {
  exponent = _mb::map<_mb::Integers<A>>([](float x) { return _mb::binary_exponent(x); }, a);
  return ldexp(a, -exponent);
}

template <_mb::Numeric A, _mb::Numeric B>
_MB_INLINE B modf(A a, B& whole) {
  whole = trunc(a);
  return _mb::map<B>([](float x) { return _mb::with_sign(isinf(x) ? 0.0f : x - trunc(x), x); }, a);
}

template <_mb::Numeric A, _mb::Numeric B>
_MB_INLINE B sincos(A a, B& cosine) {
  cosine = cos(a);
  return sin(a);
}

_MB_ALSO_FAST(ldexp)
_MB_ALSO_FAST(frexp)
_MB_ALSO_FAST(modf)
_MB_ALSO_FAST(sincos)

_MB_END
