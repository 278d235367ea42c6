// Conversions from floats to integers, which saturate on a GPU and are undefined out of range in C++.
// kernel/msl/conversions wraps in these each value that might undergo one. They hand all other values on unchanged.
#pragma once

#include "scalars.h"

_MB_NAMESPACE(_mb)

template <class T>
concept Whole = Integral<Bare<T>> && !same<Bare<T>, bool>;

// A user's type that can become an integer only by way of float.
template <class T, class To>
concept FloatLike = requires(T value) { value.operator float(); } && !requires(T value) { value.operator To(); } &&
                    !requires(T value) { value.operator int(); } && !requires(T value) { value.operator unsigned(); };

// Scalars are passed by value, since a bit-field binds to no reference.
template <class T>
concept PassedByReference = !Scalar<Bare<T>>;

// A value that is about to become a `To`, `Implicitly` if no cast asks for that.
template <class To, bool Implicitly = false, Scalar From>
  requires(!is_reference<To>)
constexpr _MB_INLINE auto toward(From value) {
  static_assert(!(Implicitly && same<Bare<To>, Bfloat> && one_of<From, float, Half>),
                "a float or a half becomes a bfloat only by a cast, and math functions give floats: write bfloat(x)");
  if constexpr (Floating<From> && Whole<To>) return convert<Bare<To>>(value);
  else return value;
}

template <class To, bool Implicitly = false, class From>
  requires(PassedByReference<From> || is_reference<To>)
constexpr _MB_INLINE decltype(auto) toward(From&& value) {
  if constexpr (Whole<To> && FloatLike<From, Bare<To>>) return convert<Bare<To>>(value.operator float());
  else return static_cast<From&&>(value);
}

// A float whose target only the compiler knows: a member in braces, or a parameter.
template <class F>
struct Saturating {
  F value;

  template <class To>
    requires(requires(F value, void (&take)(To)) { take(value); })
  constexpr _MB_INLINE operator To() const {
    return toward<To>(value);
  }
};

template <Scalar From>
constexpr _MB_INLINE auto saturating(From value) {
  if constexpr (Floating<From>) return Saturating<From>{value};
  else return value;
}

template <PassedByReference From>
constexpr _MB_INLINE From&& saturating(From&& value) {
  return static_cast<From&&>(value);
}

// The right side of `+=` and its like, whose left side is a `Target`.
template <class Target, Scalar From>
constexpr _MB_INLINE auto operand_for(From value) {
  if constexpr (Floating<From> && Whole<Target>) return Saturating<From>{value};
  else return value;
}

template <class Target, PassedByReference From>
constexpr _MB_INLINE From&& operand_for(From&& value) {
  return static_cast<From&&>(value);
}

#define _MB_SATURATING_ASSIGNMENT(op)                                         \
  template <Whole T, class F>                                                 \
    requires same<T, typename Writable<T>::Type>                              \
  constexpr _MB_INLINE T& operator op## = (T & target, Saturating<F> right) { \
    target = convert<Bare<T>>(Bare<T>(target) op right.value);                \
    return target;                                                            \
  }
_MB_SATURATING_ASSIGNMENT(+)
_MB_SATURATING_ASSIGNMENT(-)
_MB_SATURATING_ASSIGNMENT(*)
_MB_SATURATING_ASSIGNMENT(/)

_MB_END
