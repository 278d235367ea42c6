// Names from inside Apple's standard library, on which ML libraries build their own overloads.
#pragma once

#include "math.h"
#include "simd.h"
#include "traits.h"

namespace {
namespace msl {

// The last argument chooses between fast and precise math.
#define _MB_INTERNAL1(name) \
  _MB_INLINE auto __metal_##name(auto x, int = 0) { return metal::name(x); }
#define _MB_INTERNAL2(name) \
  _MB_INLINE auto __metal_##name(auto x, auto y, int = 0) { return metal::name(x, y); }
#define _MB_INTERNAL3(name) \
  _MB_INLINE auto __metal_##name(auto x, auto y, auto z, int = 0) { return metal::name(x, y, z); }
#define _MB_INTERNAL_SIMD(name) \
  _MB_INLINE auto __metal_simd_##name(auto... operands) { return metal::simd_##name(operands...); }

// clang-format off
_MB_INTERNAL1(acos) _MB_INTERNAL1(acosh) _MB_INTERNAL1(asin) _MB_INTERNAL1(asinh) _MB_INTERNAL1(atan)
_MB_INTERNAL1(atanh) _MB_INTERNAL1(ceil) _MB_INTERNAL1(cos) _MB_INTERNAL1(cosh) _MB_INTERNAL1(cospi) _MB_INTERNAL1(exp)
_MB_INTERNAL1(exp10) _MB_INTERNAL1(exp2) _MB_INTERNAL1(fabs) _MB_INTERNAL1(floor) _MB_INTERNAL1(fract)
_MB_INTERNAL1(log) _MB_INTERNAL1(log10) _MB_INTERNAL1(log2) _MB_INTERNAL1(rint) _MB_INTERNAL1(round)
_MB_INTERNAL1(rsqrt) _MB_INTERNAL1(sin) _MB_INTERNAL1(sinh) _MB_INTERNAL1(sinpi) _MB_INTERNAL1(sqrt) _MB_INTERNAL1(tan)
_MB_INTERNAL1(tanh) _MB_INTERNAL1(tanpi) _MB_INTERNAL1(trunc)
_MB_INTERNAL2(atan2) _MB_INTERNAL2(divide) _MB_INTERNAL2(fmax) _MB_INTERNAL2(fmin) _MB_INTERNAL2(fmod)
_MB_INTERNAL2(ldexp) _MB_INTERNAL2(nextafter) _MB_INTERNAL2(pow) _MB_INTERNAL2(powr)
_MB_INTERNAL3(fma) _MB_INTERNAL3(fmax3) _MB_INTERNAL3(fmedian3) _MB_INTERNAL3(fmin3)
_MB_INTERNAL_SIMD(broadcast) _MB_INTERNAL_SIMD(shuffle) _MB_INTERNAL_SIMD(shuffle_up) _MB_INTERNAL_SIMD(shuffle_down)
_MB_INTERNAL_SIMD(shuffle_xor) _MB_INTERNAL_SIMD(shuffle_rotate_up) _MB_INTERNAL_SIMD(shuffle_rotate_down)
_MB_INTERNAL_SIMD(shuffle_and_fill_up) _MB_INTERNAL_SIMD(shuffle_and_fill_down) _MB_INTERNAL_SIMD(sum)
_MB_INTERNAL_SIMD(product) _MB_INTERNAL_SIMD(min) _MB_INTERNAL_SIMD(max)
_MB_INTERNAL_SIMD(prefix_inclusive_sum) _MB_INTERNAL_SIMD(prefix_exclusive_sum)
_MB_INTERNAL_SIMD(prefix_inclusive_product) _MB_INTERNAL_SIMD(prefix_exclusive_product)

_MB_INLINE auto __metal_frexp(auto x, auto* exponent) { return metal::frexp(x, *exponent); }
// clang-format on

template <class T>
_MB_INLINE T __metal_simd_xor(T value) {
  return _mb::bits_as<T>(metal::simd_xor(_mb::bits_as<metal::make_unsigned_t<T>>(value)));
}

_MB_INLINE ushort __metal_get_simdgroup_size(ushort) { return 32; }
_MB_INLINE ushort __metal_get_thread_index_in_simdgroup(ushort) { return _mb::this_lane(); }

namespace metal {

template <class T>
struct __is_valid_simdgroup_type
    : bool_constant<is_arithmetic_v<T> && sizeof(_mb::Element<T>) <= 4 && !_mb::one_of<_mb::Element<T>, bool, bfloat>> {
};

}  // namespace metal
_MB_END
