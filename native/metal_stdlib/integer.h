// The integer functions.
#pragma once

#include "common.h"

_MB_NAMESPACE(_mb)

template <class T>
constexpr int width = 8 * sizeof(T);

template <class T>
using Unsigned = Choose<sizeof(T) == 1, uchar, Choose<sizeof(T) == 2, ushort, Choose<sizeof(T) == 4, uint, ulong>>>;

template <class... Operands>
using CommonUnsigned = With<Common<Operands...>, Unsigned<Element<Common<Operands...>>>>;

// Holds any sum or product of two T.
template <class T>
using Wide = Choose<sizeof(T) == 8, Choose<Signed<T>, __int128, unsigned __int128>, Choose<same<T, uint>, ulong, long>>;

template <class T>
constexpr _MB_INLINE T saturated(Wide<T> x) {
  return x > Wide<T>(highest<T>) ? highest<T> : x < Wide<T>(lowest<T>) ? lowest<T> : T(x);
}

template <class T>
_MB_INLINE int count_ones(T x) {
#ifdef __CUDACC__
  return sizeof(T) == 8 ? __popcll(x) : __popc(Unsigned<T>(x));
#else
  return __builtin_popcountl(Unsigned<T>(x));
#endif
}

template <class T>
_MB_INLINE int leading_zeros(T x) {
#ifdef __CUDACC__
  return sizeof(T) == 8 ? __clzll(x) : __clz(Unsigned<T>(x)) - (32 - width<T>);
#else
  return x == 0 ? width<T> : __builtin_clzl(Unsigned<T>(x)) - (64 - width<T>);
#endif
}

// Clang's built-in functions also work in constant expressions.
constexpr _MB_INLINE int builtin_popcount(uint x) {
  if (!__builtin_is_constant_evaluated()) return count_ones(x);
  int count = 0;
  for (; x != 0; x &= x - 1) count++;
  return count;
}
constexpr _MB_INLINE int builtin_ctz(uint x) { return builtin_popcount(~x & (x - 1)); }
constexpr _MB_INLINE int builtin_clz(uint x) {
  _MB_EACH_LANE for (int step = 1; step < 32; step *= 2) x |= x >> step;
  return builtin_popcount(~x);
}

template <class T>
_MB_INLINE T reversed(T x) {
#ifdef __CUDACC__
  return T(__brevll(x) >> (64 - width<T>));
#else
  ulong bits = __builtin_bswap64(x);
  bits = (bits & 0xf0f0f0f0f0f0f0f0) >> 4 | (bits & 0x0f0f0f0f0f0f0f0f) << 4;
  bits = (bits & 0xcccccccccccccccc) >> 2 | (bits & 0x3333333333333333) << 2;
  bits = (bits & 0xaaaaaaaaaaaaaaaa) >> 1 | (bits & 0x5555555555555555) << 1;
  return T(bits >> (64 - width<T>));
#endif
}

template <class T>
constexpr _MB_INLINE T rotated(T x, unsigned by) {
  const Unsigned<T> bits = x;
  return T(bits << (by & (width<T> - 1)) | bits >> (-by & (width<T> - 1)));
}

template <class T>
constexpr _MB_INLINE T high_product(T x, T y) {
  return T(Wide<T>(x) * y >> width<T>);
}

_MB_END

_MB_NAMESPACE(metal)

_MB_FUNCTION2(absdiff, CommonUnsigned, _mb::Element<decltype(a + b)>, x > y ? ulong(x) - ulong(y) : ulong(y) - ulong(x))
_MB_FUNCTION2(addsat, Common, _MB_OWN_TYPE, _mb::saturated<T>(_mb::Wide<T>(x) + y))
_MB_FUNCTION2(subsat, Common, _MB_OWN_TYPE, !_mb::Signed<T> && x < y ? T(0) : _mb::saturated<T>(_mb::Wide<T>(x) - y))
_MB_FUNCTION3(madsat, Common, _MB_OWN_TYPE, _mb::saturated<T>(_mb::Wide<T>(x) * y + z))
_MB_FUNCTION2(hadd, Common, _MB_OWN_TYPE, (x & y) + ((x ^ y) >> 1))
_MB_FUNCTION2(rhadd, Common, _MB_OWN_TYPE, (x | y) - ((x ^ y) >> 1))
_MB_FUNCTION2(mulhi, Common, _MB_OWN_TYPE, _mb::high_product(x, y))
_MB_FUNCTION3(madhi, Common, _MB_OWN_TYPE, ulong(_mb::high_product(x, y)) + z)
_MB_FUNCTION2(mul24, Common, uint, x* y)
_MB_FUNCTION3(mad24, Common, uint, x* y + z)
_MB_FUNCTION2(rotate, Common, _MB_OWN_TYPE, _mb::rotated(x, y))
_MB_FUNCTION1(popcount, Common, _MB_OWN_TYPE, _mb::count_ones(x))
_MB_FUNCTION1(clz, Common, _MB_OWN_TYPE, _mb::leading_zeros(x))
_MB_FUNCTION1(ctz, Common, _MB_OWN_TYPE, _mb::count_ones(T(~ulong(x) & (ulong(x) - 1))))
_MB_FUNCTION1(reverse_bits, Common, _MB_OWN_TYPE, _mb::reversed(x))

template <_mb::Numeric A>
constexpr _MB_INLINE A extract_bits(A a, uint offset, uint bits) {
  using T = _mb::Element<A>;
  // Up to the top and down again, which extends the sign of a signed type.
  return _mb::map<A>(
      [=](T x) {
        return bits == 0 ? 0 : T(_mb::Unsigned<T>(x) << (_mb::width<T> - offset - bits)) >> (_mb::width<T> - bits);
      },
      a);
}

template <_mb::Numeric A>
constexpr _MB_INLINE A insert_bits(A base, _mb::Exactly<A> insert, uint offset, uint bits) {
  const ulong mask = bits == 0 ? 0 : ~0ul >> (64 - bits) << offset;
  return _mb::map<A>([=](ulong x, ulong y) { return (x & ~mask) | (y << (offset & 63) & mask); }, base, insert);
}

_MB_END
