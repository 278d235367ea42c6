// What every shader gets.
#pragma once

#include "barriers.h"
#include "conversions.h"
#include "runtime/arguments.h"
#include "strict.h"
#include "vectors.h"

#ifdef __CUDACC__
#include "runtime/cuda_entry.h"
#elif defined(_MB_PHASES)
#include "runtime/cpu_phases.h"
#else
#include "runtime/cpu_entry.h"
#endif

namespace {
namespace msl {

template <class To, class From>
constexpr _MB_INLINE To as_type(const From& value) {
  static_assert(sizeof(To) == sizeof(From), "as_type needs two types of the same size");
  return __builtin_bit_cast(To, value);
}

namespace _mb {

// `T`, which the compiler cannot know until it instantiates the second.
template <class T, class>
struct Deferred {
  using Type = T;
};

}  // namespace _mb

namespace metal {

using msl::as_type;

// Generated shaders spell these with the namespace, as in `metal::float4`.
#define _MB_ALSO_IN_METAL(T) \
  using msl::T##2, msl::T##3, msl::T##4, msl::packed_##T##2, msl::packed_##T##3, msl::packed_##T##4;
_MB_EACH_SCALAR(_MB_ALSO_IN_METAL)
using msl::int8_t, msl::int16_t, msl::int32_t, msl::int64_t, msl::uint8_t, msl::uint16_t, msl::uint32_t, msl::uint64_t;
using msl::uchar, msl::ushort, msl::uint, msl::ulong, msl::size_t, msl::ptrdiff_t;

// A promise to Apple's compiler that a value is the same in all threads.
template <class T>
using uniform = T;
template <class T>
constexpr _MB_INLINE T make_uniform(T value) {
  return value;
}

template <class T, size_t N>
struct array {
  T elements[N];

  constexpr _MB_INLINE T& operator[](size_t i) { return elements[i]; }
  constexpr _MB_INLINE const T& operator[](size_t i) const { return elements[i]; }
  static constexpr size_t size() { return N; }
  static constexpr bool empty() { return N == 0; }
  constexpr T* data() { return elements; }
  constexpr const T* data() const { return elements; }
  constexpr T* begin() { return elements; }
  constexpr const T* begin() const { return elements; }
  constexpr T* end() { return elements + N; }
  constexpr const T* end() const { return elements + N; }
  constexpr const T& front() const { return elements[0]; }
  constexpr const T& back() const { return elements[N - 1]; }
};

}  // namespace metal
_MB_END
