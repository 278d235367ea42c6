// The geometric functions.
#pragma once

#include "math.h"

_MB_NAMESPACE(metal)

template <class A, class B>
  requires _mb::VectorPair<A, B>
constexpr _MB_INLINE auto dot(A a, B b) {
  using V = _mb::VectorOf<A, B>;
  static_assert(_mb::Floating<_mb::Element<V>>, "dot needs vectors of float or half");
  float sum = float(V(a)[0]) * float(V(b)[0]);
  _MB_EACH_LANE for (int i = 1; i < _mb::lanes<V>; i++) sum += float(V(a)[i]) * float(V(b)[i]);
  return _mb::Element<V>(sum);
}

template <_mb::Vector A>
constexpr _MB_INLINE auto length_squared(A a) {
  return dot(a, a);
}

template <_mb::Vector A>
constexpr _MB_INLINE auto length(A a) {
  return _mb::Element<A>(sqrt(length_squared(_mb::With<A, float>(a))));
}

template <class A, class B>
  requires _mb::VectorPair<A, B>
constexpr _MB_INLINE auto distance(A a, B b) {
  return length(a - b);
}

template <class A, class B>
  requires _mb::VectorPair<A, B>
constexpr _MB_INLINE auto distance_squared(A a, B b) {
  return length_squared(a - b);
}

template <_mb::Vector A>
constexpr _MB_INLINE auto normalize(A a) {
  const _mb::With<A, float> wide(a);
  return _mb::Common<A>(wide * rsqrt(length_squared(wide)));
}

template <class T, bool PackedA, bool PackedB>
constexpr _MB_INLINE vec<T, 3> cross(vec<T, 3, PackedA> a, vec<T, 3, PackedB> b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

template <_mb::Vector A>
constexpr _MB_INLINE auto faceforward(A normal, _mb::Common<A> incident, _mb::Common<A> reference) {
  return dot(reference, incident) < 0 ? +normal : -normal;
}

template <_mb::Vector A>
constexpr _MB_INLINE auto reflect(A incident, _mb::Common<A> normal) {
  return incident - 2 * dot(normal, incident) * normal;
}

template <_mb::Vector A>
constexpr _MB_INLINE auto refract(A incident, _mb::Common<A> normal, _mb::Element<A> ratio) {
  const auto cosine = dot(normal, incident), square = 1 - ratio * ratio * (1 - cosine * cosine);
  return square < 0 ? _mb::Common<A>(0) : ratio * incident - (ratio * cosine + sqrt(square)) * normal;
}

_MB_ALSO_FAST(length)
_MB_ALSO_FAST(distance)
_MB_ALSO_FAST(normalize)

_MB_END
