// What a processor does faster than a loop in Metal's words can. Only our own shaders get these, and only on cpu.
#pragma once

#include "runtime/abi.h"
#include "runtime/cpu_math.h"

_MB_NAMESPACE(_mb)

#if defined(__AVX512F__)
constexpr long half_lanes = 16;
#elif defined(__F16C__)
constexpr long half_lanes = 8;
#else
constexpr long half_lanes = 4;
#endif

typedef float WideLanes __attribute__((vector_size(4 * half_lanes), aligned(4), may_alias));
typedef unsigned short HalfLanes __attribute__((vector_size(2 * half_lanes), aligned(2), may_alias));

// Compilers do not vectorize with the instructions that convert halves.
_MB_INLINE WideLanes widen_lanes(HalfLanes halves) {
  WideLanes floats;
#if defined(__F16C__)
  asm("vcvtph2ps %1, %0" : "=v"(floats) : "v"(halves));
#elif defined(__aarch64__)
  asm("fcvtl %0.4s, %1.4h" : "=w"(floats) : "w"(halves));
#else
  for (int i = 0; i < half_lanes; i++) floats[i] = widen_half(halves[i]);
#endif
  return floats;
}

_MB_INLINE HalfLanes narrow_lanes(WideLanes floats) {
  HalfLanes halves;
#if defined(__F16C__)
  asm("vcvtps2ph $0, %1, %0" : "=v"(halves) : "v"(floats));
#elif defined(__aarch64__)
  asm("fcvtn %0.4h, %1.4s" : "=w"(halves) : "w"(floats));
#else
  for (int i = 0; i < half_lanes; i++) halves[i] = narrow_half(floats[i]);
#endif
  return halves;
}

_MB_END

namespace {
namespace msl {

// Between halves and floats. The last vector overlaps the one before it.
template <class From, class To>
_MB_INLINE void __cpu_convert(const From* from, To* to, long count) {
  using namespace _mb;
  if (count < half_lanes) {
    for (long i = 0; i < count % half_lanes; i++) to[i] = from[i];
    return;
  }
  for (long done = 0; done < count; done += half_lanes) {
    const long i = done < count - half_lanes ? done : count - half_lanes;
    if constexpr (same<To, float>) *(WideLanes*)(to + i) = widen_lanes(*(const HalfLanes*)(from + i));
    else *(HalfLanes*)(to + i) = narrow_lanes(*(const WideLanes*)(from + i));
  }
}

// See native/host/cpu/boxes.cc.
struct __cpu_box : _mb_abi::Box {
  long find(long index, long axes, const long* lengths, const long* extents) {
    return _mb_find_box(this, index, axes, lengths, extents);
  }

  template <class T>
  T* place(const T* array, const long* strides, T* spare) const {
    return static_cast<T*>(_mb_box_in_place(this, array, strides, sizeof(T), spare));
  }

  template <class T>
  const T* read(const T* array, const long* strides, T* spare) const {
    const T* const row = place(array, strides, spare);
    if (row == spare) _mb_read_box(this, array, strides, sizeof(T), spare);
    return row;
  }

  template <class T>
  void write(T* array, const long* strides, const T* row) const {
    _mb_write_box(this, array, strides, sizeof(T), row);
  }

  const long* positions(long start, const long* strides, long* row) const {
    _mb_box_positions(this, start, strides, row);
    return row;
  }
};

// float(half(x)), without leaving a float's lane. Floats near `large` are as far apart as halves near x.
_MB_INLINE float __cpu_round_to_half(float x) {
  using namespace _mb;
  const float size = magnitude(x), binade = bits_as<float>(bits_as<unsigned>(x) & 0x7f800000u);
  const float large = (binade < 0x1p-14f ? 0x1p-14f : binade) * 0x1p13f;
  return with_sign(size >= 65520.0f ? infinity : (size + large) - large, x);
}

_MB_INLINE float __cpu_round_to_bfloat(float x) {
  const unsigned bits = _mb::bits_as<unsigned>(x);
  return x == x ? _mb::bits_as<float>((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000u) : x;
}

// These give what sin, cos and fmod do, where the angle or the quotient is under 2^20.
_MB_INLINE float __cpu_usual_sin(float x) {
  return x == 0 ? x : _mb::elementary::sin_of_half_turns(_mb::elementary::few_half_turns(x, 0.0));
}

_MB_INLINE float __cpu_usual_cos(float x) {
  return _mb::elementary::sin_of_half_turns(_mb::elementary::few_half_turns(x, 0.5));
}

_MB_INLINE float __cpu_usual_fmod(float x, float y) {
  return _mb::with_sign(float(x - __builtin_trunc(double(x) / y) * y), x);
}

// ⌊x / y⌋ where both are under 2^53. No processor divides integers in vectors.
_MB_INLINE long __cpu_usual_quotient(long x, long y) {
  const double quotient = double(x) / double(y);
  const long whole = long(quotient);
  return double(whole) > quotient ? whole - 1 : whole;
}

_MB_INLINE long __cpu_usual_remainder(long x, long y) { return x - __cpu_usual_quotient(x, y) * y; }

}  // namespace msl
}  // namespace
