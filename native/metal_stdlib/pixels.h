// A texture's memory: rows of pixels with no padding. The format is a constant of the build, so its branches fold away.
#pragma once

#include "normalized.h"

_MB_NAMESPACE(_mb)

struct PixelFormat {
  int channels, channel_bytes;
  Encoding encoding;
  bool blue_first;
};

// A pixel that is being filtered. Compilers do not find by themselves that it fits one of a processor's registers.
#ifdef __CUDACC__
using Channels = float4;
#else
typedef float Channels __attribute__((vector_size(16)));
#endif

_MB_INLINE Channels channels_of(float4 pixel) { return Channels{pixel.x, pixel.y, pixel.z, pixel.w}; }

struct Pixels {
  char* address;
  int width, height, slices;
  PixelFormat format;

  _MB_INLINE bool holds(int x, int y, int z) const {
    return (unsigned(x) < unsigned(width)) & (unsigned(y) < unsigned(height)) & (unsigned(z) < unsigned(slices));
  }

  // Zero, with the alpha of one that a format without alpha always has.
  template <class T>
  _MB_INLINE vec<T, 4> blank() const {
    return {T(0), T(0), T(0), T(format.channels < 4)};
  }

  template <class T>
  _MB_INLINE vec<T, 4> load(int x, int y, int z) const {
    vec<T, 4> pixel = blank<T>();
    unsigned stored[4];
    if (is_one_word()) {
      const unsigned word = *reinterpret_cast<const unsigned*>(at(x, y, z));
      _MB_EACH_LANE for (int i = 0; i < 4; i++) stored[i] = word >> 8 * i & 0xff;
    }
    _MB_EACH_LANE for (int i = 0; i < 4; i++) {
      if (i >= format.channels) break;
      pixel[i] = decode<T>(is_one_word() ? stored[place_of(i)] : load_channel(at(x, y, z), i), i);
    }
    return pixel;
  }

  // What `unscaled` gives for one. Normalized integers are filtered as they are stored, and divided once.
  _MB_INLINE float unit() const { return format.encoding == Encoding::unorm ? (1 << bits()) - 1 : 1; }

  _MB_INLINE Channels unscaled(int x, int y, int z) const {
#ifndef __CUDACC__
    if (unit() != 1 && is_one_word()) {
      const int word = *reinterpret_cast<const int*>(at(x, y, z));
      typedef int Words __attribute__((vector_size(16)));
      return __builtin_convertvector(word >> 8 * Words{place_of(0), 1, place_of(2), 3} & 0xff, Channels);
    }
#endif
    if (unit() != 1)
      return channels_of(float4(load<uint>(x, y, z)) * float4(1, 1, 1, format.channels < 4 ? unit() : 1));
    if (format.channels < 4 || format.encoding != Encoding::floating) return channels_of(load<float>(x, y, z));
    if (bits() == 32) return *reinterpret_cast<const Channels*>(at(x, y, z));
    return bits_as<Channels>(float4(*reinterpret_cast<const half4*>(at(x, y, z))));
  }

  template <class T>
  _MB_INLINE void store(vec<T, 4> pixel, int x, int y, int z) const {
    unsigned word = 0;
    _MB_EACH_LANE for (int i = 0; i < 4; i++) {
      if (i >= format.channels) break;
      if (is_one_word()) word |= (encode(pixel[i], i) & 0xff) << 8 * place_of(i);
      else store_channel(at(x, y, z), i, encode(pixel[i], i));
    }
    if (is_one_word()) *reinterpret_cast<unsigned*>(at(x, y, z)) = word;
  }

 private:
  _MB_INLINE bool is_one_word() const { return format.channels == 4 && format.channel_bytes == 1; }
  _MB_INLINE int place_of(int channel) const { return format.blue_first && channel < 3 ? 2 - channel : channel; }
  _MB_INLINE int bits() const { return 8 * format.channel_bytes; }

  _MB_INLINE char* at(int x, int y, int z) const {
    return address + ((long(z) * height + y) * width + x) * (format.channels * format.channel_bytes);
  }

  _MB_INLINE unsigned load_channel(const char* pixel, int i) const {
    if (bits() == 8) return reinterpret_cast<const uchar*>(pixel)[i];
    return bits() == 16 ? reinterpret_cast<const ushort*>(pixel)[i] : reinterpret_cast<const uint*>(pixel)[i];
  }

  _MB_INLINE void store_channel(char* pixel, int i, unsigned value) const {
    if (bits() == 8) reinterpret_cast<uchar*>(pixel)[i] = value;
    else if (bits() == 16) reinterpret_cast<ushort*>(pixel)[i] = value;
    else reinterpret_cast<uint*>(pixel)[i] = value;
  }

  template <class T>
  _MB_INLINE T decode(unsigned stored, int channel) const {
    if constexpr (Signed<T>) return int(stored << (32 - bits())) >> (32 - bits());
    else if constexpr (Integral<T>) return stored;
#ifndef __CUDACC__
    else if (format.encoding == Encoding::srgb && channel < 3)
      return srgb_table<Choose<Floating<T>, float, T>>.values[stored];
#endif
    else if (format.encoding != Encoding::floating) return from_normalized(format.encoding, stored, bits(), channel);
    else return bits() == 16 ? widen_half(stored) : bits_as<float>(stored);
  }

  // An integer that is too large for its channel saturates.
  template <class T>
  _MB_INLINE unsigned encode(T value, int channel) const {
    const unsigned most = ~0u >> (32 - bits());
    if constexpr (Signed<T>) return clamped<int>(value, -int(most / 2) - 1, most / 2);
    else if constexpr (Integral<T>) return smaller<unsigned>(value, most);
    else if (format.encoding != Encoding::floating) return to_normalized(format.encoding, value, bits(), channel);
    else return bits() == 16 ? narrow_half(value) : bits_as<unsigned>(float(value));
  }
};

struct TextureArgument {
  char* address;
  const char* extents;
  PixelFormat format;

  template <class P>
  _MB_INLINE Bare<P> as() const {
#ifdef _MB_CHECKED
    _mb_checked_texture(address);
#endif
    const int* size = reinterpret_cast<const int*>(extents);
    return Bare<P>(Pixels{address, size[0], size[1], size[2], format});
  }
};

_MB_END
