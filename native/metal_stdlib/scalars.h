// half and bfloat, and the rules for mixing scalar types.
#pragma once

#include "runtime/platform.h"

_MB_NAMESPACE(_mb)

struct Half;
struct Bfloat;

template <class T>
concept SmallFloat = one_of<T, Half, Bfloat>;
template <class T>
concept Floating = same<T, float> || SmallFloat<T>;
template <class T>
concept Signed = one_of<T, char, signed char, short, int, long, long long>;
template <class T>
concept Integral =
    Signed<T> || one_of<T, bool, unsigned char, unsigned short, unsigned, unsigned long, unsigned long long>;
template <class T>
concept Scalar = Floating<T> || Integral<T> || same<T, double> || __is_enum(T);

// The conversions have no branches, so that loops over them vectorize.
constexpr _MB_INLINE float widen_half(unsigned short bits) {
#ifdef __CUDACC__
  if (!__builtin_is_constant_evaluated()) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
    return wide;
  }
#endif
  const int magnitude = bits & 0x7fff;
  const unsigned normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000u : 0x38000000u);
  const unsigned wide = magnitude < 0x400 ? bits_as<unsigned>(float(magnitude) * 0x1p-24f) : normal;
  return bits_as<float>(wide | (bits & 0x8000u) << 16);
}

constexpr _MB_INLINE unsigned short narrow_half(float value) {
#ifdef __CUDACC__
  if (!__builtin_is_constant_evaluated()) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
  }
#endif
  const unsigned wide = bits_as<unsigned>(value), magnitude = wide & 0x7fffffff;
  const unsigned normal = (magnitude - 0x38000000u + 0xfff + (magnitude >> 13 & 1)) >> 13;
  // Floats between a half and one are as far apart as subnormal halves, so this addition does the rounding.
  const unsigned subnormal =
      bits_as<unsigned>(bits_as<float>(magnitude < 0x38800000u ? magnitude : 0) + 0.5f) - 0x3f000000u;
  const unsigned large = magnitude > 0x7f800000u ? 0x7e00 : 0x7c00;
  return (magnitude >= 0x47800000u ? large : magnitude < 0x38800000u ? subnormal : normal) | (wide >> 16 & 0x8000);
}

constexpr _MB_INLINE float widen_bfloat(unsigned short bits) { return bits_as<float>(unsigned(bits) << 16); }

constexpr _MB_INLINE unsigned short narrow_bfloat(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if (!__builtin_is_constant_evaluated()) {
    unsigned short bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
  }
#endif
  const unsigned wide = bits_as<unsigned>(value);
  return (wide & 0x7fffffff) > 0x7f800000u ? 0x7fc0 : (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
}

// A user's type whose `operator float` is not const.
template <class T>
concept ConvertsIfMutable = !Scalar<Bare<T>> && requires(T& value) { static_cast<float>(value); } &&
                            !requires(const T& value) { static_cast<float>(value); };

#define _MB_SMALL_FLOAT(Name, widen, narrow)                                                               \
  struct Name {                                                                                            \
    unsigned short bits;                                                                                   \
    Name() = default;                                                                                      \
    template <Scalar T>                                                                                    \
    constexpr _MB_INLINE Name(T value) : bits(narrow(float(value))) {}                                     \
    template <class T>                                                                                     \
      requires(!Scalar<T> && requires(const T& value) { static_cast<float>(value); })                      \
    constexpr _MB_INLINE explicit Name(const T& value) : Name(static_cast<float>(value)) {}                \
    template <class T>                                                                                     \
      requires(ConvertsIfMutable<T> && !requires(T& value) { value.operator Name(); })                     \
    constexpr _MB_INLINE explicit Name(T& value) : Name(static_cast<float>(value)) {}                      \
    template <class T>                                                                                     \
      requires(!Scalar<T> && requires(const T& value, float wide) { wide = value; })                       \
    constexpr _MB_INLINE Name& operator=(const T& value) {                                                 \
      return *this = Name(value);                                                                          \
    }                                                                                                      \
    template <class = void>                                                                                \
    _MB_INLINE Name(const volatile Name& other) : bits(other.bits) {}                                      \
    template <class = void>                                                                                \
    _MB_INLINE void operator=(Name other) volatile {                                                       \
      bits = other.bits;                                                                                   \
    }                                                                                                      \
    _MB_INLINE operator float() const volatile { return widen(bits); }                                     \
    constexpr _MB_INLINE operator float() const { return widen(bits); }                                    \
    constexpr _MB_INLINE Name operator-() const { return bits_as<Name>((unsigned short)(bits ^ 0x8000)); } \
    constexpr _MB_INLINE Name operator+() const { return *this; }                                          \
  };
_MB_SMALL_FLOAT(Half, widen_half, narrow_half)
_MB_SMALL_FLOAT(Bfloat, widen_bfloat, narrow_bfloat)

template <class A, class B>
constexpr auto common_scalar() {
  if constexpr (same<A, B>) return A();
  else if constexpr (SmallFloat<A> && !Floating<B>) return A();
  else if constexpr (SmallFloat<B> && !Floating<A>) return B();
  else if constexpr (Floating<A> || Floating<B>) return 0.0f;
  else return A() + B();
}
template <class A, class B>
using CommonScalar = decltype(common_scalar<A, B>());

template <class A, class B>
concept SmallPair = (SmallFloat<A> || SmallFloat<B>) && Scalar<A> && Scalar<B>;

// float has over twice their precision, so rounding its result gives the same as computing in the small type.
#define _MB_SMALL_OPERATOR(op, Result)                   \
  template <class A, class B>                            \
    requires SmallPair<A, B>                             \
  constexpr _MB_INLINE auto operator op(A a, B b) {      \
    using Common = CommonScalar<A, B>;                   \
    return Result(float(Common(a)) op float(Common(b))); \
  }
#define _MB_SMALL_ARITHMETIC(op)                          \
  _MB_SMALL_OPERATOR(op, Common)                          \
  template <class A, class B>                             \
    requires SmallPair<A, B>                              \
  constexpr _MB_INLINE A& operator op## = (A & a, B b) {  \
    return a = A(a op b);                                 \
  }                                                       \
  template <class A, class B>                             \
    requires SmallPair<A, B>                              \
  _MB_INLINE void operator op## = (volatile A & a, B b) { \
    a = A(A(a) op b);                                     \
  }
