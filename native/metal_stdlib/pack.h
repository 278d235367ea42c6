// The pack and unpack functions.
#pragma once

#include "normalized.h"

_MB_NAMESPACE(_mb)

// The first channel takes the lowest bits.
template <Encoding E, int... Bits>
struct Packing {
  using Floats = vec<float, sizeof...(Bits)>;

  static _MB_INLINE unsigned pack(Floats x) {
    unsigned word = 0;
    int channel = 0, shift = 0;
    ((word |= to_normalized(E, x[channel], Bits, channel) << shift, channel++, shift += Bits), ...);
    return word;
  }

  static _MB_INLINE Floats unpack(unsigned word) {
    Floats x;
    int channel = 0;
    ((x[channel] = from_normalized(E, word, Bits, channel), channel++, word >>= Bits), ...);
    return x;
  }
};

_MB_END

_MB_NAMESPACE(metal)

#define _MB_PACK_AS(T, packed, unpacked, Word, N, ...)                                                              \
  _MB_INLINE Word pack_##T##_to_##packed(vec<T, N> x) { return _mb::Packing<__VA_ARGS__>::pack(vec<float, N>(x)); } \
  _MB_INLINE vec<T, N> unpack_##unpacked##_to_##T(Word word) {                                                      \
    return vec<T, N>(_mb::Packing<__VA_ARGS__>::unpack(word));                                                      \
  }
#define _MB_PACK(packed, unpacked, Word, N, encoding, ...)                            \
  _MB_PACK_AS(float, packed, unpacked, Word, N, _mb::Encoding::encoding, __VA_ARGS__) \
  _MB_PACK_AS(half, packed, unpacked, Word, N, _mb::Encoding::encoding, __VA_ARGS__)

_MB_PACK(unorm4x8, unorm4x8, uint, 4, unorm, 8, 8, 8, 8)
_MB_PACK(snorm4x8, snorm4x8, uint, 4, snorm, 8, 8, 8, 8)
_MB_PACK(srgb_unorm4x8, unorm4x8_srgb, uint, 4, srgb, 8, 8, 8, 8)
_MB_PACK(unorm2x16, unorm2x16, uint, 2, unorm, 16, 16)
_MB_PACK(snorm2x16, snorm2x16, uint, 2, snorm, 16, 16)
_MB_PACK(unorm10a2, unorm10a2, uint, 4, unorm, 10, 10, 10, 2)
_MB_PACK(unorm565, unorm565, ushort, 3, unorm, 5, 6, 5)

_MB_END
