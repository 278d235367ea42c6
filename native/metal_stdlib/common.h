// The common and relational functions, which serve both integers and floats.
#pragma once

#include "core.h"

// Our fast:: functions are the precise ones. The fastMath option is what trades accuracy for speed.
#define _MB_ALSO_FAST(name) \
  namespace fast {          \
  using metal::name;        \
  }                         \
  namespace precise {       \
  using metal::name;        \
  }

// By the template that gives a function's result.
#define _MB_TAKES_INTEGERS_Common true
#define _MB_TAKES_INTEGERS_CommonUnsigned true
#define _MB_TAKES_INTEGERS_CommonFloat false
#define _MB_TAKES_INTEGERS_Answer false
#define _MB_TAKES_INTEGERS_Integers false

// For a name that the shader's own templates have too, overloads that are more specialized than any of those.
#define _MB_SECOND(first, second, ...) second
#define _MB_NO_OVERLOADS(...)
#define _MB_IF_RIVALLED(...) _MB_SECOND(__VA_ARGS__, _MB_NO_OVERLOADS, )
#define _MB_LIST1(...) __VA_ARGS__ a
#define _MB_LIST2(...) __VA_ARGS__ a, __VA_ARGS__ b
#define _MB_LIST3(...) __VA_ARGS__ a, __VA_ARGS__ b, __VA_ARGS__ c
#define _MB_EXACT_OVERLOAD(name, count, T, exists)             \
  template <_mb::Strictness Mode = void>                       \
    requires(exists)                                           \
  constexpr _MB_INLINE auto name(_MB_LIST##count(T)) {         \
    return fast::name<Mode>(_MB_LIST##count());                \
  }                                                            \
  template <_mb::Strictness Mode = void, int N>                \
    requires(exists)                                           \
  constexpr _MB_INLINE auto name(_MB_LIST##count(vec<T, N>)) { \
    return fast::name<Mode>(_MB_LIST##count());                \
  }
#define _MB_EXACT_INTEGERS(name, count, T, exists) \
  _MB_EXACT_OVERLOAD(name, count, T, exists) _MB_EXACT_OVERLOAD(name, count, unsigned T, exists)
#define _MB_EXACT_OVERLOADS(name, count, Result)                      \
  _MB_EXACT_OVERLOAD(name, count, float, true)                        \
  _MB_EXACT_OVERLOAD(name, count, half, true)                         \
  _MB_EXACT_INTEGERS(name, count, char, _MB_TAKES_INTEGERS_##Result)  \
  _MB_EXACT_INTEGERS(name, count, short, _MB_TAKES_INTEGERS_##Result) \
  _MB_EXACT_INTEGERS(name, count, int, _MB_TAKES_INTEGERS_##Result)   \
  _MB_EXACT_INTEGERS(name, count, long, _MB_TAKES_INTEGERS_##Result)

// Defines a function on scalars and vectors from an expression in x, y and z, which have the type `Work`.
#define _MB_FUNCTION1(name, Result, Work, expression)                             \
  template <_mb::Strictness Mode = void, _mb::Numeric A>                          \
  constexpr _MB_INLINE auto name(A a) {                                           \
    static_assert(_mb::has_one_overload<Mode, _MB_TAKES_INTEGERS_##Result, A>()); \
    using R = _mb::Result<_mb::Operand<Mode, A>>;                                 \
    using T = Work;                                                               \
    return _mb::map<R>([](T x) { return expression; }, a);                        \
  }                                                                               \
  _MB_ALSO_FAST(name)                                                             \
  _MB_IF_RIVALLED(_MB_RIVALLED_##name)(name, 1, Result)
#define _MB_FUNCTION2(name, Result, Work, expression)                                \
  template <_mb::Strictness Mode = void, _mb::Numeric A, _mb::Numeric B>             \
  constexpr _MB_INLINE auto name(A a, B b) {                                         \
    static_assert(_mb::has_one_overload<Mode, _MB_TAKES_INTEGERS_##Result, A, B>()); \
    using R = _mb::Result<_mb::Operand<Mode, A>, _mb::Operand<Mode, B>>;             \
    using T = Work;                                                                  \
    return _mb::map<R>([](T x, T y) { return expression; }, a, b);                   \
  }                                                                                  \
  _MB_ALSO_FAST(name)                                                                \
  _MB_IF_RIVALLED(_MB_RIVALLED_##name)(name, 2, Result)
#define _MB_FUNCTION3(name, Result, Work, expression)                                           \
  template <_mb::Strictness Mode = void, _mb::Numeric A, _mb::Numeric B, _mb::Numeric C>        \
  constexpr _MB_INLINE auto name(A a, B b, C c) {                                               \
    static_assert(_mb::has_one_overload<Mode, _MB_TAKES_INTEGERS_##Result, A, B, C>());         \
    using R = _mb::Result<_mb::Operand<Mode, A>, _mb::Operand<Mode, B>, _mb::Operand<Mode, C>>; \
    using T = Work;                                                                             \
    return _mb::map<R>([](T x, T y, T z) { return expression; }, a, b, c);                      \
  }                                                                                             \
  _MB_ALSO_FAST(name)                                                                           \
  _MB_IF_RIVALLED(_MB_RIVALLED_##name)(name, 3, Result)
#define _MB_OWN_TYPE _mb::Element<R>

_MB_NAMESPACE(_mb)

template <class... Operands>
using Answer = With<Common<Operands...>, bool>;

// A NaN loses to a number.
template <class T>
constexpr _MB_INLINE T smaller(T x, T y) {
#ifdef __CUDACC__
  if constexpr (Floating<T>) {
    if (!__builtin_is_constant_evaluated()) return ::fminf(x, y);
  }
#endif
  return (x < y) | (y != y) ? x : y;
}

template <class T>
constexpr _MB_INLINE T larger(T x, T y) {
#ifdef __CUDACC__
  if constexpr (Floating<T>) {
    if (!__builtin_is_constant_evaluated()) return ::fmaxf(x, y);
  }
#endif
  return (x > y) | (y != y) ? x : y;
}

template <class T>
constexpr _MB_INLINE T clamped(T x, T low, T high) {
  return smaller(larger(x, low), high);
}

template <class T>
constexpr _MB_INLINE T magnitude(T x) {
  if constexpr (Floating<T>) return bits_as<float>(bits_as<unsigned>(float(x)) & 0x7fffffffu);
  else return x < 0 ? T(0ul - x) : x;
}

constexpr _MB_INLINE float with_sign(float x, float sign) {
  return bits_as<float>(bits_as<unsigned>(magnitude(x)) | (bits_as<unsigned>(sign) & 0x80000000u));
}

constexpr _MB_INLINE float hermite(float t) { return t * t * (3.0f - 2.0f * t); }

_MB_END

_MB_NAMESPACE(metal)

_MB_FUNCTION1(abs, Common, _MB_OWN_TYPE, _mb::magnitude(x))
_MB_FUNCTION1(fabs, CommonFloat, float, _mb::magnitude(x))
_MB_FUNCTION2(copysign, CommonFloat, float, _mb::with_sign(x, y))
_MB_FUNCTION3(clamp, Common, _MB_OWN_TYPE, _mb::clamped(x, y, z))
_MB_FUNCTION1(saturate, CommonFloat, float, _mb::clamped(x, 0.0f, 1.0f))
_MB_FUNCTION3(mix, CommonFloat, float, x + (y - x) * z)
_MB_FUNCTION2(step, CommonFloat, _MB_OWN_TYPE, y < x ? 0.0f : 1.0f)
_MB_FUNCTION3(smoothstep, CommonFloat, float, _mb::hermite(_mb::clamped((z - x) / (y - x), 0.0f, 1.0f)))

// Metal has none for integers, and generated shaders bring their own.
template <class A>
  requires _mb::Floating<_mb::Element<A>>
constexpr _MB_INLINE auto sign(A a) {
  return _mb::map<_mb::Common<A>>([](float x) { return x > 0 ? 1.0f : x < 0 ? -1.0f : x == x ? x : 0.0f; }, a);
}

#define _MB_ORDER_FUNCTIONS(prefix, Result)                                              \
  _MB_FUNCTION2(prefix##min, Result, _MB_OWN_TYPE, _mb::smaller(x, y))                   \
  _MB_FUNCTION2(prefix##max, Result, _MB_OWN_TYPE, _mb::larger(x, y))                    \
  _MB_FUNCTION3(prefix##min3, Result, _MB_OWN_TYPE, _mb::smaller(x, _mb::smaller(y, z))) \
  _MB_FUNCTION3(prefix##max3, Result, _MB_OWN_TYPE, _mb::larger(x, _mb::larger(y, z)))   \
  _MB_FUNCTION3(prefix##median3, Result, _MB_OWN_TYPE, _mb::clamped(z, _mb::smaller(x, y), _mb::larger(x, y)))
_MB_ORDER_FUNCTIONS(, Common)
_MB_ORDER_FUNCTIONS(f, CommonFloat)

_MB_FUNCTION1(isnan, Answer, float, x != x)
_MB_FUNCTION1(isinf, Answer, float, _mb::magnitude(x) == _mb::infinity)
_MB_FUNCTION1(isfinite, Answer, float, _mb::magnitude(x) < _mb::infinity)
_MB_FUNCTION1(isnormal, Answer, float,
              (isfinite(x) && fabs(x) >= (_mb::same<_mb::Element<A>, half> ? 0x1p-14f : 0x1p-126f)))
_MB_FUNCTION1(signbit, Answer, float, _mb::bits_as<int>(x) < 0)
_MB_FUNCTION2(isordered, Answer, float, x == x && y == y)
_MB_FUNCTION2(isunordered, Answer, float, x != x || y != y)

template <_mb::Strictness Mode = void, _mb::Numeric A, _mb::Numeric B, _mb::Numeric C>
constexpr _MB_INLINE auto select(A otherwise, B chosen, C condition) {
  static_assert(_mb::has_one_overload<Mode, true, A, B>());
  using T = _mb::Element<_mb::Common<A, B>>;
  using R = _mb::Choose<_mb::Vector<C>, _mb::With<C, T>, _mb::Common<A, B>>;
  return _mb::map<R>([](T x, T y, bool z) { return z ? y : x; }, otherwise, chosen, condition);
}

template <_mb::Numeric A>
constexpr _MB_INLINE bool any(A a) {
  bool found = _mb::lane(a, 0);
  _MB_EACH_LANE for (int i = 1; i < _mb::lanes<A>; i++) found |= bool(_mb::lane(a, i));
  return found;
}

template <_mb::Numeric A>
constexpr _MB_INLINE bool all(A a) {
  return !any(!a);
}

_MB_END