_MB_SMALL_ARITHMETIC(+)
_MB_SMALL_ARITHMETIC(-)
_MB_SMALL_ARITHMETIC(*)
_MB_SMALL_ARITHMETIC(/)
_MB_SMALL_OPERATOR(<, bool)
_MB_SMALL_OPERATOR(>, bool)
_MB_SMALL_OPERATOR(<=, bool)
_MB_SMALL_OPERATOR(>=, bool)
_MB_SMALL_OPERATOR(==, bool)
_MB_SMALL_OPERATOR(!=, bool)

template <class T>
constexpr T highest = T(Signed<T> ? ~0ul >> (65 - 8 * sizeof(T)) : ~0ul);
template <class T>
constexpr T lowest = T(Signed<T> ? -highest<T> - 1 : 0);

// A float that is out of an integer's range saturates, and NaN gives zero, as on a GPU.
template <class To, class From>
constexpr _MB_INLINE To convert(From value) {
  if constexpr (Floating<From> && Integral<To> && !same<To, bool>) {
    const float x = value;
#ifdef __CUDACC__
    if (!__builtin_is_constant_evaluated() && sizeof(To) == 4)
      return Signed<To> ? __float2int_rz(x) : __float2uint_rz(x);
#endif
    return x >= float(highest<To>) ? highest<To> : x > float(lowest<To>) ? To(x) : x == x ? lowest<To> : To(0);
  } else {
    return To(value);
  }
}

// One arm of `?:`, converted to suit the other.
template <class Other, class T>
constexpr _MB_INLINE decltype(auto) arm(T&& value) {
  if constexpr (SmallPair<Bare<T>, Bare<Other>> && !same<Bare<T>, Bare<Other>>)
    return CommonScalar<Bare<T>, Bare<Other>>(value);
  else if constexpr (is_pointer<Bare<Other>> && Integral<Bare<T>>) return nullptr;
  else return T(static_cast<T&&>(value));
}

// `a << b` is translated to `a << Shift() << b`, and `a <<= b` to `a <<= Shift() = b`.
template <class T>
struct Shifted {
  T value;
};
struct Shift {
  template <class T>
  constexpr _MB_INLINE Shifted<T> operator=(T count) const {
    return {count};
  }
};

#define _MB_SHIFT(op)                                                                                          \
  template <class T>                                                                                           \
  constexpr _MB_INLINE Shifted<T> operator op(T value, Shift) {                                                \
    return {value};                                                                                            \
  }                                                                                                            \
  template <class T, class Count>                                                                              \
  constexpr _MB_INLINE auto operator op(Shifted<T> left, Count count) {                                        \
    if constexpr (Integral<T> && Integral<Count>) return left.value op(count & (8 * sizeof(+left.value) - 1)); \
    else return left.value op count;                                                                           \
  }                                                                                                            \
  template <class T, class Count>                                                                              \
  constexpr _MB_INLINE T&& operator op## = (T && target, Shifted<Count> count) {                               \
    if constexpr (Integral<Bare<T>>) target = target op Shift() op count.value;                                \
    else target op## = count.value;                                                                            \
    return static_cast<T&&>(target);                                                                           \
  }
_MB_SHIFT(<<)
_MB_SHIFT(>>)

_MB_END

namespace {
namespace msl {
using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned;
using ulong = unsigned long;
using half = _mb::Half;
using bfloat = _mb::Bfloat;
using size_t = unsigned long;
using ptrdiff_t = long;
using uintptr_t = unsigned long;
using intptr_t = long;
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = uchar;
using uint16_t = ushort;
using uint32_t = uint;
using uint64_t = ulong;
_MB_END
