// The math functions in double, which Metal lacks. Only our own shaders for float64 tensors get them.
#pragma once

#include "core.h"

#ifdef __CUDACC__
#define _MB_OF_DOUBLES(name) ::name
#define _MB_VECTORIZING(name) ::name
#else
#include "runtime/cpu_math.h"
#define _MB_OF_DOUBLES(name) __builtin_##name
#define _MB_VECTORIZING(name) _mb::elementary::name
#endif

_MB_NAMESPACE(metal)

// A plain function wins over the library's templates, which would round a double, only if its types match exactly.
#define _MB_DOUBLE1(name) \
  _MB_INLINE double name(double x) { return _MB_OF_DOUBLES(name)(x); }
#define _MB_DOUBLE2(name)                                                           \
  _MB_INLINE double name(double x, double y) { return _MB_OF_DOUBLES(name)(x, y); } \
  _MB_INLINE double name(double x, float y) { return name(x, double(y)); }          \
  _MB_INLINE double name(float x, double y) { return name(double(x), y); }

_MB_DOUBLE1(fabs)
_MB_DOUBLE1(sqrt)
_MB_DOUBLE1(floor)
_MB_DOUBLE1(ceil)
_MB_DOUBLE1(trunc)
_MB_DOUBLE1(rint)
_MB_DOUBLE1(exp2)
_MB_DOUBLE1(expm1)
_MB_DOUBLE1(log2)
_MB_DOUBLE1(log10)
_MB_DOUBLE1(log1p)
_MB_DOUBLE1(sin)
_MB_DOUBLE1(cos)
_MB_DOUBLE1(tan)
_MB_DOUBLE1(asin)
_MB_DOUBLE1(acos)
_MB_DOUBLE1(atan)
_MB_DOUBLE1(sinh)
_MB_DOUBLE1(cosh)
_MB_DOUBLE1(tanh)
_MB_DOUBLE1(asinh)
_MB_DOUBLE1(acosh)
_MB_DOUBLE1(atanh)
_MB_DOUBLE1(erf)
_MB_DOUBLE1(erfc)
_MB_DOUBLE2(pow)
_MB_DOUBLE2(atan2)
_MB_DOUBLE2(fmod)
_MB_DOUBLE2(fmax)

_MB_INLINE double exp(double x) { return _MB_VECTORIZING(exp)(x); }
_MB_INLINE double log(double x) { return _MB_VECTORIZING(log)(x); }
_MB_INLINE double rsqrt(double x) { return 1 / sqrt(x); }

using double4 = vec<double, 4>;

_MB_END
